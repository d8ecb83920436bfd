import numpy as np
import pytest

from prism_assets.stats.clusters import (
    Cluster,
    compute_detectable_t,
    compute_swap_nulls,
    find_clusters,
)
from prism_assets.stats.items import bootstrap_items

CONFIRMATORY = np.array([True])


def simulate_profiles(*bands, seed=0, seed_count=40):
    profiles = np.random.default_rng(seed).normal(size=(1, seed_count, 40))
    for start, end, size in bands:
        profiles[..., start : end + 1] += size
    return profiles


def find_spans(rule, profiles, permutations=1000):
    return [
        (c.sign, c.start, c.end) for c in find_clusters(rule, profiles, CONFIRMATORY, permutations)
    ]


def test_both_rules_recover_a_band_at_the_cap_and_only_the_calibrated_a_weaker_opposite_one():
    profiles = simulate_profiles((22, 31, 20), (5, 10, -2))
    assert find_spans("paper", profiles) == [(1, 22, 31)]
    assert find_spans("calibrated", profiles) == [(-1, 5, 10), (1, 22, 31)]


def test_the_peak_of_tied_layers_is_the_largest_uncapped_t():
    (cluster,) = find_clusters(
        "paper", simulate_profiles((22, 31, 20), (29, 29, 40)), CONFIRMATORY, 100
    )
    assert cluster.peak == 29


def test_one_layer_is_no_cluster_and_a_gap_divides_one():
    assert find_spans("calibrated", simulate_profiles((7, 7, 3))) == []
    profiles = simulate_profiles((10, 16, 20))
    profiles[..., 13] = np.nan
    assert (
        find_spans("calibrated", profiles)
        == find_spans("paper", profiles)
        == [(1, 10, 12), (1, 14, 16)]
    )


def test_a_layer_with_two_identical_seeds_hides_no_band():
    profiles = simulate_profiles((22, 31, 2))
    profiles[..., 0] = [0.5, 0.5] + [np.nan] * 38
    assert find_spans("calibrated", profiles) == [(1, 22, 31)]


@pytest.mark.parametrize("rule", ["calibrated", "paper"])
def test_no_errors_give_no_cluster(rule):
    assert (
        find_spans(rule, np.zeros((1, 8, 10)))
        == find_spans(rule, np.full((1, 8, 10), np.nan))
        == []
    )


def test_a_flat_offset_rarely_gives_a_calibrated_cluster_and_often_one_by_the_papers_rule():
    studies = [simulate_profiles((0, 39, 1), seed=seed, seed_count=20) for seed in range(100)]
    assert sum(bool(find_spans("calibrated", study, 200)) for study in studies) <= 5
    assert sum(bool(find_spans("paper", study)) for study in studies) > 20


def test_a_cluster_recurs_only_in_its_contrast_and_direction():
    def build_cluster(contrast, sign, start, end):
        return Cluster(contrast, sign, start, end, start, 1.0)

    assert build_cluster(0, 1, 4, 6).recurs_in([build_cluster(0, 1, 6, 9)])
    assert not build_cluster(0, 1, 4, 6).recurs_in(
        [build_cluster(0, 1, 7, 9), build_cluster(0, -1, 4, 6), build_cluster(1, 1, 4, 6)]
    )


def test_the_detectable_effect_lies_between_seldom_and_nearly_always_found():
    null = compute_swap_nulls(simulate_profiles(seed_count=20), 1000)[1, 0]
    size = compute_detectable_t(null, width=3) / np.sqrt(20)
    half_size_detections, double_size_detections = (
        sum(
            bool(
                find_spans("calibrated", simulate_profiles((9, 11, s), seed=i, seed_count=20), 200)
            )
            for i in range(40)
        )
        for s in (size / 2, size * 2)
    )
    assert half_size_detections <= 8
    assert double_size_detections >= 38


def test_the_item_that_produces_a_cluster_is_identified():
    profiles = np.random.default_rng(0).normal(0, 0.01, size=(12, 8, 10))
    profiles[5, :, 3:6] += 1
    spread = bootstrap_items(profiles, np.ones((12, 8)), slice(3, 6), 1000)
    assert spread.influential == 5
    assert spread.effect_without == pytest.approx(0, abs=0.01)
    assert spread.effect[0] < 0.01 < 1 / 12 < spread.effect[1]


@pytest.mark.parametrize(
    ("item_count", "is_tested"), [(1, False), (2, False), (5, False), (6, True)]
)
def test_the_item_bootstrap_needs_enough_items_for_a_sign_test(item_count, is_tested):
    profiles = np.ones((item_count, 8, 10)) * (np.arange(10) < 2)
    spread = bootstrap_items(profiles, np.ones((item_count, 8)), slice(0, 2), 100)
    assert (spread is not None) is is_tested


def test_the_item_bootstrap_weighs_each_seed_and_item_by_its_trials():
    rng = np.random.default_rng(0)
    values, trial_counts = rng.normal(0.1, 0.1, (30, 8)), rng.integers(0, 4, (30, 8)).astype(float)
    trial_counts[:3], values[:3] = np.eye(3, 8), 1  # three outliers, with one trial each
    profiles = np.where(trial_counts, values, np.nan)[..., None] * (np.arange(10) < 2)
    spread = bootstrap_items(profiles, trial_counts, slice(0, 2), 2000)
    expected = np.average(values, weights=trial_counts)
    assert np.mean(spread.effect) == pytest.approx(expected, abs=0.005)
    others = np.arange(30) != spread.influential
    expected = np.average(values[others], weights=trial_counts[others])
    assert spread.effect_without == pytest.approx(expected)
