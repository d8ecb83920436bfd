"""`prism cortex`, and a sweep with patients: its twins and stage 3. The patients are simulated."""

import sqlite3
from pathlib import Path

import polars as pl

from prism_assets.twin import load_twin
from prism_resources.config.study import FIRST_CONFIRMATION_SEED
from prism_resources.naming import BUNDLED
from tests.outputs import read_findings, read_result, read_result_tables
from tests.tiny import TRAINED_TARGETS

SCORES, LOADS = (
    Path(__file__).parents[3] / f"data/examples/simulated-{kind}.csv"
    for kind in ("scores", "loads")
)
PATIENTS = {"scores": str(SCORES), "loads": str(LOADS)}


def read_event_log(out):
    """Return all that Dagster's UI can show of the runs."""
    events = []
    for file in (out / "dagster/history/runs").iterdir():
        if file.suffix == ".db":
            with sqlite3.connect(file) as log:
                events += [event for (event,) in log.execute("select event from event_logs")]
    return "\n".join(events)


def test_cortex_finds_the_planted_effect_and_names_patients_only_in_local_tables(
    prism, out, tmp_path
):
    loads = pl.read_csv(LOADS)
    regions = [name for name in loads.columns if name != "patient"]
    emptied = loads[1:].with_columns(pl.col(regions) * (pl.int_range(pl.len()) > 0))
    emptied.write_csv(tmp_path / "loads.csv")
    result = prism("cortex", "--scores", SCORES, "--loads", tmp_path / "loads.csv", "--out", out)
    assert f"patients_matched: 2 of {len(loads)} patients left out" in result.stdout
    assert "lesions_plausible: Lesions: 1 empty" in result.stdout
    assert "Simulated: Phonemic > Semantic in" in read_findings(out)
    assert "The patients are SIMULATED." in result.stdout
    region = read_result(out, "cortex_replication.csv").filter(
        a="Semantic", b="Phonemic", roi="PoCG_L"
    )
    assert region.select("strict", "data").cast(pl.String).row(0) == ("true", "simulated")
    assert len(list(out.glob("maps/simulated-*.nii.gz"))) == 1 + 6 + 2 * 15
    visible = result.output + (out / "report.html").read_text() + read_event_log(out)
    assert "left out" in read_event_log(out)
    assert not any(patient in visible for patient in loads["patient"])
    assert read_result(out, "patient_account.csv").row(0)[:2] == (loads["patient"][0], "no lesion")

    before = read_result_tables(out)
    pl.concat([loads, loads[:1]]).write_csv(tmp_path / "loads.csv")
    second_result = prism(
        "cortex", "--scores", SCORES, "--loads", tmp_path / "loads.csv", "--out", out, code=1
    )
    assert "loads.csv, row" in second_result.stderr
    (archive,) = (out / "patients").iterdir()
    assert f"out of date have moved to {archive}" in second_result.stdout
    assert (read_result_tables(archive), read_result_tables(out)) == (before, {})
    assert not {"report.html", "findings.txt", "maps"} & {path.name for path in out.iterdir()}
    assert "none that are current" in prism("status", "--out", out).stdout


def test_a_twin_repeats_its_cells_responses_and_is_archived_with_the_patients(
    prism, write_study, out
):
    keys = {"sigma": [0.5, 3.0], "bootstraps": 100}
    prism("run", write_study(patients=PATIENTS, **keys), "--out", out)
    row = read_result(out, "twins.csv").row(0, named=True)
    cell = {name: row[name] for name in ("seed", "layer", "sigma", "rho")}
    expected = dict(
        read_result(out, "responses.parquet").filter(**cell).select("target", "response").rows()
    )
    pictures = [BUNDLED / f"{name}.png" for name in TRAINED_TARGETS]
    assert load_twin(out, row["patient"]).name(*pictures) == [
        expected[name] for name in TRAINED_TARGETS
    ]
    result = prism("twin", row["patient"], pictures[0], "--out", out)
    assert "not a clinical tool" in result.stderr
    assert result.stdout.startswith("shown,response\n")
    assert "has no patient" in prism("twin", "nobody", pictures[0], "--out", out, code=1).stderr

    prism("run", write_study(**keys), "--out", out)
    assert not {"twins.csv", "cortex_contrasts.csv"} & read_result_tables(out).keys()
    assert "Simulated" not in (out / "report.html").read_text()
    assert list(out.glob("patients/*/tables/cortex_contrasts.csv"))


def test_stage_3_waits_for_final_clusters_uses_new_seeds_and_resumes(
    prism, write_study, out, computed_cells
):
    prism("run", write_study(), "--out", out, "--seeds", 1)
    assert "finish the study first" in prism("confirm", "--out", out, code=1).stderr
    prism("run", "--out", out)
    result = prism("confirm", "--out", out, "--seeds", 2)
    assert "stage 3 could test no cluster" in result.stdout.lower()
    assert "No cluster replicated" in read_findings(out)
    computed_cells.clear()
    result = prism("confirm", "--out", out, "--window", "neologism>unrelated, layers 2–3")
    assert "Stage 3, Neologism > Unrelated at layers 2–3" in read_findings(out)
    assert "clusters_tested: 0 of 1 cluster tested. The others: too few seeds" in result.stdout
    assert min(cell.seed for cell in computed_cells) == FIRST_CONFIRMATION_SEED
    assert set(read_result(out, "confirmation.csv")["control"]) == {"0–1"}
    assert read_result(out, "confirmation_curves.csv")["accuracy"].n_unique() > 1
    before = read_result_tables(out)
    computed_cells.clear()
    prism("confirm", "--out", out)
    assert not computed_cells
    assert read_result_tables(out) == before
