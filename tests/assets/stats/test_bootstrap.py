import numpy as np
import pytest

from prism_assets.stats.bootstrap import compute_percentile_interval


@pytest.mark.parametrize("resample_count", [1, 2, 21, 41, 50, 1000])
def test_intervals_equal_numpys_bit_for_bit_and_skip_nan(resample_count):
    rng = np.random.default_rng(0)
    estimates = rng.normal(size=(4, 50, resample_count))
    estimates[1:, :, 1:][rng.random((3, 50, resample_count - 1)) < 0.3] = np.nan
    expected = np.nanpercentile(estimates, [2.5, 97.5], axis=-1)
    assert np.array_equal(compute_percentile_interval(estimates), expected)


def test_a_row_with_no_estimate_gives_nan():
    bounds = compute_percentile_interval(np.array([[1.0, 1.0], [np.nan, np.nan]]))
    np.testing.assert_array_equal(bounds, [[1, np.nan], [1, np.nan]])
    np.testing.assert_array_equal(compute_percentile_interval(np.empty(0)), [np.nan, np.nan])
