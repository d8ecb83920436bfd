from hypothesis import given
from hypothesis import strategies as st

from prism_resources.model.trial import (
    Cell,
    split_into_batches,
)


@given(st.integers(1, 12), st.integers(1, 5), st.integers(1, 200))
def test_batches_cover_each_cell_once_and_never_split_a_layer(layer_count, sigma_count, item_count):
    cells = [
        Cell(0, layer, sigma, 1.0) for layer in range(layer_count) for sigma in range(sigma_count)
    ]
    batches = list(split_into_batches(cells, item_count))
    assert sorted(cell for batch in batches for cell in batch) == cells
    assert sum(len({cell.layer for cell in batch}) for batch in batches) == layer_count
