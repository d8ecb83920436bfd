from hypothesis import given
from hypothesis import strategies as st

from prism_resources.model.engine.batching import split_evenly


@given(st.integers(1, 50), st.integers(0, 60))
def test_split_evenly_keeps_the_order_and_balances_the_sizes(count, max_size):
    parts = split_evenly(range(count), max_size)
    sizes = [len(part) for part in parts]
    assert [value for part in parts for value in part] == list(range(count))
    assert max(sizes) <= max(max_size, 1)
    assert max(sizes) - min(sizes) <= 1
