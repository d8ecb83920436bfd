"""Error profiles of patients and of conditions, as shares of the same categories."""

from collections.abc import Iterable

import polars as pl

from prism_assets.stages.cortex.cohorts import label_simulated
from prism_assets.stages.layers.cells import CELL_KEY_COLUMNS
from prism_assets.stats.dose import compute_severity
from prism_assets.stats.tfce import Floats
from prism_resources.errors import PrismError
from prism_resources.naming.categories import ERRORS, KINDS
from prism_resources.naming.text import normalize_spelling
from prism_resources.patients.ids import normalize_patient_id
from prism_resources.patients.schemes import PNT, Scheme, find_scheme

CONDITION_KEY = ["layer", "sigma", "rho"]
MIN_SHARED_ITEMS = 10
# The values of the column `matched_on`.
SHARED_ITEMS = "the model's items"
ALL_ITEMS = "the whole test"
TOO_FEW_SHARED_ITEMS = "the whole test: few shared items"


def get_scheme(profiles: pl.DataFrame) -> Scheme:
    """Return the scheme of patients' scores or profiles."""
    return find_scheme(profiles) or Scheme()


def build_patient_profiles(
    patients: pl.DataFrame, trials: pl.DataFrame | None = None, targets: Iterable[str] = ()
) -> pl.DataFrame:
    """Return patient, scheme, its kinds (shares that sum to 1), items, matched_on and volume.

    A patient with `trials` for at least MIN_SHARED_ITEMS of the model's `targets` is scored on
    those alone. Responses outside the scheme's kinds are excluded, as they are for the model.
    """
    scheme = get_scheme(patients)
    total = pl.sum_horizontal(scheme.kinds)
    table = patients.filter(total > 0).select(
        "patient",
        pl.lit(scheme.name).alias("scheme"),
        pl.col(scheme.kinds) / total,
        items=(pl.col("items") * total.clip(upper_bound=1)).round().cast(pl.Int64),
        matched_on=pl.lit(ALL_ITEMS if trials is None else TOO_FEW_SHARED_ITEMS),
        volume=pl.col("volume").cast(pl.Float64),
    )
    table = label_simulated(table, patients)
    if trials is None:
        return table
    shared_profiles = (
        trials.filter(pl.col("target").is_in({normalize_spelling(target) for target in targets}))
        .with_columns(kind=scheme.map_categories(pl.col("category")))
        .drop_nulls("kind")
        .group_by("key")
        .agg(
            *((pl.col("kind") == kind).mean().alias(kind) for kind in scheme.kinds),
            items=pl.len().cast(pl.Int64),
            target_count=pl.col("target").n_unique(),
        )
        .filter(pl.col("target_count") >= MIN_SHARED_ITEMS)
        .with_columns(matched_on=pl.lit(SHARED_ITEMS))
    )
    keyed = table.with_columns(key=normalize_patient_id(pl.col("patient")))
    return keyed.update(shared_profiles, on="key").drop("key")


def separates_nonwords(summaries: pl.DataFrame) -> bool:
    """Return whether `summaries` has Formal and Nonword. Imported ones may have only their sum."""
    scored = summaries.filter(pl.col("Total") > 0)
    return not any(scored[name].has_nulls() for name in ERRORS["Phonemic"])


def build_cell_profiles(
    summaries: pl.DataFrame, scheme: Scheme | None = None, categories: Iterable[str] = ()
) -> pl.DataFrame:
    """Return each scored cell's shares of the kinds of `scheme`, and its trials of those kinds.

    The shares of `categories`, such as Formal, are returned too. If `summaries` holds proportions,
    the smallest non-zero share is taken to be one trial.
    """
    scheme = scheme or Scheme()
    total = pl.sum_horizontal(KINDS)
    has_counts = pl.all_horizontal((pl.col(KINDS) % 1 == 0).all())
    min_share = pl.min_horizontal((pl.col(KINDS).replace(0, None) / total).min())
    trial_weight = pl.when(has_counts).then(1).otherwise(1 / min_share.clip(1e-4) / total)
    table = summaries.filter(pl.col("Total") > 0, total > 0).with_columns(weight=trial_weight)
    if scheme.name != PNT:  # the summaries' own kinds are the PNT's
        if not separates_nonwords(summaries):
            raise PrismError(
                f"summaries: the patients' {scheme.name} scheme needs the model's Formal and "
                "Nonword counts, and the summaries have only their sum, Phonemic. Add both."
            )
        table = table.with_columns(scheme.sum_categories())
    scheme_total = pl.sum_horizontal(scheme.kinds)
    key_columns = CELL_KEY_COLUMNS | {"layer": CELL_KEY_COLUMNS["layer"].cast(pl.Int64)}
    return table.filter(scheme_total > 0).select(
        pl.col(*scheme.kinds, *categories) / scheme_total,
        **key_columns,
        trials=scheme_total * pl.col("weight"),
    )


def build_condition_profiles(cells: pl.DataFrame) -> pl.DataFrame:
    """Return each condition's shares and trials, pooled over seeds, by ascending severity."""
    trials = pl.col("trials")
    table = cells.group_by(CONDITION_KEY).agg(
        (pl.col(list_kinds(cells)) * trials).sum() / trials.sum(), trials.sum()
    )
    return table.sort(compute_severity(pl.col("sigma"), pl.col("rho")), *CONDITION_KEY)


def list_kinds(profiles: pl.DataFrame) -> list[str]:
    return [kind for kind in KINDS if kind in profiles.columns]


def get_share_array(profiles: pl.DataFrame) -> Floats:
    """Return the shares of `profiles`, with shape [rows, kinds]."""
    return profiles.select(list_kinds(profiles)).to_numpy()
