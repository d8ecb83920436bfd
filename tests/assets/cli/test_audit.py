"""An audit from export to reanalysis. No step loses a key or a code."""

import json

import polars as pl

from prism_assets import open_study
from tests.outputs import read_findings, read_result


def test_ratings_outlive_a_second_export_and_a_reanalysis(prism, write_study, out, tmp_path):
    def import_files(*arguments, code=0):
        return prism("audit", "import", *arguments, "--out", out, code=code).output

    assert "holds no study" in prism("audit", "export", "--out", out, code=1).output
    prism("run", write_study(sigma=[1.0, 2.0, 3.0]), "--out", out)
    assert not [name for name in open_study(out).list_tables() if "audit" in name]
    prism("audit", "export", "--size", 24, "--out", out)
    (sheet_path,) = out.glob("audit/sheet-*.csv")
    blank = sheet_path.read_bytes()
    sheet = pl.read_csv(blank).with_columns(code=pl.lit("C"))
    assert len(sheet) == 24

    sheet.write_csv(sheet_path)
    prism("audit", "export", "--size", 24, "--out", out)
    assert sheet_path.read_text() == sheet.write_csv()
    assert sheet_path.with_name(f"2-{sheet_path.name}").read_bytes() == blank

    files = [tmp_path / rater / "<b>.csv" for rater in ("ann", "ben")]
    for file, table in zip(files, [sheet[:20], sheet.with_columns(code=pl.lit("?"))], strict=True):
        file.parent.mkdir()
        table.write_csv(file)
    assert "row 2, column code: '?' is no code" in import_files(*files, code=1)
    assert not list(out.glob("sweeps/*/audit-ratings-*"))
    sheet[10:].write_csv(files[1])
    assert "% agreement with raters" in import_files(*files)
    assert "2 raters coded 24 of 24 sampled trials" in read_findings(out)
    assert "ann/&lt;b&gt;" in (out / "report.html").read_text()

    sheet[:1].with_columns(code=pl.lit("D")).write_csv(files[0])
    assert "add --replace" in import_files(*files, code=1)
    import_files(*files, "--replace")
    record = json.loads(next(out.glob("sweeps/*/audit-ratings-ann-*")).read_text())
    assert (len(record["codes"]), record["replaced"]) == (20, [[sheet["id"][0], "Correct"]])

    before = open_study(out).get_table("audit_ratings")
    overrides = before.select("target", "response", category=pl.lit("Mixed"))
    overrides.write_csv(tmp_path / "overrides.csv")
    study = write_study(sigma=[1.0, 2.0, 3.0], overrides="overrides.csv")
    prism("run", study, "--out", out)
    assert "the scorer agree on 0.0% of 20 trials" in read_findings(out)
    after = read_result(out, "audit_ratings.csv")
    assert after["code"].equals(before["code"])
    assert set(after["category"]) == {"Mixed"}
    assert len(read_result(out, "audit_effects.csv")) == len(read_result(out, "clusters.csv"))
