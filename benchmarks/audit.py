"""The audit's coverage, with SIMULATED raters of a real study's responses, and its cost.

    prism run --from data/reference --out DIR
    python -m benchmarks.audit DIR [--audits 1000] [--size 400]
    python -m benchmarks.audit DIR --cost [--seeds 80]

A simulated rater has a code for every trial, so the effect that the audit estimates is known. The
scorer is 3 points off it in the study's Phonemic > Semantic cluster, before any random recoding.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from prism_assets import open_study
from prism_assets.stages.audit.effects import build_effect_table
from prism_assets.stages.audit.ratings import TRIAL_KEY, build_rating_table
from prism_assets.stages.audit.sampling import draw_sample, read_frame
from prism_assets.stages.sweep.tables import count_categories
from prism_resources.naming.categories import CATEGORIES, ERRORS
from prism_resources.storage.audit_store import KEY_SCHEMA

BIAS = 0.03
NOISE = 0.08  # the share of the scorer's errors, or of all trials, that is recoded at random
# The scorer's categories, and the rater's code for some of their trials.
RECODINGS = {
    "Semantic scored as Formal": (["Formal"], "Semantic"),
    "NoResponse scored as Phonemic": (["Formal", "Nonword"], "NoResponse"),
    "Formal scored as Correct": (["Correct"], "Formal"),
    "Formal scored as any other": (["Correct", "Unrelated", "Mixed", "NoResponse"], "Formal"),
}
FIRST = next(iter(RECODINGS))
# A recoding, the categories with random recoding, and the share of the sheet that is rated.
SCENARIOS = {name: (name, (), 1.0) for name in RECODINGS} | {
    f"{FIRST}, 8% of errors recoded": (FIRST, CATEGORIES[1:], 1.0),
    f"{FIRST}, 8% of all trials recoded": (FIRST, CATEGORIES, 1.0),
    f"{FIRST}, 8% of errors recoded, half rated": (FIRST, CATEGORIES[1:], 0.5),
}
ALL_CLUSTERS_SCENARIO, ALL_CLUSTERS_INTERVAL = list(SCENARIOS)[4], 10
PAPER_LAYERS, PAPER_DOSES, PAPER_ITEMS = 40, 100, 158


def summarize_scores(scores: pl.DataFrame) -> pl.DataFrame:
    cohorts = scores.select("seed", Cohort="cohort").unique()
    return count_categories(scores).join(cohorts, "seed").rename({"seed": "Seed"})


def compute_effect(scores: pl.DataFrame, cluster: dict, column: str) -> float:
    """Return the cluster's effect by the categories in `column`, from its definition."""
    favoured, other = (pl.col(column).is_in(ERRORS[cluster[k]]) for k in ("favoured", "other"))
    table = scores.filter(
        pl.col("layer").is_between(cluster["start"], cluster["end"]), cohort=cluster["cohort"]
    ).with_columns(value=favoured.cast(float) - other.cast(float))
    for key in (["layer", "seed", "sigma", "rho"], ["layer", "seed"], ["layer"]):
        table = table.group_by(key).agg(pl.col("value").mean())
    return table.select(pl.col("value").mean()).item()


def simulate_rater(scores: pl.DataFrame, cluster: dict, scenario: str) -> pl.DataFrame:
    """Return `scores` with the rater's `code` for every trial."""
    recoding, noisy_categories, _ = SCENARIOS[scenario]
    sources, code = RECODINGS[recoding]
    rng, category = np.random.default_rng(0), pl.col("category")
    recoded = pl.when(category.is_in(sources)).then(pl.lit(code)).otherwise(category)
    full_shift = compute_effect(scores.with_columns(code=recoded), cluster, "code")
    rate = BIAS / abs(full_shift - cluster["effect"])
    is_noise, is_biased = (pl.Series(rng.random(len(scores)) < p) for p in (NOISE, rate))
    return scores.with_columns(
        code=pl.when(is_noise, category.is_in(noisy_categories))
        .then(pl.Series(rng.choice(CATEGORIES, len(scores))))
        .when(is_biased)
        .then(recoded)
        .otherwise(category)
    )


def measure_coverage(scores: pl.DataFrame, clusters: pl.DataFrame, size: int, count: int) -> None:
    summaries, frame = summarize_scores(scores), read_frame(scores.lazy())
    main_cluster = clusters.filter(
        cohort="discovery", rule="calibrated", favoured="Phonemic", other="Semantic"
    ).head(1)
    scores = scores.select(*TRIAL_KEY, "cohort", "target", "category").with_row_index("trial")
    cases = {}
    for name in SCENARIOS:
        rated = simulate_rater(scores, main_cluster.row(0, named=True), name)
        tested = {name: main_cluster}
        if name == ALL_CLUSTERS_SCENARIO:
            tested["Every cluster"] = clusters
        for label, table in tested.items():
            expected = [compute_effect(rated, row, "code") for row in table.iter_rows(named=True)]
            cases[label] = rated["code"], SCENARIOS[name][2], table, pl.Series(expected)
    results = []
    for audit in range(count):
        sample = draw_sample(scores.lazy(), clusters, size, str(audit), frame)
        key = pl.DataFrame(sample.key, KEY_SCHEMA).join(scores, TRIAL_KEY, maintain_order="left")
        for label, (codes, share, table, truths) in cases.items():
            if len(table) > 1 and audit % ALL_CLUSTERS_INTERVAL:
                continue
            code = pl.when(pl.int_range(pl.len()) < share * size).then(codes.gather(key["trial"]))
            ratings = key.with_columns(code=code, sample=pl.lit(""))
            effects = build_effect_table(table, summaries, ratings, {"": frame}, frame)
            results.append(effects.with_columns(truth=truths, scenario=pl.lit(label)))
    truth = pl.col("truth")
    summary = (
        pl.concat(results)
        .group_by("scenario", maintain_order=True)
        .agg(
            (100 * (pl.col("effect") - truth).mean()).alias("scorer's bias"),
            (100 * (pl.col("corrected_effect") - truth).mean()).alias("corrected bias"),
            (50 * (pl.col("ci_high") - pl.col("ci_low")).mean()).alias("half-width"),
            (100 * truth.is_between("ci_low", "ci_high").mean()).alias("coverage"),
        )
    )
    print(
        "| Scenario | Scorer's bias | Corrected bias | Half-width | Coverage |\n" + "|---" * 5 + "|"
    )
    for label, *values in summary.iter_rows():
        print(f"| {label} | {' | '.join(f'{value:z.1f}' for value in values)}% |")


def measure_cost(scores: pl.DataFrame, clusters: pl.DataFrame, size: int, seed_count: int) -> None:
    """Time both commands' work on seeds of the paper's size, resampled from `scores`."""
    trial = pl.int_range(PAPER_LAYERS * PAPER_DOSES * PAPER_ITEMS)
    design = pl.select(
        layer=(trial // (PAPER_DOSES * PAPER_ITEMS)).cast(pl.Int32),
        sigma=trial // (10 * PAPER_ITEMS) % 10 / 5 + 0.2,
        rho=(trial // PAPER_ITEMS % 10 + 1) / 10,
        item=(trial % PAPER_ITEMS).cast(pl.String).str.zfill(16),
    )
    with tempfile.TemporaryDirectory() as directory:
        summaries = []
        for seed in range(seed_count):
            table = scores.sample(len(design), with_replacement=True, seed=seed).with_columns(
                *design,
                seed=pl.lit(seed, pl.Int32),
                cohort=pl.lit("discovery" if seed < seed_count / 2 else "validation"),
            )
            table.write_parquet(Path(directory, f"{seed:03}.parquet"))
            summaries.append(summarize_scores(table))
        lazy_scores, start = pl.scan_parquet(directory), time.process_time()
        sample = draw_sample(lazy_scores, clusters, size, "", read_frame(lazy_scores))
        print(f"Export: {time.process_time() - start:.1f} CPU seconds")
        keys = pl.DataFrame(sample.key, KEY_SCHEMA).with_columns(sample=pl.lit(""))
        codes, start = (
            keys.select("id", rater="sample", code=pl.lit("Correct")),
            time.process_time(),
        )
        ratings, frame = build_rating_table(keys, codes, lazy_scores), read_frame(lazy_scores)
        build_effect_table(clusters, pl.concat(summaries), ratings, {"": sample.frame}, frame)
        print(f"Import: {time.process_time() - start:.1f} CPU seconds")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{seed_count} seeds of {len(design):,} trials. Peak memory on Linux: {peak:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path, help="the output directory of a finished study")
    parser.add_argument("--audits", type=int, default=1000)
    parser.add_argument("--size", type=int, default=400)
    parser.add_argument("--cost", action="store_true")
    parser.add_argument("--seeds", type=int, default=80)
    args = parser.parse_args()
    study = open_study(args.study)
    scores, clusters = study.scan_responses().collect(), study.get_table("clusters")
    if args.cost:
        measure_cost(scores, clusters, args.size, args.seeds)
    else:
        measure_coverage(scores, clusters, args.size, args.audits)


if __name__ == "__main__":
    main()
