"""The stored reference study opens whole, so the format in which users keep their work does."""

import json
from pathlib import Path

import polars as pl
import pytest

from prism_assets.stages.blum.assets import patient_profiles
from prism_assets.stages.confirmation.lesions import count_responses, load_or_create_plan
from prism_assets.stages.confirmation.windows import WINDOW_KEY
from prism_assets.stages.layers import findings, maps, robustness, tokenization
from prism_assets.stages.layers.clusters import build_cluster_table, build_replication_table
from prism_assets.stages.layers.profiles import build_profile_table
from prism_assets.stages.layers.summary import summarize_layers
from prism_assets.stages.layers.tokens import build_token_table
from prism_assets.stages.sweep.tables import compute_item_shares, count_categories, score_responses
from prism_resources.config.patients import PatientSettings
from prism_resources.config.study import FIRST_CONFIRMATION_SEED
from prism_resources.config.study_file import read_study
from prism_resources.errors import SettingError
from prism_resources.files import compute_digest, hash_file
from prism_resources.naming.categories import KINDS
from prism_resources.patients.trials import read_trials
from prism_resources.resources.study import StudyContext
from prism_resources.storage.output_directory import OutputDirectory
from tests.outputs import read_result, read_result_tables

REFERENCE = Path(__file__).parents[3] / "data/reference"
MULTI_TOKEN_TARGETS = "candle scissors grapes strawberry pig boot banana knife".split()


def open_reference(**changes):
    settings = read_study(REFERENCE / "resolved-study.toml").model_copy(update=changes)
    return StudyContext(settings, OutputDirectory(REFERENCE))


def test_the_reference_study_is_analysed_with_no_cell_to_compute(prism, out):
    result = prism("run", "--from", REFERENCE, "--out", out, "--seeds", "2")
    assert "0 of 540 cells to compute" in result.output
    assert read_result(out, "seed_summary.csv")["Total"].sum() == 2 * 30 * 9 * 24
    assert "129,600 of 129,600 saved" in prism("status", "--out", out).output
    items = read_result(out, "items.csv")
    assert items.filter(token_count=2)["target"].to_list() == MULTI_TOKEN_TARGETS
    assert len(items.filter(token_count=1)) == 16
    responses = read_result(out, "responses.parquet")
    assert responses.filter(target="pig", response="Pizza.")["first_token_kept"].unique().item()
    assert set(responses.filter("prompt_echo", target="candle")["category"]) == {"NoResponse"}


def test_its_phonemic_cluster_is_the_completion_of_tokens():
    study = open_reference(permutations=200)
    settings, store = study.settings, study.output_directory.open_responses(study.manifest)
    responses = (store.read(seed, study.get_design(seed)[0]) for seed in settings.cohort_seeds[0])
    scores, cohort = score_responses(pl.concat(responses), study), pl.lit("discovery")
    summaries = count_categories(scores).with_columns(Seed="seed", Cohort=cohort)
    profiles = build_profile_table(summaries)
    null = maps.build_swap_null_table(profiles, settings.permutations)
    layer_maps = maps.build_map_table(profiles, null, settings.get_confirmatory_mask())
    order_tests = maps.build_order_test_table(maps.build_order_null_table(profiles, 10))
    extents = build_cluster_table(layer_maps, order_tests)
    item_tokens = build_token_table(scores.lazy(), study.select_trials())
    clusters = robustness.join_checks(
        extents,
        robustness.build_profile_check_table(extents, profiles, settings),
        tokenization.build_token_check_table(
            extents,
            summaries,
            tokenization.count_continuation_errors(scores.lazy(), item_tokens),
            compute_item_shares(scores).with_columns(cohort=cohort),
            item_tokens,
            settings,
        ),
    )
    covers_band = (pl.col("start") <= 23) & (pl.col("end") >= 25)
    row = clusters.filter(covers_band, rule="calibrated", favoured="Phonemic", other="Semantic")
    assert row["beyond_tokenization"].item() is False
    effects = row.select("effect_multi_token", "effect_single_token").row(0)
    assert effects == pytest.approx((0.245, 0), abs=0.02)
    network, replication = (
        maps.build_network_table(layer_maps),
        build_replication_table(clusters, layer_maps),
    )
    headline, *lines = findings.describe_clusters(
        layer_maps, null, network, clusters, replication, settings
    )
    assert "Tokenization explains" in headline
    line = next(line for line in lines if line.startswith("  Phonemic > Semantic"))
    assert "the completion of sub-word tokens, not evidence of phonology" in line
    assert row["effect_without_continuations"].item() == pytest.approx(-0.004, abs=0.002)
    summary = summarize_layers(layer_maps, null, network, clusters, replication, settings)
    assert summary.conclusion[0].startswith("lesions in layers 23–25 caused more Phonemic errors")
    assert summary.conclusion[1].startswith("tokenization explains it")
    assert {claim.group for claim in summary.claims} == {"Phonemic, layers 23–25"}


def test_a_selection_of_items_reanalyses_the_same_sweep(prism, out, tmp_path):
    text = (REFERENCE / "study.toml").read_text().replace("seeds = 20", "seeds = 1")
    text += 'layers = [23, 24]\ninclude_items = ["Pig", "ghost", "tree", "dice"]\nexclude_items = '
    (study_file := tmp_path / "study.toml").write_text(text + '"tree"')
    output = prism("run", study_file, "--from", REFERENCE, "--out", out).output
    assert "0 of 18 cells to compute" in output
    assert "× 2 items = 36 trials" in output
    assert "(layers 23–24, of 30)" in output
    assert "so not analysed: target dice" in (out / "findings.txt").read_text()
    for name in ("items.csv", "responses.parquet"):
        assert set(read_result(out, name)["target"]) == {"pig", "ghost"}
    assert "used 2 of those items: ghost and pig." in (out / "report.html").read_text()
    before = read_result_tables(out)
    study_file.write_text(text + '["trea"]')
    error = prism("run", study_file, "--out", out, code=1).stderr
    assert "exclude_items: the battery has no target 'trea'. Did you mean" in error
    assert read_result_tables(out) == before


def test_a_selection_that_leaves_no_item_is_an_error():
    with pytest.raises(SettingError, match="include_items: no item is left"):
        open_reference(include_items=["dice"]).check_item_selection()


def test_stage_3_and_the_patients_use_the_selected_items(tmp_path):
    targets = [trial.target for trial in open_reference().select_trials()]
    codes = ["S" if target in MULTI_TOKEN_TARGETS else "C" for target in targets]
    pl.DataFrame({"patient": "a", "target": targets, "category": codes}).write_csv(
        tmp_path / "t.csv"
    )
    patients = PatientSettings(scores="s", loads="l", trials=str(tmp_path / "t.csv"))
    study = open_reference(exclude_items=MULTI_TOKEN_TARGETS, patients=patients)
    totals = pl.DataFrame({"patient": ["a"], "items": 24, "volume": 1} | dict.fromkeys(KINDS, 0.1))
    profiles = patient_profiles.compute(totals, study, read_trials(patients))
    assert profiles.select("items", "Correct").row(0) == (16, 1)
    (plan_file,) = REFERENCE.glob("sweeps/*/confirmation-*.json")
    dose = json.loads(plan_file.read_text())["plan"][0]
    lesions = [(tuple(dose["layers"]), dose["sigma"])]
    assert count_responses(lesions, FIRST_CONFIRMATION_SEED, study)["Total"].item() == 16


def test_a_stored_plan_keeps_its_controls_while_its_clusters_stay():
    rows = [("Phonemic", other, 23, 25, "replicated") for other in ("Semantic", "Neologism")]
    windows = pl.DataFrame(rows, [*WINDOW_KEY, "source"], orient="row").with_columns(
        window=pl.lit("16–18")
    )
    plan = load_or_create_plan(windows, open_reference(), model=None)
    assert set(plan["window"]) == {"19–21", "23–25", "26–28", "27–29"}


def test_the_format_1_sweep_is_unchanged():
    patterns = ("baselines/*", "sweeps/**/*.*", "current.json", "resolved-study.toml")
    files = [file for pattern in patterns for file in REFERENCE.glob(pattern)]
    checksums = {file.relative_to(REFERENCE).as_posix(): hash_file(file) for file in files}
    assert compute_digest(checksums) == "7749263ebeca85b8"
