import pytest

from prism_assets.stats.pilot import CANDIDATE_SIGMAS, bracket_accuracy, find_dose_range


def test_the_search_alternates_directions_and_stops_at_each_bound():
    accuracies = {1: 1.0, 2: 0.9, 3: 0.7, 4: 0.5, 5: 0.1, 6: 0.0}
    measured = bracket_accuracy(accuracies.get, list(accuracies), 3, 0.1, 0.9)
    assert list(measured.items()) == [(4, 0.5), (3, 0.7), (5, 0.1), (2, 0.9)]


@pytest.mark.parametrize(("threshold", "expected"), [(0.12, (0.1, 0.14)), (2, (1.6, 2.3))])
def test_the_range_is_trimmed_to_the_last_harmless_and_first_fatal_dose(threshold, expected):
    dose_range = find_dose_range(lambda sigma: float(sigma < threshold))
    assert (dose_range.harmless, dose_range.fatal) == tuple(dose_range.accuracy) == expected


def test_the_search_ends_if_no_dose_reaches_a_bound():
    dose_range = find_dose_range(lambda _: 0.5)
    assert tuple(dose_range.accuracy) == CANDIDATE_SIGMAS
    assert dose_range.harmless is dose_range.fatal is None
