import re

import numpy as np
import polars as pl
import pytest
from matplotlib.text import Text

from benchmarks.severity import SeverityScenario
from prism_assets.stages.blum.twins import build_twin_table
from prism_assets.stages.severity.figures import draw_continuum, draw_twin_profiles
from prism_assets.stages.severity.findings import describe_severity
from prism_assets.stages.severity.references import PUBLISHED_GROUPS, list_references
from prism_assets.stages.severity.tables import build_comparison_table, build_continuum_table
from prism_assets.stats.severity import compare_at_equal_accuracy
from prism_resources.naming.categories import CATEGORIES, KINDS


@pytest.fixture(scope="module")
def shifted_study():
    return SeverityScenario(20, 4, shift=0.1).draw(np.random.default_rng(0))


def test_only_the_shifted_errors_are_reported_although_the_model_is_more_severe(shifted_study):
    summaries, profiles = shifted_study
    table = build_comparison_table(summaries, list_references(profiles))
    decided = table.filter(pl.col("verdict") != "undecided")
    assert decided.select("error", "verdict").rows() == [
        ("Semantic", "too often"),
        ("Phonemic", "too seldom"),
    ]
    expected = 0.1 * (1 - table["accuracy"][0])
    assert decided["difference"].to_list() == pytest.approx([expected, -expected], abs=0.015)
    assert table["difference"].sum() == pytest.approx(0, abs=1e-9)
    assert "Too often: Semantic (" in describe_severity(table)[0]


def test_nearby_conditions_are_pooled_by_their_errors_and_distant_ones_are_ignored():
    counts = np.array([[[50, 0], [0, 55], [90, 0]]] * 2)  # accuracies of 50%, 45% and 10%
    result = compare_at_equal_accuracy(
        counts,
        counts.sum(axis=2),
        np.full((2, 3), 100),
        np.array([0.5, 0.8]),
        np.array([[0.3, 0.2], [0.1, 0.1]]),
    )
    assert (result.matched_count, list(result.patient_share)) == (1, [0.3, 0.2])
    assert result.model_share[0] == pytest.approx(0.5 * 50 / (50 + 0.5 * 55))


def test_each_published_group_meets_the_model_in_its_own_scheme(shifted_study):
    table = build_comparison_table(shifted_study[0], list_references(None))
    walker, yang = (
        dict(group.select("error", "patient_share").rows())
        for group in table.partition_by("reference")
    )
    assert (walker["Nonword"], walker["Mixed"]) == pytest.approx((6049 / 63875, 1587 / 63875))
    assert (yang["Phonemic"], yang["Unrelated"]) == pytest.approx((20.3 / 175, 10.7 / 175))
    walker_model, yang_model = table.filter(error="Neologism")["model_share"]
    assert yang_model > 2 * walker_model
    assert "data" not in table.columns
    merged = shifted_study[0].with_columns(Formal=None, Nonword=None)
    assert build_comparison_table(merged, PUBLISHED_GROUPS)["error"].to_list() == list(KINDS[1:])
    assert list_references(shifted_study[1].drop("Correct")) is PUBLISHED_GROUPS


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.filter(Seed=0), "not tested. It needs 2 seeds"),
        (lambda table: table.filter(Correct=4), "not run. It needs 20 errors"),
        (lambda table: table.with_columns(pl.col(*CATEGORIES, "Total") * 0), "not run"),
    ],
)
def test_too_little_data_gives_no_verdict(shifted_study, change, message):
    table = build_comparison_table(change(shifted_study[0]), PUBLISHED_GROUPS)
    assert set(table["verdict"]) == {"not run"}
    assert message in describe_severity(table)[1]


def test_findings_and_figures_are_labelled_simulated_and_omit_patient_ids(shifted_study):
    summaries, profiles = shifted_study
    references = list_references(profiles)
    figures = [
        draw_continuum(build_continuum_table(summaries, references[0]), references, "Model"),
        draw_twin_profiles(build_twin_table(summaries, profiles), "Model"),
    ]
    texts = [[text.get_text() for text in figure.findobj(Text)] for figure in figures]
    texts.append(describe_severity(build_comparison_table(summaries, references)))
    for text in map(" ".join, texts):
        assert "simulated" in text.lower()
        assert not any(patient in text for patient in profiles["patient"])
    accuracies = [
        int(re.search(r"Patient (\d+)%", axes.get_title())[1]) for axes in figures[1].axes
    ]
    assert accuracies == sorted(set(accuracies), reverse=True)
