import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.simulate import simulate_summaries
from prism_assets.stages.layers.dose import build_dose_tables
from prism_assets.stats.bootstrap import draw_bootstrap_weights
from prism_assets.stats.dose import compute_severity, fit_curve, fit_mean_plane, fit_plane

DOSES = np.array([(s, r) for s in np.linspace(0.2, 2, 6) for r in np.linspace(0.1, 1, 5)])


def fit_ols(surface, doses):
    seed, dose = np.nonzero(~np.isnan(surface))
    x = doses[dose] - doses[dose].mean(axis=0)
    return sm.OLS(surface[seed, dose], sm.add_constant(np.c_[x, x.prod(axis=1)])).fit()


@given(st.integers(0, 1000), st.sampled_from([0, 0.3]), st.sampled_from([1e-3, 1, 1e3]))
def test_slopes_and_r2_equal_statsmodels(seed, missing_fraction, unit):
    rng, doses = np.random.default_rng(seed), DOSES * [unit, 1]
    surface = rng.normal(size=(5, len(DOSES))) + DOSES @ [1, -2]
    surface[rng.random(surface.shape) < missing_fraction] = np.nan
    fit, slopes = fit_plane(surface, doses, draw_bootstrap_weights(5, 10))
    expected = fit_ols(surface, doses)
    np.testing.assert_allclose([s.estimate for s in slopes], expected.params[1:], rtol=1e-7)
    assert fit.compute_r2(surface, doses) == pytest.approx(expected.rsquared)


@pytest.mark.parametrize("missing_fraction", [0, 0.2])
def test_intervals_agree_with_scipys_bootstrap_of_seeds(missing_fraction):
    rng = np.random.default_rng(0)
    surface = rng.normal(1, 0.5, (30, 1)) * DOSES[:, 0] + rng.normal(0, 0.1, (30, len(DOSES)))
    surface[rng.random(surface.shape) < missing_fraction] = np.nan
    expected = stats.bootstrap(
        (np.arange(30),),
        lambda seeds: fit_ols(surface[seeds], DOSES).params[1],
        n_resamples=2000,
        method="percentile",
        rng=0,
    ).confidence_interval
    _, slopes = fit_plane(surface, DOSES, draw_bootstrap_weights(30, 2000))
    assert slopes[0][1:] == pytest.approx(expected, 0.02)


@pytest.mark.parametrize("missing_fraction", [0, 0.5])
def test_the_papers_form_equals_statsmodels_on_the_mean_surface(missing_fraction):
    rng, doses = np.random.default_rng(0), DOSES + np.array([1, 0])
    surface = rng.normal(size=(8, len(doses))) + doses @ [1, -2] + doses.prod(axis=1)
    surface[1:][rng.random((7, len(doses))) < missing_fraction] = np.nan
    weights = draw_bootstrap_weights(8, 100)

    def fit_mean(seed_counts):
        means = pl.DataFrame(surface.repeat(seed_counts.astype(int), axis=0), nan_to_null=True)
        design = sm.add_constant(np.c_[doses, doses.prod(axis=1)])
        return sm.OLS(means.mean().to_numpy()[0], design, missing="drop").fit()

    slopes, r2 = fit_mean_plane(surface, doses, weights)
    expected = fit_mean(np.ones(8))
    bounds = np.percentile([fit_mean(row).params[1:] for row in weights], [2.5, 97.5], axis=0)
    np.testing.assert_allclose(slopes, np.c_[expected.params[1:], bounds.T])
    assert r2 == pytest.approx(expected.rsquared)


def test_the_table_has_the_papers_slopes_in_its_order_of_subtraction():
    summaries = simulate_summaries(range(4), steps=3).with_columns(Cohort=pl.lit("discovery"))
    sigma, rho = pl.col("NoiseStd"), pl.col("Percent") / 100
    summaries = summaries.with_columns(
        Semantic=0.0, Phonemic=100 * (0.182 * sigma + 0.462 * rho - 0.2 * sigma * rho), Total=100
    )
    cluster = {"cohort": "discovery", "rule": "paper", "favoured": "Phonemic", "other": "Semantic"}
    fits, _ = build_dose_tables(summaries, pl.DataFrame([cluster | {"start": 22, "end": 31}]), 100)
    assert fits["paper_contrast"].item() == "Semantic-Phonemic"
    actual = fits.select("paper_beta_sigma", "paper_beta_rho", "paper_beta_interaction").row(0)
    assert actual == pytest.approx((-0.182, -0.462, 0.2))
    assert fits["beta_rho"].item() == pytest.approx(0.462 - 0.2 * summaries["NoiseStd"].mean())


@pytest.mark.parametrize(
    ("doses", "estimable"),
    [
        ([(0.7, 0.1), (0.9, 0.1), (1.3, 0.1)], [True, False, False]),
        ([(0.7, 1)], [False] * 3),
        ([(0.1, 0.1), (0.5, 0.5), (0.9, 0.9)], [False, False, True]),
    ],
)
def test_a_slope_that_the_grid_cannot_identify_is_nan(doses, estimable):
    doses, surface = np.array(doses), np.random.default_rng(0).normal(size=(4, len(doses)))
    slopes = fit_plane(surface, doses, draw_bootstrap_weights(4, 100))[1]
    assert [bool(np.isfinite(slope).all()) for slope in slopes] == estimable
    np.testing.assert_allclose(fit_curve(surface, doses).predict(doses), surface.mean(axis=0))


def test_the_curve_explains_a_ridge_that_the_plane_cannot():
    ridge = np.exp(-(((compute_severity(*DOSES.T) - 0.8) / 0.4) ** 2))
    training, held_out = ridge + np.random.default_rng(0).normal(0, 0.05, (2, 10, len(DOSES)))
    assert fit_curve(training, DOSES).compute_r2(held_out, DOSES) > 0.9
    plane, _ = fit_plane(training, DOSES, draw_bootstrap_weights(10, 10))
    assert plane.compute_r2(held_out, DOSES) < 0.6


def test_severity_is_the_same_for_arrays_and_polars_expressions():
    table = pl.DataFrame(DOSES, schema=["sigma", "rho"], orient="row")
    actual = table.select(compute_severity(pl.col("sigma"), pl.col("rho"))).to_series()
    assert np.array_equal(actual, compute_severity(*DOSES.T))
