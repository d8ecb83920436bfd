"""What the cluster test could have missed: small effects, and those in nearly every layer."""

import polars as pl

from prism_assets.stats.clusters import BAND_WIDTH, MIN_SEEDS, compute_detectable_t


def compute_detectable_effects(maps: pl.DataFrame, swap_null: pl.DataFrame) -> dict[str, float]:
    """Return the height of a band that would just pass, by confirmatory contrast that varies."""
    maps = maps.filter("confirmatory", cohort="discovery")
    family = swap_null.filter(cohort="discovery", test="centred").join(maps, ["a", "b"], "semi")
    null = family.group_by("arrangement").agg(pl.col("max_tfce").max())["max_tfce"].to_numpy()
    t = compute_detectable_t(null, BAND_WIDTH)
    varying = maps.filter(pl.col("se") > 0).group_by("a", "b", maintain_order=True)
    return {f"{a} − {b}": t * se for a, b, se in varying.agg(pl.col("se").median()).rows()}


def describe_widespread_differences(network_differences: pl.DataFrame) -> list[str]:
    rows = network_differences.filter("network_wide", "confirmatory", cohort="discovery")
    return [
        "{favoured} > {other} in {layers} of the {tested} lesioned layers: too widespread to "
        "localize.".format(**row)
        for row in rows.iter_rows(named=True)
    ]


def has_enough_seeds(maps: pl.DataFrame) -> bool:
    return bool((maps.filter(cohort="discovery")["seeds"] >= MIN_SEEDS).any())
