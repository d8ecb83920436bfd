"""Missing-value codes, further categories, units and summary rows in patients' tables."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.simulated_patients import simulate_loads
from prism_resources.config.patients import PatientSettings
from prism_resources.errors import PrismError
from prism_resources.naming.categories import CATEGORIES
from prism_resources.patients.lesions import read_lesions
from prism_resources.patients.matching import build_account_table
from prism_resources.patients.scores import read_scores

PROBABILITIES = [0.6, 0.06, 0.04, 0.06, 0.08, 0.02, 0.04, 0.1]
INDEX = pl.int_range(12, eager=True)
LOADS = simulate_loads(12).with_columns(patient="P" + (10 + INDEX).cast(pl.String))
REGIONS = LOADS.columns[2:]
MIXED_LENGTHS = [175, 30, 60] * 4
EARLY_STOPS = [175] * 9 + [41, 120, 163]


def build_counts(item_counts=(175,) * 12):
    counts = np.random.default_rng(0).multinomial(item_counts, PROBABILITIES)
    table = pl.DataFrame(counts, schema=CATEGORIES, orient="row")
    return table.with_columns(LOADS["patient"], age=50 + 3 * INDEX, sex=INDEX % 2)


def set_cells(table, columns, value, rows=(2,)):
    return table.with_columns(table[name].clone().scatter(list(rows), value) for name in columns)


def split_no_response(table, title):
    moved = pl.col("NoResponse") * (pl.lit(INDEX) % 4) // 3
    return table.with_columns(pl.col("NoResponse") - moved, moved.alias(title))


COUNTS = build_counts()


@pytest.fixture
def parse_scores(tmp_path):
    def parse_table(table, **settings):
        table.write_csv(path := tmp_path / "scores.csv")
        return read_scores(PatientSettings(scores=str(path), loads="unused", **settings))

    return parse_table


@pytest.fixture
def parse_loads(tmp_path):
    def parse_table(table):
        table.write_csv(path := tmp_path / "loads.csv")
        return read_lesions(PatientSettings(scores="unused", loads=str(path)))

    return parse_table


@pytest.mark.parametrize("code", [99, 888, 999, 9999])
@pytest.mark.parametrize("columns", [["Mixed"], ["Correct"], CATEGORIES])
@pytest.mark.parametrize("rows", [[3], [3, 6, 9]])
def test_a_code_among_counts_is_refused(parse_scores, code, columns, rows):
    for table in (COUNTS, build_counts(MIXED_LENGTHS)):
        coded = set_cells(table, columns, code, rows)
        with pytest.raises(PrismError, match=f"row 5.* {code} .*missing-value code"):
            parse_scores(coded)


@pytest.mark.parametrize(
    "table",
    [
        set_cells(COUNTS, ["Mixed"], 999).with_columns(Total=pl.sum_horizontal(CATEGORIES)),
        set_cells(COUNTS.with_columns(Total=175), ["Total"], 999),
        set_cells(COUNTS.drop("Correct").with_columns(Total=175), ["Mixed"], 99),
        *(set_cells(COUNTS, ["age"], code) for code in (999, -99, -9, -1)),
        set_cells(split_no_response(COUNTS, "Other").with_columns(Total=175), ["Other"], 999),
        set_cells(COUNTS, ["sex"], 9),
        set_cells(COUNTS.with_columns(sex=pl.Series(["m", "f"] * 6)), ["sex"], "999"),
        set_cells(COUNTS.with_columns(lesion_cc=20 * INDEX + 5), ["lesion_cc"], 999),
    ],
)
def test_a_code_beside_a_total_or_in_a_covariate_is_refused(parse_scores, table):
    with pytest.raises(PrismError, match=r"row 4.*missing-value code"):
        parse_scores(table, covariates=["age", "sex"])


@pytest.mark.parametrize("item_counts", [[175] * 12, MIXED_LENGTHS, EARLY_STOPS])
def test_a_real_99_and_short_tests_are_valid(parse_scores, item_counts):
    table = set_cells(build_counts(item_counts), ["Correct", "age"], 99, [0])
    table[0, "NoResponse"] += 175 - sum(table.select(CATEGORIES).row(0))
    scores = parse_scores(table, covariates=["age"])
    assert scores["items"].to_list() == item_counts
    assert scores.select("Correct", "age").row(0) == (pytest.approx(99 / 175), 99)


@pytest.mark.parametrize("item_counts", [[175] * 12, MIXED_LENGTHS, EARLY_STOPS])
@pytest.mark.parametrize(
    "title", ["Description", "Circumlocutions", "misc.", "Picture part", "Other errors", "Omission"]
)
def test_a_further_category_counts_as_no_response(parse_scores, item_counts, title):
    table = build_counts(item_counts)
    scores = parse_scores(split_no_response(table, title))
    assert scores["items"].to_list() == item_counts
    assert_frame_equal(scores, parse_scores(table))


@pytest.mark.parametrize("scale", [1, 100, 175])
@pytest.mark.parametrize("dropped", [[], ["Correct"]])
def test_further_categories_count_in_every_unit(parse_scores, scale, dropped):
    table = split_no_response(COUNTS, "Description").drop(dropped)
    table = table.with_columns(pl.exclude("patient", "age", "sex") * scale / 175)
    table = table.with_columns(pl.col(pl.Float64).round(9))
    assert_frame_equal(parse_scores(table, items=175), parse_scores(COUNTS))


@pytest.mark.parametrize("total", [{}, {"Total": 175}])
def test_overlapping_codes_and_free_text_are_not_counted(parse_scores, total):
    table = split_no_response(COUNTS, "Description").with_columns(
        Perseveration=pl.col("Semantic") // 3, Other=pl.lit("tired"), **total
    )
    assert_frame_equal(parse_scores(table), parse_scores(COUNTS))


@pytest.mark.parametrize("item_counts", [[175] * 12, MIXED_LENGTHS, EARLY_STOPS])
def test_an_unknown_column_that_completes_the_rows_is_refused(parse_scores, item_counts):
    with pytest.raises(PrismError, match="only with 'Blend'"):
        parse_scores(split_no_response(build_counts(item_counts), "Blend"))


@pytest.mark.parametrize("label", ["Grand Total", "Mean (SD)", "Total (n = 12)", "Max", "STDEV"])
def test_a_summary_row_is_skipped(parse_scores, label):
    table = pl.concat([COUNTS, COUNTS[:1].with_columns(patient=pl.lit(label))])
    assert parse_scores(table)["patient"].to_list() == COUNTS["patient"].to_list()


PERCENTAGES = LOADS.with_columns(pl.col(REGIONS) * 100)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (set_cells(LOADS, ["lesion_mm3"], 999), "row 4.*missing-value code"),
        (set_cells(LOADS, ["lesion_mm3"], 9999, [2, 5]), "row 4.*missing-value code"),
        (set_cells(LOADS, REGIONS, 99, [2, 3, 4]), "row 4.*missing-value code"),
        (set_cells(PERCENTAGES, REGIONS, 99), "row 4.*missing-value code"),
        (pl.concat([PERCENTAGES[:6], LOADS[6:]]), "look like fractions"),
    ],
)
def test_codes_and_mixed_units_in_loads_are_refused(parse_loads, table, message):
    with pytest.raises(PrismError, match=message):
        parse_loads(table)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (LOADS.columns, "empty lesion"),
        (["patient", *REGIONS], "empty lesion"),
        (["patient", "PoCG_L"], "analysed"),
    ],
)
def test_a_row_of_zero_loads_is_empty_if_it_covers_the_lesion(
    parse_scores, parse_loads, columns, expected
):
    lesions = parse_loads(set_cells(LOADS, LOADS.columns[1:], 0).select(columns))
    assert build_account_table(parse_scores(COUNTS), lesions)["status"][2] == expected
