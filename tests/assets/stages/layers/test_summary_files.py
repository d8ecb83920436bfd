import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.simulate import ITEM_COUNT, simulate_summaries
from prism_assets.stages.layers import summary_files
from prism_assets.stages.layers.summary_files import CELL_COLUMNS, read_summaries
from prism_resources.config.sparse import assign_doses
from prism_resources.errors import PrismError
from prism_resources.naming.categories import CATEGORIES, ERRORS
from prism_resources.result_csv import write_csv

SUMMARY = simulate_summaries(range(3), layers=5, steps=2)
COUNTS = pl.col(CATEGORIES)
TEXT = SUMMARY.write_csv()
HEADER = TEXT.partition("\n")[0]


def parse_summaries(tmp_path, *contents):
    paths = [tmp_path / f"{name}.csv" for name in "ab"[: len(contents)]]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes((content if isinstance(content, str) else content.write_csv()).encode())
    return read_summaries(paths)


def compute_shares(table):
    return table.select(*CELL_COLUMNS, pl.col("Correct", *ERRORS) / pl.col("Total"))


def edit_row(row, **cells):
    """Return SUMMARY as text with `cells` replaced in `row`, where the header is row 1."""
    table = SUMMARY.cast(pl.String)
    for column, value in cells.items():
        table[row - 2, column] = value
    return table


FORMATS = {
    "proportions": SUMMARY.with_columns(COUNTS / ITEM_COUNT),
    "percentages": SUMMARY.with_columns(COUNTS / ITEM_COUNT * 100),
    "percent signs": SUMMARY.with_columns(
        (COUNTS / ITEM_COUNT * 100).cast(pl.String) + "%", pl.col("Percent").cast(pl.String) + " %"
    ),
    "Percent to 1": SUMMARY.with_columns(pl.col("Percent") / 100),
    "a total, no Correct": SUMMARY.drop("Correct").with_columns(Total=ITEM_COUNT),
    "proportions, no Correct": SUMMARY.with_columns(COUNTS / ITEM_COUNT).drop("Correct"),
    "percentages, no Correct": SUMMARY.with_columns(COUNTS / ITEM_COUNT * 100).drop("Correct"),
    "proportions and a total": SUMMARY.with_columns(COUNTS / ITEM_COUNT, Total=ITEM_COUNT),
    "Phonemic": SUMMARY.with_columns(Phonemic=pl.col("Formal") + pl.col("Nonword")).drop(
        "Formal", "Nonword"
    ),
    "any order": SUMMARY.select(SUMMARY.columns[::-1]).reverse(),
    "case, spaces and a BOM": "\ufeff"
    + TEXT.upper().replace(",", " , ").replace("NORES", "no_res"),
    "decimal commas": SUMMARY.with_columns(COUNTS / ITEM_COUNT * 100).write_csv(
        separator=";", decimal_comma=True
    ),
    "quoted decimal commas": SUMMARY.write_csv(decimal_comma=True),
    "tabs": SUMMARY.write_csv(separator="\t"),
    "a title and empty rows": "Seed summaries, run 2\r\n\r\n"
    + TEXT.replace("\n", "\r\n,,\r\n\r\n"),
    "old Mac lines": TEXT.replace("\n", "\r"),
    "files joined": "".join(part.write_csv() for part in SUMMARY.partition_by("Seed")),
    "descriptions": SUMMARY.with_columns(
        Description=pl.col("NoResponse") // 2,
        Misc=1,
        NoResponse=pl.col("NoResponse") - pl.col("NoResponse") // 2 - 1,
    ),
    "a Description of text": SUMMARY.with_columns(Description=pl.lit("run 2")),
    "perseverations counted twice": SUMMARY.with_columns(Perseveration=pl.col("Unrelated") // 2),
    "an index column": SUMMARY.with_row_index(""),
}


@pytest.mark.parametrize("content", FORMATS.values(), ids=FORMATS)
def test_every_format_gives_the_same_shares(tmp_path, content):
    table = compute_shares(parse_summaries(tmp_path, content))
    assert_frame_equal(table, compute_shares(parse_summaries(tmp_path, SUMMARY)), rel_tol=1e-12)
    assert table["Mixed"].to_list() == pytest.approx((SUMMARY["Mixed"] / ITEM_COUNT).to_list())


def test_excel_and_parquet_give_the_same_table_as_csv(tmp_path):
    SUMMARY.write_excel(tmp_path / "a.xlsx", position="B3")
    SUMMARY.write_parquet(tmp_path / "a.parquet")
    for name in ("a.xlsx", "a.parquet"):
        assert_frame_equal(read_summaries([tmp_path / name]), parse_summaries(tmp_path, SUMMARY))


@pytest.mark.parametrize("missing_value", ["0", "", "NA", "NaN"])
def test_a_cell_of_zeros_or_blanks_is_missing(tmp_path, missing_value):
    table = parse_summaries(tmp_path, edit_row(3, **dict.fromkeys(CATEGORIES, missing_value)))
    assert table["Total"].to_list()[:3] == [ITEM_COUNT, 0, ITEM_COUNT]


INVALID_INPUTS = [
    (SUMMARY.drop("Mixed"), "a.csv: no column is named 'Mixed'"),
    (SUMMARY.drop("Formal"), "a.csv: no column gives 'Formal'"),
    (SUMMARY.drop("Correct"), "a.csv: no column gives 'Correct' or 'Total'"),
    (edit_row(58, Mixed="few"), "a.csv, row 58, column Mixed: 'few' is not a number"),
    (edit_row(4, Mixed="inf"), "row 4, column Mixed: 'inf' is not a number"),
    (edit_row(4, Mixed="{x}"), "row 4, column Mixed: '{x}' is not a number"),
    (edit_row(5, Formal="-1"), "row 5, column Formal: '-1' is negative"),
    (edit_row(5, Formal=""), "row 5, column Formal: is empty"),
    (edit_row(5, Correct="1,200"), "row 5, column Correct: '1,200' may be thousands"),
    (edit_row(6, Layer="1.5"), "row 6, column Layer: 1.5 is not a whole number"),
    (edit_row(6, Layer="100000"), "row 6, column Layer: 100000 is not a whole number up to 999"),
    (edit_row(6, Seed=""), "row 6, column Seed: is empty"),
    (edit_row(6, Percent="150"), "row 6, column Percent: 150 is above 100"),
    (edit_row(7, Layer="0"), "row 7, column Seed: repeats the cell in row 3"),
    (SUMMARY.filter(Seed=0), "column Seed: 1 scored seed. A cohort needs at least 2"),
    (SUMMARY.with_columns(Total=5), "row 2, column Total: 5 is less than the row's sum"),
    (SUMMARY.with_columns(Total=175), "column Total: no row's categories add up to it"),
    (edit_row(5, Mixed="999"), "row 5, column Mixed: 999 looks like a missing-value code"),
    (edit_row(5, Formal="99"), "row 5, column Formal: 99 looks like a missing-value code"),
    (edit_row(5, **dict.fromkeys(CATEGORIES, "9999")), "row 5, column Semantic: 9999 looks like"),
    (edit_row(5, Mixed="1234"), "and most rows have up to 158"),
    (SUMMARY.with_columns(Mixed=999), "column Mixed: 999 looks like a missing-value code"),
    (SUMMARY.with_columns(Cohort=pl.lit("A")), "row 2, column Cohort: 'A' is no cohort"),
    (SUMMARY.with_columns(Cohort=pl.lit("validation")), "no seed is in the discovery cohort"),
    (
        SUMMARY.with_columns(Cohort=pl.Series(["discovery", "validation"] * 30)),
        "row 3, column Cohort: seed 0 is in both cohorts",
    ),
    (HEADER, "0 scored seeds"),
    ("", "no column is named"),
    (TEXT + '9,0,1,1,1,1,1,1,1,1,1,"1\n', "row 62: a quotation mark is never closed"),
    (TEXT + "9,0,0,5,1,1,1,1,1,1,1,1,1\n", "row 62, column 13: more cells than the header"),
]


@pytest.mark.parametrize(
    ("content", "message"), INVALID_INPUTS, ids=[message for _, message in INVALID_INPUTS]
)
def test_invalid_input_is_refused_by_file_row_and_column(tmp_path, content, message):
    with pytest.raises(PrismError) as error_info:
        parse_summaries(tmp_path, content)
    assert message in str(error_info.value)


def test_a_seed_in_both_cohorts_is_refused(tmp_path):
    with pytest.raises(PrismError, match=r"b\.csv, row 2, column Seed: seed 2 is in the discovery"):
        parse_summaries(tmp_path, SUMMARY, SUMMARY.with_columns(pl.col("Seed") + 2))


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_GRID_CELLS"])
def test_input_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(summary_files, limit, 50)
    with pytest.raises(PrismError, match="the limit of"):
        parse_summaries(tmp_path, SUMMARY)


def test_rows_with_fewer_trials_are_valid(tmp_path):
    table = SUMMARY.with_columns(pl.when(pl.col("Layer") > 0).then(COUNTS // 10).otherwise(COUNTS))
    expected = table.select(pl.sum_horizontal(COUNTS)).to_series().to_list()
    assert parse_summaries(tmp_path, table)["Total"].to_list() == expected


def test_a_missing_value_code_does_not_turn_proportions_into_percentages(tmp_path):
    table = FORMATS["proportions, no Correct"].clone()
    table[3, "Mixed"] = 99
    with pytest.raises(PrismError, match="row 5, column Mixed: 99 looks like a missing-value"):
        parse_summaries(tmp_path, table)


RHO = pl.col("Percent")
VALIDATION = SUMMARY.with_columns(pl.col("Seed") + 10)


@pytest.mark.parametrize(
    "rows",
    [pl.col("Seed") == 1, pl.col("Layer") > 2, pl.col("NoiseStd") == 2, pl.row_index() == 4],
    ids=["seed", "layer", "sigma", "row"],
)
@pytest.mark.parametrize("suffix", ["", "%"])
def test_rho_in_two_units_is_refused(tmp_path, rows, suffix):
    mixed = pl.when(rows).then((RHO / 100).cast(pl.String)).otherwise(RHO.cast(pl.String) + suffix)
    with pytest.raises(PrismError, match=r"column Percent: .* Give ρ in one unit"):
        parse_summaries(tmp_path, SUMMARY.with_columns(mixed))


def test_rho_in_two_units_is_refused_with_gaps(tmp_path):
    table = SUMMARY.with_columns(pl.when(Seed=1).then(RHO / 100).otherwise(RHO))[1:]
    with pytest.raises(PrismError, match=r"row 21, column Percent: 0\.5 looks like a fraction"):
        parse_summaries(tmp_path, table)


@pytest.mark.parametrize("share_count", [1, 2, 4])
@pytest.mark.parametrize("grid", [(0.5, 1, 50, 100), (1, 10, 50, 100)])
def test_small_percentages_are_valid_in_full_and_sparse_designs(tmp_path, grid, share_count):
    cells = [
        (seed, 0, sigma + 1.0, float(grid[rho]))
        for seed in range(4)
        for sigma, rho in assign_doses(seed, 0, 2, 4, share_count)
    ]
    table = pl.DataFrame(cells, CELL_COLUMNS, orient="row").hstack(
        SUMMARY.select(COUNTS)[: len(cells)]
    )
    assert parse_summaries(tmp_path, table).select(CELL_COLUMNS).rows() == sorted(cells)


def test_each_file_has_its_own_unit_of_rho_unless_that_is_ambiguous(tmp_path):
    fractions = VALIDATION.with_columns(RHO / 100)
    assert set(parse_summaries(tmp_path, SUMMARY, fractions)["Percent"]) == {50, 100}
    with pytest.raises(PrismError, match=r"b\.csv, row 2, column Percent: 0\.5 may be a fraction"):
        parse_summaries(tmp_path, SUMMARY.with_columns(RHO.replace(50, 0.5)), fractions)


def test_a_cohort_that_contradicts_the_file_order_is_refused(tmp_path):
    with pytest.raises(PrismError, match="is 'Validation', but this file is given as the discov"):
        parse_summaries(tmp_path, VALIDATION.with_columns(Cohort=pl.lit("Validation")), SUMMARY)


EXPORTED = {
    name: content for name, content in FORMATS.items() if isinstance(content, pl.DataFrame)
} | {
    "rounded shares": FORMATS["proportions, no Correct"].with_columns(
        pl.selectors.float().round(2)
    ),
    "a blank cell": edit_row(3, **dict.fromkeys(CATEGORIES, "")),
    "doses up to 1%": SUMMARY.with_columns(RHO / 10_000),
}


@pytest.mark.parametrize("content", EXPORTED.values(), ids=EXPORTED)
def test_an_exported_summary_round_trips(tmp_path, content):
    expected = parse_summaries(
        tmp_path, content, content.with_columns(pl.col("Seed").cast(int) + 10)
    )
    write_csv(expected, tmp_path / "seed_summary.csv")
    assert_frame_equal(read_summaries([tmp_path / "seed_summary.csv"]), expected, rel_tol=1e-12)
