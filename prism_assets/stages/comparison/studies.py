"""Reading a study from its output directory, without writing there."""

from collections.abc import Collection, Iterable
from pathlib import Path

import polars as pl

from prism_assets.pipeline.graph import AssetGraph
from prism_assets.stages.layers.cohorts import SEED_SUMMARIES
from prism_assets.stages.layers.summary_files import read_summaries
from prism_assets.stages.sweep import stage as sweep_stage
from prism_assets.stages.sweep.assets import SEED_TABLES, list_changed_seeds
from prism_assets.stages.sweep.checks import RESPONSE_CHECKS
from prism_assets.stages.sweep.tables import (
    SUMMARY_KEY,
    count_categories,
    score_responses,
    select_items,
)
from prism_resources.config.study import Study
from prism_resources.config.study_file import read_study
from prism_resources.errors import PrismError, SettingError
from prism_resources.model.trial import FORMAT_KEYS
from prism_resources.naming.categories import KINDS
from prism_resources.resources.study import StudyContext
from prism_resources.storage.output_directory import OutputDirectory
from prism_resources.sweep.scheduler import count_missing_trials

COUNT_COLUMNS = [*KINDS, "Total"]
SUMMARY_SCHEMA = pl.Schema(
    {"Cohort": pl.String, "Seed": pl.Int64, "Layer": pl.Int64}
    | dict.fromkeys(["NoiseStd", "Percent", *COUNT_COLUMNS], pl.Float64)
)


class ImportedStudy:
    """A study from `prism analyze`, whose model, items and lesion are unknown."""

    lesion_kind = layer_count = targets = None
    width = 1

    def __init__(self, name: str, settings: Study, directory: OutputDirectory) -> None:
        self.name, self._settings = name, settings
        if directory.ledger.select_owned([path := directory.root / str(SEED_SUMMARIES.path)]):
            summaries = pl.read_csv(path.read_bytes(), infer_schema=False)
        else:
            summaries = read_summaries(list(map(Path, settings.summaries or ())))
        self._summaries = summaries.select(SUMMARY_SCHEMA.names()).cast(SUMMARY_SCHEMA)
        self.layers = self._summaries["Layer"].unique().sort().to_list()

    def count_responses(self, items: Collection[str] | None) -> pl.DataFrame:
        return self._summaries

    def list_properties(self) -> dict[str, object]:
        seeds = self._summaries["Seed"].unique().sort()
        return {
            "source": self._settings.source_name,
            "layers": _format_ranges(self.layers),
            "sigma": _format_doses(self._summaries["NoiseStd"]),
            "rho": _format_doses(self._summaries["Percent"] / 100),
            "seeds": _format_ranges(seeds),
            "finished_seeds": len(seeds),
            "planned_seeds": len(seeds),
        }


class SweptStudy:
    """A study from `prism run`. A seed whose tables are not current is scored in memory."""

    def __init__(self, name: str, settings: Study, directory: OutputDirectory) -> None:
        self.name, self._study = name, StudyContext(settings, directory)
        study = self._study
        # The recorded baseline stands, even if the model's files or the pictures have changed.
        study.baseline_key = directory.read_data_locations().get("baseline", "")
        if not study.find_baseline():
            raise PrismError(f"{directory.root}: has no baseline. Run its study with `prism run`.")
        self.lesion_kind, self.width = settings.lesion, settings.width
        self.layer_count = study.manifest.layer_count
        self.layers = settings.list_layers(self.layer_count)
        self.targets = {trial.item: trial.target for trial in study.select_trials()}
        self._cache = AssetGraph([sweep_stage.STAGE], study).table_cache
        self._cached_seeds = self._cache.list_seeds(*SEED_TABLES) - list_changed_seeds(self._cache)
        self._seeds = settings.select_analysable_seeds(
            {
                seed
                for seed in study.cohorts
                if seed in self._cached_seeds
                or not count_missing_trials(directory, study.get_design, seed)
            }
        )
        if "discovery" not in map(study.cohorts.get, self._seeds):
            raise PrismError(
                f"{directory.root}: too few discovery seeds are finished. Resume its study with "
                "`prism run`."
            )

    def count_responses(self, items: Collection[str] | None) -> pl.DataFrame:
        """Return the seed summaries of `items`, or of all analysed items if that is None."""
        omitted = [item for item in self.targets if items is not None and item not in items]
        counts = pl.concat(self._count_seed(seed, omitted) for seed in self._seeds)
        cohort = pl.col("seed").replace_strict(self._study.cohorts, return_dtype=pl.String)
        counts = counts.with_columns(Seed="seed", Cohort=cohort)
        return counts.select(SUMMARY_SCHEMA.names()).cast(SUMMARY_SCHEMA)

    def _count_seed(self, seed: int, omitted: list[str]) -> pl.DataFrame:
        """Subtracting the `omitted` items from a cached summary spares reading the others."""
        if seed in self._cached_seeds:
            counts = self._cache.scan_table("seed_summary", [seed]).collect()
            scores = self._cache.scan_table("scores", [seed])
        else:
            scored = self._score_seed(seed)
            counts, scores = count_categories(scored), scored.lazy()
        terms = [counts.select(*SUMMARY_KEY, pl.col(COUNT_COLUMNS).cast(pl.Int64))]
        if omitted:
            columns = "seed", "layer", "sigma", "rho", "category", "finite", "reason"
            rows = scores.filter(pl.col("item").is_in(omitted)).select(columns).collect()
            terms.append(
                count_categories(rows).select(*SUMMARY_KEY, -pl.col(COUNT_COLUMNS).cast(pl.Int64))
            )
        return pl.concat(terms).group_by(*SUMMARY_KEY, maintain_order=True).sum()

    def _score_seed(self, seed: int) -> pl.DataFrame:
        study = self._study
        store = study.output_directory.open_responses(study.manifest)
        files = store.list_files(seed)
        for check in RESPONSE_CHECKS.blocking:
            if not (result := check(files, study)).passed:
                raise PrismError(str(result))
        (trials,) = study.get_design(seed)
        return score_responses(select_items(store.read(seed, trials), study), study)

    def list_properties(self) -> dict[str, object]:
        study = self._study
        settings, manifest = study.settings, study.manifest
        return {
            "source": settings.source_name,
            "model": settings.source_name,
            **manifest.model_dump(include={"revision", "device", "dtype", "layer_count"}),
            "battery": Path(settings.battery).name if settings.battery else "bundled",
            "stimuli": "pictures" if study.baseline.trials[0].picture else "sentences",
            **{key: getattr(manifest, key) or "none" for key in ("prompt", *FORMAT_KEYS)},
            "picture_version": manifest.prompt_format.version,
            "lesion": settings.lesion,
            "matrices": ", ".join(settings.matrices),
            "width": settings.width,
            "draw_version": manifest.lesion_spec.draw_version,
            "layers": _format_ranges(self.layers),
            "sigma": _format_doses(settings.sigma) if settings.uses_sigma else "none",
            "rho": _format_doses(settings.rho),
            "shares": settings.shares,
            "items": len(self.targets),
            "items_per_cell": study.items_per_cell if study.samples_items else "all",
            "overrides": study.input_versions["overrides"] if settings.overrides else "none",
            "seeds": _format_ranges(self._seeds),
            "finished_seeds": len(self._seeds),
            "planned_seeds": len(study.cohorts),
            "lesion_description": settings.lesion_spec.description,
        }


type ComparedStudy = ImportedStudy | SweptStudy


def open_compared_study(name: str, path: Path) -> ComparedStudy:
    directory = OutputDirectory(path)
    settings = read_study(file := directory.get_study_file())
    if not settings.has_layers:
        raise PrismError(
            f"{path}: its study has no layers to compare. Give the --out of a `prism run` with a "
            "model, or of a `prism analyze`."
        )
    try:
        return (SweptStudy if settings.has_sweep else ImportedStudy)(name, settings, directory)
    except SettingError as error:
        raise PrismError(f"{file}: {error}") from error


def _format_doses(doses: Iterable[float]) -> str:
    return ", ".join(f"{dose:g}" for dose in sorted(set(doses)))


def _format_ranges(values: Iterable[int]) -> str:
    """Return sorted `values` as text such as "0–3, 7"."""
    present = set(values)
    starts = sorted(value for value in present if value - 1 not in present)
    ends = sorted(value for value in present if value + 1 not in present)
    ranges = zip(starts, ends, strict=True)
    return ", ".join(f"{start}–{end}" if start < end else f"{start}" for start, end in ranges)
