"""Each check on simulated data that should pass it, and on data that should fail it."""

import numpy as np
import polars as pl
import pytest

from prism_assets.stages.layers import maps, robustness
from prism_assets.stages.layers.arrays import to_long_table
from prism_assets.stages.layers.clusters import build_cluster_table, build_replication_table
from prism_assets.stages.layers.findings import describe_clusters
from prism_assets.stages.layers.profiles import build_profile_table
from prism_assets.stages.layers.summary import summarize_layers
from prism_assets.stages.sweep.tables import compute_chance_profile, count_categories
from prism_resources.config.study import Study
from prism_resources.naming.battery import read_battery
from prism_resources.naming.categories import KINDS
from prism_resources.naming.chance import compute_chance_shares
from prism_resources.naming.score_table import score_table

STUDY = Study(permutations=200)
BAND = (np.arange(20) >= 12) & (np.arange(20) < 16)
EARLY_BAND = np.arange(20) < 4


def simulate_counts(semantic, phonemic, cohort="discovery"):
    """Return counts of 1,000 items, from rates that broadcast to [seeds, layers, doses]."""
    rng = np.random.default_rng(len(cohort))
    rates = dict.fromkeys(KINDS, 20) | {"Semantic": semantic, "Phonemic": phonemic}
    counts = {kind: rng.poisson(rate, (16, 20, 3)) for kind, rate in rates.items()}
    axes = [{"Seed": range(16)}, {"Layer": range(20)}, {"NoiseStd": [1.0, 2.0, 3.0]}]
    return to_long_table(axes, **counts).with_columns(
        Percent=100.0, Total=1000, Cohort=pl.lit(cohort)
    )


def run_analysis(table):
    """Return the calibrated clusters, their replication, and the findings' text."""
    profiles = build_profile_table(table)
    null = maps.build_swap_null_table(profiles, STUDY.permutations)
    layer_maps = maps.build_map_table(profiles, null, STUDY.get_confirmatory_mask())
    order_tests = maps.build_order_test_table(maps.build_order_null_table(profiles, 100))
    clusters = build_cluster_table(layer_maps, order_tests)
    checked = robustness.join_checks(
        clusters, robustness.build_profile_check_table(clusters, profiles, STUDY)
    )
    replication = build_replication_table(checked, layer_maps)
    tables = layer_maps, null, maps.build_network_table(layer_maps), checked, replication, STUDY
    lines = [*summarize_layers(*tables).conclusion, *describe_clusters(*tables)]
    return (
        checked.filter(rule="calibrated"),
        replication.filter(rule="calibrated"),
        "\n".join(lines),
    )


def get_first_row(table, favoured="Phonemic", other="Semantic"):
    return table.filter(favoured=favoured, other=other).row(0, named=True)


@pytest.mark.parametrize("selective", [True, False])
def test_a_band_where_both_errors_triple_does_not_change_their_ratio(selective):
    multiplier = 1 + 2 * BAND[:, None]
    clusters, _, text = run_analysis(
        simulate_counts(20 * (1 if selective else multiplier), 60 * multiplier)
    )
    assert get_first_row(clusters)["selective"] is selective
    (line, *_) = (
        line for line in text.splitlines() if "Phonemic > Semantic at layers 12–15" in line
    )
    assert f"Error ratio changes: {'passed' if selective else 'not shown'} (" in line
    assert ("it did not pass “Error ratio changes”" in text) is not selective
    shares = [
        get_first_row(clusters)[name] for name in ("favoured_share", "favoured_share_elsewhere")
    ]
    assert shares == pytest.approx([0.9 if selective else 0.75, 0.75], abs=0.01)


@pytest.mark.parametrize("has_early_band", [True, False])
def test_the_flat_background_of_an_opposite_band_is_marked(has_early_band):
    semantic = 40 + 40 * has_early_band * EARLY_BAND[:, None]
    clusters, _, _ = run_analysis(simulate_counts(semantic, 20 + 200 * BAND[:, None]))
    assert get_first_row(clusters)["above_background"]
    early = clusters.filter(pl.col("start") == 0)
    assert get_first_row(early, "Semantic", "Phonemic")["above_background"] is has_early_band


def test_without_responses_the_tokenization_control_is_not_run():
    clusters, _, text = run_analysis(simulate_counts(20, 20 + 50 * BAND[:, None]))
    assert get_first_row(clusters)["beyond_tokenization"] is None
    assert "Beyond tokenization: not run" in text


def test_a_cluster_made_by_missing_doses_fails_repeated_measures():
    table = simulate_counts(20, 40 * np.arange(1, 4))
    clusters, _, _ = run_analysis(table.remove(pl.col("Layer").is_between(12, 15), NoiseStd=1.0))
    assert get_first_row(clusters)["repeated_measures"] is False


@pytest.mark.parametrize(
    ("validation_band", "seed_count", "expected"),
    [(BAND, 16, True), (EARLY_BAND, 16, False), (BAND, 5, None)],
)
def test_replication_needs_the_same_layers_and_enough_seeds(validation_band, seed_count, expected):
    discovery = simulate_counts(20, 20 + 50 * BAND[:, None])
    validation = simulate_counts(20, 20 + 50 * validation_band[:, None], "validation").filter(
        pl.col("Seed") < seed_count
    )
    assert (
        get_first_row(run_analysis(pl.concat([discovery, validation]))[1])["replicated"] is expected
    )


def test_the_conclusion_joins_only_clusters_with_the_same_layers():
    counts = simulate_counts(20, 20 + 80 * BAND[:, None])
    assert "than Neologism and Semantic errors" in run_analysis(counts)[2].replace(
        "Semantic and Neologism", "Neologism and Semantic"
    )
    masked = pl.when(pl.col("Layer").is_between(12, 13)).then("Phonemic").otherwise("Neologism")
    conclusion = run_analysis(counts.with_columns(Neologism=masked))[2].splitlines()[0]
    assert conclusion.startswith("lesions in layers 12–15 caused more Phonemic")
    assert "than Semantic errors" in conclusion


def test_separate_validation_clusters_are_listed_separately():
    split_band = np.isin(np.arange(20), [11, 12, 15, 16])
    validation = simulate_counts(20, 20 + 50 * split_band[:, None], "validation")
    row = get_first_row(
        run_analysis(pl.concat([simulate_counts(20, 20 + 50 * BAND[:, None]), validation]))[1]
    )
    assert row["validation_layers"] == "11–12 and 15–16"
    assert row["validation_effect"] == pytest.approx(0.025, abs=0.003)


def test_a_control_that_cannot_test_a_cluster_gives_no_verdict():
    counts = simulate_counts(20, 20 + 50 * BAND[:, None]).with_columns(
        NoResponse="Phonemic", Phonemic="Mixed"
    )
    clusters, profiles = run_analysis(counts)[0], build_profile_table(counts)
    chance = profiles.filter(summary="average").with_columns(targets=12)
    table = robustness.build_chance_check_table(clusters, profiles, chance, STUDY)
    assert get_first_row(table, "NoResponse")["beats_chance"] is None
    few_seeds = build_profile_table(counts.filter(pl.col("Seed") < 5))
    table = robustness.build_profile_check_table(
        clusters.with_columns(rule=pl.lit("paper")), few_seeds, STUDY
    )
    assert get_first_row(table, "NoResponse")["selective"] is None


def test_an_empty_result_names_the_layers_that_it_is_relative_to():
    text = run_analysis(simulate_counts(20, 20).filter(pl.col("Layer").is_in([4, 8, 12])))[2]
    assert "from the mean of layers 4, 8 and 12 by" in text


@pytest.mark.parametrize(("affected", "holds"), [(slice(None), True), (slice(3, 4), False)])
def test_a_cluster_from_one_item_does_not_hold_across_items(affected, holds):
    shares = np.random.default_rng(0).random((len(KINDS), 8, 16, 20)) / 10
    shares[KINDS.index("Phonemic"), affected] += 0.5 * BAND
    names = {"item": list("hgfedcba"), "target": list("ABCDEFGH")}
    axes = [{"cohort": ["discovery"]}, names, {"seed": range(16)}, {"layer": range(20)}]
    items = to_long_table(axes, **dict(zip(KINDS, shares, strict=True))).with_columns(trials=3)
    clusters, _, _ = run_analysis(simulate_counts(20, 20 + 50 * BAND[:, None]))
    row = get_first_row(robustness.build_item_check_table(clusters, items, STUDY))
    assert row["holds_across_items"] is row["found_without_item"] is holds
    assert holds or row["influential_item"] == "D"


@pytest.mark.parametrize("resembles_target", [True, False])
def test_nonwords_beat_chance_only_if_they_resemble_their_target(resembles_target):
    rng = np.random.default_rng(0)
    targets = [item.target for item in read_battery(None)[:12]]
    trials = to_long_table([{"seed": range(0, 32, 2)}, {"layer": range(20)}, {"target": targets}])
    is_error = rng.random(len(trials)) < 0.1 + 0.7 * BAND[trials["layer"]]
    stems = trials["target"] if resembles_target else pl.Series(rng.choice(targets, len(trials)))
    responses = (stems + "skelp").zip_with(pl.Series(is_error), trials["target"])
    trials = trials.with_columns(response=responses, sigma=1.0, rho=1.0, finite=True)
    scores = score_table(trials, "target", {target: (target, ()) for target in targets}, {})
    shares = compute_chance_shares(
        scores.with_columns(prompt_echo=False), [(target,) for target in targets]
    )
    counts = count_categories(scores).with_columns(Seed="seed", Cohort=pl.lit("discovery"))
    clusters, _, _ = run_analysis(counts)
    chance = compute_chance_profile(scores, shares, len(targets)).with_columns(
        cohort=pl.lit("discovery")
    )
    row = get_first_row(
        robustness.build_chance_check_table(clusters, build_profile_table(counts), chance, STUDY)
    )
    assert row["beats_chance"] is resembles_target
