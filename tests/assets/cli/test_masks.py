"""`prism cortex` on transcripts and on masks as SPM leaves them. The patients are simulated."""

import nibabel
import numpy as np
import polars as pl

from tests.assets.cli.test_patients import read_event_log
from tests.outputs import read_findings, read_result

PATIENT_IDS = [f"simulated-{number:02}" for number in range(8)]


def test_an_unusable_mask_excludes_one_patient_who_is_named_only_in_local_tables(
    prism, out, tmp_path
):
    (masks := tmp_path / "masks").mkdir()
    affine = np.array([[2.0, 0, 0, -55], [0, 2, 0, -25], [0, 0, 2, 25], [0, 0, 0, 1]])
    for size, name in enumerate([*(f"w{patient}" for patient in PATIENT_IDS), "group_mean"], 3):
        voxels = np.pad(np.ones((size, 4, 4), np.float32), 1, constant_values=0.3)
        nibabel.save(nibabel.Nifti1Image(voxels, affine), masks / f"{name}.nii")
    (masks / f"w{PATIENT_IDS[0]}.nii").write_text("truncated")
    codes = np.random.default_rng(0).choice(["C", "S", "F", "M", "U", "N", "AN", "NR"], 8 * 10)
    trials = pl.DataFrame({"patient": PATIENT_IDS}).join(
        pl.DataFrame({"target": [f"{letter}at" for letter in "bcfhmprstv"]}), how="cross"
    )
    trials.with_columns(category=codes).write_csv(tmp_path / "trials.csv")
    result = prism("cortex", "--trials", tmp_path / "trials.csv", "--masks", masks, "--out", out)
    assert "In 7 of 8 " in result.stdout
    assert "Left out: 1 with an unusable mask." in read_findings(out)
    assert "Skipped 1 matching no patient" in read_findings(out)
    assert "cannot read" in read_result(out, "patient_account.csv")["mask_problem"][0]
    assert read_result(out, "patients.csv")["volume"].to_list() == [
        size * 4 * 4 * 8 for size in range(4, 11)
    ]
    report = (out / "report.html").read_text()
    assert "threshold of 0.5" in report.partition('id="methods"')[2]
    assert not any(patient in report + read_event_log(out) for patient in PATIENT_IDS)
