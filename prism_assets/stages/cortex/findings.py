"""The cortex findings as text. They hold patient counts, and never a patient ID."""

from collections.abc import Iterator
from typing import cast

import polars as pl

from prism_assets.plotting.formatting import (
    format_count,
    join_truncated,
    join_with_and,
    label_simulated_lines,
)
from prism_assets.stages.cortex.cohorts import IS_SIGNIFICANT, list_covariates, list_score_names
from prism_assets.stages.cortex.contrasts import join_replication, split_by_direction
from prism_assets.stats.clusters import ALPHA
from prism_assets.stats.regions import MIN_LESIONED
from prism_resources.config.patients import PatientSettings
from prism_resources.config.study import Study
from prism_resources.naming.categories import ERRORS
from prism_resources.patients.ids import has_simulated_data
from prism_resources.patients.matching import ANALYSED
from prism_resources.patients.regions import load_atlas
from prism_resources.patients.schemes import DEFINITIONS, PNT, find_scheme

MAX_LISTED_REGIONS = 4  # per sentence
MAX_EXPLORATORY_DIRECTIONS = 3  # listed after the confirmatory ones


def describe_cortex(
    settings: Study,
    patient_account: pl.DataFrame,
    patients: pl.DataFrame,
    cortex_contrasts: pl.DataFrame,
    cortex_replication: pl.DataFrame,
    patient_trials: pl.DataFrame | None = None,
) -> list[str]:
    """Return lines on the cohorts, regions, contrasts, replication and limitations."""
    contrasts = join_replication(cortex_contrasts, cortex_replication)
    patient_settings = cast(PatientSettings, settings.patients)
    lines = [
        *_describe_cohorts(patient_account, patients),
        *_describe_trials(patient_settings, patient_trials),
        *_describe_scores(settings, patients),
        *_describe_regions(patient_settings, contrasts),
        *_describe_contrasts(contrasts),
        *_describe_replication(cortex_replication),
        *_describe_limitations(patient_settings, patients, contrasts),
    ]
    return label_simulated_lines(lines, has_simulated_data(patients))


def _describe_cohorts(account: pl.DataFrame, patients: pl.DataFrame) -> Iterator[str]:
    discovery_count = len(patients.filter(cohort="discovery"))
    yield (
        f"{len(patients):,} of {format_count(len(account), 'patient')} analysed: "
        f"{discovery_count:,} discovery and {len(patients) - discovery_count:,} validation."
    )
    if exclusions := account.filter(pl.col("status") != ANALYSED).group_by("status").len().rows():
        reasons = (f"{count:,} with {status}" for status, count in sorted(exclusions))
        yield f"Left out: {', '.join(reasons)}."
    if count := len(account.filter("mostly_right", status=ANALYSED)):
        yield f"Check {format_count(count, 'analysed lesion')}: mostly in the right hemisphere."


def describe_deficits(settings: PatientSettings) -> str:
    """Return a sentence on the direction of each of `settings.measures`."""
    deficits = (
        f"{'lower' if name in settings.reversed_measures else 'higher'} {name}"
        for name in settings.measures or ()
    )
    return f"Correlations are with deficits: {join_with_and(deficits)}."


def _describe_trials(settings: PatientSettings, trials: pl.DataFrame | None) -> Iterator[str]:
    if trials is None:
        return
    coded_count = int(trials["is_coded"].sum())
    unit = "patient's {} session" if (trials["session"] != "").any() else "target's {} row"
    scope = {None: "", "all": ", pooled over sessions"}.get(
        settings.session, f", from each {unit.format(settings.session)}"
    )
    yield (
        f"The table of trials has {format_count(len(trials), 'response')}{scope}: {coded_count:,} "
        f"with the clinic's codes, and {len(trials) - coded_count:,} scored by PRISM."
    )


def _describe_scores(settings: Study, patients: pl.DataFrame) -> Iterator[str]:
    patient_settings = cast(PatientSettings, settings.patients)
    if not (scheme := find_scheme(patients)):
        yield describe_deficits(patient_settings) + " A > B: damage goes more with a deficit in A."
        if settings.has_layers:
            yield "BLUM and twins: not run, because they need naming errors, and not measures."
        return
    if scheme.name != PNT:
        yield (
            f"The scores have one class of nonword, so they are analysed under the {scheme.name} "
            f"scheme: {DEFINITIONS[scheme.name]}."
        ) + f" In the layer maps, {DEFINITIONS[PNT]}." * settings.has_layers
    if missing := [kind for kind in ERRORS if kind not in scheme.kinds]:
        yield f"Not in the scores, and so in no contrast: {join_with_and(missing)}."
        if patients["items"].n_unique() > 1:
            yield (
                "Patients differ in their number of items. If that is because the table leaves "
                "out some responses, give the number administered in `items` or 'Total'."
            )


def _describe_regions(settings: PatientSettings, contrasts: pl.DataFrame) -> Iterator[str]:
    regions, atlas = contrasts["roi"].unique(maintain_order=True).to_list(), load_atlas(settings)
    tested_count = contrasts.filter(status="tested")["roi"].n_unique()
    yield f"{tested_count} of {format_count(len(regions), 'region')} tested." + (
        f" A test needs {MIN_LESIONED} patients lesioned there, and loads that vary."
    ) * (tested_count < len(regions))
    if missing := [
        name
        for name in atlas.select_regions(settings.regions, allow_unknown=True)
        if name not in regions
    ]:
        names = join_truncated(missing, MAX_LISTED_REGIONS)
        yield f"The table of loads lacks {format_count(len(missing), 'region')}: {names}."
    if unknown := [name for name in regions if name not in atlas.names]:
        yield f"Not in the atlas, so in no picture: {join_truncated(unknown, MAX_LISTED_REGIONS)}."


def _describe_contrasts(contrasts: pl.DataFrame) -> Iterator[str]:
    if not contrasts["p"].count():
        yield "Corrected test: not run, because no region could be tested."
        return
    directions = split_by_direction(contrasts)
    max_directions = (
        sum(direction["confirmatory"][0] for direction in directions) + MAX_EXPLORATORY_DIRECTIONS
    )
    yield from map(_describe_direction, directions[:max_directions])
    if len(directions) > max_directions:
        remainder = format_count(len(directions) - max_directions, "more exploratory difference")
        yield f"See cortex_contrasts.csv for {remainder}."
    for contrast_rows in contrasts.filter("confirmatory", status="tested").partition_by("a", "b"):
        if contrast_rows.filter(IS_SIGNIFICANT).is_empty():
            a, b = contrast_rows.select("a", "b").row(0)
            bound = contrast_rows.select(pl.max_horizontal(-pl.col("ci_low"), "ci_high").max())
            yield (
                f"{a} − {b}: no region passes the corrected test. That does not rule one out: "
                f"the intervals allow a difference in r of up to {bound.item():.2f}."
            )
    robust = contrasts.filter("confirmatory")["robust"]
    yield (
        f"Paper's rule (uncorrected intervals): {robust.sum()} of {robust.count()} tested "
        "confirmatory differences are robust."
    )


def _describe_direction(regions: pl.DataFrame) -> str:
    """Describe the significant `regions` of one direction, which are sorted by descending |d_r|."""
    largest = regions.row(0, named=True)
    sign = 1 if largest["d_r"] > 0 else -1
    low, high = sorted(sign * largest[bound] for bound in ("ci_low", "ci_high"))
    verdict_labels = {
        "beyond_volume": "beyond lesion volume and covariates",
        "selective": "not from counting noise",
        "replicated": "replicated in the split",
    }
    verdict_counts = [
        f"{regions[column].sum()} {label}"
        for column, label in verdict_labels.items()
        if regions[column].count()
    ]
    family_label = "" if largest["confirmatory"] else " (exploratory)"
    return (
        f"{largest['favoured']} > {largest['other']}{family_label} in "
        f"{format_count(len(regions), 'region')} of all patients: "
        f"{join_truncated(regions['roi'], MAX_LISTED_REGIONS)}. The largest difference in r is "
        f"{abs(largest['d_r']):.2f} in {largest['roi']} (95% interval {low:.2f} to {high:.2f}, "
        f"corrected p = {largest['p']:.2g})."
    ) + f" Of these regions: {', '.join(verdict_counts)}." * bool(verdict_counts)


def _describe_replication(replication: pl.DataFrame) -> Iterator[str]:
    confirmatory = replication.filter("confirmatory")
    discovered = confirmatory.filter(pl.col("discovery_p") <= ALPHA)
    if not confirmatory["replicated"].count():
        yield "Replication: not run, because no region could be tested in both halves."
    elif discovered.is_empty():
        yield "Replication: no confirmatory difference passes in the discovery half alone."
    else:
        untested_count = discovered["replicated"].null_count()
        yield (
            f"Replication: of {format_count(len(discovered), 'confirmatory difference')} found in "
            f"the discovery half alone, {discovered['replicated'].sum()} replicated in the "
            "validation half."
        ) + f" {untested_count} could not be tested there." * bool(untested_count)


def _describe_limitations(
    settings: PatientSettings, patients: pl.DataFrame, contrasts: pl.DataFrame
) -> Iterator[str]:
    if constant := [name for name in list_score_names(patients) if patients[name].n_unique() == 1]:
        yield f"Not estimable, because all patients have the same score: {', '.join(constant)}."
    controls = ["volume", *list_covariates(patients)]
    complete_count = len(patients.drop_nulls(controls))
    if contrasts["partial_d_r"].count():
        names = ", ".join(controls)
        yield f"The partial analysis of {complete_count:,} patients allows for {names}."
    else:
        yield "Partial analysis: not run. Too few patients have a volume and every covariate."
    if settings.measures:
        yield (
            "Counting-noise control: not run, because measures are not counts of errors. A less "
            "reliable measure, or one with a ceiling, correlates less with every region."
        )
    elif patients["items"].has_nulls():
        yield (
            "Counting-noise control: not run, because the number of items is unknown. A rarer "
            "error correlates less from counting noise alone. Give `items` to check."
        )
    if not contrasts.filter(IS_SIGNIFICANT).is_empty():
        yield "Regions that are lesioned together cannot be told apart: some may be bystanders."
