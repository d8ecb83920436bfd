import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from prism_assets.stages.cortex.contrasts import compute_corrected_p
from prism_assets.stats.bootstrap import compute_percentile_interval, draw_bootstrap_weights
from prism_assets.stats.correlations import (
    bootstrap_spearman_r,
    build_nuisance_basis,
    compute_rank_influence,
    compute_spearman_p,
    compute_spearman_r,
    standardize_ranks,
)
from prism_assets.stats.regions import Comparison, thin_counts


def simulate_tied_data(seed, patient_count=40):
    rng = np.random.default_rng(seed)
    loads = rng.normal(size=(3, patient_count)).clip(0)
    return rng.poisson(2 + loads[0], (2, patient_count)) / 175, loads


@given(st.integers(0, 999))
def test_correlations_and_resamples_equal_scipys(seed):
    rates, loads = simulate_tied_data(seed)
    r, p = (values[:2, 2:] for values in stats.spearmanr(rates, loads, axis=1))
    np.testing.assert_allclose(compute_spearman_r(rates, loads), r, atol=1e-12)
    np.testing.assert_allclose(
        compute_spearman_p(compute_spearman_r(rates, loads), 40), p, atol=1e-10
    )
    weights = np.random.default_rng(seed).multinomial(40, np.full(40, 1 / 40))
    expected = stats.spearmanr(rates.repeat(weights, 1), loads.repeat(weights, 1), axis=1).statistic
    actual = bootstrap_spearman_r(rates, loads, weights[None].astype(float))[..., 0]
    np.testing.assert_allclose(actual, expected[:2, 2:], atol=1e-12)


def test_intervals_agree_with_scipys_bootstrap():
    def compute_difference(*samples, axis):
        a, b, load = (stats.rankdata(values, axis=axis) for values in samples)
        return stats.pearsonr(a, load, axis=axis)[0] - stats.pearsonr(b, load, axis=axis)[0]

    rates, loads = simulate_tied_data(0, 100)
    r = bootstrap_spearman_r(rates, loads[:1], draw_bootstrap_weights(100, 5000))
    expected = stats.bootstrap(
        (*rates, loads[0]),
        compute_difference,
        paired=True,
        method="percentile",
        n_resamples=5000,
        rng=0,
    )
    actual = compute_percentile_interval(r[0, 0] - r[1, 0])
    np.testing.assert_allclose(actual, expected.confidence_interval, atol=0.015)


def test_intervals_skip_nan_resamples():
    values = np.random.default_rng(0).normal(size=(2, 50))
    values[0, ::3] = values[1] = np.nan
    bounds = compute_percentile_interval(values)
    np.testing.assert_allclose(bounds[:, 0], np.nanpercentile(values[0], [2.5, 97.5]))
    assert np.isnan(bounds[:, 1]).all()


def test_partial_correlations_equal_statsmodels():
    rates, loads = simulate_tied_data(1)
    design = sm.add_constant(stats.rankdata(loads, axis=1).T)
    fits = [sm.OLS(stats.rankdata(values), design).fit() for values in rates]
    a, b = (fit.tvalues[1] / np.sqrt(fit.tvalues[1] ** 2 + fit.df_resid) for fit in fits)
    actual = Comparison.from_rates(rates[:1], rates[1:], loads[:1], loads[[1, 2, 2]]).compute_d_r()
    assert actual.item() == pytest.approx(a - b, abs=1e-10)


def test_constant_and_rare_regions_have_no_test_and_change_no_other():
    rates, loads = simulate_tied_data(2)
    extended_loads = np.vstack([loads, np.ones(40), np.arange(40) < 9])
    plain, extended = (
        Comparison.from_rates(rates[:1], rates[1:], values) for values in (loads, extended_loads)
    )
    assert np.isnan(extended.compute_t()[0]).tolist() == [False] * 3 + [True] * 2
    assert np.isnan(extended.compute_d_r()[0, 3:]).tolist() == [True, False]
    for compute_null in (Comparison.compute_permutation_null, Comparison.compute_sign_flip_null):
        np.testing.assert_allclose(compute_null(plain, 50), compute_null(extended, 50))
        assert compute_null(plain, 50)[0, 0] == pytest.approx(abs(plain.compute_t()).max())


def test_rank_influence_equals_the_sum_over_pairs_of_patients():
    rates, loads = simulate_tied_data(3)
    basis = build_nuisance_basis(loads[:0])
    ranked = standardize_ranks(loads)
    is_above = np.sign(rates[0][:, None] - rates[0]) / 2  # [other patient, patient]
    expected = ranked @ is_above / (stats.rankdata(rates[0]).std() * np.sqrt(40))
    actual = compute_rank_influence(rates[0], ranked, basis)
    np.testing.assert_allclose(actual, expected - expected.mean(axis=1, keepdims=True), atol=1e-12)


def test_the_false_positive_rate_is_5_percent_under_very_unequal_variance():
    rng, cohort_count, false_positives = np.random.default_rng(0), 800, 0
    for _ in range(cohort_count):
        loads = (np.arange(120) < 60) * rng.random((1, 120))
        comparison = Comparison.from_rates(*rng.normal(size=(2, 1, 120)) * (0.05 + loads), loads)
        nulls = comparison.compute_permutation_null(59), comparison.compute_sign_flip_null(59)
        false_positives += compute_corrected_p(comparison.compute_t(), nulls, [True]).item() <= 0.05
    assert 0.025 <= false_positives / cohort_count <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / cohort_count)


def test_thinning_equalizes_the_totals_and_keeps_the_rarer_error():
    a, b = np.random.default_rng(0).poisson([[[20]], [[2]]], (2, 1, 500)) / 175
    thinned, unchanged = thin_counts(a, b, np.full(500, 175.0))
    np.testing.assert_allclose(unchanged, b)
    assert thinned.sum() == pytest.approx(b.sum(), rel=0.1)
