"""The cortex analysis on the report's first screen. Beside a model's layers, it is one clause."""

from collections.abc import Iterable

import polars as pl

from prism_assets.pipeline.summary import Claim, GridCell, GridCheck, Row, Summary
from prism_assets.plotting.formatting import format_count
from prism_assets.stages.cortex.contrasts import join_replication, split_by_direction
from prism_assets.stages.sweep.tables import describe_unknown_targets
from prism_resources.config.study import Study
from prism_resources.patients.ids import has_simulated_data

FIGURE = ("cortex/contrasts", "Differences between two scores' correlations with lesion load.")
NULL_CAVEAT = "that does not show that the scores have the same lesion sites"
CHECKS = {
    "replicated": ("Replicates", "It is found in half of the patients, and recurs in the rest."),
    "beyond_volume": (
        "Beyond lesion volume",
        "It remains with volume and covariates partialled out.",
    ),
    "selective": ("Not from counting noise", "It remains with both errors equally rare."),
}


def summarize_cortex(
    patient_account: pl.DataFrame,
    patients: pl.DataFrame,
    cortex_contrasts: pl.DataFrame,
    cortex_replication: pl.DataFrame,
    settings: Study,
    patient_trials: pl.DataFrame | None = None,
) -> Summary:
    scored_targets: Iterable[str] = (
        [] if patient_trials is None else patient_trials.filter(is_coded=False)["target"].unique()
    )
    notices = describe_unknown_targets(scored_targets)
    contrasts = join_replication(cortex_contrasts, cortex_replication)
    directions = split_by_direction(contrasts.filter("confirmatory"))
    noun = "simulated patient" if has_simulated_data(patients) else "patient"
    cohort = format_count(len(patients), noun)
    if len(patients) < len(patient_account):
        cohort = f"{len(patients):,} of {format_count(len(patient_account), noun)}"
    outcome = _describe_outcome(contrasts, directions, settings)
    if settings.has_layers:
        return Summary(notices, conclusion=[f"in {cohort}, {outcome}"])
    design = (
        f"In {cohort}, each score was correlated with the damage to "
        f"{format_count(contrasts['roi'].n_unique(), 'brain region')}, and the correlations were "
        "subtracted in pairs."
    )
    return Summary(
        notices=["The patients are SIMULATED."] * has_simulated_data(patients) + notices,
        design=[design],
        conclusion=[outcome, _describe_largest(directions[0]) if directions else NULL_CAVEAT],
        figure=FIGURE,
        claims=list(map(_build_claim, directions)),
        checks=[_build_check(column, *texts) for column, texts in CHECKS.items()],
    )


def _describe_outcome(
    contrasts: pl.DataFrame, directions: list[pl.DataFrame], settings: Study
) -> str:
    if not contrasts["p"].count():
        return "no region could be tested"
    if not directions:
        return "no region passed the corrected test of a confirmatory contrast"
    favoured, other = directions[0].select("favoured", "other").row(0)
    noun = "deficits" if settings.get_value("patients.measures") else "errors"
    beyond_volume = directions[0]["beyond_volume"]
    return (
        f"damage to {format_count(len(beyond_volume), 'region')} went more with {favoured} than "
        f"{other} {noun}"
    ) + f" ({beyond_volume.sum()} beyond lesion volume)" * bool(beyond_volume.count())


def _describe_largest(regions: pl.DataFrame) -> str:
    largest, replicated = regions.row(0, named=True), regions["replicated"]
    replication = (
        f"and {replicated.sum()} of the {len(regions)} replicated between halves of the patients"
        if replicated.count()
        else "with too few patients to test replication"
    )
    return (
        f"the largest difference in r is {abs(largest['d_r']):.2f}, in {largest['roi']} (corrected "
        f"p = {largest['p']:.2g}), {replication}"
    )


def _build_claim(regions: pl.DataFrame) -> Claim:
    largest = regions.row(0, named=True)
    return Claim(
        "{favoured} > {other}".format(**largest),
        format_count(len(regions), "region"),
        f"r differs by up to {abs(largest['d_r']):.2f}",
        {"regions": regions},
    )


def _build_check(column: str, title: str, explanation: str) -> GridCheck:
    def evaluate(row: Row) -> GridCell:
        if not len(verdicts := row["regions"][column].drop_nulls()):
            return GridCell(None)
        detail = f"{verdicts.sum()} of {format_count(len(verdicts), 'region')}"
        is_partial = verdicts.any() and not verdicts.all()
        return GridCell(None, detail, "in part") if is_partial else GridCell(verdicts.all(), detail)

    return GridCheck(title, explanation, evaluate)
