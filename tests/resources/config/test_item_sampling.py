from collections import Counter
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from prism_resources.config.item_sampling import assign_offsets, sample_items


def list_doses(count):
    return [(index / 10, 1.0) for index in range(count)]


def deal_items(seed, dose_count, item_count, items_per_cell, recorded=None):
    offsets = assign_offsets(seed, list_doses(dose_count), item_count, recorded or {})
    return sample_items(seed, list(map(str, range(item_count))), offsets, items_per_cell)


def compute_count_range(deal, item_count):
    counts = Counter(index for indices in deal.values() for index in indices)
    return max(counts.values()) - min(counts[index] for index in range(item_count))


SEEDS, SIZES = st.integers(0, 999), st.integers(1, 40)


@given(SEEDS, SIZES, SIZES, SIZES)
def test_a_deal_is_even_and_nested(seed, dose_count, item_count, items_per_cell):
    deal, larger = (deal_items(seed, dose_count, item_count, items_per_cell + n) for n in (0, 1))
    assert sorted(deal) == list_doses(dose_count)
    assert {len(set(indices)) for indices in deal.values()} == {min(items_per_cell, item_count)}
    assert compute_count_range(deal, item_count) <= 1
    assert all(set(deal[dose]) <= set(larger[dose]) for dose in deal)


@given(SEEDS, SIZES, SIZES, SIZES, SIZES)
def test_a_wider_grid_changes_no_dose(seed, dose_count, added_count, item_count, items_per_cell):
    recorded = assign_offsets(seed, list_doses(dose_count), item_count, {})
    wider = deal_items(seed, dose_count + added_count, item_count, items_per_cell, recorded)
    assert deal_items(seed, dose_count, item_count, items_per_cell).items() <= wider.items()
    assert compute_count_range(wider, item_count) <= 2


def test_over_seeds_a_dose_gets_every_item_equally_often():
    counts = Counter(i for seed in range(1000) for i in deal_items(seed, 3, 10, 2)[0.1, 1.0])
    assert len(counts) == 10
    assert all(abs(count - 200) < 50 for count in counts.values())  # 4 standard deviations


def test_consecutive_doses_share_items():
    deal = deal_items(0, 100, 158, 4)
    assert all(len(set(first) & set(second)) >= 2 for first, second in pairwise(deal.values()))


def test_the_deal_is_pinned_and_ignores_the_order_of_items():
    offsets = assign_offsets(7, list_doses(3), 6, {})
    for items in ("abcdef", "fdbeca"):
        deal = sample_items(7, items, offsets, 2)
        names = ["".join(sorted(items[i] for i in deal[dose])) for dose in list_doses(3)]
        assert names == ["ad", "ce", "bf"]
