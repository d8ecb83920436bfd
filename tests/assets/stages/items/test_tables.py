"""Items of a sentence manifest, with simulated shares."""

import numpy as np
import polars as pl
import pytest
from statsmodels.stats.multitest import multipletests

from prism_assets.stages.items import checks, findings, tables
from prism_resources.config.study import Study
from prism_resources.naming.battery import read_battery
from prism_resources.naming.item_properties import read_manifest_columns
from prism_resources.resources.study import StudyContext
from prism_resources.storage.output_directory import OutputDirectory
from prism_resources.storage.records import BaselineTrial

TARGETS = "cat dog candle thermometer hand abacus tree zebra house pyramid ring volcano".split()
AGES = [3, 2.5, 5, 8, 2, 11, 3.5, 6, 3, 9, 4.5, 7]


@pytest.fixture
def analyse(tmp_path):
    """Return a function from a manifest's extra columns to (items, effects, check results)."""

    def run(columns, targets=TARGETS, separator=","):
        manifest = tmp_path / "Manifest.csv"
        sentences = [f"Number {'x' * (index + 1)} is a ___." for index in range(len(targets))]
        rows = {"Sentence": sentences, "Target": [target.title() for target in targets]}
        pl.DataFrame(rows | columns, strict=False).reverse().write_csv(
            manifest, separator=separator
        )
        trials = [
            BaselineTrial(**item._asdict(), item=item.id, response="", category="Correct")
            for item in read_battery(manifest)[::-1]
        ]
        rng, ids = np.random.default_rng(0), [trial.item for trial in trials]
        shares = {name: rng.normal(0.1, 0.002, len(ids)) for name in tables.SHARE_COLUMNS}
        shares["Semantic"] += 0.02 * np.resize(AGES, len(ids))
        item_tokens = pl.DataFrame({"item": ids, "token_count": 1, "intact_name": targets})
        extra = read_manifest_columns(tmp_path, tables.RESERVED_NAMES)
        summary = pl.DataFrame({"item": ids, "trials": 3} | shares)
        items = tables.build_item_table(trials, item_tokens, extra.table, summary)
        effects = tables.build_effect_table(items)
        study = StudyContext(Study(battery=str(manifest)), OutputDirectory(tmp_path))
        gaps = checks.list_property_gaps(items, extra.problems, study)
        results = (
            checks.item_properties_complete(gaps, study),
            checks.predictors_separable(effects, study),
        )
        return items, effects, [str(result) for result in results if not result.passed]

    return run


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_numeric_manifest_column_is_a_predictor(analyse, separator):
    ages = [str(age).replace(".", "," if separator == ";" else ".") for age in AGES]
    columns = {"AoA (years)": [*ages[:-1], "NA"], "domain": ["=living", "made"] * 6}
    items, effects, failures = analyse(columns, separator=separator)
    assert items["AoA (years)"].to_list() == [*AGES[:-1], None]
    assert items["domain"].to_list() == columns["domain"]
    assert items["phoneme_count"][:3].to_list() == [3, 3, 6]
    assert items.sort("log_frequency")["target"][[0, -1]].to_list() == ["abacus", "house"]
    rows = effects.filter(predictor="AoA (years)", category="Semantic")
    assert rows.select("model", "targets").rows() == [("alone", 11), ("together", 11)]
    assert rows["estimate"].to_list() == pytest.approx([0.02, 0.02], abs=0.002)
    assert "domain" not in effects["predictor"]
    for tested in effects.drop_nulls("p").partition_by("model"):
        np.testing.assert_allclose(tested["p_holm"], multipletests(tested["p"], method="holm")[1])
    assert "points per unit of AoA (years)" in findings.describe_items(items, effects)[2]
    assert not failures


def test_a_title_that_prism_uses_is_renamed(analyse):
    titles = ["log_frequency", "manifest_log_frequency", "Correct", "item", "model", "^a.*$"]
    rng = np.random.default_rng(1)
    items, effects, _ = analyse({title: rng.random(12) for title in titles})
    assert items["log_frequency"].min() > 2
    assert {"manifest_Correct", "manifest_item", "model"} < set(effects["predictor"])
    assert effects["predictor"].n_unique() == 3 + len(titles)


def test_each_missing_property_is_reported(analyse):
    columns = {"age": [*map(str, AGES[:-1]), "7 yrs"], "a": AGES, "b": [2 * age for age in AGES]}
    _, effects, failures = analyse(columns, [*TARGETS[:-1], "blorvix"])
    assert "Manifest.csv, row 2, column age: '7 yrs' is not a number" in failures[0]
    assert "No frequency is listed for target blorvix" in failures[0]
    assert "leaves out predictor b," in failures[1]
    assert "age" not in effects["predictor"]


def test_items_with_one_target_count_once(analyse):
    items, effects, _ = analyse({}, TARGETS[:4] * 5)
    assert (len(items), effects["targets"].max(), effects["p"].count()) == (20, 4, 0)
    assert "Item effects: not run" in findings.describe_items(items, effects)[1]
    assert findings.build_item_tables(items, effects)["slopes"].is_empty()


def test_an_item_s_shares_are_over_its_trials_and_an_unsampled_item_is_named():
    fields = {"picture": "", "alternatives": (), "response": "", "category": "Correct"}
    trials = [BaselineTrial(item=name, target=name, **fields) for name in ("cat", "pig")]
    tokens = pl.DataFrame({"item": ["cat", "pig"], "token_count": 1, "intact_name": ""})
    shares = {name: [1.0, 0.0, None] for name in tables.SHARE_COLUMNS}
    summary = pl.DataFrame({"item": "cat", "trials": [1, 3, 2]} | shares)
    items = tables.build_item_table(trials, tokens, tokens.select("item"), summary)
    assert items.select("trials", "Semantic").rows() == [(6, 0.25), (0, None)]
    lines = findings.describe_items(items, tables.build_effect_table(items))
    assert lines[-1].startswith("No cell has sampled target pig.")
