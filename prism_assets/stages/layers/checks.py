"""Asset checks on the seed summaries and on the replication of clusters."""

from math import ceil

import polars as pl

from prism_assets.pipeline.checks import CheckResult, Checks
from prism_assets.plotting.formatting import format_count, format_truncated_list
from prism_assets.stages.layers.cells import CELL_KEY_COLUMNS
from prism_assets.stages.layers.gaps import describe_gaps
from prism_assets.stages.layers.summary_files import CELL_COLUMNS
from prism_assets.stats.clusters import MIN_SEEDS
from prism_assets.stats.pilot import FATAL_ACCURACY, HARMLESS_ACCURACY
from prism_resources.config.study import COHORTS
from prism_resources.naming.categories import ERRORS
from prism_resources.resources.study import StudyContext

ROUNDING_TOLERANCE = 0.05  # relative to Total, in imported proportions


def planned_cells_present(table: pl.DataFrame, study: StudyContext) -> CheckResult:
    """Every analysed seed has each of its planned cells, once."""
    layers = set(study.settings.list_layers(study.manifest.layer_count))

    def has_planned_cells(seed: int, cells: pl.DataFrame) -> bool:
        expected_doses = {
            (sigma, round(rho * 100, 9)) for sigma, rho in study.settings.list_doses(seed)
        }
        actual_doses = cells.select("NoiseStd", pl.col("Percent").round(9)).unique().rows()
        has_each_once = (
            len(cells) == cells.n_unique(CELL_COLUMNS) == len(layers) * len(expected_doses)
        )
        return (
            has_each_once and set(cells["Layer"]) == layers and set(actual_doses) == expected_doses
        )

    if invalid_seeds := sorted(
        seed for (seed,), cells in table.group_by("Seed") if not has_planned_cells(seed, cells)
    ):
        message = (
            f"The cells are not the planned ones in {format_truncated_list('seed', invalid_seeds)}."
        )
        return CheckResult(False, message, "Run the job baseline_and_seed for those seeds.")
    return CheckResult(True, f"All {format_count(len(table), 'cell')} are there.")


def no_gaps(table: pl.DataFrame, _: StudyContext) -> CheckResult:
    """The imported summaries cover every seed, layer and dose."""
    gaps = describe_gaps(table)
    return CheckResult(
        not gaps,
        " ".join(gaps) or f"All {format_count(len(table), 'cell')} are there.",
        "If a gap is not intended, add its rows to the files in `summaries`.",
    )


def counts_add_up(table: pl.DataFrame, study: StudyContext) -> CheckResult:
    """A cell's categories sum to its scored trials, and in a sweep it has its planned trials."""
    category_sum, total = pl.sum_horizontal("Correct", *ERRORS), pl.col("Total")
    if study.settings.has_sweep:
        planned_counts = _count_planned_trials(table, study)
        is_invalid = (category_sum != total) | (total + pl.col("NonFinite")).ne_missing(
            planned_counts
        )
    else:
        is_invalid = category_sum > total * (1 + ROUNDING_TOLERANCE)
    if seeds := table.filter(is_invalid)["Seed"].unique().sort().to_list():
        message = f"Counts do not add up in {format_truncated_list('seed', seeds)}."
        remedy = (
            f"Delete {study.output_directory.root / 'derived'}, and run again."
            if study.settings.has_sweep
            else "Correct those rows in `summaries`: the categories must not exceed Total."
        )
        return CheckResult(False, message, remedy)
    return CheckResult(True, f"They do in all {format_count(len(table), 'cell')}.")


def _count_planned_trials(table: pl.DataFrame, study: StudyContext) -> pl.Series:
    """Return the number of analysed items in each row's cell, or null if it is not planned."""
    rows = [
        (seed, *dose, count)
        for seed in study.cohorts.keys() & set(table["Seed"].unique())
        for dose, count in study.count_selected_trials(seed).items()
    ]
    keys = table.select(**{name: CELL_KEY_COLUMNS[name] for name in ("seed", "sigma", "rho")})
    planned = pl.DataFrame(rows, keys.schema | {"trials": pl.Int64}, orient="row")
    planned = planned.with_columns(pl.col("rho").round_sig_figs(12))
    return keys.join(planned, keys.columns, "left", maintain_order="left")["trials"]


def cohorts_disjoint(table: pl.DataFrame, study: StudyContext) -> CheckResult:
    """No seed is in both cohorts, or differs from its recorded cohort."""
    cohort_by_seed = study.read_recorded_cohorts() if study.settings.has_sweep else {}
    pairs = table.select("Seed", "Cohort").unique().sort("Seed", "Cohort").rows()
    if reassigned_seeds := [
        seed for seed, cohort in pairs if cohort_by_seed.setdefault(seed, cohort) != cohort
    ]:
        message = f"Both cohorts have had {format_truncated_list('seed', reassigned_seeds)}."
        return CheckResult(False, message, f"Give each cohort seeds of its own in {study.file}.")
    return CheckResult(True, f"Each of {format_count(len(pairs), 'seed')} has one cohort.")


def doses_informative(table: pl.DataFrame, study: StudyContext) -> CheckResult:
    """The doses are neither all harmless nor all fatal."""
    share = pl.col("Correct").cast(pl.Float64).sum() / pl.col("Total").cast(pl.Float64).sum()
    if study.settings.has_sweep:  # a cell is empty if its sampled items are all left out
        table = table.filter(pl.col("Total") + pl.col("NonFinite") > 0)
    by_dose = table.group_by("NoiseStd", "Percent").agg(share)["Correct"].fill_nan(0).to_numpy()
    return CheckResult(
        by_dose.min() < HARMLESS_ACCURACY and by_dose.max() > FATAL_ACCURACY,
        f"By dose, {by_dose.min():.0%} to {by_dose.max():.0%} of answers are correct.",
        f"That leaves little to compare. Change `sigma` or `rho` in {study.file}: `prism plan` "
        "finds the useful range.",
    )


def logits_finite(table: pl.DataFrame, study: StudyContext) -> CheckResult:
    """No trial was lost to non-finite logits."""
    return CheckResult(
        not (non_finite_count := int(table["NonFinite"].cast(pl.Int64).sum())),
        f"{format_count(non_finite_count, 'trial')} had non-finite logits.",
        f'They are not scored. In {study.file}, lower `sigma`, or set dtype = "float32".',
    )


def enough_seeds(table: pl.DataFrame, study: StudyContext) -> CheckResult:
    """Each cohort has enough seeds for a label-swap test to reach 0.05."""
    scored = table.filter(pl.col("Total") > 0)
    seed_counts = {cohort: scored.filter(Cohort=cohort)["Seed"].n_unique() for cohort in COHORTS}
    return CheckResult(
        min(seed_counts.values()) >= MIN_SEEDS,
        f"Seeds: {' and '.join(f'{count} {cohort}' for cohort, count in seed_counts.items())}.",
        f"A cohort needs {MIN_SEEDS} to reach significance. {_describe_seed_remedy(table, study)}",
    )


def _describe_seed_remedy(table: pl.DataFrame, study: StudyContext) -> str:
    if not study.settings.has_sweep:
        return f"Give `summaries` a discovery file and a validation file of {MIN_SEEDS} seeds each."
    settings = study.settings
    if min(map(len, settings.cohort_seeds)) >= MIN_SEEDS:
        if table["Seed"].n_unique() == len(study.cohorts):
            return f"The others have no scored trial. In {study.file}, add seeds or items per cell."
        return "The study plans enough: run its remaining seeds."
    cohort_size = ceil(MIN_SEEDS / settings.shares) * settings.shares
    if settings.discovery_seeds:
        keys = "`discovery_seeds` and `validation_seeds`"
        return f"List at least {cohort_size} seeds in each of {keys} in {study.file}."
    return f"Set seeds = {2 * cohort_size} or more in {study.file}."


def clusters_replicate(table: pl.DataFrame, _: StudyContext) -> CheckResult:
    """Every testable calibrated discovery cluster recurs in the validation seeds."""
    tested = table.filter(rule="calibrated")["replicated"].drop_nulls()
    return CheckResult(
        tested.all(),
        f"{tested.sum()} of {format_count(len(tested), 'cluster')} replicated.",
        "Report only those that did: tables/layer_replication.csv lists them.",
    )


def token_counts_known(table: pl.DataFrame, study: StudyContext) -> CheckResult:
    """The saved responses determine the tokens of every item's name."""
    unknown = table.filter(pl.col("token_count").is_null())["target"]
    if unknown.is_empty():
        multi_count = len(table.filter(pl.col("token_count") > 1))
        item_count = format_count(len(table), "item")
        return CheckResult(True, f"Of {item_count}, {multi_count} take several tokens.")
    return CheckResult(
        False,
        "The saved responses do not determine the tokens of "
        f"{format_truncated_list('target', unknown)}.",
        f"In {study.file}, add seeds, items per cell or a lower `sigma`, so that the model "
        "repeats its intact answers, or list those targets in `exclude_items`.",
    )


SWEEP_SUMMARY_CHECKS = Checks(
    blocking=[planned_cells_present, counts_add_up, cohorts_disjoint],
    warning=[doses_informative, logits_finite, enough_seeds],
)
IMPORTED_SUMMARY_CHECKS = Checks(
    blocking=[counts_add_up, cohorts_disjoint],
    warning=[no_gaps, doses_informative, enough_seeds],
)
