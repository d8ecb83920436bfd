"""`prism run` from end to end, on the tiny model."""

import shutil

import polars as pl
import pytest

from prism_assets import open_study
from prism_assets.cli.runner import open_runner
from prism_resources.config.study_file import read_study
from prism_resources.naming import BUNDLED
from prism_resources.naming.categories import CATEGORIES
from prism_resources.storage.output_directory import OutputDirectory
from prism_resources.storage.response_store import CELL_COLUMNS
from tests.outputs import read_findings, read_response_files, read_result, read_result_tables
from tests.tiny import PROMPTS, TRAINED_TARGETS


def test_a_study_gives_its_tables_figures_and_findings(prism, write_study, out):
    result = prism("run", write_study(seeds=4, layers=None, sigma=[0, 3]), "--out", out)
    assert "4 seeds × 4 layers × 2 doses × 3 items = 96 trials" in result.stdout
    assert "trials/s" in result.stderr
    responses, summary = read_result(out, "responses.parquet"), read_result(out, "seed_summary.csv")
    assert set(responses.filter(sigma=0)["category"]) == {"Correct"}
    assert responses.filter(sigma=3)["category"].n_unique() > 2
    assert summary.columns[:12] == ["Seed", "Layer", "NoiseStd", "Percent", *CATEGORIES]
    assert set(summary["Percent"]) == {100}
    for name in CATEGORIES:
        assert summary[name].sum() == len(responses.filter(category=name))
    maps = read_result(out, "layer_maps.csv")
    assert len(maps) == 2 * 15 * 4
    subset = summary.filter(pl.col("Seed") % 2 == 1, Layer=0)
    mean = maps.filter(cohort="validation", a="Phonemic", b="NoResponse", layer=0)["mean"].item()
    assert mean == pytest.approx(
        (subset["Formal"] + subset["Nonword"] - subset["NoResponse"]).mean() / 3
    )
    assert len(open_study(out).draw_figure("layers/overview").axes) == 5


@pytest.mark.usefixtures("finished_out")
def test_a_wider_study_computes_only_new_cells(prism, write_study, out, computed_cells, tmp_path):
    first, narrow = read_response_files(out), read_result(out, "responses.parquet")
    wide = write_study(seeds=3, layers=[0, 1, 3], sigma=[1, 2])
    prism("run", wide, "--out", out)
    assert len(computed_cells) == len(set(computed_cells)) == 3 * 3 * 2 - 4
    assert not set(computed_cells) & set(narrow.select(CELL_COLUMNS).rows())
    assert first.items() <= read_response_files(out).items()
    prism("run", wide, "--out", tmp_path / "single run")
    assert read_result(out, "responses.parquet").equals(
        read_result(tmp_path / "single run", "responses.parquet")
    )
    computed_cells.clear()
    prism("run", write_study(), "--out", out)
    assert not computed_cells
    assert read_result(out, "responses.parquet").equals(narrow)


def test_a_changed_fingerprint_starts_another_sweep_and_keeps_the_old(
    prism, write_study, out, computed_cells, tiny_directory, tmp_path
):
    other_model = shutil.copytree(tiny_directory, tmp_path / "other")
    (other_model / "notes.json").write_text("{}")
    prism("run", write_study(seeds=1), "--out", out)
    first, summary = read_response_files(out), (out / "tables/seed_summary.csv").read_bytes()
    (sweep,) = (out / "sweeps").iterdir()
    changes = {
        "prompt": {"prompt": PROMPTS[1]},
        "items": {"max_items": 2},
        "model": {"model": str(other_model)},
        "dtype": {"dtype": "bfloat16"},
        "lesion": {"lesion": "zero", "sigma": None},
    }
    keys, log_lines = {"seeds": 1}, []
    for count, (change, arguments) in enumerate(changes.items(), 2):
        keys |= arguments
        with open_runner(
            read_study(write_study(**keys)), OutputDirectory(out), log_lines.append, None
        ) as runner:
            runner.take_baseline()
            runner.run_seeds([0])
        assert f"The {change} changed, so this is another sweep." in log_lines
        assert len(computed_cells) == len(read_response_files(out)) == 2 * count
    assert first.items() < read_response_files(out).items()
    assert (sweep / "tables/seed_summary.csv").read_bytes() == summary
    prism("run", sweep / "resolved-study.toml", "--out", out)
    assert len(computed_cells) == 2 * count
    assert (out / "tables/seed_summary.csv").read_bytes() == summary


def test_non_finite_trials_are_counted_and_not_scored(prism, write_study, out):
    result = prism("run", write_study(sigma=[0, 1e39]), "--out", out)
    assert "12 trials had non-finite logits" in result.stdout
    non_finite = read_result(out, "responses.parquet").filter(finite=False)
    assert non_finite.select("sigma", "response", "category").unique().rows() == [
        (1e39, None, None)
    ]
    counts = read_result(out, "seed_summary.csv").filter(NoiseStd=1e39)
    assert counts.select(*CATEGORIES, "NonFinite").unique().rows() == [(0,) * 8 + (3,)]


def test_overrides_rescore_saved_responses_without_the_model(
    prism, write_study, out, computed_cells, tmp_path
):
    prism("run", write_study(sigma=[0]), "--out", out)
    computed_cells.clear()
    study = write_study(sigma=[0], overrides="overrides.csv")
    for category in ("Formal", "Mixed"):
        (tmp_path / "overrides.csv").write_text(f"target,response,category\nghost,ghost,{category}")
        prism("run", study, "--out", out)
        assert "Overrides decided 4 trials" in read_findings(out)
        counts = read_result(out, "seed_summary.csv").select("Correct", category).sum()
        assert counts.row(0) == (8, 4)
    assert not computed_cells


def test_only_items_named_at_baseline_are_kept(prism, write_study, out, tmp_path):
    (tmp_path / "battery").mkdir()
    for name, source in {"1_anchor": "candle", "2_ghost": "ghost", "3_candle": "candle"}.items():
        shutil.copy(BUNDLED / f"{source}.png", tmp_path / "battery" / f"{name}.png")
    prism("run", write_study(battery="battery", seeds=1, layers=[2]), "--out", out)
    assert "named 2 of the 3 items" in read_findings(out)
    assert set(read_result(out, "responses.parquet")["target"]) == {"ghost", "candle"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "not a model"}, "study.toml: model: 'not a model' is not a directory"),
        ({"model": "./absent"}, "has no config.json"),
        ({"sigmas": [1]}, "study.toml: unknown key 'sigmas'"),
        ({"layers": [4]}, "study.toml: layers: 4 is out of range"),
        ({"overrides": "absent.csv"}, "absent.csv: cannot read this table"),
        ({"matrices": ["dwn_proj"]}, "Did you mean"),
        ({"battery": "sentences.csv"}, "it has sentences, but"),
        ({"patients": {"scores": "absent.csv", "loads": "absent.csv"}}, "absent.csv"),
        ({"battery": "absent"}, "does not exist"),
        ({"battery": "truncated"}, "candle.png: cannot read this picture"),
        ({"battery": "misnamed"}, "named no picture correctly"),
    ],
)
def test_bad_input_gets_one_message_before_the_sweep(
    prism, write_study, out, computed_cells, tmp_path, change, message
):
    candle = (BUNDLED / f"{TRAINED_TARGETS[0]}.png").read_bytes()
    for file, content in {
        "truncated/candle.png": candle[:500],
        "misnamed/anchor.png": candle,
    }.items():
        (tmp_path / file).parent.mkdir()
        (tmp_path / file).write_bytes(content)
    (tmp_path / "sentences.csv").write_text("Sentence,Target\nShe lit the ____.,candle")
    result = prism("run", write_study(**change), "--out", out, code=1)
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.output
    assert not computed_cells


@pytest.mark.usefixtures("finished_out")
def test_bad_input_leaves_the_directorys_study_and_results(prism, write_study, out):
    files = [out / "resolved-study.toml", *(out / "tables").iterdir()]
    before = [file.read_bytes() for file in files]
    prism("run", write_study(prompt=PROMPTS[1], layers=[9]), "--out", out, code=1)
    assert [file.read_bytes() for file in files] == before


def test_init_never_replaces_a_file(prism, tmp_path):
    prism("init", tmp_path / "new.toml", "--preset", "paper")
    assert "exists already" in prism("init", tmp_path / "new.toml", code=1).stderr
    assert "\nseeds = 80\n" in (tmp_path / "new.toml").read_text()


def test_a_sparse_study_of_wide_lesions_opens_elsewhere_without_its_pictures(
    prism, write_study, out, computed_cells, tmp_path
):
    (tmp_path / "battery").mkdir()
    shutil.copy(BUNDLED / "ghost.png", tmp_path / "battery")
    design = {"sigma": [1, 2], "rho": [0.5, 1], "shares": 2, "width": 2, "layers": None}
    seeds = {"seeds": None, "discovery_seeds": [7, 9]}
    prism("run", write_study(battery="battery", matrices=["mlp"], **design, **seeds), "--out", out)
    assert len(computed_cells) == len({cell[1:] for cell in computed_cells}) == 3 * 4
    assert set(read_result(out, "seed_summary.csv")["Cohort"]) == {"discovery"}
    shutil.rmtree(tmp_path / "battery")
    prism("run", "--from", out, "--out", tmp_path / "laptop")
    assert read_result_tables(tmp_path / "laptop") == read_result_tables(out)
    assert len(computed_cells) == 3 * 4
