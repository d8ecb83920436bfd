"""The explorer in a real browser, and its sample of a large study."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

from prism_assets.stages.explorer import assets
from prism_assets.stages.sweep import tables
from prism_resources.naming.categories import KINDS
from tests.browser import needs_browser, open_page
from tests.outputs import EXAMPLES, read_result

REFERENCE = EXAMPLES.with_name("reference")
MARKUP = "</script><img src=x onerror=alert(1)> {{7*7}}"
READ_ROWS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
FIND_LAYER = """layer => {
    const plot = document.getElementById("explorer-contrast"), axis = plot._fullLayout.xaxis;
    return axis._offset + axis.l2p(layer);
}"""


def read_shown_trials(page):
    if page.is_visible("#explorer-more"):
        page.click("#explorer-more")
    counts = Counter()
    for *key, count in page.eval_on_selector_all("#explorer-table tbody tr", READ_ROWS):
        counts[tuple(key)] += int(count)
    return counts


def count_trials(responses):
    return Counter(responses.select("target", "response", "category", "reason").rows())


@needs_browser
def test_a_click_on_a_layer_shows_its_responses_as_text(prism, out, tmp_path, monkeypatch):
    def score_with_markup(*arguments, score_responses=tables.score_responses):
        return score_responses(*arguments).with_columns(
            pl.col("response").replace("Pizza.", MARKUP)
        )

    monkeypatch.setattr(tables, "score_responses", score_with_markup)
    monkeypatch.setattr(assets, "MAX_TRIALS", 1000)  # of 1,296, so Correct is sampled
    text = (REFERENCE / "study.toml").read_text().replace("seeds = 20", "seeds = 2")
    (study_file := tmp_path / "study.toml").write_text(text + "layers = [22, 23, 24]\n")
    prism("run", study_file, "--from", REFERENCE, "--out", out)
    responses = read_result(out, "responses.parquet").filter(layer=23)
    with open_page() as (page, problems):
        page.goto((out / "report.html").as_uri())
        page.wait_for_selector("#explorer-target option >> nth=1", state="attached")
        assert page.input_value("#explorer-layer") == "22"
        pair = page.locator("#explorer-pair option", has_text="Phonemic").filter(
            has_text="Semantic"
        )
        page.select_option("#explorer-pair", pair.get_attribute("value"))
        page.click("#explorer-contrast", position={"x": page.evaluate(FIND_LAYER, 23), "y": 120})
        page.wait_for_selector("#explorer-status >> text=at layer 23")
        errors = responses.filter(pl.col("category").is_in(["Semantic", "Formal", "Nonword"]))
        assert MARKUP in errors["response"]
        assert read_shown_trials(page) == count_trials(errors)
        assert page.inner_text("#explorer-status").startswith(f"All {len(errors)} matching")
        assert page.locator("#explorer-table img").count() == 0

        filters = {"kind": "Semantic", "dose": "σ 0.93, ρ 1.0", "cohort": "validation"}
        for name, value in filters.items():
            page.select_option(f"#explorer-{name}", value)
        expected = errors.filter(category="Semantic", sigma=0.93, rho=1, cohort="validation")
        assert read_shown_trials(page) == count_trials(expected) != Counter()

        for name, value in {
            "kind": "Correct",
            "dose": "",
            "cohort": "",
            "target": "candle",
        }.items():
            page.select_option(f"#explorer-{name}", value)
        assert page.inner_text("#explorer-status").startswith("A sample:")
        assert read_shown_trials(page) <= count_trials(responses.filter(target="candle"))
        tokens = page.locator("#explorer-table tbody tr").first.locator(".token")
        assert tokens.all_text_contents() == ["Cand", "le", "."]
        assert not problems


def test_a_sample_keeps_rare_errors_whole_and_is_uniform_over_seeds():
    sizes = {"Correct": 50_000, "Semantic": 5000, "Formal": 40, "Nonword": 60}
    scores = pl.DataFrame({"category": np.repeat(list(sizes), list(sizes.values()))}).with_columns(
        cohort=pl.int_range(pl.len()) < 25_000,
        layer=pl.lit(0, pl.Int32),
        **dict.fromkeys(["sigma", "rho", "target", "reason", "response", "tokens"], 0),
    )
    counts = dict.fromkeys(KINDS, 0) | sizes | {"Phonemic": 100, "Layer": 0}
    sample = assets.sample_trials(scores.lazy(), pl.DataFrame([counts]), 4100)
    expected = sizes | dict.fromkeys(["Correct", "Semantic"], pytest.approx(2000, abs=150))
    assert Counter(sample["category"]) == expected
    assert sample.filter(category="Correct")["cohort"].mean() == pytest.approx(0.5, abs=0.04)
    assert len(assets.sample_trials(scores.lazy(), pl.DataFrame([counts]), len(scores))) == len(
        scores
    )
