import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from prism_assets.stats import blum
from prism_assets.stats.twins import (
    compute_g_test_p,
    compute_hellinger_distance,
    find_nearest_conditions,
)


def simulate_data(seed, patient_count=30):
    """Return patients' profiles, their loads, and conditions' profiles."""
    rng = np.random.default_rng(seed)
    return (
        rng.dirichlet([1] * 7, patient_count),
        rng.random((patient_count, 5)),
        rng.dirichlet([1] * 7, 9),
    )


def predict_reference_ridge(patients, loads, profile):
    """Return the prediction minus the mean, from a literal ridge fit."""
    roots = np.sqrt(patients)
    x = np.vstack([roots - roots.mean(0), np.sqrt(blum.RIDGE_PENALTY) * np.eye(7)])
    y = np.vstack([loads - loads.mean(0), np.zeros((7, loads.shape[1]))])
    return (np.sqrt(profile) - roots.mean(0)) @ np.linalg.lstsq(x, y)[0]


@given(st.integers(0, 1000))
def test_matched_patients_are_excluded_from_the_fit(seed):
    patients, loads, conditions = simulate_data(seed)
    distances, matched = blum.find_nearest_patients(patients, conditions)
    actual = blum.Projection.fit(patients, conditions, matched).predict_deviation(loads)
    for profile, nearest_distances, held_out, predicted in zip(
        conditions, distances, matched, actual, strict=True
    ):
        np.testing.assert_allclose(
            nearest_distances, np.sort(compute_hellinger_distance(patients, profile))[:5]
        )
        training = (np.delete(array, held_out, axis=0) for array in (patients, loads))
        np.testing.assert_allclose(
            predicted, predict_reference_ridge(*training, profile), atol=1e-9
        )


def test_the_tested_correlation_is_that_of_a_literal_held_out_fit(monkeypatch):
    patients, loads, conditions = simulate_data(0)
    _, matched = blum.find_nearest_patients(patients, conditions)
    arguments = blum.Projection.fit(patients, conditions, matched), loads, [np.arange(30)], 100
    actual = blum.compare_with_chance(*arguments)
    for profile, held_out, r in zip(conditions, matched, actual.r, strict=True):
        training = [np.delete(array, held_out, axis=0) for array in (patients, loads)]
        observed = loads[held_out].mean(0) - training[1].mean(0)
        assert (
            abs(r - stats.pearsonr(predict_reference_ridge(*training, profile), observed).statistic)
            < 1e-5
        )
    assert actual.share == np.mean(actual.p <= 0.05)
    monkeypatch.setattr(blum, "BLOCK_SIZE", 4)
    np.testing.assert_allclose(
        np.hstack(blum.compare_with_chance(*arguments)), np.hstack(actual), atol=1e-5
    )


def test_cross_validation_equals_a_literal_loop_and_skips_a_constant_region():
    patients, loads, _ = simulate_data(1)
    loads[:, 0] = 0.1
    predicted, observed = [], []
    for index in range(30):
        training = [np.delete(array, index, axis=0) for array in (patients, loads)]
        predicted.append(predict_reference_ridge(*training, patients[index])[1:])
        observed.append((loads[index] - training[1].mean(0))[1:])
    r, r2 = blum.cross_validate(patients, loads)
    np.testing.assert_allclose(r, [np.nan, *stats.pearsonr(predicted, observed, axis=0).statistic])
    errors = np.square(np.subtract(observed, predicted)).sum(0)
    np.testing.assert_allclose(r2, [np.nan, *(1 - errors / np.square(observed).sum(0))])


def test_unlinked_lesions_are_seldom_rejected_though_conditions_share_patients():
    rejection_count = 0
    for seed in range(100):
        patients, loads, conditions = simulate_data(seed)
        conditions = conditions.repeat(10, axis=0)
        fit = blum.Projection.fit(
            patients, conditions, blum.find_nearest_patients(patients, conditions)[1]
        )
        rejection_count += blum.compare_with_chance(fit, loads, [np.arange(30)], 39).share_p <= 0.05
    assert 1 <= rejection_count <= 10


@given(st.integers(0, 1000))
def test_the_twin_is_the_nearest_and_its_fit_is_scipys_g_test(seed):
    patients, _, conditions = simulate_data(seed, patient_count=3)
    assert np.array_equal(
        find_nearest_conditions(patients, conditions),
        compute_hellinger_distance(patients[:, None], conditions).argmin(1),
    )
    expected = stats.chi2_contingency([20 * patients[0], 90 * conditions[0]], lambda_=0).pvalue
    np.testing.assert_allclose(
        compute_g_test_p(patients[0], 20, conditions, np.full(9, 90))[0], expected
    )
