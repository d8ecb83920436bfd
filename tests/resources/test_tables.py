import csv
import io
import zipfile

import polars as pl
import pytest
import xlsxwriter

from prism_resources.errors import PrismError
from prism_resources.result_csv import write_csv
from prism_resources.tables import read_table

HEADER = ("target", "response")
CURRENT_ROWS, OLD_ROWS = [HEADER, ("dog", "cat")], [HEADER, ("dog", "old")]


def read_rows(path):
    return read_table(path, dict.fromkeys(HEADER, ()), HEADER, 10**7).drop("row").rows()


def read_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    return read_rows(tmp_path / "a.csv")


def write_workbook(path, **sheets):
    """Write `sheets`, each a pair of the worksheet method that sets visibility and the rows."""
    with xlsxwriter.Workbook(path) as workbook:
        for name, (method, rows) in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
            getattr(sheet, method)()
        chart = workbook.add_chart({"type": "bar"})
        chart.add_series({"values": [name, 0, 0, 1, 0]})
        workbook.add_chartsheet().set_chart(chart)
    return path


@pytest.mark.parametrize("method", ["hide", "very_hidden"])
def test_a_hidden_sheet_is_not_read(tmp_path, method):
    path = write_workbook(
        tmp_path / "a.xlsx", old=(method, OLD_ROWS), new=("activate", CURRENT_ROWS)
    )
    assert read_rows(path) == CURRENT_ROWS[1:]
    write_workbook(path, old=(method, OLD_ROWS), notes=("activate", [["notes"]]))
    with pytest.raises(PrismError, match="only the hidden sheet 'old' has the columns"):
        read_rows(path)


def test_a_hidden_opendocument_sheet_is_not_read(tmp_path):
    styles = tables = ""
    for name, display, rows in [("old", "false", OLD_ROWS), ("new", "true", CURRENT_ROWS)]:
        styles += (
            f'<style:style style:name="{name}" style:family="table">'
            f'<style:table-properties table:display="{display}"/></style:style>'
        )
        cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        body = "".join(
            f"<table:table-row>{cell * 2}</table:table-row>".format(*row) for row in rows
        )
        tables += f'<table:table table:name="{name}" table:style-name="{name}">{body}</table:table>'
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<document>{styles}{tables}</document>")
    assert read_rows(tmp_path / "a.ods") == CURRENT_ROWS[1:]


def test_visible_sheets_that_differ_are_refused(tmp_path):
    path = write_workbook(
        tmp_path / "a.xlsx", old=("select", OLD_ROWS), new=("activate", CURRENT_ROWS)
    )
    with pytest.raises(PrismError, match="the sheets 'old', 'new' have the required columns"):
        read_rows(path)
    write_workbook(
        path, blank=("select", [HEADER]), a=("select", CURRENT_ROWS), b=("select", CURRENT_ROWS)
    )
    assert read_rows(path) == CURRENT_ROWS[1:]


@pytest.mark.parametrize("separator", [",", ";", "\t", ", "])
@pytest.mark.parametrize("last_response", ['12" ruler', 'dog"', '"dog', '"a dog"', "dog"])
@pytest.mark.parametrize(("rows_before", "rows_between"), [(0, 0), (100, 3), (0, 20_000)])
def test_a_stray_quote_is_refused_by_line(
    tmp_path, separator, last_response, rows_before, rows_between
):
    row = "ghost,toast\n"
    text = (
        f'target,response\n{row * rows_before}dog,"cat\n{row * rows_between}ruler,{last_response}'
    )
    with pytest.raises(PrismError, match=f"a quotation mark .* from line {rows_before + 2},"):
        read_text(tmp_path, text.replace(",", separator))


def test_a_stray_quote_in_the_first_column_is_refused(tmp_path):
    with pytest.raises(PrismError, match="row 2: a quotation mark joins 3 lines into one cell"):
        read_text(tmp_path, 'response,target\n"cat,dog\ntoast,ghost\n12",ruler\n')


@pytest.mark.parametrize("index", [0, 500])
def test_a_cell_shaped_like_rows_is_read_among_many_multiline_cells(tmp_path, index):
    responses = ["cat"] * 100 + ["Vest\n\nThis is a"] * 20 + ["dog"] * 500
    responses.insert(index, "A\n\nThis is a simple,")
    text = pl.DataFrame({"target": "dog", "response": responses}).write_csv()
    assert read_text(tmp_path, text) == [("dog", response) for response in responses]
    with pytest.raises(PrismError, match="a quotation mark"):
        read_text(tmp_path, text + 'dog,"cat\n' + "ghost,toast\n" * 3 + 'ruler,12"\n')


@pytest.mark.parametrize("separator", ",;\t")
def test_quoted_multiline_cells_are_read(tmp_path, separator):
    responses = [
        "a cat\nno, a dog",
        "um,\nuh,\ndog",
        'a "cat"\n\n12" ruler',
        "one, two\nthree, four",
    ]
    rows = [("dog", response) for response in responses] * 20
    csv.writer(file := io.StringIO(), delimiter=separator).writerows([HEADER, *rows])
    assert read_text(tmp_path, file.getvalue()) == rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("response", ["é", "it’s a café", "€ œ ß"])
def test_the_encodings_of_excel_are_read(tmp_path, encoding, response):
    text = f"target\tresponse\r\ndog\t{response}\r\n"
    assert read_text(tmp_path, text, encoding) == [("dog", response)]


def test_utf16_without_a_bom_is_refused(tmp_path):
    with pytest.raises(PrismError, match="UTF-16 without a BOM"):
        read_text(tmp_path, "target,response\ndog,cat", "utf-16-le")


def test_the_header_of_a_concatenated_file_is_skipped(tmp_path):
    assert read_text(tmp_path, "\ufefftarget,response\ndog,cat\n" * 2) == CURRENT_ROWS[1:] * 2


def test_formulas_are_escaped_and_numbers_are_not(tmp_path):
    literals = ["-1.25", "+3", "-1e-5", "-1,25", "-5%", "-.5", "-", "'=1"]
    formulas = ["=1", "-1+1", "+A1", "-e1", "@a", " =1", "-1\n=1"]
    write_csv(pl.DataFrame({"-1": literals + formulas}), tmp_path / "a.csv")
    expected = literals + [f"'{formula}" for formula in formulas]
    assert pl.read_csv(tmp_path / "a.csv", infer_schema=False)["-1"].to_list() == expected
