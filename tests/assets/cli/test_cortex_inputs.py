"""`prism cortex` on measures and on invalid trials. The patients are simulated."""

import numpy as np
import polars as pl
from scipy.stats import spearmanr

from tests.assets.cli.test_patients import LOADS, read_event_log
from tests.outputs import read_findings, read_result


def test_measures_get_the_whole_analysis_and_errors_keep_ids_out_of_the_log(
    prism, out, tmp_path, monkeypatch
):
    monkeypatch.setattr("prism_assets.stages.cortex.assets.encode_image", lambda _: b"")
    loads = pl.read_csv(LOADS).head(80)
    noise = np.random.default_rng(0).normal(size=(2, len(loads)))
    scores = loads.select("patient").with_columns(
        pl.Series("Fluency / 10", (10 - 8 * loads["PrCG_L"].to_numpy() + noise[0]).clip(max=10)),
        latency=noise[1],
    )
    scores.write_csv(tmp_path / "scores.csv")
    common = ["cortex", "--loads", LOADS, "--regions", "PrCG_L,SMG_L", "--out", out]
    result = prism(
        *common,
        *("--scores", tmp_path / "scores.csv", "--measures", "Fluency / 10,latency"),
        *("--higher-is", "better,worse"),
    )
    assert "deficits: lower Fluency / 10 and higher latency" in read_findings(out)
    assert "more with Fluency / 10 than latency deficits" in result.stdout
    row = read_result(out, "cortex_contrasts.csv").row(0, named=True)
    r_a, r_b = (spearmanr(scores[row[side]], loads[row["roi"]]).statistic for side in "ab")
    np.testing.assert_allclose(row["d_r"], -r_a - r_b, atol=1e-10)
    assert (row["a"], row["confirmatory"], row["selective"]) == ("Fluency / 10", True, "not run")
    assert 'data-pair="Fluency_10-latency"' in (out / "report.html").read_text()
    assert (out / "maps/simulated-Fluency_10-latency_d_r.nii.gz").exists()

    (tmp_path / "scores.csv").write_text("id,code\nP1,C\nC,Jane-Doe\n")
    result = prism(*common, "--trials", tmp_path / "scores.csv", code=1)
    assert "'Jane-Doe' is no category" in result.stderr
    assert "'Jane-Doe' is no category" in (out / "derived/patient_trials/error.txt").read_text()
    assert "error.txt" in read_event_log(out)
    assert "Jane-Doe" not in read_event_log(out)
    assert not (out / "maps").exists()
    assert list(out.glob("patients/*/maps/simulated-latency_deficit_r.nii.gz"))
