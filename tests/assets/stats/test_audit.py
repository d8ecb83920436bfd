from itertools import combinations, product

import numpy as np
import pytest
from scipy.stats import binomtest, gamma, norm

from prism_assets.stats.audit import (
    allocate_sample,
    compute_proportion_interval,
    draw_stratified_sample,
    estimate_correction,
)


def estimate(differences, weights, strata, sizes):
    strata = np.array(strata)
    arrays = np.array(differences, float), np.array(weights), strata, np.array(sizes)[strata]
    return estimate_correction(*arrays, np.ones(len(strata)))


def test_allocation_is_proportional_within_each_stratum_s_limits():
    sizes = np.array([1000, 1000, 3, 50])
    assert allocate_sample(sizes, np.array([3, 1, 5, 1e-9]), 404).tolist() == [300, 100, 3, 1]
    assert allocate_sample(sizes, np.ones(4), 9999).tolist() == sizes.tolist()


def test_each_unit_of_a_stratum_has_the_same_inclusion_probability():
    sizes, strata, counts = np.array([1, 4, 3, 1]), np.array([0, 1, 0, 1]), np.zeros((4, 4))
    for random_state in range(1000):
        counts[draw_stratified_sample(sizes, strata, np.array([1, 3]), random_state)] += 1
    expected = (np.arange(4) < sizes[:, None]) * np.array([0.25, 0.6])[strata, None]
    assert counts / 1000 == pytest.approx(expected, abs=0.05)
    assert counts.sum() == 4000


def test_the_mean_over_all_possible_samples_is_the_population_total():
    differences = np.array([2, 0, -1, 0, 1, 0, -2])
    weights, strata = np.array([1, 2, 3, 0, 1, 2, 1]) / 10, np.array([0, 0, 0, 0, 1, 1, 1])
    samples = ([*a, *b] for a, b in product(combinations(range(4), 2), combinations([4, 5, 6], 1)))
    estimates = [estimate(differences[s], weights[s], strata[s], [4, 3])[0] for s in samples]
    assert np.mean(estimates) == pytest.approx(differences @ weights)


def test_a_census_is_exact_and_no_disagreement_gives_jeffreys_s_bound():
    assert estimate([1, 0, -2], [0.5, 0.3, 0.2], [0, 0, 1], [2, 1]) == pytest.approx([0.1] * 3)
    bound = gamma.ppf(0.975, 0.5) / 100
    result = estimate([0] * 100, [1e-9] * 100, [0] * 100, [10**9])
    assert result == pytest.approx([0, -bound, bound])


def test_with_many_disagreements_the_interval_is_the_normal_one():
    differences = np.random.default_rng(0).choice([-1, 0, 2], 10_000)
    _, low, high = estimate(differences, [1 / 20_000] * 10_000, [0] * 10_000, [20_000])
    expected = norm.ppf(0.975) * differences.std(ddof=1) * np.sqrt(0.5 / 10_000)
    assert (high - low) / 2 == pytest.approx(expected, rel=0.01)


def test_a_stratum_with_no_rating_widens_the_interval_by_its_weight():
    assert estimate([0, 0, np.nan], [0.1] * 3, [0, 0, 1], [2, 3]) == pytest.approx([0, -0.3, 0.3])


@pytest.mark.parametrize(("stratum", "difference"), [(2, -2), (0, 1)])
def test_the_interval_covers_a_bias_of_3_points(stratum, difference):
    rng, sizes = np.random.default_rng(0), np.array([4000, 1300, 700])
    strata, differences = np.repeat(np.arange(3), sizes), np.zeros(6000)
    differences[np.flatnonzero(strata == stratum)[: 180 // abs(difference)]] = difference
    differences[rng.choice(6000, 120, replace=False)] += np.tile([1, -1], 60)
    counts, starts, covered = allocate_sample(sizes, sizes**0.75, 260), np.cumsum(sizes) - sizes, []
    for random_state in range(1000):
        groups, offsets = draw_stratified_sample(sizes, np.arange(3), counts, random_state)
        sample = differences[starts[groups] + offsets]
        _, low, high = estimate(sample, np.full(260, 1 / 6000), groups, sizes)
        covered.append(low <= 0.03 * np.sign(difference) <= high)
    assert 0.93 <= np.mean(covered) <= 0.97


@pytest.mark.parametrize("success_count", [0, 1, 13, 20])
def test_with_equal_weights_a_proportion_has_the_exact_binomial_interval(success_count):
    interval = compute_proportion_interval(np.arange(20) < success_count, np.full(20, 7.0))
    assert interval == pytest.approx(tuple(binomtest(success_count, 20).proportion_ci()))


@pytest.mark.parametrize("rates", [(0.97, 0.8), (0.8, 0.99), (0.5, 0.5)])
def test_a_proportion_s_interval_covers_it_when_few_rows_stand_for_most_units(rates):
    rng, sizes, shares = np.random.default_rng(0), np.array([25, 375]), np.array([0.7, 0.3])
    weights, expected = np.repeat(shares / sizes, sizes), shares @ rates
    samples = rng.random((1000, sizes.sum())) < np.repeat(rates, sizes)
    low, high = np.transpose([compute_proportion_interval(sample, weights) for sample in samples])
    assert ((low <= expected) & (expected <= high)).mean() >= 0.95
    assert (high - low).mean() < 0.3
