"""Measure the error rates, power and time of `prism compare` on simulated pairs of studies.

    python -m benchmarks.comparison [--studies 500]

Errors shift from Semantic through Phonemic to Neologism as severity increases, and layers differ in
fragility. Every study has a Phonemic band at relative depths 0.7–0.85. Lesions of one seed are
correlated between the studies. The tests use 200 permutations.
"""

import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.special import expit, softmax

from benchmarks.command import measure_command
from benchmarks.confirmation import BASE_LOG_ODDS, LOG_ODDS_SLOPES
from benchmarks.simulate import parse_study_count, print_shares, simulate_summaries
from prism_assets.stages.comparison import tables
from prism_assets.stages.comparison.pairs import label_summaries
from prism_assets.stats.clusters import ALPHA
from prism_resources.config.study import COHORTS, Study
from prism_resources.naming.categories import KINDS

PERMUTATIONS = 200
CONFIRMATORY = Study().get_confirmatory_mask()
SHARED_BAND, OWN_BAND = (0.7, 0.85), (0.34, 0.49)  # of relative depth
PHONEMIC, SEMANTIC, CORRECT = map(KINDS.index, ("Phonemic", "Semantic", "Correct"))


@dataclass(frozen=True)
class SimulatedStudy:
    layer_count: int = 30
    first_seed: int = 0
    seed_count: int = 40
    sigmas: tuple[float, ...] = (0.5, 0.7, 0.95)
    item_count: int = 24
    fragility: float = 1  # multiplies σ
    band_sds: float = 0  # Phonemic errors added in OWN_BAND, in SDs of a seed's Phonemic − Semantic

    @property
    def depths(self) -> np.ndarray:
        return np.linspace(0, 1, self.layer_count)

    @property
    def band_layers(self) -> np.ndarray:
        return np.flatnonzero((self.depths >= OWN_BAND[0]) & (self.depths <= OWN_BAND[1]))

    def draw_counts(self, rng: Generator, pair_key: int = 0) -> np.ndarray:
        """Return [seeds, layers, doses, kinds]. Lesions follow from `pair_key` and `first_seed`."""
        shape = self.seed_count, self.layer_count, len(self.sigmas)
        noise = np.random.default_rng([pair_key, self.first_seed]).normal(0, 0.15, shape)
        layer_fragility = 1 + 0.2 * np.cos(2 * np.pi * self.depths)[:, None]
        severity = np.log(self.fragility * layer_fragility * self.sigmas / 0.8) + noise
        log_odds = BASE_LOG_ODDS + severity[..., None] * LOG_ODDS_SLOPES
        log_odds[:, (self.depths >= SHARED_BAND[0]) & (self.depths <= SHARED_BAND[1]), :, 1] += 1
        error_rate = expit(4 * severity)[..., None]
        shares = np.concatenate([1 - error_rate, error_rate * softmax(log_odds, axis=-1)], axis=-1)
        if self.band_sds:
            band = shares[:, self.band_layers]
            added = self.band_sds * _estimate_sd(replace(self, band_sds=0))
            moved = band[..., CORRECT] * added / band[..., CORRECT].mean()
            band[..., PHONEMIC] += moved
            band[..., CORRECT] -= moved
            shares[:, self.band_layers] = band
        return rng.multinomial(self.item_count, shares)

    def draw_summaries(self, rng: Generator, pair_key: int = 0) -> pl.DataFrame:
        counts = self.draw_counts(rng, pair_key)
        seeds, layers, doses = np.indices(counts.shape[:3]).reshape(3, -1)
        return pl.DataFrame(
            {
                "Cohort": pl.Series(COHORTS).gather(seeds % 2),
                "Seed": seeds + self.first_seed,
                "Layer": layers,
                "NoiseStd": np.take(self.sigmas, doses),
                "Percent": 100.0,
                **dict(zip(KINDS, counts.reshape(-1, len(KINDS)).T, strict=True)),
                "Total": self.item_count,
            }
        )


@cache
def _estimate_sd(study: SimulatedStudy) -> float:
    """Return the standard deviation over seeds of Phonemic − Semantic in a layer of OWN_BAND."""
    counts = replace(study, seed_count=2000).draw_counts(np.random.default_rng(0))
    profiles = counts[:, study.band_layers].mean(axis=2) / study.item_count
    return float((profiles[..., PHONEMIC] - profiles[..., SEMANTIC]).std(axis=0).mean())


type Pair = tuple[SimulatedStudy, SimulatedStudy]


def draw_pair(pair: Pair, rng: Generator) -> list[pl.DataFrame]:
    """Return the labelled summaries of two simulated studies, which are named "a" and "b"."""
    pair_key = int(rng.integers(2**32))
    return [
        label_summaries(
            study.draw_summaries(rng, pair_key),
            ("a", "b", name),
            study.layer_count,
            1,
            {(sigma, 100.0) for sigma in study.sigmas},
        )
        for name, study in zip("ab", pair, strict=True)
    ]


def compare_pair(pair: Pair, rng: Generator) -> pl.DataFrame:
    maps = tables.build_map_table(pl.concat(draw_pair(pair, rng)), CONFIRMATORY, PERMUTATIONS)
    return tables.build_cluster_table(maps)


def measure_false_clusters(pair: Pair, rng: Generator) -> list[float]:
    cells = tables.align_layers(*map(tables.StudyCells.from_summaries, draw_pair(pair, rng)))
    columns = tables.compute_test("discovery", *cells, np.array(CONFIRMATORY), PERMUTATIONS)
    families = [CONFIRMATORY[cluster.contrast] for cluster in tables.find_clusters(columns)]
    has_false_layer = bool((columns["p"][CONFIRMATORY] <= ALPHA).any())
    return [has_false_layer, any(families), not all(families)]


def measure_severity(pair: Pair, rng: Generator) -> list[float]:
    clusters = compare_pair(pair, rng)
    held = clusters.filter("at_equal_accuracy")
    is_tested = clusters["at_equal_accuracy"].is_not_null()
    return [len(clusters) > 0, is_tested.any(), held["confirmatory"].any(), len(held) > 0]


def measure_power(pair: Pair, rng: Generator) -> list[float]:
    start, end = pair[0].band_layers[[0, -1]]
    clusters = compare_pair(pair, rng)
    name = "a" if pair[0].band_sds else "b"
    is_reversed = (pl.col("favoured") == "Semantic") & (pl.col("larger_in") != name)
    band = clusters.filter(
        pl.concat_list("favoured", "other").list.sort() == ["Phonemic", "Semantic"],
        is_reversed | (pl.col("favoured") == "Phonemic") & (pl.col("larger_in") == name),
        pl.col("start") <= end,
        pl.col("end") >= start,
    )
    matching_clusters = band.filter(
        (pl.col("start") - start).abs() <= 1, (pl.col("end") - end).abs() <= 1
    )
    return [len(matching_clusters) > 0, band["replicated"].any(), band["at_equal_accuracy"].any()]


BASE, OTHER_SEEDS = SimulatedStudy(), SimulatedStudy(first_seed=100)
DEEPER = SimulatedStudy(layer_count=40)
SAMPLED, PRECISE = SimulatedStudy(seed_count=20, item_count=4), SimulatedStudy(item_count=158)
MANY_DOSES = SimulatedStudy(sigmas=tuple(np.geomspace(0.35, 1.2, 12)), item_count=4)
EQUAL_CASES = {
    "Paired": (BASE, BASE),
    "Unpaired": (BASE, OTHER_SEEDS),
    "Unpaired, against 10 seeds a cohort with 4 items": (OTHER_SEEDS, SAMPLED),
    "30 against 40 layers, paired": (BASE, DEEPER),
    "40 against 30 layers, unpaired": (DEEPER, OTHER_SEEDS),
}
SEVERITY_CASES = {
    "σ × 1.1": (BASE, replace(BASE, fragility=1.1)),
    "σ × 1.5, unpaired": (BASE, replace(OTHER_SEEDS, fragility=1.5)),
    "σ × 1.2, 158 items": (PRECISE, replace(PRECISE, fragility=1.2)),
    "σ × 1.5, 10 seeds a cohort, 4 items": (SAMPLED, replace(SAMPLED, fragility=1.5)),
    "σ × 1.5, 12 doses of 4 items": (MANY_DOSES, replace(MANY_DOSES, fragility=1.5)),
}
BAND_CASES = {
    "Paired": (replace(BASE, band_sds=2), BASE),
    "Unpaired": (replace(BASE, band_sds=2), OTHER_SEEDS),
    "40 against 30 layers, paired": (replace(DEEPER, band_sds=2), BASE),
    "10 seeds a cohort, 4 items": (replace(SAMPLED, band_sds=2), SAMPLED),
}


def time_paper_size() -> None:
    """Time the command on two studies of 80 seeds × 40 layers × 100 doses, with other seeds."""
    with tempfile.TemporaryDirectory() as directory:
        studies = [Path(directory, name) for name in "ab"]
        for study, first_seed in zip(studies, (0, 100), strict=True):
            files = [study.with_suffix(f".{cohort}.csv") for cohort in COHORTS]
            for file, start in zip(files, (first_seed, first_seed + 40), strict=True):
                simulate_summaries(range(start, start + 40)).write_csv(file)
            measure_command("analyze", *files, "--out", study)
        cost = measure_command("compare", *studies, "--out", Path(directory, "comparison"))
    print(f"\n| Time | Memory |\n|---|---|\n| {cost} |")


def main() -> None:
    pair_count = parse_study_count(__doc__, 500)
    title = "Equal studies | Confirmatory layer | Confirmatory cluster | Exploratory cluster"
    print_shares(title, measure_false_clusters, EQUAL_CASES, pair_count)
    title = "One is more severe | Any cluster | Accuracies overlap | Confirmatory holds | Any holds"
    print_shares(title, measure_severity, SEVERITY_CASES, pair_count)
    title = "A 2-SD band in one | Found to within a layer | Replicated | Holds at equal accuracy"
    print_shares(title, measure_power, BAND_CASES, pair_count)
    time_paper_size()


if __name__ == "__main__":
    main()
