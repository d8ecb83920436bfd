"""Permutation nulls of the largest TFCE, from profiles [contrasts, seeds, layers].

Arrangement 0 of every null is the observed one. If there are at most `permutation_count`
arrangements, all are enumerated. The random streams are fixed, so a null is reproducible.
"""

from collections.abc import Iterator
from itertools import islice, permutations, product
from math import factorial, prod

import numpy as np
from scipy.sparse import csr_array

from prism_assets.stats.maps import LayerMap, Sums
from prism_assets.stats.tfce import TOLERANCE, Floats

BLOCK_SIZE = 1024  # arrangements per block, which bounds memory
MAX_BLOCK_ELEMENTS = 2**22
LABEL_SWAP_RANDOM_SEED = 0
LAYER_ORDER_RANDOM_SEED = 1


def generate_label_swaps(seed_count: int, permutation_count: int) -> Iterator[Floats]:
    """Yield blocks of signs [arrangements, seeds]."""
    if 2**seed_count <= permutation_count:
        arrangements = np.array(list(product([1.0, -1.0], repeat=seed_count)))
        yield from np.split(arrangements, range(BLOCK_SIZE, len(arrangements), BLOCK_SIZE))
        return
    rng = np.random.default_rng(LABEL_SWAP_RANDOM_SEED)
    for start in range(0, permutation_count + 1, BLOCK_SIZE):
        block_size = min(BLOCK_SIZE, permutation_count + 1 - start)
        signs = rng.choice(np.array([1.0, -1.0]), size=(block_size, seed_count))
        signs[: start == 0] = 1
        yield signs


def compute_label_swap_null(profiles: Floats, permutation_count: int) -> Floats:
    """Return the largest |TFCE| over layers, [contrasts, arrangements]. Contrasts share swaps."""
    contrasts = [
        (np.nan_to_num(contrast), Sums.from_values(contrast, axis=0)) for contrast in profiles
    ]
    blocks = [
        [
            abs(LayerMap.from_sums(sums._replace(total=signs @ filled)).tfce).max(axis=-1)
            for filled, sums in contrasts
        ]
        for signs in generate_label_swaps(profiles.shape[1], permutation_count)
    ]
    return np.concatenate(blocks, axis=1)


def generate_layer_orders(present: np.ndarray, permutation_count: int) -> Iterator[np.ndarray]:
    """Yield blocks [arrangements, seeds, layers] of the source index of each layer.

    Each seed is permuted only among its layers in `present` [seeds, layers], so gaps do not move.
    """
    layers_by_seed = [np.flatnonzero(layers) for layers in present]
    block_size = max(min(BLOCK_SIZE, MAX_BLOCK_ELEMENTS // present.size), 1)

    def build_identity_orders(order_count: int) -> np.ndarray:
        return np.tile(np.arange(present.shape[1]), (order_count, len(present), 1))

    order_counts = (min(factorial(len(layers)), permutation_count + 1) for layers in layers_by_seed)
    if prod(order_counts) <= permutation_count:
        arrangements = product(*(permutations(layers.tolist()) for layers in layers_by_seed))
        while block := list(islice(arrangements, block_size)):
            orders = build_identity_orders(len(block))
            orders[:, present] = [sum(arrangement, ()) for arrangement in block]
            yield orders
        return
    rng = np.random.default_rng(LAYER_ORDER_RANDOM_SEED)
    for start in range(0, permutation_count + 1, block_size):
        orders = build_identity_orders(min(block_size, permutation_count + 1 - start))
        shuffled = orders[int(start == 0) :]
        for seed, layers in enumerate(layers_by_seed):
            shuffled[:, seed, layers] = rng.permuted(shuffled[:, seed, layers], axis=-1)
        yield orders


def compute_layer_order_null(profiles: Floats, permutation_count: int) -> Floats:
    """Return the largest TFCE of each sign, [contrasts, (positive, negative), arrangements].

    All contrasts must lack the same layers, and all use the same permutations.
    """
    contrast_count, seed_count, layer_count = profiles.shape
    present = ~np.isnan(profiles[0])
    filled = np.nan_to_num(profiles).reshape(contrast_count, -1)
    terms = np.ascontiguousarray(np.concatenate([filled, filled**2]).T)
    blocks = []
    for orders in generate_layer_orders(present, permutation_count):
        # One row per arrangement and layer index, which selects one layer of each seed.
        column_indices = (orders.transpose(0, 2, 1) + layer_count * np.arange(seed_count)).ravel()
        row_pointers = np.arange(0, len(column_indices) + 1, seed_count)
        shape = len(row_pointers) - 1, len(terms)
        selector = csr_array((np.ones(len(column_indices)), column_indices, row_pointers), shape)
        summed = selector @ terms
        totals, squares = np.ascontiguousarray(summed.T).reshape(2, contrast_count, -1, layer_count)
        maps = (
            LayerMap.from_sums(Sums(total, square, present.sum(axis=0))).tfce
            for total, square in zip(totals, squares, strict=True)
        )
        blocks.append([(tfce.max(axis=-1), -tfce.min(axis=-1)) for tfce in maps])
    return np.concatenate(blocks, axis=-1).clip(0) + 0.0


def compute_p_values(observed: Floats, null: Floats) -> Floats:
    """Return the proportion of `null` [arrangements] at or above each `observed` value.

    The null includes the observed arrangement, so p is never 0.
    """
    count_below = np.searchsorted(np.sort(null), observed * (1 - TOLERANCE))
    return (len(null) - count_below) / len(null)


def compute_family_p(tfce: Floats, null: Floats, confirmatory: np.ndarray) -> Floats:
    """Return p [contrasts, layers] against the maximum over layers and the contrast's family.

    `null` is [contrasts, arrangements]. The contrasts in the mask `confirmatory` are one family.
    The others are corrected over all contrasts.
    """
    p = compute_p_values(abs(tfce), null.max(axis=0))
    p[confirmatory] = compute_p_values(
        abs(tfce[confirmatory]), null[confirmatory].max(axis=0, initial=0)
    )
    return p
