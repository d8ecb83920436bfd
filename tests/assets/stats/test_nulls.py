from itertools import permutations, product

import numpy as np
import pytest

from prism_assets.stats.maps import layer_map
from prism_assets.stats.nulls import (
    compute_family_p,
    compute_label_swap_null,
    compute_layer_order_null,
    compute_p_values,
    generate_label_swaps,
    generate_layer_orders,
)


def draw_noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def test_few_seeds_have_every_swap_enumerated():
    profiles = draw_noise(2, 5, 8)
    profiles[0, 1, 3] = np.nan
    maps = [layer_map(profiles * np.array(s)[:, None]) for s in product([1, -1], repeat=5)]
    expected = np.array([abs(swapped.tfce).max(axis=-1) for swapped in maps]).T
    np.testing.assert_allclose(compute_label_swap_null(profiles, 1000), expected, rtol=1e-9)


def test_few_layers_have_every_order_enumerated():
    profiles = draw_noise(2, 3, 3)
    expected = []
    for orders in product(permutations(range(3)), repeat=3):
        tfce = layer_map(np.take_along_axis(profiles, np.array([orders]), axis=-1)).tfce
        expected.append(np.stack([tfce.max(axis=-1), -tfce.min(axis=-1)], axis=-1).clip(0))
    np.testing.assert_allclose(
        compute_layer_order_null(profiles, 1000), np.stack(expected, axis=-1)
    )


@pytest.mark.parametrize("permutation_count", [100, 1024, 2500])
def test_the_observed_map_is_computed_like_its_null_and_comes_first(permutation_count):
    profiles = draw_noise(2, 30, 12) + 0.2
    profiles[:, :4, 5] = np.nan
    tfce = layer_map(profiles).tfce
    swaps, orders = (
        compute_label_swap_null(profiles, permutation_count),
        compute_layer_order_null(profiles, permutation_count),
    )
    assert swaps.shape[-1] == orders.shape[-1] == permutation_count + 1
    np.testing.assert_allclose(swaps[:, 0], abs(tfce).max(axis=-1))
    np.testing.assert_allclose(orders[:, 0, 0], tfce.max(axis=-1))
    assert (np.vstack(list(generate_label_swaps(30, permutation_count))) == 1).all(
        axis=1
    ).sum() == 1


def test_shuffles_are_uniform_and_do_not_move_a_seeds_gaps():
    present = np.ones((8, 4), bool)
    present[0, 1] = False
    orders = np.concatenate(list(generate_layer_orders(present, 3000)))
    assert (np.sort(orders, axis=-1) == np.arange(4)).all()
    assert (orders[:, 0, 1] == 1).all()
    assert np.bincount(orders[:, 0, 0]) / 3001 == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3], abs=0.03)


@pytest.mark.parametrize(("seed_count", "min_p"), [(40, 1 / 1001), (6, 2 / 64)])
def test_p_is_never_zero(seed_count, min_p):
    profiles = draw_noise(1, seed_count, 10) + 5
    p = compute_p_values(abs(layer_map(profiles).tfce), compute_label_swap_null(profiles, 1000)[0])
    assert p.min() == min_p


@pytest.mark.parametrize("constant", [0, np.nan])
def test_one_constant_layer_changes_no_other_p(constant):
    profiles = draw_noise(1, 20, 10) + 0.5
    padded = np.pad(profiles, ((0, 0), (0, 0), (0, 1)), constant_values=constant)
    before, after = (
        compute_p_values(abs(layer_map(values).tfce[0]), compute_label_swap_null(values, 500)[0])
        for values in (profiles, padded)
    )
    assert after.tolist() == [*before, 1]
    assert before.min() < 0.05


def test_confirmatory_contrasts_are_corrected_only_within_their_family():
    null = np.array([[5.0, 1, 1, 1], [5, 1, 1, 1], [0, 9, 9, 0]])
    p = compute_family_p(np.array([[5.0], [-5], [0]]), null, np.array([True, False, False]))
    assert p.ravel().tolist() == [0.25, 0.75, 1]
