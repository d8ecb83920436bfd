"""A comparison's tables: each study's profiles, the maps of their difference, and its clusters."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from prism_assets.stages.comparison.pairs import PAIR_KEY
from prism_assets.stages.layers.arrays import PAIRS, compute_contrasts, to_long_table
from prism_assets.stages.layers.cells import CELL_KEY_COLUMNS, split_cells_by_cohort
from prism_assets.stats.clusters import ALPHA, MIN_LAYERS, Cluster, find_runs
from prism_assets.stats.comparison import (
    compute_difference_map,
    compute_equal_accuracy_map,
    has_enough_seeds,
    interpolate_layers,
)
from prism_assets.stats.maps import LayerMap, Sums, compute_ci_half_width
from prism_assets.stats.profiles import compute_nanmean
from prism_assets.stats.tfce import Floats
from prism_resources.config.study import COHORTS
from prism_resources.errors import PrismError
from prism_resources.naming.categories import CONTRASTS, KINDS

EQUAL_ACCURACY = "equal accuracy"
TESTS = (*COHORTS, EQUAL_ACCURACY)
CONTRAST_MATRIX = compute_contrasts(np.eye(len(KINDS)))
CLUSTER_SCHEMA = pl.Schema(
    dict.fromkeys([*PAIR_KEY, "favoured", "other", "larger_in"], pl.String)
    | dict.fromkeys(["start", "end"], pl.Int64)
    | dict.fromkeys(["effect", "p"], pl.Float64)
    | dict.fromkeys(["confirmatory", "replicated", "at_equal_accuracy"], pl.Boolean)
    | {"effect_at_equal_accuracy": pl.Float64}
    | dict.fromkeys(["equal_accuracy_start", "equal_accuracy_end", "start_b", "end_b"], pl.Int64)
    | {"mass": pl.Float64}
)


class StudyCells(NamedTuple):
    """One study's side of a pair, with the seeds of both cohorts."""

    shares: Floats  # [kinds, seeds, layers, doses]
    seeds: np.ndarray
    cohorts: np.ndarray  # [seeds]
    layers: np.ndarray
    depths: Floats  # [layers]
    is_compared_dose: np.ndarray

    @classmethod
    def from_summaries(cls, summaries: pl.DataFrame) -> StudyCells:
        (cells,) = split_cells_by_cohort(summaries.with_columns(Cohort=pl.lit("both")))
        cohorts = summaries.unique("Seed").sort("Seed")["Cohort"].to_numpy()
        layers, depths = summaries.unique("Layer").sort("Layer")["Layer", "depth"].to_numpy().T
        compared = summaries.filter("is_compared_dose").select(**CELL_KEY_COLUMNS)
        doses = set(compared.select("sigma", "rho").unique().rows())
        return cls(
            cells.shares,
            cells.seeds,
            cohorts,
            cells.layers,
            np.interp(cells.layers, layers, depths),
            np.array([tuple(dose) in doses for dose in cells.doses]),
        )

    @property
    def profiles(self) -> Floats:
        """The mean shares [kinds, seeds, layers] over the compared doses."""
        return compute_nanmean(self.shares[..., self.is_compared_dose])

    def interpolate(self, grid: Floats) -> StudyCells:
        """Return the cells at the depths in `grid`, each labelled with the nearest layer."""
        return self._replace(
            shares=interpolate_layers(self.shares, self.depths, grid),
            layers=self.layers[abs(grid[:, None] - self.depths).argmin(axis=1)],
            depths=grid,
        )

    def select_seeds(self, test: str) -> StudyCells:
        """Return the seeds that `test`, one of TESTS, uses: those that have a scored cell."""
        is_used = ~np.isnan(self.profiles[0]).all(axis=1)
        if test in COHORTS:
            is_used &= self.cohorts == test
        return self._replace(
            shares=self.shares[:, is_used], seeds=self.seeds[is_used], cohorts=self.cohorts[is_used]
        )


def _split_by_pair(summaries: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, list[StudyCells]]]:
    """Yield each pair's row of PAIR_KEY, and the cells of its two studies."""
    for table in summaries.partition_by(PAIR_KEY):
        labels = table.select(PAIR_KEY).head(1)
        yield labels, [StudyCells.from_summaries(table.filter(study=n)) for n in labels.row(0)]


def build_profile_table(summaries: pl.DataFrame) -> pl.DataFrame:
    """Return the mean of each kind and contrast in a study's own layers, over all of its seeds."""
    measures = {"measure": [*KINDS, *(f"{a}-{b}" for a, b in CONTRASTS)]}
    tables = []
    for labels, pair in _split_by_pair(summaries):
        for name, cells in zip(labels.row(0), pair, strict=True):
            values = np.concatenate([profiles := cells.profiles, compute_contrasts(profiles)])
            sums = Sums.from_values(values, axis=1)
            mean, se, _ = sums.estimate()
            half_width = compute_ci_half_width(se, sums.n)
            layers = {"layer": cells.layers, "depth": cells.depths}
            tables.append(
                to_long_table(
                    [labels, {"study": [name]}, measures, layers],
                    mean=mean,
                    ci_low=mean - half_width,
                    ci_high=mean + half_width,
                    seeds=sums.n,
                )
            )
    return pl.concat(tables)


def build_map_table(
    summaries: pl.DataFrame, confirmatory: list[bool], permutations: int
) -> pl.DataFrame:
    """Return study_a − study_b for each of TESTS, contrast and depth. p is null if untested."""
    contrasts = PAIRS.with_columns(confirmatory=pl.Series(confirmatory))
    tables = []
    for labels, pair in _split_by_pair(summaries):
        first, second = align_layers(*pair)
        if np.isnan(sum(compute_nanmean(c.profiles[0], axis=0) for c in (first, second))).all():
            raise PrismError(
                "{} and {} have no scored layers at the same relative depth.".format(*labels.row(0))
            )
        depths = {"layer_a": first.layers, "layer_b": second.layers, "depth": first.depths}
        for test in TESTS:
            columns = compute_test(test, first, second, np.array(confirmatory), permutations)
            tables.append(to_long_table([labels, {"test": [test]}, contrasts, depths], **columns))
    return pl.concat(tables)


def align_layers(first: StudyCells, second: StudyCells) -> tuple[StudyCells, StudyCells]:
    """Interpolate the study with the closer layers at the depths of the other.

    The other way round, the error at a sharp edge could span two layers, and form a cluster.
    """
    steps = [np.diff(c.depths).min(initial=np.inf).round(12) for c in (first, second)]
    grid = (first if steps[0] >= steps[1] else second).depths
    return first.interpolate(grid), second.interpolate(grid)


def compute_test(
    test: str, first: StudyCells, second: StudyCells, confirmatory: np.ndarray, permutations: int
) -> dict[str, np.ndarray]:
    """Return the map table's columns [contrasts, depths] for one of TESTS on aligned studies."""
    first, second = first.select_seeds(test), second.select_seeds(test)
    is_paired = np.array_equal(first.seeds, second.seeds)
    a, b = (compute_contrasts(cells.profiles) for cells in (first, second))
    mean_a, mean_b = compute_nanmean(a, axis=1), compute_nanmean(b, axis=1)
    options = is_paired, confirmatory, permutations
    if not has_enough_seeds(len(first.seeds), len(second.seeds), is_paired):
        p = np.full_like(mean_a, np.nan)
        observed = LayerMap(p, p, p, p, p)
    elif test == EQUAL_ACCURACY:
        observed, p = compute_equal_accuracy_map(
            first.shares, second.shares, CONTRAST_MATRIX, *options
        )
    else:
        observed, p = compute_difference_map(a, b, *options)
    return {
        "mean_a": mean_a,
        "mean_b": mean_b,
        **observed._asdict(),
        "p": np.where(np.isnan(observed.mean), np.nan, p),
        "paired": np.full(p.shape, is_paired),
        "seeds_a": (~np.isnan(a)).sum(axis=1),
        "seeds_b": (~np.isnan(b)).sum(axis=1),
    }


def find_clusters(columns: dict[str, np.ndarray]) -> list[Cluster]:
    """Return the clusters in the `columns` of one test, as `compute_test` gives them."""
    observed = LayerMap(*(columns[name] for name in LayerMap._fields))
    return list(find_runs(observed, columns["p"] <= ALPHA))


def build_cluster_table(maps: pl.DataFrame) -> pl.DataFrame:
    """Return a row per discovery cluster. In a pair, confirmatory and larger ones come first."""
    tables = []
    for pair_maps in maps.partition_by(PAIR_KEY):
        tests = {
            test: {
                c.name: c.to_numpy().reshape(len(PAIRS), -1) for c in pair_maps.filter(test=test)
            }
            for test in TESTS
        }
        clusters = {test: find_clusters(columns) for test, columns in tests.items()}
        rows = [_build_cluster_row(cluster, tests, clusters) for cluster in clusters["discovery"]]
        table = pl.DataFrame(rows, CLUSTER_SCHEMA)
        order = "confirmatory", pl.col("mass").round_sig_figs(9)
        tables.append(table.sort(order, descending=True, maintain_order=True))
    return pl.concat(tables)


def _build_cluster_row(
    cluster: Cluster, tests: dict[str, dict[str, np.ndarray]], clusters: dict[str, list[Cluster]]
) -> dict[str, Any]:
    discovery = {name: array[cluster.contrast] for name, array in tests["discovery"].items()}
    span = slice(cluster.start, cluster.end + 1)

    def get_verdict(test: str) -> bool | None:
        """It is None unless the cluster recurs, or at least half of its layers were tested."""
        is_tested = ~np.isnan(tests[test]["p"][cluster.contrast, span])
        if cluster.recurs_in(clusters[test]):
            return True
        return False if is_tested.sum() >= max(MIN_LAYERS, len(is_tested) / 2) else None

    is_larger_in_a = _is_worded_from_a(cluster, tests["discovery"])
    favoured, other = CONTRASTS[cluster.contrast][:: cluster.sign * (1 if is_larger_in_a else -1)]
    matched = [match for match in clusters[EQUAL_ACCURACY] if cluster.recurs_in([match])]
    matched_effect = compute_nanmean(tests[EQUAL_ACCURACY]["mean"][cluster.contrast, span])
    layers = discovery["layer_a"].tolist()
    return {
        **{key: discovery[key][0] for key in PAIR_KEY},
        "favoured": favoured,
        "other": other,
        "larger_in": discovery["study_a" if is_larger_in_a else "study_b"][0],
        "start": layers[cluster.start],
        "end": layers[cluster.end],
        "effect": cluster.sign * discovery["mean"][span].mean(),
        "p": discovery["p"][cluster.peak],
        "confirmatory": bool(discovery["confirmatory"][0]),
        "replicated": get_verdict("validation"),
        "at_equal_accuracy": get_verdict(EQUAL_ACCURACY),
        "effect_at_equal_accuracy": (
            None if np.isnan(matched_effect) else cluster.sign * matched_effect
        ),
        "equal_accuracy_start": layers[max(matched[0].start, cluster.start)] if matched else None,
        "equal_accuracy_end": layers[min(matched[-1].end, cluster.end)] if matched else None,
        "start_b": int(discovery["layer_b"][cluster.start]),
        "end_b": int(discovery["layer_b"][cluster.end]),
        "mass": cluster.mass,
    }


def _is_worded_from_a(cluster: Cluster, discovery: dict[str, np.ndarray]) -> bool:
    """Choose between "x − y is larger in study_a" and "y − x is larger in study_b", which agree.

    The favoured error is the one that differs far more between the studies. If both differ alike,
    the study is the one whose contrast departs more from its median in the other layers.
    """
    span = slice(cluster.start, cluster.end + 1)
    changes = np.linalg.lstsq(CONTRAST_MATRIX, discovery["mean"][:, span].mean(axis=1))[0]
    changes = abs(changes - np.median(changes[1:]))  # the contrasts leave out a common offset
    kinds = CONTRASTS[cluster.contrast][:: cluster.sign]
    raised, lowered = (changes[KINDS.index(kind)] for kind in kinds)  # in study_a
    if max(raised, lowered) > 2 * min(raised, lowered):
        return bool(raised > lowered)
    means = np.array([discovery[name][cluster.contrast] for name in ("mean_a", "mean_b")])
    outside = np.ma.masked_invalid(np.delete(means, span, axis=1))
    background = np.ma.median(outside, axis=1).filled(0) if outside.size else 0
    departure_a, departure_b = abs(means[:, span].mean(axis=1) - background)
    return bool(departure_a >= departure_b)
