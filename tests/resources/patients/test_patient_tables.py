import polars as pl
import pytest
from polars.testing import assert_frame_equal

from prism_resources.config.patients import PatientSettings
from prism_resources.errors import PrismError
from prism_resources.naming.categories import CATEGORIES
from prism_resources.patients.lesions import read_lesions
from prism_resources.patients.matching import (
    build_account_table,
    build_load_table,
    build_patient_table,
)
from prism_resources.patients.scores import read_scores

NUMBERS = pl.int_range(1, 11, eager=True)
COUNTS = pl.DataFrame(
    {"id": "P" + NUMBERS.cast(pl.String), "Correct": 200 - 7 * NUMBERS}
).with_columns(NUMBERS.alias(name) for name in CATEGORIES[1:])
LOADS = pl.DataFrame({"id": COUNTS["id"], "PoCG_L": NUMBERS / 10, "PrCG_L": NUMBERS / 100})
SCORES = pl.col(CATEGORIES)


@pytest.fixture
def build_tables(tmp_path):
    def write_and_read(scores=COUNTS, loads=LOADS, **overrides):
        settings = PatientSettings(
            scores=str(tmp_path / "s.csv"), loads=str(tmp_path / "l.csv"), **overrides
        )
        scores.write_csv(settings.scores)
        loads.write_csv(settings.loads)
        scores_and_lesions = read_scores(settings), read_lesions(settings)
        return (
            build_patient_table(settings, *scores_and_lesions),
            build_load_table(*scores_and_lesions),
            build_account_table(*scores_and_lesions),
        )

    return write_and_read


def set_third_row(table, column, value):
    return table.with_columns(table[column].cast(pl.String).scatter(2, value))


@pytest.mark.parametrize(
    "inputs",
    [
        {"scores": COUNTS.reverse()},
        {"scores": COUNTS.with_columns(SCORES / 200), "items": 200},
        {"scores": COUNTS.with_columns(SCORES / 2, Total=200)},
        {"scores": COUNTS.drop("Correct"), "items": 200},
        {"scores": COUNTS.drop("Formal", "Nonword").with_columns(Phonemic=2 * NUMBERS)},
        {"loads": LOADS.with_columns(pl.col("id").str.replace("P", "sub-p0")).reverse()},
        {"loads": LOADS.with_columns(pl.exclude("id") * 100).rename({"PoCG_L": "23_PoCG_L"})},
    ],
)
def test_equivalent_inputs_give_the_same_tables(build_tables, inputs):
    for actual, expected in zip(build_tables(**inputs), build_tables(), strict=True):
        assert_frame_equal(actual, expected)
    assert build_tables(**inputs)[0].select("Correct", "Phonemic", "items").row(0) == (
        0.965,
        0.01,
        200,
    )


def test_every_patient_is_accounted_for(build_tables):
    patients, _, account = build_tables(set_third_row(COUNTS, "Mixed", "NA")[1:], LOADS[:-1])
    excluded = dict(
        account.filter(pl.col("status") != "analysed").select("patient", "status").rows()
    )
    assert excluded == {"P1": "no scores", "P3": "incomplete scores", "P10": "no lesion"}
    assert (len(patients), len(patients.filter(cohort="discovery"))) == (7, 3)


def test_covariates_are_numbers_or_groups(build_tables):
    scores = COUNTS.with_columns(z=NUMBERS - 5, Sex=pl.Series(["M", "f"] * 5))
    assert build_tables(scores, covariates=["z", "sex"])[0].select("z", "sex").row(0) == (-4, "m")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"scores": set_third_row(COUNTS, "id", "p01")}, "row 4.*repeats the id in row 2"),
        ({"scores": set_third_row(COUNTS, "Mixed", "2.5")}, "row 4.*not a whole number"),
        ({"scores": COUNTS.drop("Correct")}, "'Correct' or 'Total'"),
        ({"items": 175}, "more than the 175 items"),
        ({"loads": LOADS.with_columns(id=NUMBERS)}, "no patient id is in common"),
        ({"loads": set_third_row(LOADS, "PoCG_L", "1.5")}, "row 4, column PoCG_L.*out of range"),
        ({"loads": set_third_row(LOADS, "PoCG_L", "-0.1")}, "negative"),
        ({"regions": [23, "SMG_L"]}, "no column is named 'SMG_L'"),
        ({"covariates": ["age"]}, "no column is named 'age'"),
    ],
)
def test_invalid_tables_are_refused(build_tables, inputs, message):
    with pytest.raises(PrismError, match=message):
        build_tables(**inputs)
