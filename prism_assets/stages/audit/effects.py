"""Each cluster's effect, corrected for the scorer's errors by the difference estimator."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from prism_assets.stages.layers.cells import CELL_KEY_COLUMNS
from prism_assets.stages.layers.clusters import CLUSTER_KEY
from prism_assets.stats.audit import estimate_correction
from prism_assets.stats.maps import Sums, compute_ci_half_width
from prism_resources.naming.categories import ERRORS
from prism_resources.storage.audit_store import Frame

CORRECTED, NOT_RATED, NOT_SAMPLED = "corrected", "not rated", "not sampled"
ESTIMATE_COLUMNS = ["corrected_effect", "ci_low", "ci_high", "total_ci_low", "total_ci_high"]
RESULT_SCHEMA = pl.Schema(
    dict.fromkeys(ESTIMATE_COLUMNS, pl.Float64) | {"rated": pl.Int64, "outcome": pl.String}
)


def build_effect_table(
    clusters: pl.DataFrame,
    summaries: pl.DataFrame,
    ratings: pl.DataFrame,
    frames: Mapping[str, Frame],
    frame: Frame,
) -> pl.DataFrame:
    """Return a row per cluster. `frames` are the samples', by name, and `frame` is the study's."""
    cells = summaries.filter(pl.col("Total") > 0).select(
        pl.col(ERRORS) / pl.col("Total"), "Total", **CELL_KEY_COLUMNS
    )
    # Raters of one trial are averaged. The difference is null if it has none.
    trials = ratings.group_by(
        "id", "sample", "stratum", "stratum_size", "seed", "layer", "sigma", "rho"
    ).agg(
        pl.col("category").first(),
        **{
            kind: pl.col("code").is_in([kind, *names]).mean()
            - pl.col("category").is_in(names).first()
            for kind, names in ERRORS.items()
        },
        is_rated=pl.col("code").count() > 0,
    )
    trials = trials.sort("id").with_columns(pl.col("rho").round_sig_figs(12))
    rows = []
    for cluster in clusters.iter_rows(named=True):
        in_layers = pl.col("layer").is_between(cluster["start"], cluster["end"])
        cluster_cells = cells.filter(in_layers, cohort=cluster["cohort"])
        usable = {
            name: sampled
            for name, sampled in frames.items()
            if _covers_cells(sampled, frame, cluster_cells)
        }
        rows.append(_correct_effect(cluster, cluster_cells, trials, usable, frame.item_fraction))
    identity = clusters.select("cohort", *CLUSTER_KEY, "confirmatory", "effect")
    return identity.hstack(pl.DataFrame(rows, RESULT_SCHEMA))


def _covers_cells(sampled: Frame, frame: Frame, cells: pl.DataFrame) -> bool:
    """Whether a sample could have drawn any trial of its own seeds in every layer of `cells`.

    Seeds are exchangeable, so it also stands for later ones. Other items or doses are not.
    """
    audited = cells.filter(pl.col("seed").is_in(list(sampled.doses)))
    return (
        set(frame.items) <= set(sampled.items)
        and set(cells["layer"]) == set(audited["layer"]).intersection(sampled.layers)
        and all(set(frame.doses[s]) <= set(sampled.doses[s]) for s in audited["seed"].unique())
    )


def _weigh_cells(cells: pl.DataFrame) -> pl.DataFrame:
    """Add the `weight` of each trial in a cluster's effect: a mean over layers, seeds and doses."""
    return cells.with_columns(
        weight=1.0
        / pl.col("layer").n_unique()
        / pl.col("seed").n_unique().over("layer")
        / pl.len().over("seed", "layer")
        / pl.col("Total")
    )


def _correct_effect(
    cluster: dict[str, Any],
    cells: pl.DataFrame,
    trials: pl.DataFrame,
    frames: Mapping[str, Frame],
    item_fraction: float,
) -> dict[str, Any]:
    """Samples are pooled in proportion to their numbers of rated trials.

    If the study's `item_fraction` is above a sample's, that sample's frame has a random part of
    each cell's trials, which lowers their inclusion probability in proportion.
    """
    contrast = pl.col(cluster["favoured"]) - pl.col(cluster["other"])
    samples = []
    for name, frame in frames.items():
        audited = _weigh_cells(cells.filter(pl.col("seed").is_in(list(frame.doses))))
        cell_share = min(frame.item_fraction / item_fraction, 1)
        weights = audited.select("seed", "layer", "sigma", "rho", "weight")
        sample = trials.filter(sample=name).join(
            weights, weights.columns[:-1], how="left", maintain_order="left"
        )
        weight = pl.when(pl.col("category").is_not_null()).then("weight").fill_null(0)
        samples.append(
            sample.with_columns(
                weight=weight / cell_share * pl.col("is_rated").sum(),
                difference=pl.when("is_rated").then(contrast.fill_null(0)),
                frame_share=cell_share * audited["seed"].n_unique() / cells["seed"].n_unique(),
            )
        )
    if not samples:
        return {"rated": 0, "outcome": NOT_SAMPLED}
    pooled = pl.concat(samples)
    rated_count = len(pooled.filter("is_rated", pl.col("weight") > 0))
    if not rated_count:
        return {"rated": 0, "outcome": NOT_RATED}
    correction = estimate_correction(
        pooled["difference"].to_numpy(),
        pooled["weight"].to_numpy() / pooled["is_rated"].sum(),
        pooled.select(pl.struct("sample", "stratum").rank("dense")).to_series().to_numpy(),
        pooled["stratum_size"].to_numpy(),
        pooled["frame_share"].to_numpy(),
    )
    corrected, *limits = cluster["effect"] + np.array(correction)
    margins = np.hypot(np.array(limits) - corrected, _compute_seed_margin(cells, contrast))
    estimates = np.clip([corrected, *limits, *(corrected + margins * [-1, 1])], -1, 1)
    values = (None if np.isnan(value) else float(value) for value in estimates)
    return dict(zip(RESULT_SCHEMA, (*values, rated_count, CORRECTED), strict=True))


def _compute_seed_margin(cells: pl.DataFrame, contrast: pl.Expr) -> float:
    """Return the half-width of the automatic effect's 95% interval over seeds."""
    profiles = cells.group_by("seed", "layer", maintain_order=True).agg(effect=contrast.mean())
    effects = profiles.group_by("seed", maintain_order=True).agg(pl.col("effect").mean())
    sums = Sums.from_values(effects.select("effect").to_numpy(), axis=0)
    return float(compute_ci_half_width(sums.estimate()[1], sums.n)[0])
