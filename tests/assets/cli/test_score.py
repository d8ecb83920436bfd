"""`prism score` from end to end."""

import csv
import io
import re
from pathlib import Path

import polars as pl
import pytest
from statsmodels.stats.inter_rater import cohens_kappa

from prism_resources.naming.response_table import REASON_PATTERN

HELD_OUT_PATH = Path(__file__).parents[3] / "data/scoring/model-labelled-held-out.csv"


@pytest.fixture
def score(prism, tmp_path):
    def run_score(text, overrides=None, code=0):
        (tmp_path / "a.csv").write_text(text, encoding="utf-8")
        (tmp_path / "b.csv").write_text(overrides or "target,response,category", encoding="utf-8")
        result = prism("score", tmp_path / "a.csv", "--overrides", tmp_path / "b.csv", code=code)
        table = None if code else pl.read_csv(io.StringIO(result.stdout), infer_schema=False)
        return table, result.stderr

    return run_score


def test_rows_keep_their_order_and_other_columns(score):
    table, stderr = score(
        "Clinic\n\nPatient;Row;RESPONSE;Target;Accepted\n007;1;couch;Sofa;couch\n"
        "007;2;couch;Sofa;\n\n008;3;;cat;\n008;4;NA;cat;\n"
    )
    assert table.select("Patient", "Row", "category").rows() == [
        ("007", "1", "Correct"),
        ("007", "2", "Semantic"),
        ("008", "3", "NoResponse"),
        ("008", "4", "NoResponse"),
    ]
    assert table["reason"][1] == "synonym; unrelated in sound"
    assert stderr == ""


def test_formulas_are_escaped_and_rescoring_is_idempotent(score):
    table, _ = score("target,response,=2+2\ncat,=1+1,@a\ncat,-dog,b\n")
    assert table.select("response", "'=2+2").rows() == [("'=1+1", "'@a"), ("'-dog", "b")]
    rescored, stderr = score(table.write_csv())
    assert rescored.equals(table)
    assert stderr == ""


@pytest.fixture
def score_text(prism, tmp_path):
    def run_score(text):
        (tmp_path / "a.csv").write_text(text, encoding="utf-8")
        return prism("score", tmp_path / "a.csv")

    return run_score


SCORE_HEADER = "category,reason,attempt,word,sound,relation"


@pytest.mark.parametrize(
    ("header", "values", "added"),
    [
        ("z,a,b,c,d", '-1.25,+3,-1e-5,"-1,25",-5%', SCORE_HEADER),
        ("attempt", "2", SCORE_HEADER.replace("attempt", "prism_attempt")),
        ("Attempt,WORD,row,^a$,*", "2,x,7,b,c", SCORE_HEADER),
        ("note,note,,x,", "a,b,c,d,e", SCORE_HEADER),
        ("alternatives,code", ",", SCORE_HEADER),
        ("code", "s", SCORE_HEADER),
        ("Clinician", "S", f"code,{SCORE_HEADER}"),
        ("category,label", "animal,A1", f"prism_{SCORE_HEADER}"),
        ("word,prism_word", "a,b", SCORE_HEADER.replace("word", "prism_prism_word")),
        (
            SCORE_HEADER,
            "animal,tired,2,true,loud,son",
            "prism_" + SCORE_HEADER.replace(",", ",prism_"),
        ),
    ],
)
def test_user_columns_are_unchanged_and_rescoring_is_idempotent(score_text, header, values, added):
    first = score_text(f"Target,Answer,{header}\ndog,cat,{values}\n")
    titles, row = first.stdout.splitlines()
    assert titles == f"Target,Answer,{header},{added}"
    assert row.startswith(f"dog,cat,{values},Semantic,")
    second = score_text(first.stdout)
    assert (second.stdout, second.stderr) == (first.stdout, first.stderr)


def test_a_code_column_titled_category_is_renamed_to_code(score_text):
    first = score_text("target,response,category\ndog,cat,U\ndog,dog,C\n")
    assert first.stdout.startswith(f"target,response,code,{SCORE_HEADER}\ndog,cat,U,Semantic,")
    assert "2 coded rows: 50.0%" in score_text(first.stdout).stderr


def test_every_reason_is_matched_by_the_reason_pattern(prism):
    rows = list(csv.DictReader(io.StringIO(prism("score", HELD_OUT_PATH).stdout)))
    reasons = {row["reason"] for row in rows}
    assert {reason for reason in reasons if re.match(REASON_PATTERN, reason)} == reasons


def test_edited_output_is_reported_and_works_as_overrides(score_text, score):
    edited = score_text("target,response\ndog,cat\n").stdout.replace("Semantic", "Correct")
    assert "differs from the file's in 1 of 1 rows, first in row 2" in score_text(edited).stderr
    assert score("target,response\ndog,cat", edited)[0]["category"].to_list() == ["Correct"]


def build_responses(responses):
    return "target,response\n" + "".join(f"dog,{response}\n" for response in responses.split(" "))


@pytest.mark.parametrize(
    "responses",
    [
        *("1 1 0", "1.0 0.0", "TRUE FALSE", "+ - -", "correct incorrect", "y n", "yes no"),
        *("C S F NR", "Semantic Formal", "+ + + cat"),
    ],
)
def test_accuracy_codes_are_rejected_as_responses(score, responses):
    assert "holds numbers or accuracy codes" in score(build_responses(responses), code=1)[1]


@pytest.mark.parametrize("responses", ["1 yes dog", "no no no NR", "12", "NR NR NR NR NR NR yes"])
def test_a_few_code_like_responses_are_scored(score, responses):
    overrides = "target,response,code\ncat,1,NR\ncat,0,NR\ncat,+,C"
    table, _ = score(build_responses(responses), overrides)
    assert table["response"].to_list() == responses.split()


def test_user_codes_give_agreement_kappa_and_the_confusion_matrix(score):
    table, stderr = score(
        "target,response,Category\ncat,cat,c\ncat,dog,S\ncat,mat,mixed\ncat,,No response\ncat,rat"
    )
    assert table["code"].to_list() == ["Correct", "Semantic", "Mixed", "NoResponse", None]
    assert "4 coded rows: 75.0%. Cohen's kappa: 0.692" in stderr
    assert ["Mixed", *"00010000"] in [line.split() for line in stderr.splitlines()]
    assert (
        "2 coded rows: 100.0%" in score("target,response,code\ncat,mat,Phonemic\ncat,catto,NW")[1]
    )


def test_an_override_applies_to_a_response_or_its_attempt_for_that_target(score):
    overrides = "target,response,category\ncat,Kitten,Correct\ncat,a big kitten,Semantic"
    table, _ = score(
        "target,response\ncat,It is a kitten.\ncat,A big kitten!\nhat,kitten", overrides
    )
    assert table["category"].to_list()[:2] == ["Correct", "Semantic"]
    assert table["reason"].str.starts_with("override").to_list() == [True, True, False]


def test_a_target_of_unknown_meaning_is_reported(score):
    assert "knows no meaning for target caandel" in score("target,response\ncaandel,lamp")[1]


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        ("target,said\ncat,dog", None, "a.csv: no column is named 'response'"),
        ("target,response\ncat,dog\n,dog", None, "a.csv, row 3, column target: is empty"),
        ("target,response\n12,dog", None, "row 2, column target: '12' has no English word"),
        ("target,response,code\ncat,dog,X", None, "row 2, column category: 'X' is no category"),
        ("target,response", "target,response,code\ncat,a,Phonemic", "'Phonemic' is no category"),
        (
            "target,response",
            "target,response,code\ncat,a,S\nCat,A.,F",
            "contradicts Semantic in row 2",
        ),
    ],
)
def test_invalid_input_is_reported_with_its_location(score, text, overrides, message):
    assert message in score(text, overrides, code=1)[1]


def test_kappa_and_f1_match_independent_computations(score):
    rows = ["cat,cat,C"] * 5 + ["cat,dog,C"] + ["cat,cat,S"] * 2 + ["cat,dog,S"] * 2
    _, stderr = score("\n".join(["target,response,code", *rows]))
    kappa, f1 = cohens_kappa([[5, 1], [2, 2]]).kappa, 0.6 * 10 / 13 + 0.4 * 4 / 7
    assert f"Cohen's kappa: {kappa:.3f}. Weighted F1: {f1:.3f}." in stderr


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("code", "expected"),
    [("C", "kappa: undefined. Weighted F1: 1.000."), ("S", "kappa: 0.000. Weighted F1: 0.000.")],
)
def test_agreement_on_a_single_row_raises_no_warning(score, code, expected):
    assert expected in score(f"target,response,code\ncat,cat,{code}")[1]


def test_weighted_f1_on_the_model_labelled_responses_is_at_least_90_percent(prism):
    assert float(re.search(r"F1: (\d\.\d+)", prism("score", HELD_OUT_PATH).stderr)[1]) >= 0.90
