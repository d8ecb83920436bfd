"""BLUM: predict lesions from error profiles. No table here has per-patient rows."""

import numpy as np
import polars as pl

from prism_assets.stages.blum.profiles import (
    CONDITION_KEY,
    build_cell_profiles,
    build_condition_profiles,
    get_scheme,
    get_share_array,
)
from prism_assets.stages.cortex.cohorts import label_simulated
from prism_assets.stages.layers.arrays import to_long_table
from prism_assets.stages.layers.clusters import CLUSTER_KEY, CLUSTER_SCHEMA
from prism_assets.stats import blum
from prism_assets.stats.clusters import ALPHA
from prism_assets.stats.profiles import compute_nanmean
from prism_assets.stats.tfce import Floats
from prism_resources.patients.lesions import list_regions
from prism_resources.patients.matching import select_patient_rows

MIN_PATIENTS = 20
MIN_REGIONS = 3  # for a correlation over regions
ANY_PATIENTS, SIMILAR_VOLUME = "any patients", "patients of like lesion volume"
CONDITION_SCHEMA = pl.Schema(
    {"against": pl.String, "layer": pl.Int64}
    | dict.fromkeys(["sigma", "rho", "distance", "r", "chance_r", "p"], pl.Float64)
    | {"above_chance": pl.Boolean}
)
TEST_SCHEMA = pl.Schema(
    {"against": pl.String}
    | dict.fromkeys(["patients", "conditions", "patients_matched"], pl.Int64)
    | dict.fromkeys(["share", "chance_share", "p"], pl.Float64)
)
MAP_SCHEMA = pl.Schema(
    {name: CLUSTER_SCHEMA[name] for name in CLUSTER_KEY}
    | {"roi": pl.String}
    | dict.fromkeys(["load", "excess", "excess_sd"], pl.Float64)
)


def build_accuracy_table(profiles: pl.DataFrame, lesion_loads: pl.DataFrame) -> pl.DataFrame:
    """Return the leave-one-out r and R² of each region's load, as predicted from errors."""
    regions, loads = _select_loads(profiles, lesion_loads)
    r, r2 = np.full((2, len(regions)), np.nan)
    if len(profiles) >= MIN_PATIENTS:
        r, r2 = blum.cross_validate(get_share_array(profiles), loads)
    return label_simulated(to_long_table([{"roi": regions}], r=r, r2=r2), profiles)


def build_chance_tables(
    summaries: pl.DataFrame,
    profiles: pl.DataFrame,
    lesion_loads: pl.DataFrame,
    permutations: int = 1000,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return each condition's test against chance, and the test of the share above chance.

    Both tables are empty below MIN_PATIENTS or MIN_REGIONS, or without a scored condition.
    """
    regions, loads = _select_loads(profiles, lesion_loads)
    cells = build_cell_profiles(summaries, get_scheme(profiles))
    conditions = build_condition_profiles(cells).sort(CONDITION_KEY)
    tables, test_rows = [CONDITION_SCHEMA.to_frame()], []
    if len(profiles) >= MIN_PATIENTS and len(regions) >= MIN_REGIONS and len(conditions):
        distances, matched = blum.find_nearest_patients(
            get_share_array(profiles), get_share_array(conditions)
        )
        projection = blum.Projection.fit(
            get_share_array(profiles), get_share_array(conditions), matched
        )
        volume = loads.sum(axis=1) if profiles["volume"].has_nulls() else profiles["volume"]
        sizes = len(profiles), len(conditions), len(np.unique(matched))
        stratifications = {
            ANY_PATIENTS: [np.arange(len(loads))],
            SIMILAR_VOLUME: blum.stratify_by_volume(np.asarray(volume)),
        }
        for against, strata in stratifications.items():
            r, chance_r, p, *test_result = blum.compare_with_chance(
                projection, loads, strata, permutations
            )
            axes = [{"against": [against]}, conditions.select(CONDITION_KEY)]
            table = to_long_table(
                axes, distance=distances.mean(axis=1), r=r, chance_r=chance_r, p=p
            )
            tables.append(table.with_columns(above_chance=pl.col("p") <= ALPHA))
            test_rows.append((against, *sizes, *test_result))
    test = pl.DataFrame(test_rows, schema=TEST_SCHEMA, orient="row")
    return label_simulated(pl.concat(tables), profiles), label_simulated(test, profiles)


def build_map_table(
    summaries: pl.DataFrame,
    ranked_clusters: pl.DataFrame,
    profiles: pl.DataFrame,
    lesion_loads: pl.DataFrame,
) -> pl.DataFrame:
    """Return each cluster's predicted `load` per region, and its `excess` over the other layers.

    `excess_sd` is `excess` divided by the region's SD over patients, so that high-variance regions
    do not dominate. Rows keep the order of `ranked_clusters`.
    """
    regions, loads = _select_loads(profiles, lesion_loads)
    tables = [MAP_SCHEMA.to_frame()]
    if len(profiles) >= MIN_PATIENTS:
        conditions = build_condition_profiles(build_cell_profiles(summaries, get_scheme(profiles)))
        predicted = blum.predict_loads(
            get_share_array(profiles), loads, get_share_array(conditions)
        )
        sd = np.where(np.ptp(loads, axis=0) > 0, loads.std(axis=0), np.nan)
        for cluster in ranked_clusters.select(CLUSTER_KEY).iter_slices(1):
            in_cluster = conditions["layer"].is_between(cluster["start"][0], cluster["end"][0])
            cluster_load, other_load = (
                compute_nanmean(predicted[mask.to_numpy()], axis=0)
                for mask in (in_cluster, ~in_cluster)
            )
            excess = cluster_load - other_load
            columns = {"load": cluster_load.clip(0, 1), "excess": excess, "excess_sd": excess / sd}
            tables.append(to_long_table([cluster, {"roi": regions}], **columns))
    return label_simulated(pl.concat(tables), profiles)


def _select_loads(profiles: pl.DataFrame, lesion_loads: pl.DataFrame) -> tuple[list[str], Floats]:
    """Return the region names, and the loads [patients, regions] in the order of `profiles`."""
    loads = select_patient_rows(profiles, lesion_loads).select(list_regions(lesion_loads))
    return loads.columns, loads.cast(pl.Float64).to_numpy()
