"""Score tables with other titles, other categories, or measures. All are simulated."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pydantic import ValidationError

from prism_resources.config.patients import PatientSettings
from prism_resources.errors import PrismError
from prism_resources.naming.categories import CATEGORIES, KINDS
from prism_resources.patients.schemes import SINGLE_NONWORD, Scheme, find_scheme
from prism_resources.patients.scores import read_scores

COUNTS = pl.DataFrame(
    np.random.default_rng(0).multinomial(175, [0.6, 0.06, 0.04, 0.06, 0.08, 0.02, 0.04, 0.1], 8),
    CATEGORIES,
    orient="row",
)
NONWORDS = pl.col("Nonword") + pl.col("Neologism")
MEASURES = {"measures": ["fluency", "Correct"], "higher_is": "better"}


@pytest.fixture
def parse_scores(tmp_path):
    def parse_table(table, **settings):
        table.with_row_index("patient").write_csv(path := tmp_path / "scores.csv")
        return read_scores(PatientSettings(scores=str(path), loads="unused", **settings))

    return parse_table


@pytest.mark.parametrize(
    "table",
    [
        COUNTS.rename(lambda name: f"{name}.error"),
        COUNTS.rename(lambda name: f"num_{name.lower()}_responses"),
        COUNTS.with_columns((pl.all() / 1.75).name.suffix("_pct")),
        COUNTS.select((pl.all() / 1.75).name.prefix("percent "), Total=175),
        COUNTS.with_columns(N=175, M=1),
        COUNTS.with_columns(pl.col("NoResponse") - 3, D=3).rename(
            dict(zip(CATEGORIES, ["C", "S", "U", "F", "N", "M", "AN", "NR"], strict=True))
        ),
        COUNTS.rename({"NoResponse": "Omissions"}),
        COUNTS.rename({"Nonword": "Phonemic"}),
        COUNTS.with_columns(Phonemic=pl.col("Formal") + pl.col("Nonword")).drop("Nonword"),
    ],
)
def test_other_titles_give_the_same_scores(parse_scores, table):
    assert_frame_equal(parse_scores(table), parse_scores(COUNTS))


@pytest.mark.parametrize("title", ["Nonword", "Neologism"])
@pytest.mark.parametrize("formal_title", ["Formal", "Formal.error"])
def test_one_class_of_nonword_is_the_single_nonword_scheme(parse_scores, title, formal_title):
    table = COUNTS.select(pl.exclude("Nonword", "Neologism"), NONWORDS.alias(title))
    scores = parse_scores(table.rename({"Formal": formal_title}))
    assert find_scheme(scores) == Scheme(SINGLE_NONWORD, KINDS)
    expected = COUNTS.select(Phonemic=pl.col("Formal") / 175, Neologism=NONWORDS / 175)
    assert_frame_equal(scores["Phonemic", "Neologism"], expected)
    assert_frame_equal(scores[KINDS], COUNTS.select(find_scheme(scores).sum_categories()) / 175)


@pytest.mark.parametrize(
    "missing", [["Mixed"], ["NoResponse", "Unrelated"], ["Correct", "Mixed"], ["Formal", "Nonword"]]
)
def test_a_table_with_missing_categories_keeps_the_others_shares(parse_scores, missing):
    expected = parse_scores(COUNTS).drop(
        *missing, *["Phonemic"] * ("Formal" in missing), strict=False
    )
    assert_frame_equal(parse_scores(COUNTS.drop(missing), items=175), expected)


def test_descriptions_without_no_response_stay_in_the_denominator_only(parse_scores):
    scores = parse_scores(COUNTS.rename({"NoResponse": "Description"}))
    assert_frame_equal(scores, parse_scores(COUNTS).drop("NoResponse"))


def test_a_scheme_maps_each_category_to_its_kind_or_to_null():
    scheme = Scheme(SINGLE_NONWORD, ("Phonemic", "Neologism"))
    kinds = scheme.map_categories(pl.lit(pl.Series(["Formal", "Nonword", "Neologism", "Mixed"])))
    assert pl.select(kinds).to_series().to_list() == ["Phonemic", "Neologism", "Neologism", None]


@pytest.mark.parametrize("value", [">89", "≥ 89", ">=89", "89+", "89 or older", "Over 89", "<89"])
def test_a_censored_value_is_read_as_its_bound(parse_scores, value):
    ages = pl.Series("age", [value, *map(str, range(60, 67))])
    assert parse_scores(COUNTS.with_columns(ages), covariates="age")["age"][0] == 89


def test_age_bands_are_groups(parse_scores):
    ages = pl.Series("age", ["<40", "40-60", ">60", ">60"] * 2)
    assert parse_scores(COUNTS.with_columns(ages), covariates="age")["age"].equals(ages)


def test_measures_are_read_as_given(parse_scores):
    fluency = pl.Series("Fluency", ["−1.5", "NA", ">9", *"34567"])
    scores = parse_scores(COUNTS.with_columns(fluency), covariates="Mixed", **MEASURES)
    assert scores.columns == ["patient", "fluency", "Correct", "items", "volume", "Mixed"]
    assert scores["fluency"][:3].to_list() == [-1.5, None, 9]
    assert scores["Correct"].to_list() == COUNTS["Correct"].to_list()
    assert find_scheme(scores) is None


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (COUNTS["Correct", "Semantic"], {}, "needs two of the errors.*`measures`"),
        (COUNTS.select(fluency="Mixed"), {}, "no column is named 'Semantic'.*`measures`.*`trials`"),
        (
            COUNTS.select(C="Correct", S="Semantic", F="Formal", N=175),
            {},
            "If it is the number of items",
        ),
        (COUNTS, MEASURES, "no column is named 'fluency'"),
        (COUNTS.with_columns(fluency=None), MEASURES, "fluency: this measure is empty"),
        (COUNTS.with_columns(fluency=pl.lit("mild")), MEASURES, "row 2.*not a number"),
        (COUNTS.with_columns(fluency=pl.Series([999, *range(7)])), MEASURES, "missing-value code"),
        (COUNTS, MEASURES | {"measures": ["Mixed", "mixed"]}, "given twice"),
        (COUNTS, MEASURES | {"covariates": "correct"}, "given twice"),
    ],
)
def test_an_invalid_table_is_refused_with_its_cause(parse_scores, table, settings, message):
    with pytest.raises(PrismError, match=message):
        parse_scores(table, **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"measures": ["a", "b"]}, "measures needs higher_is"),
        (MEASURES | {"higher_is": ["better"] * 3}, "one for each measure"),
        (MEASURES | {"items": 175}, "items has no effect with measures"),
        ({"session": "first"}, "session has no effect without trials"),
        ({"trials": "t", "codes": {"x": "Semantik"}}, "codes"),
    ],
)
def test_settings_that_do_not_fit_together_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        PatientSettings(scores="s", loads="l", **settings)
