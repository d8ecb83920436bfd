"""Stage 2.5: each discovery cluster's contrast over σ and ρ, in both cohorts."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from prism_assets.stages.layers.arrays import compute_contrast, get_layer_slice, to_long_table
from prism_assets.stages.layers.cells import Cells, split_cells_by_cohort
from prism_assets.stages.layers.clusters import CLUSTER_KEY, CLUSTER_SCHEMA
from prism_assets.stats.bootstrap import draw_bootstrap_weights
from prism_assets.stats.dose import (
    TERMS,
    Fit,
    Slope,
    compute_pearson_r,
    compute_severity,
    fit_curve,
    fit_mean_plane,
    fit_plane,
)
from prism_assets.stats.maps import Sums
from prism_assets.stats.profiles import compute_nanmean
from prism_assets.stats.tfce import Floats
from prism_resources.naming.categories import CONTRASTS

SLOPE_COLUMNS = [f"beta_{term}{part}" for term in TERMS for part in ("", "_ci_low", "_ci_high")]
FIT_COLUMNS = ["r2", "curve_r2", "curve_peak"]
VALIDATION_COLUMNS = [
    "heldout_r2",
    "heldout_curve_r2",
    "surface_r",
    "beta_sigma_ratio",
    "beta_rho_ratio",
]
PAPER_COLUMNS = [f"paper_{name}" for name in (*SLOPE_COLUMNS, "r2")]
SURFACE_COLUMNS = ["sigma", "rho", "severity", "mean", "se", "plane", "curve"]


class Surface(NamedTuple):
    """One cluster's contrast [seeds, doses] in one cohort, with its fits."""

    cohort: str
    values: Floats
    doses: Floats
    plane: Fit
    slopes: list[Slope]
    curve: Fit
    paper_metrics: list[float]  # the values of PAPER_COLUMNS


def build_dose_tables(
    summaries: pl.DataFrame, clusters: pl.DataFrame, bootstraps: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the fits (a row per cluster and cohort) and the surfaces (a row per dose of each)."""
    cohorts = [
        (cells, draw_bootstrap_weights(len(cells.seeds), bootstraps))
        for cells in split_cells_by_cohort(summaries)
    ]
    fit_rows, surface_tables = [], [_build_schema(SURFACE_COLUMNS).to_frame()]
    for cluster in clusters.filter(cohort="discovery").select(CLUSTER_KEY).iter_rows(named=True):
        discovery, *other_cohorts = _fit_surfaces(cluster, cohorts)
        for surface in (discovery, *other_cohorts):
            labels = {"cohort": surface.cohort} | cluster
            validation_metrics = (
                [np.nan] * len(VALIDATION_COLUMNS)
                if surface is discovery
                else _compute_validation_metrics(discovery, surface)
            )
            metrics = [*_compute_fit_metrics(surface), *validation_metrics]
            paper_fit = ["-".join(_get_paper_contrast(cluster)), *surface.paper_metrics]
            fit_rows.append((*labels.values(), *np.ravel(surface.slopes), *metrics, *paper_fit))
            surface_tables.append(_build_surface_table(labels, surface))
    schema = _build_schema(SLOPE_COLUMNS + FIT_COLUMNS + VALIDATION_COLUMNS)
    paper_schema = {"paper_contrast": pl.String} | dict.fromkeys(PAPER_COLUMNS, pl.Float64)
    fits = pl.DataFrame(fit_rows, schema={**schema, **paper_schema}, orient="row").fill_nan(None)
    sign_matches = (pl.col("beta_sigma") > 0).alias("sigma_sign_matches")
    return fits.select(*schema, sign_matches, *paper_schema), pl.concat(surface_tables)


def _get_paper_contrast(cluster: dict[str, Any]) -> tuple[str, str]:
    """Return the cluster's errors in the order in which the paper subtracts them."""
    pair = cluster["favoured"], cluster["other"]
    return pair if pair in CONTRASTS else pair[::-1]


def _build_schema(float_columns: list[str]) -> pl.Schema:
    labels = [(name, CLUSTER_SCHEMA[name]) for name in ("cohort", *CLUSTER_KEY)]
    return pl.Schema([*labels, *((name, pl.Float64) for name in float_columns)])


def _fit_surfaces(
    cluster: dict[str, Any], cohorts: list[tuple[Cells, Floats]]
) -> Iterator[Surface]:
    for cells, weights in cohorts:
        shares = cells.shares[:, :, get_layer_slice(cells.layers, cluster["start"], cluster["end"])]
        values = compute_nanmean(
            compute_contrast(shares, cluster["favoured"], cluster["other"]), axis=1
        )
        if (has_data := ~np.isnan(values).all(axis=0)).any():
            values, doses = values[:, has_data], cells.doses[has_data]
            plane, slopes = fit_plane(values, doses, weights)
            sign = 1 if _get_paper_contrast(cluster)[0] == cluster["favoured"] else -1
            paper_slopes, paper_r2 = fit_mean_plane(sign * values, doses, weights)
            paper_metrics = [*np.ravel(paper_slopes), paper_r2]
            curve = fit_curve(values, doses)
            yield Surface(cells.cohort, values, doses, plane, slopes, curve, paper_metrics)


def _compute_fit_metrics(surface: Surface) -> list[float]:
    """Return the values of FIT_COLUMNS."""
    peak = compute_severity(*surface.doses.T)[surface.curve.predict(surface.doses).argmax()]
    fits = (surface.plane, surface.curve)
    return [*(fit.compute_r2(surface.values, surface.doses) for fit in fits), peak]


def _compute_validation_metrics(discovery: Surface, validation: Surface) -> list[float]:
    """Return the values of VALIDATION_COLUMNS: held-out R², and the cohorts' agreement."""
    fits = (discovery.plane, discovery.curve)
    held_out = [fit.compute_r2(validation.values, validation.doses) for fit in fits]
    discovery_indices, validation_indices = np.nonzero(
        (discovery.doses[:, None] == validation.doses).all(axis=-1)
    )
    surface_r = compute_pearson_r(
        compute_nanmean(discovery.values, 0)[discovery_indices],
        compute_nanmean(validation.values, 0)[validation_indices],
    )
    pairs = zip(discovery.slopes[:2], validation.slopes[:2], strict=True)
    ratios = [v.estimate / d.estimate if d.estimate else np.nan for d, v in pairs]
    return [*held_out, surface_r, *ratios]


def _build_surface_table(labels: dict[str, Any], surface: Surface) -> pl.DataFrame:
    mean, se, _ = Sums.from_values(surface.values, axis=0).estimate()
    doses = {
        "sigma": surface.doses[:, 0],
        "rho": surface.doses[:, 1],
        "severity": compute_severity(*surface.doses.T),
    }
    fitted = {
        "plane": surface.plane.predict(surface.doses),
        "curve": surface.curve.predict(surface.doses),
    }
    return to_long_table([pl.DataFrame([labels]), doses], mean=mean, se=se, **fitted)
