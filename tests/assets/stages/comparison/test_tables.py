"""A comparison's tables, on simulated studies."""

from dataclasses import replace
from types import SimpleNamespace

import matplotlib.style
import numpy as np
import polars as pl
import pytest

from benchmarks.comparison import (
    BASE,
    CONFIRMATORY,
    DEEPER,
    OTHER_SEEDS,
    PRECISE,
    compare_pair,
    draw_pair,
)
from prism_assets import JOURNAL_STYLE
from prism_assets.stages.comparison import findings, tables
from prism_assets.stages.comparison.figures import draw_overlay
from prism_assets.stages.comparison.pairs import (
    build_pair_tables,
    infer_layer_counts,
    select_common_items,
)
from prism_assets.stages.comparison.summary import summarize_comparison
from prism_resources.errors import PrismError

BAND = {"favoured": "Phonemic", "other": "Semantic"}


def build_study(name, simulated=BASE, layers=None, **attributes):
    layers = list(layers or range(simulated.layer_count))
    summaries = simulated.draw_summaries(np.random.default_rng(0))
    defaults = {"layer_count": simulated.layer_count, "width": 1, "lesion_kind": "noise"}
    methods = {"count_responses": lambda _, items: summaries.filter(pl.col("Layer").is_in(layers))}
    fields = defaults | {"name": name, "layers": layers, "targets": None} | attributes
    return type("FakeStudy", (), fields | methods)()


@pytest.mark.parametrize(
    ("pair", "larger_in", "layers"),
    [
        ((replace(BASE, band_sds=3), BASE), "a", (10, 14, 10, 14)),
        ((OTHER_SEEDS, replace(DEEPER, band_sds=3)), "b", (10, 14, 14, 19)),
        ((replace(DEEPER, band_sds=3), BASE), "a", (14, 19, 10, 14)),
    ],
    ids=["paired", "deeper second", "deeper first"],
)
def test_a_band_in_one_study_is_found_and_the_shared_one_is_not(pair, larger_in, layers):
    (row,) = compare_pair(pair, np.random.default_rng(0)).filter(**BAND).to_dicts()
    assert (row["start"], row["end"], row["start_b"], row["end_b"]) == pytest.approx(layers, abs=1)
    assert (row["larger_in"], row["replicated"], row["at_equal_accuracy"]) == (
        larger_in,
        True,
        True,
    )
    assert row["effect"] == pytest.approx(0.15, abs=0.03)


@pytest.mark.parametrize("study", [PRECISE, replace(BASE, item_count=4)], ids=["158", "4 items"])
def test_severity_alone_gives_clusters_that_do_not_hold_at_equal_accuracy(study):
    clusters = compare_pair((study, replace(study, fragility=1.5)), np.random.default_rng(0))
    assert clusters["replicated"].any()
    assert set(clusters["at_equal_accuracy"]) == {False}


def test_accuracies_that_do_not_overlap_give_no_verdict():
    pair = replace(BASE, fragility=0.4), replace(BASE, fragility=2.5)
    clusters = compare_pair(pair, np.random.default_rng(0))
    assert set(clusters["at_equal_accuracy"]) == {None}


def test_one_dose_and_one_cohort_give_a_verdict_at_equal_accuracy_but_no_replication():
    study = replace(PRECISE, sigmas=(0.7,), seed_count=20)
    summaries = pl.concat(draw_pair((study, study), np.random.default_rng(0)))
    moved = pl.col("Semantic") * ((pl.col("study") == "b") & pl.col("Layer").is_between(3, 6))
    summaries = summaries.with_columns(
        pl.col("Phonemic") + moved, pl.col("Semantic") - moved, Cohort=pl.lit("discovery")
    )
    clusters = tables.build_cluster_table(tables.build_map_table(summaries, CONFIRMATORY, 100))
    columns = "larger_in", "start", "end", "replicated", "at_equal_accuracy"
    assert clusters.filter(**BAND).select(columns).rows() == [("b", 3, 6, None, True)]


def test_profiles_use_the_layers_and_doses_in_common_unless_the_lesion_kinds_differ():
    other = replace(BASE, sigmas=(0.7, 2.0))
    studies = [build_study("a", layers=range(20)), build_study("b", other, range(10, 30, 2))]
    pairs, summaries = build_pair_tables([*studies, build_study("c", lesion_kind="zero")])
    assert pairs["common_doses"].to_list() == [1, 0, 0]
    used = summaries.filter("is_compared_dose", study_b="b")
    assert (set(used["Layer"]), set(used["NoiseStd"])) == ({10, 12, 14, 16, 18}, {0.7})
    assert summaries.filter(study_b="c")["is_compared_dose"].all()


def test_studies_with_no_layer_in_common_raise():
    with pytest.raises(PrismError, match="a and b have no lesioned layer in common"):
        build_pair_tables([build_study("a", layers=[0, 1]), build_study("b", layers=[5, 6])])
    studies = [build_study("a", layers=[0, 1]), build_study("b", DEEPER, [30, 31])]
    with pytest.raises(PrismError, match="no scored layers at the same relative depth"):
        tables.build_map_table(build_pair_tables(studies)[1], CONFIRMATORY, 100)


def test_items_match_by_stimulus_and_then_by_target():
    first = SimpleNamespace(name="a", targets={"1": "cat", "2": "cat", "3": "dog", "4": "hen"})
    second = SimpleNamespace(name="b", targets={"1": "cat", "5": "dog", "6": "pig"})
    assert select_common_items((first, second)) == [{"1", "3"}, {"1", "5"}]
    with pytest.raises(PrismError, match="a and c have no item in common"):
        select_common_items((first, SimpleNamespace(name="c", targets={"6": "pig"})))


@pytest.mark.parametrize(
    ("layers", "expected"),
    [(range(30), 30), (range(0, 40, 4), 40), (range(10, 20), 40), (range(0, 30, 2), 29)],
)
def test_the_depth_of_imported_summaries(layers, expected):
    imported = SimpleNamespace(layer_count=None, layers=list(layers))
    swept = SimpleNamespace(layer_count=40, layers=list(range(40)))
    assert infer_layer_counts((imported, swept)) == (expected, 40)


def test_the_findings_and_the_overlay_show_a_cluster():
    names = "$a^$", "_b"  # mathtext, and a label that a legend would hide
    studies = [build_study(names[0], replace(BASE, band_sds=3)), build_study(names[1], DEEPER)]
    pairs, summaries = build_pair_tables(studies)
    profiles = tables.build_profile_table(summaries)
    clusters = tables.build_cluster_table(
        maps := tables.build_map_table(summaries, CONFIRMATORY, 100)
    )
    text = "\n".join(findings.describe_differences(pairs, profiles, maps, clusters))
    assert "Their 30 and 40 layers are aligned by relative depth" in text
    assert "Phonemic − Semantic is larger in $a^$ at layers 10–14 (13–19 of _b), by 1" in text
    studies = pl.DataFrame({"study": names, "source": "simulated", "prompt": ["x", "y"]})
    summary = summarize_comparison(studies, maps, clusters)
    assert summary.design[0].endswith("They differ in prompt.")
    assert "larger in $a^$ than in _b" in summary.conclusion[0]
    assert summarize_comparison(studies, maps, clusters.clear()).conclusion[0].startswith("no conf")
    with matplotlib.style.context(JOURNAL_STYLE):
        figure = draw_overlay(profiles, clusters, ["Semantic-Phonemic"], names, "")
    figure.draw_without_rendering()
    (axes,) = figure.axes
    assert [len(line.get_xdata()) for line in axes.lines[:2]] == [30, 40]
    assert axes.get_title("left") == "Phonemic − Semantic"
    assert axes.lines[0].get_ydata()[12] - axes.lines[1].get_ydata()[16] > 10
    assert [label.get_text() for label in axes.texts] == ["layers 10–14"]
    assert tuple(label.get_text() for label in figure.legends[0].get_texts()[:2]) == names
