import numpy as np
import polars as pl
import pytest

from benchmarks.simulate import simulate_summaries
from prism_assets.stages.layers import maps
from prism_assets.stages.layers.clusters import build_cluster_table
from prism_assets.stages.layers.dose import build_dose_tables
from prism_assets.stages.layers.gaps import describe_gaps
from prism_assets.stages.layers.profiles import build_profile_table, get_profile_array
from prism_resources.config.sparse import assign_doses
from prism_resources.config.study import Study


@pytest.fixture(scope="module")
def full_grid():
    return simulate_summaries(range(16), steps=4).with_columns(
        Phonemic=pl.col("Formal") + pl.col("Nonword"), Total=158, Cohort=pl.lit("discovery")
    )


def select_sparse_cells(summaries, shares):
    sigma, rho = (summaries[name].unique().sort() for name in ("NoiseStd", "Percent"))
    rows = [
        (seed, sigma[i], rho[j])
        for seed in summaries["Seed"].unique()
        for i, j in assign_doses(seed, 0, len(sigma), len(rho), shares)
    ]
    cell_keys = pl.DataFrame(rows, ["Seed", "NoiseStd", "Percent"], orient="row")
    return summaries.join(cell_keys, cell_keys.columns, "semi")


def test_a_share_is_not_reported_as_missing_cells(full_grid):
    sparse = select_sparse_cells(full_grid, 4)
    (line,) = describe_gaps(sparse)
    assert "sparse: each seed has 4 of the 16 doses, and each dose has 4 seeds" in line
    assert "1 cell of 2,560 is missing" in describe_gaps(sparse[1:])[1]
    assert describe_gaps(full_grid) == []
    assert "sparse" not in describe_gaps(sparse.filter(pl.col("Seed") < 15))[0]


def test_complete_squares_average_to_the_full_grid_by_both_summaries(full_grid):
    """Without noise, and with shares in which σ and ρ cannot be told apart."""
    noiseless = full_grid.filter(
        pl.col("NoiseStd") < 2, pl.col("Percent") <= 50, pl.col("Seed") < 6
    )
    noiseless = noiseless.with_columns(
        Semantic=pl.col("NoiseStd") ** 3 * pl.col("Percent") + pl.col("Layer")
    )
    expected = get_profile_array(build_profile_table(noiseless))[1].mean(axis=0)
    profiles = build_profile_table(select_sparse_cells(noiseless, 3))
    for method in ("average", "repeated measures"):
        np.testing.assert_allclose(get_profile_array(profiles, method)[1].mean(axis=0), expected)


def test_a_quarter_of_the_cells_gives_the_same_cluster_and_dose_slopes(full_grid):
    profiles = build_profile_table(sparse := select_sparse_cells(full_grid, 4))
    layer_maps = maps.build_map_table(
        profiles, maps.build_swap_null_table(profiles, 100), Study().get_confirmatory_mask()
    )
    clusters = build_cluster_table(
        layer_maps, maps.build_order_test_table(maps.build_order_null_table(profiles, 100))
    )
    planted = clusters.filter(rule="calibrated", favoured="Phonemic", other="Semantic")
    assert planted.select("start", "end").rows() == [(22, 31)]
    (sparse_fit, surface), (full_fit, _) = (
        build_dose_tables(summaries, planted, 200) for summaries in (sparse, full_grid)
    )
    for slope in ("beta_sigma", "beta_rho"):
        assert (
            0
            < sparse_fit[f"{slope}_ci_low"][0]
            < full_fit[slope][0]
            < sparse_fit[f"{slope}_ci_high"][0]
        )
    assert surface["se"].count() == 16
