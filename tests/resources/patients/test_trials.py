"""Tables of trials: headers, codes, transcripts, sessions and covariates. All are simulated."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.simulated_patients import simulate_loads, simulate_scores, simulate_transcripts
from prism_assets.cli.transcripts import print_scores
from prism_resources.config.patients import PatientSettings
from prism_resources.errors import PrismError
from prism_resources.naming.scorer import score
from prism_resources.patients.scores import read_scores
from prism_resources.patients.trials import read_trials

PNT_CODES = {
    **{"Correct": "C", "Semantic": "S", "Formal": "F", "Mixed": "M", "Unrelated": "U"},
    **{"Nonword": "N", "Neologism": "AN", "NoResponse": "D"},
}


@pytest.fixture
def build_settings(tmp_path):
    def write_tables(**settings):
        settings.setdefault("loads", "patient\nP1\n")
        for key in {"trials", "scores", "loads"} & settings.keys():
            table, settings[key] = settings[key], str(tmp_path / f"{key}.csv")
            text = table if isinstance(table, str) else table.write_csv()
            (tmp_path / f"{key}.csv").write_text(text)
        return PatientSettings(**settings)

    return write_tables


@pytest.fixture
def parse_scores(build_settings):
    def parse_tables(**settings):
        settings = build_settings(**settings)
        return read_scores(settings, read_trials(settings) if settings.trials else None)

    return parse_tables


@pytest.fixture
def parse_categories(build_settings):
    def parse_text(text, **settings):
        return read_trials(build_settings(trials=text, **settings))["category"].to_list()

    return parse_text


@pytest.fixture(scope="module")
def cohort():
    counts = simulate_scores(simulate_loads(3))
    return counts, simulate_transcripts(counts)


def test_aliases_and_formatting_do_not_change_the_table(build_settings):
    text = "Session 1\nCode;Subject ID;Item\nno response;p_01;Ice Cream\nNW;P1; CAT\n;P1;dog\n"
    assert read_trials(build_settings(trials=text))["key", "target", "category"].rows() == [
        ("p-1", "ice cream", "NoResponse"),
        ("p-1", "cat", "Nonword"),
    ]


def test_codes_give_the_scores_of_their_counts(parse_scores, cohort):
    counts, trials = cohort
    expected = parse_scores(scores=counts)
    mappd = trials.select(
        Subject="patient",
        Test_word="target",
        Regular_response="response",
        Conventional_response_code=pl.col("code").replace(PNT_CODES),
    )
    own_codes = {str(number): name for number, name in enumerate(PNT_CODES)}
    numbered = trials.select("patient", pl.col("code").replace(list(PNT_CODES), list(own_codes)))
    assert_frame_equal(parse_scores(trials=mappd), expected)
    assert_frame_equal(parse_scores(trials=numbered, codes=own_codes), expected)
    errors = trials.filter(pl.col("code") != "Correct")
    assert_frame_equal(parse_scores(trials=errors, items=175), expected)


@pytest.mark.parametrize("has_codes", [False, True])
def test_transcripts_their_counts_and_prism_score_agree(
    parse_scores, cohort, tmp_path, capsys, has_codes
):
    counts, trials = cohort
    if not has_codes:
        pairs = trials["target", "response"].rows()
        trials = trials.with_columns(code=pl.Series(score(*pair).category for pair in pairs))
        counts = trials.pivot("code", index="patient", values="target", aggregate_function="len")
        trials = trials.drop("code")
    expected = parse_scores(scores=counts)
    assert_frame_equal(parse_scores(trials=trials), expected)
    print_scores(tmp_path / "trials.csv", None)
    assert_frame_equal(parse_scores(trials=capsys.readouterr().out), expected)


def test_a_category_edited_in_the_output_of_prism_score_is_kept(parse_categories):
    text = "id,target,response,category,reason\nP1,cat,cat,Mixed,an accepted name\n"
    assert parse_categories(text) == ["Mixed"]


def test_codes_take_precedence_and_a_blank_row_depends_on_the_table(parse_categories):
    rows = "P1,cat,dog,U\nP1,pig,,C\nP1,cow,,C\nP1,hen,hen,\nP1,fox,,\n"
    assert parse_categories("id,target,response,code\n" + rows) == ["Unrelated", *["Correct"] * 3]
    assert parse_categories("id,target,response\nP1,hen,hen\nP1,fox,\n") == [
        "Correct",
        "NoResponse",
    ]


def test_own_codes_override_the_pnts_and_ignore_case_where_they_can(parse_categories):
    codes = {"n": "Neologism", "s": "Formal", "S": "Semantic", "+": "Correct", "1": "Mixed"}
    categories = parse_categories("id,code\nP1,N\nP1,s\nP1,S\nP1,+\nP1,1.0\nP1,U\n", codes=codes)
    assert categories == [*codes.values(), "Unrelated"]


@pytest.mark.parametrize(
    ("codes", "expected"), [(None, ("single_nonword", 0.25, 0.5)), ({"x": "AN"}, ("pnt", 0.75, 0))]
)
def test_codes_with_one_class_of_nonword_have_that_scheme(parse_scores, codes, expected):
    scores = parse_scores(trials="id,code\nP1,C\nP1,F\nP1,N\nP1,N\n", codes=codes)
    assert scores["scheme", "Phonemic", "Neologism"].row(0) == expected


@pytest.mark.parametrize(
    ("title", "first", "last"),
    [
        ("Test_iteration", "2", "10"),
        ("visit", "ses-2", "ses-10"),
        ("session", "Pre-test", "Post-test"),
        ("Test date", "2019-12-31", "2020-01-01 00:00:00"),
        ("date", "31.12.2019", "01.01.2020"),
        ("session", "12/31/19", "1/13/20"),
        ("session", "25 November 2020", "14-Mar-2021"),
    ],
)
def test_session_selects_by_time_and_not_by_row_order(parse_scores, title, first, last):
    text = f"id,{title},target,code,age\nP1,{last},cat,S,61\nP1,{first},cat,C,60\n"
    text += f"P2,{last},cat,C,70\n"
    for session, expected in {"first": (1, 1, 60), "last": (0, 1, 61), "all": (0.5, 2, 60)}.items():
        scores = parse_scores(trials=text, session=session, covariates="age")
        assert scores["Correct", "items", "age"].rows() == [expected, (1, 1, 70)]
    with pytest.raises(PrismError, match=r'1 of the patients .*`session`.*"first".*"last".*"all"'):
        parse_scores(trials=text)


def test_without_a_session_column_the_rows_are_in_order_of_time(parse_categories):
    text = "id,target,code\nP1,cat,C\nP1,dog,F\nP1,cat,S\n"
    assert parse_categories(text, session="first") == ["Correct", "Formal"]
    assert parse_categories(text, session="last") == ["Formal", "Semantic"]
    with pytest.raises(PrismError, match="needs a column named 'session' or 'target'"):
        parse_categories("id,code\nP1,C\n", session="first")


@pytest.mark.parametrize("labels", [("01/02/2020", "02/01/2020"), ("2 weeks", "1 month"), "AB"])
def test_sessions_of_unknown_order_can_only_be_pooled(parse_categories, labels):
    text = "id,session,target,code\nP1,{},cat,C\nP1,{},cat,C\n".format(*labels)
    assert len(parse_categories(text, session="all")) == 2
    with pytest.raises(PrismError, match="cannot tell the order"):
        parse_categories(text, session="first")


def test_a_covariate_comes_from_any_table(parse_scores):
    scores = parse_scores(
        trials="id,code,age\nP1,C,>89\nP1,S,\nP2,C,50\n",
        scores="subject,sex,lesion_cc\nP02,F,30\nP01,M,20\n",
        loads="id,months\nP2,7\n",
        covariates=["age", "sex", "months"],
    )
    assert scores["Correct", "volume", "age", "sex", "months"].rows() == [
        (0.5, 20, 89, "m", None),
        (1, 30, 50, "f", 7),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "id,target,code\nP1,cat,C\nP01,Cat,S",
            "row 3, column target: repeats .* row 2.*`session`",
        ),
        ("id,target,label\nP1,cat,P", "row 2, column category: 'P' is no category.*`codes`"),
        ("id,target,code\n,cat,C", "row 2, column patient: has no id"),
        ("id,target,response\nP1,12,cat", "row 2, column target: '12' has no English word"),
        ("id,target,code\nP1,cat,NA", "no row has a category"),
        ("id,target,response\nP1,cat,1\nP1,dog,0", "accuracy codes"),
        ("id,target,accuracy\nP1,cat,1", "no column is named 'response' or 'category'"),
        ("id,target,code\nP1,cat,S", "no response is Correct"),
        ("id,session,code\nP1,1,C\nP1,,C", "row 3, column session: is empty"),
        ("id,age,code\nP1,60,C\nP1,61,C", "row 3, column age: differs from row 2"),
    ],
)
def test_an_invalid_table_is_refused_with_its_cause(parse_scores, text, message):
    with pytest.raises(PrismError, match=message):
        parse_scores(trials=text, covariates="age")
