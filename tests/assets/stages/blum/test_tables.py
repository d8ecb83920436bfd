import numpy as np
import polars as pl
import pytest
from matplotlib.text import Text
from polars.testing import assert_frame_equal

from benchmarks.blum import (
    COHORT_COLUMN,
    PHONEMIC_COLUMN,
    RANKED_CLUSTERS,
    LinkScenario,
    TwinScenario,
    build_grid_summaries,
    simulate_cohort,
)
from benchmarks.simulated_patients import PLANTED_REGIONS
from prism_assets.stages.blum.figures import draw_blum, draw_predicted_maps, draw_twins
from prism_assets.stages.blum.findings import describe_blum, describe_twins
from prism_assets.stages.blum.profiles import build_patient_profiles, get_share_array
from prism_assets.stages.blum.projection import (
    build_accuracy_table,
    build_chance_tables,
    build_map_table,
)
from prism_assets.stages.blum.twins import build_twin_table
from prism_resources.errors import PrismError
from prism_resources.naming.categories import CATEGORIES, KINDS

DISTINCT_PROFILES = np.random.default_rng(0).dirichlet(np.ones(7), 12)


@pytest.fixture(scope="module")
def linked_study():
    return LinkScenario(12).draw(np.random.default_rng(0))


@pytest.fixture(scope="module")
def twin_study():
    return TwinScenario(DISTINCT_PROFILES).draw(np.random.default_rng(0))


def test_a_planted_link_is_detected_despite_reordered_and_extra_load_rows(linked_study):
    summaries, profiles, loads = linked_study
    loads = pl.concat(
        [loads.reverse(), loads[:3].with_columns(patient=pl.format("x{}", "patient"))]
    )
    conditions, test = build_chance_tables(summaries, profiles, loads, 200)
    assert (test["p"] <= 0.05).all()
    assert test.equals(build_chance_tables(*linked_study, 200)[1])
    np.testing.assert_allclose(
        conditions["above_chance"].to_numpy().reshape(2, -1).mean(axis=1), test["share"]
    )
    assert set(build_accuracy_table(profiles, loads).top_k(2, by="r2")["roi"]) == set(
        PLANTED_REGIONS
    )


def test_a_phonemic_cluster_maps_to_the_regions_that_cause_phonemic_errors():
    maps = build_map_table(build_grid_summaries(4, 2), RANKED_CLUSTERS, *simulate_cohort(12, 0))
    assert set(maps.top_k(2, by="excess_sd")["roi"]) == set(PLANTED_REGIONS)
    assert maps["load"].is_between(0, 1).all()


def test_findings_and_figures_are_labelled_simulated_and_omit_patient_ids(linked_study):
    summaries, profiles, loads = linked_study
    accuracy, twins = build_accuracy_table(profiles, loads), build_twin_table(summaries, profiles)
    conditions, test = build_chance_tables(summaries, profiles, loads, 20)
    maps = build_map_table(summaries, RANKED_CLUSTERS, profiles, loads)
    texts = [describe_blum(accuracy, test, maps), describe_twins(twins)]
    figures = [draw_blum(accuracy, conditions, "Model"), draw_twins(twins, "Model")]
    for figure in (*figures, draw_predicted_maps(maps, "Model")):
        texts.append([text.get_text() for text in figure.findobj(Text)])
    for text in map(" ".join, texts):
        assert "simulated" in text.lower()
        assert not any(patient in text for patient in profiles["patient"])
    assert all(
        set(table["data"]) == {"simulated"} for table in (accuracy, twins, conditions, test, maps)
    )
    assert "not a clinical tool" in texts[1][0]
    assert describe_twins(twins.with_columns(patient=pl.lit("P1")))[0].startswith("Twins")


def test_blum_is_not_run_with_too_few_patients(linked_study):
    summaries, profiles, loads = linked_study
    accuracy = build_accuracy_table(profiles[:8], loads)
    conditions, test = build_chance_tables(summaries, profiles[:8], loads)
    maps = build_map_table(summaries, RANKED_CLUSTERS, profiles[:8], loads)
    assert "not run" in describe_blum(accuracy, test, maps)[0]
    assert maps.is_empty()
    assert draw_predicted_maps(maps, "Model") is None
    assert draw_blum(accuracy, conditions, "Model") is None


def test_patients_drawn_from_known_conditions_get_them_as_twins(twin_study):
    summaries, profiles, source_indices = twin_study
    twins = build_twin_table(summaries, profiles)
    assert np.mean(twins["layer"].to_numpy() == source_indices) > 0.98
    assert 0.9 < twins["any_fits"].mean() < 1
    assert (twins["seed"] % 2 == 0).all()
    assert twins["distance"].median() == pytest.approx(twins["noise_distance"].median(), rel=0.15)
    assert_frame_equal(build_twin_table(summaries.reverse(), profiles), twins)


def test_validation_seeds_evaluate_a_twin_and_never_select_it(twin_study):
    summaries, profiles, _ = twin_study
    shifted = summaries.with_columns(
        Layer=(pl.col("Layer") + pl.col("Seed") % 2) % len(DISTINCT_PROFILES)
    )
    before, after = build_twin_table(summaries, profiles), build_twin_table(shifted, profiles)
    assert before["layer"].equals(after["layer"])
    assert (after["distance"] > before["distance"]).all()
    assert not after["twin_fits"].any()
    assert after["any_fits"].equals(before["any_fits"])


def test_patients_far_from_every_condition_are_reported_as_not_fitting():
    summaries, profiles, _ = TwinScenario(
        DISTINCT_PROFILES, category_order=slice(None, None, -1)
    ).draw(np.random.default_rng(0))
    twins = build_twin_table(summaries, profiles)
    assert twins["any_fits"].mean() < 0.1
    assert "only the least bad match" in describe_twins(twins)[2]


def test_fit_needs_validation_seeds_and_an_item_count(twin_study):
    summaries, profiles, _ = twin_study
    without_validation = build_twin_table(summaries.filter(Cohort="discovery"), profiles)
    without_item_counts = build_twin_table(
        summaries, profiles.with_columns(items=pl.lit(None, pl.Int64))
    )
    assert without_validation["distance"].count() == without_validation["any_fits"].count() == 0
    assert "They need validation seeds" in describe_twins(without_validation)[1]
    assert "It needs the number of items" in describe_twins(without_item_counts)[2]
    assert "discovery seeds" in draw_twins(without_validation, "Model").axes[1].get_xlabel()


def test_proportions_and_counts_give_the_same_twins(twin_study):
    summaries, profiles, _ = twin_study
    proportions = summaries.with_columns(pl.col(*KINDS, "Total") / 158)
    assert_frame_equal(
        build_twin_table(proportions, profiles), build_twin_table(summaries, profiles)
    )


def build_summaries(*counts_by_cell):
    """Each of `counts_by_cell` is a seed, a layer and the counts of CATEGORIES."""
    return pl.DataFrame(counts_by_cell, ["Seed", "Layer", *CATEGORIES], orient="row").with_columns(
        PHONEMIC_COLUMN,
        COHORT_COLUMN,
        NoiseStd=1.0,
        Percent=100.0,
        Total=pl.sum_horizontal(CATEGORIES),
    )


def build_patient(scheme, **shares):
    table = pl.DataFrame({"patient": "P1", "scheme": scheme, **shares, "items": 100, "volume": 1})
    return build_patient_profiles(table)


def test_the_model_is_put_into_the_patients_scheme():
    summaries = build_summaries((0, 0, 50, 0, 0, 10, 40, 0, 0, 0), (0, 1, 50, 0, 0, 50, 0, 0, 0, 0))
    shares = dict.fromkeys(KINDS, 0.0) | {"Correct": 0.5, "Phonemic": 0.1, "Neologism": 0.4}
    twins = build_twin_table(summaries.reverse(), build_patient("single_nonword", **shares))
    assert twins.select("layer", "twin_Neologism").row(0) == (0, 0.4)
    assert twins["discovery_distance"][0] == pytest.approx(0)
    assert "patients' single_nonword scheme." in describe_twins(twins)[-1]
    assert build_twin_table(summaries, build_patient("pnt", **shares))["twin_Phonemic"][0] == 0.5
    with pytest.raises(PrismError, match="only their sum"):
        build_twin_table(
            summaries.with_columns(Nonword=None), build_patient("single_nonword", **shares)
        )


def test_a_category_that_the_patients_lack_is_excluded_from_the_model_too():
    summaries = build_summaries((0, 0, 30, 10, 0, 0, 0, 0, 0, 60), (0, 1, 70, 30, 0, 0, 0, 0, 0, 0))
    twins = build_twin_table(summaries, build_patient("pnt", Correct=0.6, Semantic=0.2))
    assert twins.select("layer", "twin_Correct", "items").row(0) == (0, 0.75, 80)
    assert "without Phonemic, Mixed" in describe_twins(twins)[-1]


def test_a_conditions_profile_weighs_seeds_by_their_trials():
    summaries = build_summaries((0, 0, 1, 0, 0, 0, 0, 0, 0, 0), (2, 0, 0, 4, 0, 0, 0, 0, 0, 0))
    twins = build_twin_table(summaries, build_patient("pnt", Correct=0.5, Semantic=0.5))
    assert twins["twin_Correct"][0] == pytest.approx(0.2)


def test_item_level_scores_are_restricted_to_the_models_items(twin_study):
    patients = twin_study[1][:3].with_columns(patient=pl.Series(["P01", "P02", "P03"]))
    targets = [f"{letter}at" for letter in "bcfhmprstv"]
    trials = pl.DataFrame(
        [("p-1", target, "Mixed" if target == "cat" else "Correct") for target in targets]
        + [("p-1", "dog", "Semantic"), ("p-2", "cat", "Semantic"), ("p-9", "cat", "Correct")],
        ["key", "target", "category"],
        orient="row",
    )
    profiles = build_patient_profiles(patients, trials, map(str.title, targets))
    assert profiles.select("Correct", "Semantic", "Mixed", "items").row(0) == (0.9, 0, 0.1, 10)
    np.testing.assert_allclose(get_share_array(profiles)[1:], get_share_array(patients)[1:])
    last_line = describe_twins(build_twin_table(twin_study[0], profiles))[-1]
    assert "1 patient had item-level scores on the model's items. The rest" in last_line


def test_a_condition_pools_the_trials_of_its_seeds(twin_study):
    counts = pl.DataFrame({"Seed": range(4), "Correct": [3, 3, 0, 0], "Semantic": [0, 0, 1, 0]})
    summaries = counts.with_columns(
        **dict.fromkeys(set(KINDS) - set(counts.columns), 0),
        Total=pl.col("Correct") + pl.col("Semantic"),
        Cohort=pl.Series(["discovery", "validation"] * 2),
        Layer=0,
        NoiseStd=1.0,
        Percent=100.0,
    )
    patient = twin_study[1][:1].with_columns(**dict.fromkeys(KINDS, 0.0))
    twins = build_twin_table(summaries, patient.with_columns(Correct=0.75, Semantic=0.25))
    assert twins.select("discovery_distance", "validation_trials").row(0) == (0, 3)
    assert "rests on 3 validation trials, fewer than a patient's 175" in describe_twins(twins)[-1]
