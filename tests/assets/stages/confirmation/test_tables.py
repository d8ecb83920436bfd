import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

from benchmarks.confirmation import NO_CLUSTERS, WINDOWS, SimulatedModel
from prism_assets.stages.confirmation.effects import build_confirmation_table, build_curve_table
from prism_assets.stages.confirmation.figures import draw_confirmation
from prism_assets.stages.confirmation.findings import describe_confirmation
from prism_assets.stages.confirmation.plan import build_plan_table, list_planned_lesions
from prism_assets.stages.confirmation.summary import summarize_confirmation
from prism_assets.stages.confirmation.windows import build_window_table, select_control_windows
from prism_assets.stats.confirmation import (
    ACCURACY_KNOTS,
    WindowOutcomes,
    compare_at_equal_accuracy,
    compare_at_equal_dose,
)
from prism_assets.stats.ladder import TARGET_ACCURACIES, run_pilot
from prism_resources.errors import PrismError
from prism_resources.naming.categories import KINDS
from prism_resources.result_csv import write_csv


def build_named_windows(*windows, layer_count=30):
    return build_window_table(NO_CLUSTERS, NO_CLUSTERS, layer_count, windows)


@pytest.fixture(scope="module")
def specific_study():
    return SimulatedModel(odds=3).run_study(np.random.default_rng(0))


@given(st.integers(0, 20), st.integers(1, 12), st.integers(0, 20), st.sets(st.integers(0, 50)))
def test_controls_have_the_clusters_width_and_are_disjoint(
    start, width, layers_after, avoided_layers
):
    layer_count = start + width + layers_after
    controls = select_control_windows(start, start + width - 1, layer_count, avoided_layers)
    assert bool(controls) == (start + layers_after >= width)
    assert all(len(control) == width for control in controls)
    used_layers = [
        *range(start, start + width),
        *(layer for control in controls for layer in control),
    ]
    assert len(set(used_layers)) == len(used_layers)
    assert set(used_layers) <= set(range(layer_count))


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [(4, 5, ["2–3", "6–7"]), (0, 2, ["3–5", "6–8"]), (3, 6, ["1–2 and 7–8"]), (1, 6, [])],
)
def test_the_nearest_windows_are_the_controls(start, end, expected):
    windows = build_named_windows(("Phonemic", "Semantic", start, end), layer_count=10)
    assert windows["window"].to_list() == [f"{start}–{end}", *expected]


def test_replicated_calibrated_clusters_are_ranked_and_excluded_from_controls():
    clusters = pl.DataFrame(
        [
            ("discovery", "calibrated", "Mixed", "Unrelated", 0, 1, 9.0, False, True),
            ("discovery", "calibrated", "Phonemic", "Semantic", 10, 12, 2.0, True, True),
            ("discovery", "calibrated", "Semantic", "Neologism", 4, 5, 5.0, True, False),
            ("discovery", "paper", "Semantic", "Phonemic", 20, 21, 7.0, True, True),
            ("validation", "calibrated", "Phonemic", "Semantic", 11, 14, 3.0, True, None),
        ],
        "cohort rule favoured other start end mass confirmatory replicated".split(),
        orient="row",
    ).with_columns(above_background=True)
    tables = clusters.drop("replicated"), clusters.filter(cohort="discovery"), 30
    assert build_window_table(*tables).filter(role="cluster")["window"].to_list() == [
        "10–12",
        "0–1",
    ]
    assert build_window_table(*tables, limit=1)["window"].to_list() == ["10–12", "7–9", "15–17"]
    assert set(build_window_table(*tables, [("Mixed", "Semantic", 3, 4)])["start"]) == {3}


@pytest.mark.parametrize(
    "window",
    [("Correct", "Mixed", 1, 2), ("Mixed", "Semantic", 5, 30), ("Mixed", "Semantic", 2, 1)],
)
def test_an_invalid_window_is_rejected(window):
    with pytest.raises(PrismError, match="The window"):
        build_named_windows(window)


@given(st.floats(0.03, 3), st.floats(2, 6))
def test_the_pilot_finds_the_target_accuracies_within_ten_doses(midpoint, slope):
    calls = []

    def measure_accuracy(sigma):
        calls.append(sigma)
        return expit(-slope * np.log(sigma / midpoint))

    ladder = run_pilot(measure_accuracy, 0.3).select_doses()
    assert len(set(calls)) == len(calls) <= 10
    np.testing.assert_allclose(list(map(measure_accuracy, ladder)), TARGET_ACCURACIES, atol=0.04)


def test_a_step_in_pilot_accuracy_still_gives_distinct_doses():
    ladder = run_pilot(lambda sigma: float(sigma < 0.4), 0.3).select_doses()
    assert ladder[0] < 0.4 < ladder[-1]
    assert ladder[-1] > 1.5 * ladder[0]


def test_a_plan_has_24_lesions_and_three_common_doses(specific_study):
    plan, _ = specific_study
    assert len(list_planned_lesions(plan)) == 24
    common = plan.filter("common").group_by("window").agg("sigma")["sigma"].to_list()
    assert common == [common[0]] * 3
    assert len(common[0]) == 3


def test_equal_dose_matches_scipys_paired_t_test():
    cluster, control = np.random.default_rng(0).normal(size=(2, 12, 3))
    actual, expected = (
        compare_at_equal_dose(cluster, control),
        stats.ttest_rel(cluster.mean(1), control.mean(1)),
    )
    np.testing.assert_allclose(actual[1:4], [*expected.confidence_interval(), expected.pvalue])
    assert compare_at_equal_dose(cluster + 1, cluster).p == 2 / 2**12


def test_equal_accuracy_matches_statsmodels_with_an_explicit_jackknife():
    rng = np.random.default_rng(0)
    accuracy, contrast = rng.uniform(0, 1, (2, 12, 2, 6))
    seed, window, _ = np.indices(accuracy.shape)

    def fit_effect(mask):
        mask = mask & (accuracy >= 0.1)
        hinges = np.maximum(accuracy[mask][:, None] - ACCURACY_KNOTS[:-1], 0)
        design = np.column_stack([window[mask] == 0, np.ones(mask.sum()), hinges])
        return sm.OLS(contrast[mask], design).fit().params[0]

    actual = compare_at_equal_accuracy(
        *(WindowOutcomes(accuracy[:, index], contrast[:, index]) for index in (0, 1))
    )
    se = np.sqrt(11 * np.var([fit_effect(seed != held_out_seed) for held_out_seed in range(12)]))
    np.testing.assert_allclose(
        actual[:3], [fit_effect(True), *stats.t.interval(0.95, 11, fit_effect(True), se)]
    )


def test_a_specific_cluster_is_confirmed(specific_study, tmp_path):
    plan, counts = specific_study
    table, curves = build_confirmation_table(plan, counts), build_curve_table(plan, counts)
    assert table["confirmed"].to_list() == [True] * 4
    assert table.equals(build_confirmation_table(plan, counts.reverse()))
    assert (
        "layers 12–17 (a window that the user named): confirmed." in describe_confirmation(table)[0]
    )
    summary, cluster = summarize_confirmation(table), table.row(0, named=True)
    assert summary.conclusion[0].endswith("confirmed 1 of 1 cluster")
    margin = 100 * table.filter(comparison="equal accuracy")["effect"].min()
    assert summary.checks[0].evaluate(cluster).text == f"passed ({margin:.1f} points remain)"
    assert summary.checks[0].evaluate(cluster | {"start": 0}).text == "not run"
    assert len(draw_confirmation(table, curves, "Simulated").axes) == 3
    for result in (table, curves):
        write_csv(result, tmp_path / "table.csv")


def test_a_fragile_cluster_passes_at_equal_dose_only():
    table = build_confirmation_table(
        *SimulatedModel(fragility=3).run_study(np.random.default_rng(0))
    )
    assert table.select("outcome", "confirmed").row(0) == ("at equal dose only", False)


def test_p_is_corrected_for_the_number_of_clusters(specific_study):
    plan, counts = specific_study
    two_cluster_plan = pl.concat([plan, plan.with_columns(other=pl.lit("Mixed"))])
    single_p, corrected_p = (
        build_confirmation_table(variant, counts)["p"][:4] for variant in (plan, two_cluster_plan)
    )
    np.testing.assert_allclose(corrected_p, (2 * single_p).clip(upper_bound=1))


@pytest.mark.parametrize("seed_count", [0, 1, 5])
def test_too_few_seeds_give_no_verdict(specific_study, seed_count):
    plan, counts = specific_study
    table = build_confirmation_table(plan, counts.filter(pl.col("seed") < seed_count))
    assert table.select("outcome", "confirmed").row(0) == ("too few seeds", None)


def test_controls_unaffected_by_every_dose_give_no_verdict(specific_study):
    plan, counts = specific_study
    intact = pl.DataFrame([(24, *[0] * 6)], list(KINDS), orient="row")
    is_cluster = pl.col("layers").list.first() == 12
    counts = counts.with_columns(
        pl.when(is_cluster).then(category).otherwise(intact[category][0]) for category in KINDS
    )
    assert build_confirmation_table(plan, counts)["outcome"][0] == "accuracy not matched"
    assert build_plan_table(WINDOWS, lambda *_: 1.0)["pilot_accuracy"].min() > 0.9


@pytest.mark.parametrize(
    ("windows", "expected_text"),
    [
        ([], "No cluster replicated"),
        ([("Mixed", "Semantic", 0, 20)], "no room"),
    ],
)
def test_without_a_testable_cluster_no_model_runs_and_the_reason_is_reported(
    specific_study, windows, expected_text
):
    plan, counts = (
        build_plan_table(build_named_windows(*windows), pytest.fail),
        specific_study[1].clear(),
    )
    table = build_confirmation_table(plan, counts)
    assert list_planned_lesions(plan) == []
    assert table["confirmed"].count() == 0
    (line,) = describe_confirmation(table)
    assert expected_text in line
    assert draw_confirmation(table, build_curve_table(plan, counts), "Simulated") is None
