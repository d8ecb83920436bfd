"""Corrected tests of the correlation differences, and their replication."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import polars as pl

from prism_assets.stages.cortex.cohorts import (
    IS_SIGNIFICANT,
    Cohort,
    find_complete_patients,
    get_confirmatory_mask,
    label_simulated,
    split_pairs,
    split_patient_cohorts,
)
from prism_assets.stages.layers.arrays import to_long_table
from prism_assets.stats.clusters import ALPHA
from prism_assets.stats.nulls import compute_family_p
from prism_assets.stats.regions import Comparison, thin_counts
from prism_assets.stats.tfce import Floats
from prism_resources.config.study import COHORTS

TEST_NAMES = ("plain", "partial", "thinned")
MIN_EXTRA_PATIENTS = 4  # over the covariate count; with fewer, a partial correlation is trivial
CONTRAST_KEY = ["a", "b", "roi"]  # identifies a row within its cohort


def generate_comparisons(cohort: Cohort) -> Iterator[tuple[str, Comparison]]:
    """Yield (test name, comparison) for each of TEST_NAMES that the data of `cohort` allow."""
    a, b = split_pairs(cohort.rates)
    is_complete = find_complete_patients(cohort)
    yield "plain", Comparison.from_rates(a, b, cohort.loads)
    if is_complete.sum() >= len(cohort.covariates) + MIN_EXTRA_PATIENTS:
        arrays = (a, b, cohort.loads, cohort.covariates)
        yield "partial", Comparison.from_rates(*(array[:, is_complete] for array in arrays))
    if not np.isnan(cohort.items).any():
        yield "thinned", Comparison.from_rates(*thin_counts(a, b, cohort.items), cohort.loads)


def build_null_table(
    patients: pl.DataFrame, loads: pl.DataFrame, permutations: int
) -> pl.DataFrame:
    """Return the maximum |t| over regions, per cohort, test, contrast and arrangement."""
    arrangements = {"arrangement": np.arange(permutations + 1)}
    table = pl.concat(
        to_long_table(
            [cohort.get_cohort_axis(), {"test": [test]}, cohort.get_pair_axis(), arrangements],
            max_t=comparison.compute_permutation_null(permutations),
            max_t_flipped=comparison.compute_sign_flip_null(permutations),
        )
        for cohort in split_patient_cohorts(patients, loads)
        for test, comparison in generate_comparisons(cohort)
    )
    return label_simulated(table, patients)


def build_contrast_table(
    patients: pl.DataFrame,
    loads: pl.DataFrame,
    intervals: pl.DataFrame,
    nulls: pl.DataFrame,
    confirmatory: Collection[str],
) -> pl.DataFrame:
    """Return `intervals` with each test's corrected p-value, or null where it was not run."""
    is_confirmatory, tables = get_confirmatory_mask(patients, confirmatory), []
    for cohort in split_patient_cohorts(patients, loads):
        pairs = cohort.get_pair_axis().with_columns(confirmatory=pl.Series(is_confirmatory))
        missing = np.full((len(pairs), len(cohort.regions)), np.nan)
        columns = {f"{test}_{name}": missing for test in TEST_NAMES for name in ("d_r", "p")}
        for test, comparison in generate_comparisons(cohort):
            rows = nulls.filter(cohort=cohort.name, test=test).select("max_t", "max_t_flipped")
            test_nulls = [column.to_numpy().reshape(len(pairs), -1) for column in rows]
            columns[f"{test}_d_r"] = comparison.compute_d_r()
            columns[f"{test}_p"] = compute_corrected_p(
                comparison.compute_t(), test_nulls, is_confirmatory
            )
        tables.append(
            to_long_table([cohort.get_cohort_axis(), pairs, {"roi": cohort.regions}], **columns)
        )
    table = intervals.join(pl.concat(tables), ["cohort", *CONTRAST_KEY], maintain_order="left")
    status = (
        pl.when(pl.col("d_r").is_null())
        .then(pl.lit("not estimable"))
        .when(pl.col("plain_p").is_null())
        .then(pl.lit("too few lesioned"))
        .otherwise(pl.lit("tested"))
    )
    table = table.select(
        *("cohort", *CONTRAST_KEY, "d_r", "ci_low", "ci_high", "robust"),
        pl.col("plain_p").alias("p"),
        *("confirmatory", "lesioned", status.alias("status")),
        *("partial_d_r", "partial_p", _passes_with_plain_test("partial").alias("beyond_volume")),
        *("thinned_d_r", "thinned_p", _passes_with_plain_test("thinned").alias("selective")),
    )
    return label_simulated(table, patients)


def build_replication_table(contrasts: pl.DataFrame) -> pl.DataFrame:
    """Return the paper's three replication criteria per contrast and region.

    `replicated` also requires a significant corrected p-value in discovery. Each verdict is null
    unless the region was tested in both cohorts.
    """
    discovery, validation = (contrasts.filter(cohort=cohort) for cohort in COHORTS)
    same_sign = pl.col("d_r") * pl.col("d_r_validation") > 0
    strict = same_sign & pl.col("robust") & pl.col("robust_validation")
    verdicts = {
        "same_sign": same_sign,
        "intervals_overlap": (pl.col("ci_low") <= pl.col("ci_high_validation"))
        & (pl.col("ci_low_validation") <= pl.col("ci_high")),
        "strict": strict,
        "replicated": strict & IS_SIGNIFICANT,
    }
    is_tested = pl.col("p").is_not_null() & pl.col("p_validation").is_not_null()
    joined = discovery.join(validation, CONTRAST_KEY, suffix="_validation", maintain_order="left")
    table = joined.select(
        *CONTRAST_KEY,
        *(pl.when(is_tested).then(verdict).alias(name) for name, verdict in verdicts.items()),
        confirmatory="confirmatory",
        discovery_d_r="d_r",
        validation_d_r="d_r_validation",
        discovery_p="p",
        validation_p="p_validation",
    )
    return label_simulated(table, contrasts)


def compute_corrected_p(t: Floats, nulls: Sequence[Floats], confirmatory: list[bool]) -> Floats:
    """Return p [contrasts, regions], corrected by the maximum |t| over regions and the family.

    It is the largest p under any of `nulls`, each [contrasts, arrangements].
    """
    p = np.max([compute_family_p(t, null, np.array(confirmatory)) for null in nulls], axis=0)
    return np.where(np.isnan(t), np.nan, p)


def _passes_with_plain_test(test: str) -> pl.Expr:
    """Return whether both `test` and the plain test are significant, with the same sign of d_r."""
    both_significant = pl.max_horizontal("plain_p", f"{test}_p") <= ALPHA
    same_sign = pl.col("d_r") * pl.col(f"{test}_d_r") > 0
    return pl.when(pl.col(f"{test}_p").is_not_null()).then(both_significant & same_sign)


def join_replication(contrasts: pl.DataFrame, replication: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of all patients, with the verdicts of the split."""
    verdicts = replication.select(*CONTRAST_KEY, pl.col(pl.Boolean).exclude("confirmatory"))
    return contrasts.filter(cohort="all").join(verdicts, CONTRAST_KEY, maintain_order="left")


def split_by_direction(contrasts: pl.DataFrame) -> list[pl.DataFrame]:
    """Return the significant regions of each `favoured` and `other`, by descending |d_r|.

    The confirmatory directions come first.
    """
    is_positive = pl.col("d_r") > 0
    return (
        contrasts.filter(pl.col("p") <= ALPHA)
        .sort("confirmatory", pl.col("d_r").abs(), descending=True)
        .with_columns(
            favoured=pl.when(is_positive).then("a").otherwise("b"),
            other=pl.when(is_positive).then("b").otherwise("a"),
        )
        .partition_by("favoured", "other")
    )
