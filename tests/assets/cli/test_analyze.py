"""`prism analyze` from end to end, on simulated summaries."""

import numpy as np
import polars as pl
import pytest

from benchmarks.simulate import simulate_summaries
from prism_resources.naming.categories import CATEGORIES
from tests.outputs import read_findings, read_result_tables

BAND = {"favoured": "Phonemic", "other": "Semantic"}
DISCOVERY, VALIDATION = (
    simulate_summaries(range(first, first + 12), steps=3) for first in (0, 100)
)


@pytest.fixture
def analyze(prism, tmp_path):
    def run_analyze(*tables, out="out", code=0):
        files = [tmp_path / f"simulated-{number}.csv" for number in range(len(tables))]
        for file, table in zip(files, tables, strict=True):
            table.write_csv(file)
        output = prism("analyze", *files, "--out", tmp_path / out, code=code).output
        return output if code else output + read_findings(tmp_path / out)

    return run_analyze


@pytest.fixture
def read_table(tmp_path):
    return lambda name: pl.read_csv(tmp_path / "out" / "tables" / f"{name}.csv")


def test_a_planted_band_is_found_replicated_and_grows_with_dose(analyze, read_table):
    output = analyze(DISCOVERY, VALIDATION)
    assert "Phonemic > Semantic at layers 22–31" in output
    assert "Semantic > Neologism in 40 of the 40 lesioned layers: too widespread" in output
    band = read_table("clusters").filter(rule="calibrated", **BAND)
    assert (
        band.select("start", "end", "selective", "holds_across_items").rows()
        == [(22, 31, True, "not run")] * 2
    )
    assert read_table("layer_replication").filter(rule="calibrated", **BAND)["replicated"].item()
    assert read_table("layer_order_tests").filter(**BAND)["p"].to_list() == [1 / 1001] * 2
    peak = read_table("category_peaks").filter(category="Phonemic")
    assert peak.select("half_max_start", "half_max_end").rows() == [(22, 31)] * 2

    dose = read_table("dose_response").filter(rule="calibrated", cohort="validation", **BAND)
    fit = dose.row(0, named=True)
    cells = VALIDATION.filter(pl.col("Layer").is_between(22, 31))
    contrast = (cells["Formal"] + cells["Nonword"] - cells["Semantic"]) / 158
    assert fit["beta_sigma"] == pytest.approx(np.polyfit(cells["NoiseStd"], contrast, 1)[0])
    assert fit["beta_rho"] == pytest.approx(np.polyfit(cells["Percent"] / 100, contrast, 1)[0])
    assert 0 < fit["beta_sigma_ci_low"] < fit["beta_sigma"] < fit["beta_sigma_ci_high"]
    assert fit["heldout_curve_r2"] > fit["heldout_r2"] > 0.5
    assert fit["surface_r"] > 0.9


def test_row_order_changes_no_table_and_a_study_file_gives_the_same(analyze, prism, tmp_path):
    incomplete = [cohort.sample(fraction=0.9, seed=1) for cohort in (DISCOVERY, VALIDATION)]
    analyze(*incomplete)
    for name, cohort in zip("dv", incomplete, strict=True):
        cohort.sample(fraction=1, shuffle=True, seed=2).write_parquet(tmp_path / f"{name}.parquet")
    (tmp_path / "study.toml").write_text('summaries = ["d.parquet", "v.parquet"]')
    prism("run", tmp_path / "study.toml", "--out", tmp_path / "other")
    assert read_result_tables(tmp_path / "out") == read_result_tables(tmp_path / "other")


def test_one_file_with_gaps_reports_them_and_runs_no_replication(analyze, read_table):
    seed, layer = pl.col("Seed"), pl.col("Layer")
    incomplete = DISCOVERY.filter(layer != 26, layer > 0, (seed != 3) | (layer != 30))
    first = pl.int_range(pl.len()) == 0
    output = analyze(incomplete.with_columns(pl.col(CATEGORIES) * ~first))
    for line in (
        "no seed has layer 26",
        "some seeds lack layer 30",
        "1 cell of",
        "Replicates: not run",
        "Warning from the check no_gaps",
    ):
        assert line in output
    replication = read_table("layer_replication").filter(rule="calibrated", **BAND).sort("start")
    assert replication.select("start", "end", "replicated").rows() == [
        (22, 25, "not run"),
        (27, 31, "not run"),
    ]


def test_every_second_layer_still_forms_clusters(analyze):
    output = analyze(DISCOVERY.filter(pl.col("Layer") % 2 == 1))
    assert "sampled in steps of 2" in output
    assert "Phonemic > Semantic at layers 23–31" in output
    assert "Lesions in layers 23, 25, 27, 29 and 31 caused" in output


@pytest.mark.parametrize(
    ("summaries", "expected"),
    [
        (DISCOVERY.filter(pl.col("Seed") < 2, Layer=3, NoiseStd=2, Percent=100), "too few seeds"),
        (DISCOVERY.with_columns(pl.col(CATEGORIES[1:]) * 0), "never vary between seeds"),
    ],
    ids=["two cells", "no errors"],
)
def test_a_study_without_effects_reports_no_cluster(analyze, read_table, summaries, expected):
    assert expected in analyze(summaries)
    assert read_table("clusters").is_empty()
    assert read_table("dose_response").is_empty()


def test_earlier_results_survive_bad_files_and_other_files(analyze, prism, tmp_path):
    out = tmp_path / "out"
    analyze(DISCOVERY)
    before = read_result_tables(out)
    assert "is in the discovery file too" in analyze(DISCOVERY, DISCOVERY, code=1)
    result = prism("analyze", out / "tables/seed_summary.csv", "--out", out, code=1)
    assert "Give another --out" in result.output
    assert read_result_tables(out) == before
    (archive,) = (out / "imports").iterdir()
    assert f"kept in {archive}" in analyze(VALIDATION)
    assert read_result_tables(archive) == before != read_result_tables(out)


def test_the_seed_summary_of_an_import_gives_the_same_tables(analyze, prism, tmp_path):
    analyze(DISCOVERY, VALIDATION)
    prism("analyze", tmp_path / "out/tables/seed_summary.csv", "--out", tmp_path / "again")
    assert read_result_tables(tmp_path / "again") == read_result_tables(tmp_path / "out")


def test_the_seed_summary_of_a_sweep_gives_the_same_layer_results(prism, write_study, tmp_path):
    prism("run", write_study(seeds=4, rho=[0.005, 0.01], sigma=[20.0]), "--out", tmp_path / "out")
    prism("analyze", tmp_path / "out/tables/seed_summary.csv", "--out", tmp_path / "again")
    sweep, imported = (
        pl.read_csv(tmp_path / name / "tables/seed_summary.csv") for name in ("out", "again")
    )
    assert set(imported["Cohort"]) == {"discovery", "validation"}
    assert imported.rows() == sweep.select(imported.columns).sort(imported.columns[:4]).rows()
    expected, actual = read_result_tables(tmp_path / "out"), read_result_tables(tmp_path / "again")
    for name in ("seed_profiles", "layer_maps", "layer_replication", "dose_response"):
        assert actual[f"{name}.csv"] == expected[f"{name}.csv"]
