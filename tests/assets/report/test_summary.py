"""How the first screen names layers and groups clusters."""

import polars as pl
import pytest

from prism_assets.plotting.formatting import format_layers
from prism_assets.stages.layers.bands import group_into_bands


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ([5], "5"),
        (range(30), "0–29"),
        ([10, 13], "10 and 13"),
        ([0, 1, 2, 7, 9, 10], "0–2, 7 and 9–10"),
        (range(0, 40, 2), "0–38 in steps of 2"),
    ],
)
def test_layers_are_named_exactly(layers, expected):
    assert format_layers(layers) == expected


def test_a_band_is_the_overlapping_clusters_of_one_error_and_family():
    rows = [
        ("Phonemic", 20, 22, True),
        ("NoResponse", 0, 9, True),
        ("NoResponse", 8, 12, True),
        ("NoResponse", 2, 3, True),
        ("NoResponse", 13, 14, True),
        ("Phonemic", 21, 22, False),
        ("Mixed", 21, 22, True),
    ]
    ranked = pl.DataFrame(rows, ["favoured", "start", "end", "confirmatory"], orient="row")
    bands = group_into_bands(ranked.with_columns(rule=pl.lit("calibrated")))
    assert [[cluster["rank"] for cluster in band] for band in bands] == [
        [0],
        [1, 2, 3],
        [4],
        [5],
        [6],
    ]
