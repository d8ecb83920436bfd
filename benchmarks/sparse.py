"""What a tenth of the cells finds, beside the full grid, on simulated studies.

    python -m benchmarks.sparse [--studies 200]

A study is one cohort of 40 seeds × 40 layers × 10 × 10 doses × 158 items. Errors rise with σ·√ρ,
and extra Phonemic errors lie on a ridge at middling doses. Clusters are by the calibrated rule.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from benchmarks.calibration import CONFIRMATORY, IN_BAND, LAYER_COUNT, PERMUTATIONS, PHONEMIC
from benchmarks.simulate import ITEM_COUNT, parse_study_count, print_shares
from prism_assets.stages.layers.arrays import compute_contrasts
from prism_assets.stats.clusters import find_clusters
from prism_assets.stats.maps import compute_ci_half_width, layer_map
from prism_assets.stats.tfce import Floats
from prism_resources.config.sparse import assign_doses

SEED_COUNT, STEP_COUNT = 40, 10
DOSE_STEPS = np.arange(1, STEP_COUNT + 1) / STEP_COUNT
SEVERITY = np.outer(2 * DOSE_STEPS, np.sqrt(DOSE_STEPS)).ravel()
ERROR_RATES = np.array([0.08, 0.07, 0.02, 0.06, 0.1, 0.2])
GRADED = np.exp(-0.5 * ((np.arange(LAYER_COUNT) - 26) / 4) ** 2)


def build_ridge(centre: Floats | float) -> Floats:
    """Return a Gaussian in severity [..., doses], with a mean of 1 over the grid."""
    bump = np.exp(-0.5 * ((SEVERITY - np.expand_dims(centre, -1)) / 0.25) ** 2)
    return bump / bump.mean(axis=-1, keepdims=True)


# Extra Phonemic errors [layers, doses].
BANDS = {
    f"{shape}, {size:.1%} of items": np.outer(
        size * np.asarray(profile, np.float64), build_ridge(0.8)
    )
    for size in (0.05, 0.02, 0.015, 0.01)
    for shape, profile in {"Sharp": IN_BAND, "Graded": GRADED}.items()
}
NO_BANDS = {
    "No ridge": np.zeros((LAYER_COUNT, len(SEVERITY))),
    "The same ridge in every layer": 0.05 * build_ridge(np.full(LAYER_COUNT, 0.8)),
    "A ridge that moves with depth, of the same mean": 0.05
    * build_ridge(np.linspace(0.5, 1, LAYER_COUNT)),
}


def compute_error_rates(extra_errors: Floats) -> Floats:
    """Return the expected error rates [layers, doses, errors]."""
    errors = np.tile(np.outer(np.tanh(SEVERITY), ERROR_RATES), (LAYER_COUNT, 1, 1))
    errors[..., PHONEMIC - 1] += extra_errors
    return errors


def draw_shares(rng: Generator, errors: Floats) -> Floats:
    """Draw shares [kinds, ...] from rates [..., errors]. Each lesion varies them by up to 40%."""
    lesion_rates = errors * rng.uniform(0.6, 1.4, errors.shape)
    shares = np.concatenate([1 - lesion_rates.sum(axis=-1, keepdims=True), lesion_rates], axis=-1)
    return np.moveaxis(rng.multinomial(ITEM_COUNT, shares), -1, 0) / ITEM_COUNT


def draw_dose_indices(rng: Generator) -> np.ndarray:
    """Return each seed's dose indices [seeds, doses / 10], from fresh Latin squares."""
    first_seed = STEP_COUNT * SEED_COUNT * int(rng.integers(10**9))
    grid_indices = [
        assign_doses(first_seed + seed, 0, STEP_COUNT, STEP_COUNT, STEP_COUNT)
        for seed in range(SEED_COUNT)
    ]
    return np.array(grid_indices) @ [STEP_COUNT, 1]


def evaluate_recovery(extra_errors: Floats, rng: Generator) -> list[bool]:
    cells = draw_shares(
        rng,
        np.broadcast_to(
            compute_error_rates(extra_errors),
            (SEED_COUNT, *compute_error_rates(extra_errors).shape),
        ),
    )
    sparse_cells = np.take_along_axis(cells, draw_dose_indices(rng)[None, :, None], axis=-1)
    full, sparse = (
        find_clusters(
            "calibrated",
            compute_contrasts(shares.mean(axis=-1))[CONFIRMATORY],
            CONFIRMATORY[CONFIRMATORY],
            PERMUTATIONS,
        )
        for shares in (cells, sparse_cells)
    )
    planted = [c for c in full if (c.contrast, c.sign) == (0, -1)]
    if not planted:
        return [False, False]
    leading = max(planted, key=lambda c: c.mass)
    return [True, replace(leading, start=leading.peak, end=leading.peak).recurs_in(sparse)]


def detect_false_clusters(extra_errors: Floats, rng: Generator) -> list[bool]:
    errors = compute_error_rates(extra_errors)
    profiles = compute_contrasts(
        draw_shares(rng, errors[:, draw_dose_indices(rng)].swapaxes(0, 1)).mean(axis=-1)
    )
    clusters = find_clusters("calibrated", profiles, CONFIRMATORY, PERMUTATIONS)
    contrast_map, expected = layer_map(profiles[0]), errors[26].mean(axis=0) @ [1, -1, 0, 0, 0, 0]
    covered = abs(contrast_map.mean[26] - expected) <= compute_ci_half_width(
        contrast_map.se[26], np.array(SEED_COUNT)
    )
    return [
        *(
            any(CONFIRMATORY[c.contrast] == is_confirmatory for c in clusters)
            for is_confirmatory in (True, False)
        ),
        covered,
    ]


def main() -> None:
    study_count = parse_study_count(__doc__, 200)
    title = "Band | The full grid finds it | A tenth finds its peak"
    print_shares(title, evaluate_recovery, BANDS, study_count)
    title = "No band | False, confirmatory | False, others | A layer's 95% interval holds the truth"
    print_shares(title, detect_false_clusters, NO_BANDS, study_count)


if __name__ == "__main__":
    main()
