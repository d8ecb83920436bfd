"""The public API on saved results. The summaries and patients are simulated."""

import shutil

import polars as pl
import pytest
from matplotlib.figure import Figure
from polars.testing import assert_frame_equal

import prism_assets
from prism_assets import PrismError, open_study
from tests.outputs import EXAMPLES, read_tree


def test_every_exported_name_resolves():
    assert all(getattr(prism_assets, name) is not None for name in prism_assets.__all__)
    assert prism_assets.score("cat", "Rat.").category == "Mixed"


def test_tables_keep_their_types_and_reading_writes_nothing(prism, project, out):
    prism("analyze", project / "a.csv", project / "b.csv", "--out", out)
    before, study = read_tree(out), open_study(out)
    assert study.list_tables() == sorted(path.stem for path in (out / "tables").iterdir())
    for name in ("clusters", "layer_maps", "dose_response", "label_swap_null"):
        (cached,) = out.glob(f"derived/{name}/*/all.parquet")
        table = study.get_table(name).drop("interim", strict=False)
        assert_frame_equal(table, pl.read_parquet(cached.read_bytes()), check_exact=True)
    assert len(study.get_table("seed_summary").to_pandas()) == 6 * 4
    forward, backward = (
        study.plot_contrast(*pair, ax=Figure().add_subplot())
        for pair in (("Semantic", "Phonemic"), ("phonemic", "semantic"))
    )
    assert backward.get_title() == "Phonemic − Semantic"
    expected = study.get_table("layer_maps").filter(cohort="discovery", a="Semantic", b="Phonemic")
    assert forward.lines[1].get_ydata() == pytest.approx(100 * expected["mean"].to_numpy())
    assert list(-backward.lines[1].get_ydata()) == list(forward.lines[1].get_ydata())
    accuracy = study.get_table("category_profiles").filter(cohort="discovery", category="Correct")
    line = study.plot_profile("correct", ax=Figure().add_subplot()).lines[0]
    assert line.get_ydata() == pytest.approx(100 * accuracy["mean"].to_numpy())
    assert len(study.draw_figure("layers/summary").axes) == 3
    assert read_tree(out) == before

    with pytest.raises(PrismError, match="Did you mean 'clusters'"):
        study.get_table("cluster")
    with pytest.raises(PrismError, match="has no such table"):
        study.scan_responses()
    with pytest.raises(PrismError, match="'Correct' must be one of: Semantic"):
        study.plot_contrast("Correct", "Semantic")
    with pytest.raises(PrismError, match="Did you mean 'layers/summary'"):
        study.draw_figure("layers/sumary")
    shutil.copy(project / "b.csv", project / "a.csv")
    with pytest.raises(PrismError, match="input files have changed"):
        study.get_table("clusters")
    shutil.rmtree(project)
    assert len(study.get_table("layer_maps")) == 2 * 15 * 4


def test_responses_are_scanned_until_a_setting_changes(prism, write_study, out):
    prism("run", write_study(seeds=1), "--out", out)
    assert open_study(out).scan_responses().select(pl.len()).collect().item() == 6
    path = out / "resolved-study.toml"
    path.write_text(path.read_text().replace("seeds = 1\n", "seeds = 2\n"))
    with pytest.raises(PrismError, match="settings or input files have changed"):
        open_study(out).scan_responses()


def test_the_tables_of_a_format_1_study_open_without_their_cache():
    clusters = open_study(EXAMPLES.with_name("reference")).get_table("clusters")
    band = clusters.filter(rule="calibrated", favoured="Phonemic", other="Semantic")
    assert band.select("start", "end", "selective").row(0) == (23, 25, True)
    assert clusters.schema["beats_chance"] == pl.Boolean


def test_a_directory_without_a_study_is_refused(tmp_path):
    with pytest.raises(PrismError, match="holds no study"):
        open_study(tmp_path / "absent")
    assert not (tmp_path / "absent").exists()
