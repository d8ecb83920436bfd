import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from mne.stats import permutation_cluster_1samp_test
from scipy import ndimage

from prism_assets.stats.maps import layer_map
from prism_assets.stats.tfce import compute_tfce, compute_volume_tfce

# Multiples of 0.25 fall exactly on thresholds when the cap is reached, and tie with each other.
T_VALUES = st.floats(-50, 50).filter(lambda t: abs(t) > 1e-6) | st.sampled_from(
    [0, 0.25, 2, 25, 50, -50]
)
MAPS = st.lists(T_VALUES, min_size=1, max_size=40).map(lambda t: np.array(t, dtype=float))


def compute_reference_tfce(t):
    """Apply the definition threshold by threshold, in any number of dimensions."""
    total = np.zeros(t.shape)
    for sign in (1, -1):
        maximum = (sign * t).max()
        for h in np.linspace(maximum / 200, maximum, 200) if maximum > 0 else []:
            labels, _ = ndimage.label(sign * t >= h * (1 - 1e-12))
            extent = np.bincount(labels.ravel())[labels] * (labels > 0)
            total += sign * extent**0.5 * h**2 * maximum / 200
    return total


@given(MAPS)
def test_equals_the_definition(t):
    np.testing.assert_allclose(compute_tfce(t), compute_reference_tfce(t), rtol=1e-12, atol=1e-9)


def test_extent_counts_along_one_axis():
    wide, narrow = compute_tfce(np.array([3.0, 3, 3, 3, 0, 3]))[[0, 5]]
    assert wide == pytest.approx(2 * narrow)


@given(MAPS)
def test_the_sign_is_preserved(t):
    assert np.array_equal(compute_tfce(-t), -compute_tfce(t))
    assert np.sign(compute_tfce(t)[abs(t).argmax()]) == np.sign(t[abs(t).argmax()])


def test_small_statistics_scale_like_large_ones():
    t = np.random.default_rng(0).normal(size=30)
    np.testing.assert_allclose(compute_tfce(t * 1e-4), compute_tfce(t) * 1e-12, rtol=1e-9)


def test_maps_in_a_stack_do_not_affect_each_other():
    stack = np.random.default_rng(0).normal(size=(2, 3, 10)) * [[1], [10], [0]]
    assert np.array_equal(compute_tfce(stack), np.apply_along_axis(compute_tfce, -1, stack))


@pytest.mark.parametrize("seed", range(5))
def test_agrees_with_mne(seed):
    profiles = np.random.default_rng(seed).normal(size=(12, 40)) + np.sin(np.arange(40) / 4)
    actual = layer_map(profiles)
    for sign in (1, -1):
        step = (sign * actual.t).max() / 200 * (1 - 1e-12)  # MNE counts t > h, and stops short of t
        expected, *_ = permutation_cluster_1samp_test(
            sign * profiles, {"start": step, "step": step}, 2, tail=1, verbose="error"
        )
        np.testing.assert_allclose((sign * actual.tfce).clip(0), expected.clip(0), atol=1e-9)


@given(arrays(float, array_shapes(min_dims=3, max_dims=3, max_side=4), elements=T_VALUES))
def test_the_volume_equals_the_definition(t):
    np.testing.assert_allclose(
        compute_volume_tfce(t), compute_reference_tfce(t), rtol=1e-12, atol=1e-9
    )


def test_voxels_that_share_only_an_edge_are_not_neighbours():
    assert compute_volume_tfce(np.eye(2)[None])[0, 0, 0] == pytest.approx(
        compute_tfce(np.ones(1))[0]
    )


def test_a_long_axis_equals_the_definition():
    t = np.random.default_rng(0).normal(8, 1, size=600)
    np.testing.assert_allclose(compute_tfce(t), compute_reference_tfce(t), rtol=1e-9)
