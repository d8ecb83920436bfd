"""Each patient's twin: the condition with the nearest error profile. Not a clinical tool."""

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
from prism_assets.stats.clusters import ALPHA
from prism_assets.stats.twins import (
    compute_g_test_p,
    compute_hellinger_distance,
    estimate_noise_distance,
    find_nearest_conditions,
)
from prism_resources.config.study import COHORTS
from prism_resources.errors import PrismError

TWIN_PREFIX = "twin_"  # of the columns of the twin's shares


def build_twin_table(summaries: pl.DataFrame, profiles: pl.DataFrame) -> pl.DataFrame:
    """Return a row per patient. Twins are selected on discovery and evaluated on validation seeds.

    Columns that need validation seeds or the patient's item count are null without them. The
    twin's shares are from validation seeds if it has any.
    """
    scheme = get_scheme(profiles)
    cells = build_cell_profiles(summaries, scheme)
    discovery, validation = (
        build_condition_profiles(cells.filter(cohort=name)) for name in COHORTS
    )
    if discovery.is_empty():
        raise PrismError("No discovery trial was scored, so there is no twin. Lower sigma.")
    shares = get_share_array(profiles)
    twin_indices = find_nearest_conditions(shares, get_share_array(discovery))
    twins = discovery[twin_indices]
    held_out = discovery.select(CONDITION_KEY).join(
        validation, CONDITION_KEY, how="left", maintain_order="left"
    )
    item_counts, trial_counts = profiles["items"].to_numpy(), held_out["trials"].to_numpy()
    p, best_p, fitting_count = _compute_fit_statistics(profiles, held_out, twin_indices)
    table = to_long_table(
        [profiles.select("patient").hstack(twins.select(CONDITION_KEY))],
        distance=compute_hellinger_distance(shares, get_share_array(held_out)[twin_indices]),
        discovery_distance=compute_hellinger_distance(shares, get_share_array(twins)),
        noise_distance=estimate_noise_distance(
            item_counts, trial_counts[twin_indices], shares.shape[1]
        ),
        validation_trials=trial_counts[twin_indices].astype(float),
        p=p,
        best_p=best_p,
        conditions_fitting=fitting_count,
    )
    table = table.with_columns(
        pl.col("conditions_fitting", "validation_trials").round().cast(pl.Int64),
        twin_fits=pl.col("p") > ALPHA,
        any_fits=pl.col("best_p") > ALPHA,
        seed=_find_nearest_seeds(shares, twins, cells.filter(cohort="discovery")),
    ).hstack(profiles.select("items", "matched_on", "scheme", *scheme.kinds))
    table = table.with_columns(
        held_out[kind][twin_indices].fill_null(twins[kind]).alias(TWIN_PREFIX + kind)
        for kind in scheme.kinds
    )
    return label_simulated(table, profiles)


def _compute_fit_statistics(
    profiles: pl.DataFrame, conditions: pl.DataFrame, twin_indices: np.ndarray
) -> np.ndarray:
    """Return G test results [(twin's p, maximum p, count of fitting conditions), patients]."""
    condition_shares, trial_counts = get_share_array(conditions), conditions["trials"].to_numpy()
    statistics = np.full((3, len(profiles)), np.nan)
    for index, (shares, item_count) in enumerate(
        zip(get_share_array(profiles), profiles["items"], strict=True)
    ):
        if item_count and conditions["trials"].count():
            p = compute_g_test_p(shares, item_count, condition_shares, trial_counts)
            statistics[:, index] = p[twin_indices[index]], np.nanmax(p), (p > ALPHA).sum()
    return statistics


def _find_nearest_seeds(
    patient_shares: np.ndarray, twins: pl.DataFrame, cells: pl.DataFrame
) -> pl.Series:
    """Return, per patient, the seed of the twin's cell that is nearest to `patient_shares`."""
    pairs = twins.select(CONDITION_KEY).with_row_index("patient_index").join(cells, CONDITION_KEY)
    distance = compute_hellinger_distance(
        patient_shares[pairs["patient_index"].to_numpy()], get_share_array(pairs)
    ).round(12)
    ranked = pairs.with_columns(distance=distance).sort("patient_index", "distance", "seed")
    return ranked.unique("patient_index", keep="first", maintain_order=True)["seed"]
