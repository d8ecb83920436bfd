"""`prism compare` from end to end."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from matplotlib.figure import Figure
from polars.testing import assert_frame_equal

from benchmarks.simulate import simulate_summaries
from prism_assets import open_study
from prism_assets.definitions import build_graph
from prism_assets.stages.comparison import studies
from prism_assets.stages.comparison.studies import open_compared_study
from prism_resources.config.study import Study
from prism_resources.config.study_file import parse_study, read_study
from prism_resources.errors import PrismError
from prism_resources.storage.output_directory import STUDY_FILE, OutputDirectory
from tests.outputs import EXAMPLES, read_findings, read_result, read_tree
from tests.tiny import TRAINED_TARGETS

REFERENCE = Path(__file__).parents[3] / "data/reference"


def copy_reference(path, **changes):
    """Return a copy of the stored reference study, narrowed and sampled to be quick to score."""
    settings = read_study(shutil.copytree(REFERENCE, path) / STUDY_FILE)
    update = {"seeds": 2, "layers": [23, 24], "items_per_cell": 2, "permutations": 100} | changes
    OutputDirectory(path).save_study(settings.model_copy(update=update))
    return path


def test_stored_and_imported_studies_are_compared_and_left_unchanged(prism, tmp_path, out):
    inputs = tmp_path / "studies"
    first = copy_reference(inputs / "x/out", exclude_items=["pig"])
    second = copy_reference(inputs / "y/out", seeds=3, exclude_items=["boot", "knife"])
    shutil.move(next(second.glob("sweeps/28*/responses/seed-0002")), tmp_path / "seed-0002")
    simulate_summaries(range(2), steps=1).write_csv(inputs / "simulated.csv")
    imported = OutputDirectory(inputs / "imported")
    imported.save_study(Study(summaries=[str(inputs / "simulated.csv")], permutations=100))
    before = read_tree(inputs)

    output = prism("compare", first, second, imported.root, "--out", out).output
    assert "Interim: y/out has 2 of 3 planned seeds." in output
    assert read_tree(inputs) == before
    for line in (
        "lesioned by multiplicative Gaussian noise on the attention and MLP matrices",
        "items: 23 in x/out; 22 in y/out; unknown in imported.",
        "x/out against y/out. They are compared on the 21 items in common.",
        "Their 30 and 40 layers are aligned by relative depth",
        "Too few seeds to test.",
    ):
        assert line in read_findings(out)
    profiles = read_result(out, "comparison_profiles.csv").filter(study_b="y/out")
    assert profiles["interim"].all()
    axes = open_study(out).plot_contrast("Phonemic", "Semantic", Figure().add_subplot())
    expected = profiles.filter(study="x/out", measure="Semantic-Phonemic")["mean"].to_numpy()
    assert axes.lines[0].get_ydata() == pytest.approx(-100 * expected)
    assert axes.get_title() == "Interim: Phonemic − Semantic"
    assert profiles.filter(study="x/out")["mean"].equals(profiles.filter(study="y/out")["mean"])
    assert "at_equal_accuracy" in open_study(out).get_table("comparison_clusters").columns
    assert "Interim: y/out" in (out / "report.html").read_text(encoding="utf-8")

    graph = build_graph(read_study(out / STUDY_FILE), OutputDirectory(out))
    sources = {spec.key.to_user_string(): spec.metadata["from"] for spec in graph.sources}
    assert list(sources.values()) == [str(first), str(second), str(imported.root)]
    assert all(graph.table_cache.depends_on("comparison_clusters", name) for name in sources)
    assert graph.table_cache.is_current("comparison_clusters")
    shutil.move(tmp_path / "seed-0002", next(second.glob("sweeps/28*/responses")))
    graph = build_graph(read_study(out / STUDY_FILE), OutputDirectory(out))
    assert not graph.table_cache.is_current("comparison_clusters")


def test_current_tables_are_used_and_equal_the_rescored_responses(finished_out, monkeypatch):
    before = read_tree(finished_out)
    with monkeypatch.context() as patch:
        patch.delattr(studies, "score_responses")
        study = studies.open_compared_study("a", finished_out)
        items = list(study.targets)[1:]
        cached = study.count_responses(items)
    assert read_tree(finished_out) == before
    assert set(cached["Total"]) == {len(TRAINED_TARGETS) - 1}
    expected = read_result(finished_out, "responses.parquet").filter(pl.col("item").is_in(items))
    assert cached["Correct"].sum() == len(expected.filter(category="Correct"))
    shutil.rmtree(finished_out / "derived")
    assert_frame_equal(
        studies.open_compared_study("a", finished_out).count_responses(items), cached
    )


def test_an_imported_study_is_read_from_its_results_if_its_files_are_gone(finished_out):
    settings, directory = Study(summaries=["gone.csv"]), OutputDirectory(finished_out)
    imported = studies.ImportedStudy("a", settings, directory)
    swept = studies.open_compared_study("a", finished_out)
    assert_frame_equal(imported.count_responses(None), swept.count_responses(None))
    assert imported.list_properties()["layers"] == swept.list_properties()["layers"] == "0–1"


def test_invalid_directories_give_clear_errors_and_write_nothing(prism, tmp_path, out):
    first, second = (copy_reference(tmp_path / name) for name in "ab")
    before = read_tree(tmp_path)
    for arguments, code, message in [
        ([first, "--out", out], 2, "at least two studies"),
        ([first, tmp_path, "--out", out], 1, f"{tmp_path}: holds no study"),
        ([first, first / "../a", "--out", out], 1, "is given twice"),
        ([first, second, "--out", second], 1, "would write into the study"),
        ([first, second, "--out", first / "comparison"], 1, "would write into the study"),
    ]:
        assert message in prism("compare", *arguments, code=code).output
    assert read_tree(tmp_path) == before

    shutil.rmtree(next(first.glob("sweeps/28*/responses/seed-0000")))
    with pytest.raises(PrismError, match="too few discovery seeds are finished"):
        studies.open_compared_study("a", first)
    OutputDirectory(second).save_study(Study(compare=[str(first), str(second)]))
    with pytest.raises(PrismError, match="has no layers to compare"):
        studies.open_compared_study("b", second)
    with pytest.raises(PrismError, match="seeds has no effect with compare"):
        parse_study({"compare": ["a", "b"], "seeds": 4}, tmp_path)


@pytest.mark.parametrize("name", ["no-prefix", "prefix"])
def test_the_recorded_tokenization_studies_open_whole(name):
    directory = EXAMPLES.parent / "tokenization" / name
    properties = open_compared_study(name, directory).list_properties()
    assert (properties["finished_seeds"], properties["items"]) == (20, 24)
    assert properties["answer_prefix"] == ("This is a" if name == "prefix" else "none")
