import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from prism_assets.stats.maps import compute_ci_half_width, layer_map
from prism_assets.stats.profiles import compute_nanmean, find_half_maximum, fit_repeated_measures

DOSES = np.array([(sigma, rho) for sigma in (0.2, 0.5, 1.4) for rho in (0.1, 0.6, 1)])


@given(st.integers(0, 1000))
def test_t_and_intervals_equal_scipys_with_missing_values(seed):
    rng = np.random.default_rng(seed)
    profiles = rng.normal(size=(9, 6))
    profiles[3:][rng.random((6, 6)) < 0.4] = np.nan
    actual, reference = layer_map(profiles), stats.ttest_1samp(profiles, 0, nan_policy="omit")
    np.testing.assert_allclose(actual.uncapped_t, reference.statistic, rtol=1e-9)
    high = actual.mean + compute_ci_half_width(actual.se, reference.df + 1)
    np.testing.assert_allclose(high, reference.confidence_interval().high, rtol=1e-9)


def test_constant_layers_give_the_cap_or_zero():
    nan = np.nan
    profiles = np.array([[0.1, -0.1, 0, 0.1 + 0.2 - 0.3, nan, nan]] * 3)
    profiles[0, 4] = 1
    assert layer_map(profiles).t.tolist() == [50, -50, 0, 0, 0, 0]


def test_repeated_measures_is_the_average_on_a_complete_grid():
    cells = np.random.default_rng(0).random((2, 3, 5, len(DOSES)))
    np.testing.assert_allclose(fit_repeated_measures(cells, DOSES), cells.mean(axis=-1), atol=1e-12)
    np.testing.assert_allclose(fit_repeated_measures(cells[..., :1], DOSES[:1]), cells[..., 0])


def test_repeated_measures_equals_statsmodels_when_cells_are_missing():
    rng = np.random.default_rng(0)
    cells = rng.random((3, 5, len(DOSES))) + DOSES[:, 0]
    cells[rng.random(cells.shape) < 0.3] = np.nan
    cells[1, 4] = np.nan
    centre = DOSES[np.nonzero(~np.isnan(cells))[2]].mean(axis=0)
    for seed_cells, actual in zip(cells, fit_repeated_measures(cells, DOSES), strict=True):
        layer, dose = np.nonzero(~np.isnan(seed_cells))
        present_layers = np.unique(layer)
        design = np.column_stack([layer[:, None] == present_layers, DOSES[dose] - centre])
        np.testing.assert_allclose(
            actual[present_layers], sm.OLS(seed_cells[layer, dose], design).fit().params[:-2]
        )
        assert np.array_equal(np.isnan(actual), np.isnan(compute_nanmean(seed_cells)))


@pytest.mark.parametrize(
    ("profile", "expected"),
    [([3, 0, 2, 4, 3, 1], (3, 2, 4)), ([4, 3, np.nan, 3], (0, 0, 1)), ([0, 0], None)],
)
def test_the_half_maximum_span_is_the_contiguous_run_around_the_peak(profile, expected):
    assert find_half_maximum(np.array(profile, dtype=float)) == expected
