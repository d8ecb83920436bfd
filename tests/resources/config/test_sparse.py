from collections import Counter
from itertools import product

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from prism_resources.config.sparse import assign_doses, check_share_count

sizes = st.integers(1, 12)


@given(sizes, sizes, st.integers(1, 6), st.integers(0, 1), st.integers(0, 50))
def test_a_square_covers_the_grid_once_in_even_shares(sigmas, rhos, shares, cohort, square):
    assume(check_share_count(sigmas, rhos, shares) is None)
    assignments = [
        assign_doses(square * shares + n, cohort, sigmas, rhos, shares) for n in range(shares)
    ]
    assert sorted(index for subset in assignments for index in subset) == list(
        product(range(sigmas), range(rhos))
    )
    for subset in assignments:
        assert len(subset) == sigmas * rhos // shares
        for axis, size in enumerate((sigmas, rhos)):
            uses = Counter(index[axis] for index in subset)
            assert np.ptp([uses[value] for value in range(size)]) <= 1


def test_squares_and_cohorts_are_dealt_afresh_and_off_the_diagonal():
    assignments = [
        assign_doses(position, cohort, 10, 10, 10) for position in range(40) for cohort in (0, 1)
    ]
    assert len(set(map(tuple, assignments))) == 80
    assert np.mean([np.corrcoef(np.transpose(subset))[0, 1] ** 2 for subset in assignments]) < 0.15


def test_the_deal_never_changes():
    """Saved sweeps rest on it."""
    assert assign_doses(7, 1, 5, 5, 5) == [(0, 3), (1, 2), (2, 1), (3, 0), (4, 4)]


def test_uneven_shares_are_refused_with_the_values_that_suit():
    assert check_share_count(10, 10, 4).endswith("Choose from: 1, 2, 5, 10.")
    assert check_share_count(3, 2, 0).endswith("Choose from: 1, 2, 3.")
