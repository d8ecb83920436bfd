"""Simulated patients, for tests and the example. Their ids begin with "simulated".

A lesion is an ellipsoid with a sinusoidally perturbed surface, around the left middle cerebral
artery. Every error rate increases with its volume. Phonemic errors also increase with the load of
the postcentral and precentral gyri.
"""

from collections.abc import Iterator
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import polars as pl
from nibabel.nifti1 import Nifti1Image
from numpy.random import Generator

from prism_resources.files import write_atomically
from prism_resources.naming.battery import read_battery
from prism_resources.naming.categories import CATEGORIES, ERRORS
from prism_resources.patients.ids import SIMULATED_PREFIX
from prism_resources.patients.images import Volume, build_image, encode_image
from prism_resources.patients.regions import load_jhu_atlas
from prism_resources.result_csv import write_csv

ITEM_COUNT = 175
TARGETS_FILE = Path(__file__).parents[1] / "data/scoring/model-labelled-development.csv"
PLANTED_REGIONS = ("PoCG_L", "PrCG_L")
# Each error's odds against a correct answer, after the smallest lesion.
BASE_ODDS = {
    "Semantic": 0.04,
    "Unrelated": 0.01,
    "Formal": 0.015,
    "Nonword": 0.02,
    "Mixed": 0.015,
    "Neologism": 0.015,
    "NoResponse": 0.05,
}
# The left hemisphere at 3 mm.
GRID_SHAPE = (25, 62, 45)
GRID_AFFINE = np.array([[3.0, 0, 0, -74], [0, 3, 0, -108], [0, 0, 3, -48], [0, 0, 0, 1]])
CENTRE_MM, SPREAD_MM = (-45, -15, 17), (8, 24, 15)
RADII_MM = (23, 33, 26)


def simulate_masks(patient_count: int, seed: int = 0) -> Iterator[tuple[str, Volume]]:
    rng = np.random.default_rng([seed, 0])
    brain = load_jhu_atlas().labels.resample(GRID_SHAPE, GRID_AFFINE) > 0
    points = Volume(brain, GRID_AFFINE).to_world(np.array(np.nonzero(brain))).T.astype(np.float32)
    for number in range(1, patient_count + 1):
        radii = np.multiply(RADII_MM, rng.lognormal(0, 0.3) * rng.lognormal(0, 0.15, 3))
        distance = np.linalg.norm((points - rng.normal(CENTRE_MM, SPREAD_MM)) / radii, axis=1)
        phases = points @ rng.normal(0, 0.1, (3, 6)) + rng.uniform(0, 2 * np.pi, 6)
        distance += 0.08 * np.sin(phases.astype(np.float32)).sum(axis=1)
        lesion = np.zeros(GRID_SHAPE, np.uint8)
        lesion[brain] = distance < max(1, distance.min() + 0.2)
        yield f"{SIMULATED_PREFIX}-{number:0{len(str(patient_count))}}", Volume(lesion, GRID_AFFINE)


def simulate_loads(patient_count: int, seed: int = 0) -> pl.DataFrame:
    """Return patient, lesion_mm3 and the default regions' loads, measured on the 3 mm grid."""
    atlas = load_jhu_atlas()
    labels = atlas.labels.resample(GRID_SHAPE, GRID_AFFINE)
    sizes = atlas.count_voxels(labels).clip(1)
    rows = [
        (patient, 27 * int(mask.voxels.sum()), *atlas.count_voxels(labels[mask.voxels > 0]) / sizes)
        for patient, mask in simulate_masks(patient_count, seed)
    ]
    table = pl.DataFrame(rows, schema=["patient", "lesion_mm3", *atlas.names], orient="row")
    return table.select("patient", "lesion_mm3", pl.col(atlas.default_regions).round(3))


def draw_error_counts(rng: Generator, odds: np.ndarray, gamma_shape: float = 4) -> np.ndarray:
    """Return counts [patients, 1 + errors], Correct first, from `odds` [patients, errors].

    Each of the odds is multiplied by a gamma variate of mean 1 and variance 1 / `gamma_shape`.
    """
    odds = np.column_stack(
        [np.ones(len(odds)), odds * rng.gamma(gamma_shape, 1 / gamma_shape, odds.shape)]
    )
    return rng.multinomial(ITEM_COUNT, odds / odds.sum(axis=1, keepdims=True))


def simulate_scores(loads: pl.DataFrame, seed: int = 0, effect: float = 12) -> pl.DataFrame:
    """Return counts and age. A full planted load multiplies the Phonemic odds by 1 + `effect`."""
    rng = np.random.default_rng([seed, 1])
    volume = loads["lesion_mm3"].to_numpy()
    planted_load = loads.select(PLANTED_REGIONS).to_numpy().mean(axis=1)
    odds = np.outer(1 + volume / volume.max(), [BASE_ODDS[name] for name in CATEGORIES[1:]])
    odds[:, np.isin(CATEGORIES[1:], ERRORS["Phonemic"])] *= 1 + effect * planted_load[:, None]
    counts = pl.DataFrame(draw_error_counts(rng, odds), schema=CATEGORIES, orient="row")
    age = pl.Series("age", rng.normal(60, 11, len(loads)).astype(int))
    return loads.select("patient", *counts.get_columns(), age)


def simulate_transcripts(scores: pl.DataFrame, seed: int = 0) -> pl.DataFrame:
    """Return patient, target, response and code: a row for each response counted in `scores`.

    An error's text is only roughly of its category, so the scorer does not always give `code`.
    """
    rng = np.random.default_rng([seed, 2])
    targets = sorted(
        {*pl.read_csv(TARGETS_FILE)["target"], *(item.target for item in read_battery(None))}
    )[:ITEM_COUNT]
    letters = list(ascii_lowercase)

    def draw_response(target: str, code: str) -> str:
        if code in ("Correct", "NoResponse"):
            return target if code == "Correct" else "I don't know"
        if code == "Neologism":
            return "".join(rng.choice(letters, 6))
        if code in ERRORS["Phonemic"]:
            index = rng.integers(len(target))
            return target[:index] + rng.choice(letters) + target[index + 1 :]
        return targets[rng.integers(len(targets))]

    rows = [
        (patient, target, draw_response(target, code), code)
        for patient, *counts in scores.select("patient", *CATEGORIES).iter_rows()
        for target, code in zip(
            targets, rng.permutation(np.repeat(CATEGORIES, counts)).tolist(), strict=True
        )
    ]
    return pl.DataFrame(rows, ["patient", "target", "response", "code"], orient="row")


def write_simulated_patients(
    output_directory: Path, patient_count: int = 213, *, masks: bool = False
) -> None:
    """Write simulated-scores.csv, simulated-loads.csv and, if `masks`, simulated-masks/."""
    loads = simulate_loads(patient_count)
    write_csv(loads, output_directory / f"{SIMULATED_PREFIX}-loads.csv")
    write_csv(simulate_scores(loads), output_directory / f"{SIMULATED_PREFIX}-scores.csv")
    for patient, mask in simulate_masks(patient_count) if masks else ():
        image = build_image(mask, "SIMULATED lesion")
        write_image(image, output_directory / f"{SIMULATED_PREFIX}-masks" / f"{patient}.nii.gz")


def write_image(image: Nifti1Image, path: Path) -> None:
    with write_atomically(path) as temp_path:
        temp_path.write_bytes(encode_image(image))
