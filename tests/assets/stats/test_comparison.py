"""The tests of a difference between studies, against SciPy and literal versions."""

from itertools import combinations

import numpy as np
import pytest
from scipy.stats import ttest_ind, ttest_rel

from prism_assets.stats import comparison
from prism_assets.stats.comparison import (
    compute_difference_map,
    has_enough_seeds,
    interpolate_layers,
)
from prism_assets.stats.equal_accuracy import compute_matching_weights
from prism_assets.stats.tfce import compute_tfce

CONFIRMATORY = np.array([True, False])


def test_the_unpaired_test_is_the_exact_permutation_test_of_welchs_t(monkeypatch):
    monkeypatch.setattr(comparison, "_compute_wild_bootstrap_null", lambda *_: np.zeros((2, 1)))
    pooled = np.random.default_rng(0).normal(size=(2, 8, 6))
    pooled[:, :3, 2:4] += 4

    def compute_map(group):
        t = ttest_ind(pooled[:, group], np.delete(pooled, group, 1), axis=1, equal_var=False)
        return abs(compute_tfce(t.statistic.clip(-50, 50)))

    maps = np.array([compute_map(list(group)) for group in combinations(range(8), 3)])
    _, p = compute_difference_map(pooled[:, :3], pooled[:, 3:], False, CONFIRMATORY, 100)
    for contrast, maxima in enumerate([maps[:, 0].max(axis=1), maps.max(axis=(1, 2))]):
        assert p[contrast] == pytest.approx((maxima[:, None] >= maps[0, contrast]).mean(axis=0))
    assert p.min() <= 0.05


def test_a_small_noisy_study_against_a_precise_one_keeps_the_error_rate():
    rng, confirmatory = np.random.default_rng(0), np.array([True])
    pairs = ((rng.normal(0, 5, (1, 8, 30)), rng.normal(size=(1, 40, 30))) for _ in range(100))
    p_values = [compute_difference_map(*pair, False, confirmatory, 100)[1].min() for pair in pairs]
    assert np.mean(np.array(p_values) <= 0.05) <= 0.1  # 0.05, and the sampling error of 100 pairs


def test_pairing_removes_what_a_seed_has_in_both_studies():
    rng = np.random.default_rng(0)
    second = rng.normal(size=(2, 10, 6))
    first = second + rng.normal(0.2, 0.05, second.shape)
    observed, paired_p = compute_difference_map(first, second, True, CONFIRMATORY, 200)
    _, unpaired_p = compute_difference_map(first, second, False, CONFIRMATORY, 200)
    assert observed.t == pytest.approx(ttest_rel(first, second, axis=1).statistic)
    assert paired_p.max() <= 0.05 < unpaired_p.min()


def test_the_fewest_seeds_that_can_reach_significance():
    assert [has_enough_seeds(count, count, True) for count in (5, 6)] == [False, True]
    assert [has_enough_seeds(count, count, False) for count in (3, 4)] == [False, True]
    assert not has_enough_seeds(1, 100, False)


def test_interpolation_neither_extrapolates_nor_bridges_a_gap():
    cells = np.array([[1.0], [3.0], [np.nan], [7.0]])
    grid = np.array([0, 0.2, 0.25, 0.4, 0.5, 0.1 + 0.7, 0.9])
    result = interpolate_layers(cells, np.array([0.2, 0.4, 0.6, 0.8]), grid)[:, 0]
    assert result == pytest.approx([np.nan, 1, 1.5, 3, np.nan, 7, np.nan], nan_ok=True)


def test_matching_weights_give_the_coefficient_of_a_weighted_ridge_regression():
    rng = np.random.default_rng(0)
    basis, outcome, precision = rng.normal(size=(9, 3)), rng.normal(size=9), rng.random(9)
    in_first, penalties = np.arange(9) < 4, np.array([0, 1.0, 4.0])
    design = np.sqrt(precision)[:, None] * np.column_stack([in_first, basis])
    design = np.vstack([design, np.diag(np.sqrt([0, *penalties]))])
    expected = np.linalg.lstsq(design, np.pad(np.sqrt(precision) * outcome, (0, 4)))[0][0]
    weights = compute_matching_weights(in_first, basis, precision, penalties)
    assert weights @ outcome == pytest.approx(expected)
    assert np.isnan(compute_matching_weights(in_first, basis, precision * ~in_first)).all()
