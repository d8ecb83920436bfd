"""The BLUM and twin findings as text. They never hold a patient ID."""

import polars as pl

from prism_assets.plotting.formatting import (
    format_cluster_label,
    format_count,
    join_with_and,
    label_simulated_lines,
)
from prism_assets.stages.blum.profiles import (
    ALL_ITEMS,
    CONDITION_KEY,
    MIN_SHARED_ITEMS,
    SHARED_ITEMS,
    get_scheme,
)
from prism_assets.stages.blum.projection import MIN_PATIENTS, MIN_REGIONS
from prism_assets.stages.layers.clusters import CLUSTER_KEY
from prism_assets.stats.blum import MATCH_COUNT
from prism_resources.naming.categories import KINDS
from prism_resources.patients.ids import has_simulated_data
from prism_resources.patients.schemes import Scheme

MAX_REPORTED_CLUSTERS = 3
MAX_LISTED_REGIONS = 3  # per cluster
TWIN_DISCLAIMER = "A twin is a research surrogate, not a clinical tool."


def describe_blum(
    blum_accuracy: pl.DataFrame, blum_test: pl.DataFrame, blum_maps: pl.DataFrame
) -> list[str]:
    lines = _describe_projection(blum_accuracy.drop_nulls(["r", "r2"]), blum_test, blum_maps)
    return _format_findings(lines, blum_accuracy)


def describe_twins(twins: pl.DataFrame) -> list[str]:
    return _format_findings(_describe_matches(twins), twins)


def _format_findings(lines: list[str], source_table: pl.DataFrame) -> list[str]:
    """Indent all `lines` after the heading, and label them if `source_table` is simulated."""
    heading, *details = label_simulated_lines(lines, has_simulated_data(source_table))
    return [heading, *(f"  {line}" for line in details)]


def _describe_projection(
    accuracy: pl.DataFrame, test: pl.DataFrame, maps: pl.DataFrame
) -> list[str]:
    if test.is_empty() or accuracy.is_empty():
        return [
            f"BLUM: not run. It needs {MIN_PATIENTS} patients whose lesions differ, "
            f"{MIN_REGIONS} regions and a scored condition."
        ]
    best, sizes = accuracy.sort("r2", "roi").row(-1, named=True), test.row(0, named=True)
    predicted_count = len(accuracy.filter(pl.col("r2") > 0))
    cluster_maps = maps.filter(rule="calibrated").partition_by(CLUSTER_KEY)
    return [
        f"BLUM: in patients left out of the fit, errors predict the load better than the mean "
        f"does in {predicted_count} of {format_count(len(accuracy), 'region')}. The "
        f"best is {best['roi']} (r = {best['r']:z.2f}, R² = {best['r2']:z.2f}).",
        f"Each of {format_count(sizes['conditions'], 'condition')} predicts the lesions of the "
        f"{MATCH_COUNT} patients whose errors match best ({sizes['patients_matched']} of the "
        f"{sizes['patients']} are used).",
        *(
            f"Against {row['against']}, {row['share']:.0%} of conditions beat chance, where "
            f"{row['chance_share']:.0%} are expected to (p = {row['p']:.2g})."
            for row in test.iter_rows(named=True)
        ),
        *map(_describe_predicted_map, cluster_maps[:MAX_REPORTED_CLUSTERS]),
        "This tests a link between errors and lesions in the patients whom the model resembles. "
        "It does not show that a layer works like a region.",
    ]


def _describe_matches(twins: pl.DataFrame) -> list[str]:
    matched = f"{format_count(len(twins), 'patient')} matched to "
    matched += format_count(twins.n_unique(CONDITION_KEY), "condition")
    lines = [f"Twins: {matched}. {TWIN_DISCLAIMER}"]
    if not twins["distance"].count():
        lines.append("Distance and fit: not run. They need validation seeds.")
    else:
        median, noise = twins.select(pl.col("distance", "noise_distance").median()).row(0)
        lines.append(f"The median distance on validation seeds is {median:.2f}, out of 1.")
        if noise:
            lines[-1] += f" Sampling noise alone would give about {noise:.2f}."
        lines.append(_describe_fit(twins.drop_nulls("any_fits")))
        trial_count, item_count = twins.select(pl.col("validation_trials", "items").median()).row(0)
        if item_count and trial_count < item_count:
            lines.append(
                f"The median twin rests on {trial_count:,.0f} validation trials, fewer than a "
                f"patient's {item_count:,.0f} items. More seeds or items per cell would narrow it."
            )
    if (twins["matched_on"] != ALL_ITEMS).any():
        shared_count = len(twins.filter(matched_on=SHARED_ITEMS))
        lines.append(
            f"{format_count(shared_count, 'patient')} had item-level scores on the model's items."
        )
        if shared_count < len(twins):
            lines[-1] += (
                f" The rest had fewer than {MIN_SHARED_ITEMS}, so their whole test is used."
            )
    if (scheme := get_scheme(twins)) != Scheme():
        absent = join_with_and(kind for kind in KINDS if kind not in scheme.kinds)
        lines.append(
            f"For BLUM and twins, the model's responses are in the patients' {scheme.name} scheme"
            f"{f', without {absent}' if absent else ''}."
        )
    return lines


def _describe_predicted_map(cluster_map: pl.DataFrame) -> str:
    label = format_cluster_label(*cluster_map.select(CLUSTER_KEY[1:]).row(0))
    ranked = cluster_map.filter(pl.col("excess_sd") > 0).sort(-pl.col("excess_sd"), "roi")
    regions = ranked["roi"].head(MAX_LISTED_REGIONS)
    location = f"most of all in {', '.join(regions)}" if len(regions) else "in no region"
    return f"{label} predicts more damage than the other layers, {location} (not tested)."


def _describe_fit(tested: pl.DataFrame) -> str:
    if tested.is_empty():
        return "Fit: not run. It needs the number of items: give `items` under [patients]."
    fitted = tested.filter("any_fits")
    line = f"Some condition fits {len(fitted)} of {len(tested)} within the test's sampling noise."
    if len(fitted) < len(tested):
        line += " The others' twins are only the least bad match."
    if len(fitted):
        median_count = fitted.select(pl.col("conditions_fitting").quantile(0.5, "lower")).item()
        line += f" Where one fits, the median number that do is {median_count:,.0f}."
    return line
