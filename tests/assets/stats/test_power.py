"""The planner's variances and power, against simulated trials."""

import numpy as np
import polars as pl
import pytest

from benchmarks.power import Case, build_model, measure_power, respond_at_random
from prism_assets.stages.layers.power import estimate_variances, recommend_design
from prism_assets.stats import power
from prism_assets.stats.power import PowerModel, Variances


def test_both_variances_are_recovered_apart_from_differences_between_layers():
    rng = np.random.default_rng(0)
    rates = np.array([0.1, 0.4])[:, None] + rng.choice([-0.1, 0.1], (2, 4000))
    is_error = rng.random((4, *rates.shape)) < rates
    _, layer, seed = np.indices(is_error.shape).reshape(3, -1)
    category = np.where(is_error.ravel(), "Nonword", "Correct")
    scores = pl.DataFrame({"seed": seed, "layer": layer, "category": category})
    scores = scores.with_columns(sigma=1.0, rho=1.0)
    expected = (0.1**2, np.mean(rates * (1 - rates)))
    assert estimate_variances(scores, "Semantic-Phonemic", 158) == pytest.approx(
        expected, abs=0.004
    )


def test_the_recommended_design_has_its_predicted_power_in_simulated_trials(monkeypatch):
    monkeypatch.setattr(power, "STUDY_COUNT", 120)
    case, rng = Case(respond_at_random, 20, 8, 4, 24), np.random.default_rng(0)
    design = recommend_design(build_model(case, rng), 24, 24)
    assert 0.9 <= design.power < 0.99
    assert measure_power(case, design, 120, rng, 199) == pytest.approx(design.power, abs=0.1)


def test_more_lesion_variance_moves_trials_from_items_to_seeds(monkeypatch):
    monkeypatch.setattr(power, "STUDY_COUNT", 20)
    low, high = (
        recommend_design(PowerModel(0.15, Variances(lesion, 0.08), 8, 2, 1), 100, 100)
        for lesion in (0, 0.08)
    )
    assert high.seed_count > low.seed_count
    assert high.item_count < low.item_count
