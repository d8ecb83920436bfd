"""The audit's tables, on a simulated study with non-finite trials and missing cells."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from statsmodels.stats.inter_rater import cohens_kappa, to_table

from benchmarks.audit import summarize_scores
from prism_assets.stages.audit import checks
from prism_assets.stages.audit.agreement import build_agreement_table
from prism_assets.stages.audit.effects import build_effect_table
from prism_assets.stages.audit.findings import build_section_tables, describe_audit
from prism_assets.stages.audit.ratings import TRIAL_KEY, build_rating_table
from prism_assets.stages.audit.sampling import draw_sample, read_frame
from prism_assets.stages.audit.summary import summarize_audit
from prism_assets.stages.layers.profiles import build_profile_table
from prism_resources.errors import PrismError
from prism_resources.naming.categories import CATEGORIES
from prism_resources.storage.audit_store import CODE_SCHEMA, KEY_SCHEMA


@pytest.fixture(scope="module")
def scores():
    """`code` is a rater's, who differs from the scorer in about a third of the trials."""
    rows = list(product(range(4), range(4), [0.5, 1.0], [0.3, 0.7], "abcde"))
    table = pl.DataFrame(rows, dict(list(KEY_SCHEMA.items())[1:6]), orient="row")
    rng = np.random.default_rng(0)
    category, other = rng.choice(CATEGORIES, (2, len(rows)))
    is_finite = pl.Series(rng.random(len(rows)) < 0.8) & ~(
        (pl.col("seed") == 0) & (pl.col("layer") == 1)
        | (pl.col("seed") == 1) & (pl.col("rho") < 0.5)
    )
    return table.with_columns(
        target="item",
        response=pl.when(is_finite).then(pl.format("text {}", pl.int_range(pl.len()))),
        finite=is_finite,
        category=pl.when(is_finite).then(pl.Series(category)),
        code=pl.when(is_finite).then(
            pl.Series(np.where(rng.random(len(rows)) < 0.6, category, other))
        ),
        reason=pl.lit(""),
        cohort=pl.when(pl.col("seed") < 3)
        .then(pl.lit("discovery"))
        .otherwise(pl.lit("validation")),
    )


def build_clusters(scores):
    """The effects come from the layer stage's own profiles."""
    profiles = build_profile_table(summarize_scores(scores)).filter(summary="average")
    means = profiles.group_by("cohort", "layer").agg(pl.selectors.float().mean())
    rows = []
    for cohort, a, b, start, end in [
        ("discovery", "Phonemic", "Semantic", 1, 2),
        ("validation", "NoResponse", "Mixed", 0, 1),
    ]:
        layers = means.filter(pl.col("layer").is_between(start, end), cohort=cohort)
        rows.append((cohort, "calibrated", a, b, start, end, True, (layers[a] - layers[b]).mean()))
    names = "cohort rule favoured other start end confirmatory effect".split()
    return pl.DataFrame(rows, names, orient="row")


def run_audit(sampled, analysed, sizes=(10_000,), raters=("code",), item_fraction=1.0):
    """Export from the scores `sampled`, and return the ratings and effects for `analysed`."""
    frame = read_frame(sampled.lazy()).model_copy(update={"item_fraction": item_fraction})
    clusters = build_clusters(sampled)
    samples = [draw_sample(sampled.lazy(), clusters, size, "", frame) for size in sizes]
    keys = pl.concat(
        pl.DataFrame(s.key, KEY_SCHEMA).with_columns(sample=pl.lit(s.name)) for s in samples
    )
    coded = keys.join(sampled, TRIAL_KEY)
    codes = [coded.select("id", rater=pl.lit(name), code=name) for name in raters]
    codes = pl.concat([CODE_SCHEMA.to_frame(), *codes]).drop_nulls()
    ratings = build_rating_table(keys, codes, analysed.lazy())
    frames, frame = {s.name: s.frame for s in samples if raters}, read_frame(analysed.lazy())
    summaries = summarize_scores(analysed)
    return ratings, build_effect_table(build_clusters(analysed), summaries, ratings, frames, frame)


def compute_truth(scores):
    return build_clusters(scores.with_columns(category="code"))["effect"].to_list()


def test_a_sample_is_reproducible_stratified_and_shuffled(scores):
    sample, same, other = (
        draw_sample(scores.lazy(), build_clusters(scores), 100, name, read_frame(scores.lazy()))
        for name in "aab"
    )
    assert sample == same
    assert sample.name != other.name
    key = pl.DataFrame(sample.key, KEY_SCHEMA).join(scores, TRIAL_KEY).sort("id")
    assert key["response"].n_unique() == len(key) == 100
    assert key["stratum"].str.starts_with(key["category"]).all()
    is_leading = (key["cohort"] == "discovery") & key["layer"].is_between(1, 2)
    assert (key["stratum"].str.ends_with("leading clusters") == is_leading).all()
    assert key.unique("stratum")["stratum_size"].sum() == scores["finite"].sum()
    assert len(key["stratum"].rle()) > 80


@pytest.mark.parametrize(
    "reanalyse",
    [
        lambda scores: scores,
        lambda scores: scores.filter(pl.col("item") != "a"),
        lambda scores: scores.filter(sigma=1.0),
        lambda scores: scores.with_columns(pl.col("category").replace("Formal", "Semantic")),
    ],
    ids=["unchanged", "excluded item", "fewer doses", "changed scorer"],
)
def test_rating_every_trial_gives_exactly_the_effect_by_the_rater_s_codes(scores, reanalyse):
    _, effects = run_audit(scores, reanalyse(scores), sizes=(10_000, 20_000))
    for column in ("corrected_effect", "ci_low", "ci_high"):
        assert effects[column].to_list() == pytest.approx(compute_truth(reanalyse(scores)))
    assert effects["total_ci_low"][0] < effects["ci_low"][0] - 0.01
    assert effects["total_ci_low"][1] is None  # one seed


def test_later_seeds_get_the_correction_of_the_sampled_ones(scores):
    sampled = scores.filter(pl.col("seed") < 2)
    effects = run_audit(pl.concat([sampled, scores.filter(seed=3)]), scores)[1].row(0, named=True)
    first = pl.concat([sampled, scores.filter(seed=3)])
    correction = compute_truth(first)[0] - build_clusters(first)["effect"][0]
    assert effects["corrected_effect"] == pytest.approx(effects["effect"] + correction)
    assert effects["ci_low"] < compute_truth(scores)[0] < effects["ci_high"]


def test_ratings_of_sampled_items_give_an_unbiased_correction_for_all_items(scores):
    """The five possible samples of one item per cell partition the trials."""
    scores = scores.with_columns(
        pl.col("category", "code").fill_null("Correct"), response=pl.col("item"), finite=True
    )
    index = pl.col("item").rank("dense") + pl.struct("sigma", "rho").rank("dense") + pl.col("seed")
    effects = pl.concat(
        run_audit(scores.filter(index % 5 == offset), scores, item_fraction=0.2)[1].head(1)
        for offset in range(5)
    )
    assert effects["corrected_effect"].mean() == pytest.approx(compute_truth(scores)[0])
    assert (effects["ci_low"] < effects["ci_high"]).all()


@pytest.mark.parametrize(("column", "value"), [("item", "a"), ("sigma", 1.0), ("layer", 1)])
def test_trials_that_could_not_be_sampled_leave_the_effect_uncorrected(scores, column, value):
    ratings, effects = run_audit(scores.filter(pl.col(column) != value), scores)
    assert effects.select("corrected_effect", "outcome").rows() == [(None, "not sampled")] * 2
    assert "prism audit export" in str(checks.clusters_corrected(effects, None))
    assert "not corrected" in describe_audit(ratings, build_agreement_table(ratings), effects)[2]
    (check,) = summarize_audit(build_agreement_table(ratings), effects).checks
    assert check.evaluate(effects.row(0, named=True)).text == "not run (not sampled)"


@pytest.mark.parametrize(
    ("ci_low", "count", "text"), [(0.01, 1, "passed"), (-0.01, 0, "not shown")]
)
def test_the_summary_gives_the_corrected_effect(scores, ci_low, count, text):
    ratings, effects = run_audit(scores, scores)
    effects = effects.with_columns(ci_low=ci_low, corrected_effect=0.123)
    summary = summarize_audit(build_agreement_table(ratings), effects)
    simulated = build_agreement_table(ratings).with_columns(rater=pl.lit("Simulated-rater"))
    assert (summary.notices, summarize_audit(simulated, effects).notices) == (
        [],
        ["The audit has SIMULATED ratings."],
    )
    assert summary.conclusion[0].endswith(f"upheld {count} of 1 cluster")
    assert (
        summary.checks[0].evaluate(effects.row(0, named=True)).text
        == f"{text} (12.3 points remain)"
    )


def test_raters_are_averaged_and_compared(scores):
    ratings, effects = run_audit(scores, scores, raters=("code", "category"))
    expected = (effects["effect"] + pl.Series(compute_truth(scores))) / 2
    assert effects["corrected_effect"].to_list() == pytest.approx(expected.to_list())
    pairs = scores.select("code", "category").drop_nulls().to_numpy()
    kappa = cohens_kappa(to_table(pairs)[0]).kappa
    agreement = build_agreement_table(ratings)
    assert agreement["against"].to_list() == ["scorer", "scorer", "rater"]
    assert agreement["kappa"].to_list() == pytest.approx([1, kappa, kappa])
    assert checks.raters_independent(agreement, None).passed
    copied = run_audit(scores.with_columns(copy="code"), scores, raters=("code", "copy"))[0]
    assert not checks.raters_independent(build_agreement_table(copied), None).passed


def test_weighted_agreement_is_that_of_all_trials_and_phonemic_is_one_category(scores):
    codes = {"Formal": "Phonemic", "Nonword": "Phonemic", "Correct": "Mixed"}
    scores = scores.with_columns(code=pl.col("category").replace(codes))
    agreement = build_agreement_table(run_audit(scores, scores, sizes=[60])[0])
    assert agreement["weighted_agreement"][0] == pytest.approx(
        (scores["category"] != "Correct").mean()
    )
    low, estimate, high = (
        agreement[f"weighted_agreement{s}"][0] for s in ("_ci_low", "", "_ci_high")
    )
    assert 0 < low < estimate < high < 1


def test_the_checks_warn_of_a_partial_sheet_and_of_disagreement(scores):
    scores = scores.with_columns(
        partial=pl.when(pl.col("item") != "a").then(pl.lit("Semantic")), everyone=pl.lit("Semantic")
    )
    for raters, expected in {("category",): [True] * 3, ("partial",): [False, False, True]}.items():
        ratings, effects = run_audit(scores, scores, raters=raters)
        agreement = build_agreement_table(ratings)
        results = [checks.sheets_complete(ratings, None), checks.scorer_agrees(agreement, None)]
        assert [r.passed for r in (*results, checks.raters_agree(agreement, None))] == expected
    assert not checks.effects_survive_correction(effects, None).passed
    ratings, _ = run_audit(scores, scores, raters=("code", "everyone"))
    assert not checks.raters_agree(build_agreement_table(ratings), None).passed


def test_a_code_without_its_key_raises(scores):
    codes = pl.DataFrame([("r1-1", "ann", "Mixed")], CODE_SCHEMA, orient="row")
    with pytest.raises(PrismError, match="r1-1 has no key"):
        build_rating_table(KEY_SCHEMA.to_frame(), codes, scores.lazy())


def test_with_no_ratings_nothing_is_corrected(scores):
    ratings, effects = run_audit(scores, scores, raters=())
    tables = ratings, build_agreement_table(ratings), effects
    assert effects["corrected_effect"].count() == 0
    assert describe_audit(*tables) == ["Scorer audit: no ratings are imported."]
    assert build_section_tables(*tables) is None
