"""Read-only access to the results in an output directory."""

from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from prism_assets.definitions import build_graph, load_stages
from prism_assets.pipeline.figures import list_figure_assets
from prism_assets.pipeline.graph import collect_results
from prism_assets.pipeline.stage import call_with_tables
from prism_resources.config.study_file import read_study
from prism_resources.errors import PrismError, suggest_choice
from prism_resources.files import DIGEST_GLOB
from prism_resources.resources.study import StudyContext
from prism_resources.result_csv import read_result_csv
from prism_resources.storage.output_directory import OutputDirectory

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class StudyResults:
    """The published results of a study. Create one with `open_study`."""

    def __init__(self, output_directory: OutputDirectory) -> None:
        self._output_directory = output_directory
        self.path = output_directory.root
        self.settings = read_study(output_directory.get_study_file())
        stages = load_stages()
        self._figure_assets = list(list_figure_assets(stages).values())
        self._asset_names = {
            self.path / result.path: name
            for name, result in collect_results(stages).items()
            if result.path.startswith("tables/")
        }

    def __repr__(self) -> str:
        return f"StudyResults({str(self.path)!r})"

    def list_tables(self) -> list[str]:
        """Return the names of the study's files in tables/, without their suffixes."""
        return sorted(path.stem for path in self._asset_names if path.exists())

    def get_table(self, name: str) -> pl.DataFrame:
        """Return one of `list_tables`. A verdict is a Boolean, and null where it was not run."""
        path = self._find_table(name)
        if path.suffix == ".parquet":
            return pl.read_parquet(path, glob=False, hive_partitioning=False)
        # The cached table has the column types, which a CSV does not record.
        pattern = f"derived/{self._asset_names[path]}/{DIGEST_GLOB}/all.parquet"
        cached = next(self.path.glob(pattern), None)
        schema = pl.scan_parquet(cached, glob=False).collect_schema() if cached else {}
        return read_result_csv(path, schema)

    def scan_responses(self) -> pl.LazyFrame:
        """Return every scored trial of both cohorts, without loading them into memory."""
        return pl.scan_parquet(self._find_table("responses"), glob=False, hive_partitioning=False)

    def list_figures(self) -> list[str]:
        """Return the names of the study's files in figures/, such as "layers/overview"."""
        root = self.path / "figures"
        paths = (
            path for asset in self._figure_assets for path in root.glob(f"{asset.directory}/*.png")
        )
        return sorted(path.relative_to(root).with_suffix("").as_posix() for path in paths)

    def draw_figure(self, name: str) -> Figure:
        """Draw one of `list_figures` again, as a matplotlib figure that can be edited."""
        from matplotlib import style

        from prism_assets.plotting.style import JOURNAL_STYLE

        self._check_inputs()
        if name not in (names := self.list_figures()):
            raise PrismError(f"There is no figure named {name!r}. {suggest_choice(name, names)}")
        directory, stem = name.split("/")
        asset = next(asset for asset in self._figure_assets if asset.directory == directory)
        graph = build_graph(self.settings, self._output_directory)
        figures = call_with_tables(asset.list_figures, graph.study, graph.table_cache) or {}
        with style.context(JOURNAL_STYLE):
            figure = figures[stem]() if stem in figures else None
        if figure is None:
            raise PrismError(f"{self.path}: the tables of {name} are out of date. Use `prism run`.")
        return figure

    def plot_contrast(self, a: str, b: str, ax: Axes | None = None) -> Axes:
        """Draw a − b by layer in percentage points, with its intervals and clusters.

        It has a curve for each cohort, or in a comparison for each study. Like the other plots, it
        is drawn on `ax`, or else on a new pyplot figure.
        """
        from prism_assets.panels import Panels

        return Panels(self.get_table, self.settings, ax).draw_contrast(a, b)

    def plot_profile(self, kind: str, ax: Axes | None = None) -> Axes:
        """Draw the percentage of responses of one `kind`, such as "Correct", by layer."""
        from prism_assets.panels import Panels

        return Panels(self.get_table, self.settings, ax).draw_profile(kind)

    def plot_doses(self, a: str, b: str, ax: Axes | None = None, cohort: str = "discovery") -> Axes:
        """Draw a − b by σ and ρ, in the leading discovery cluster in which a exceeds b."""
        from prism_assets.panels import Panels

        return Panels(self.get_table, self.settings, ax).draw_doses(a, b, cohort)

    def plot_cortex(self, a: str, b: str, ax: Axes | None = None) -> Axes:
        """Draw the patients' difference in r between the scores a and b, on slices of the brain."""
        from prism_assets.panels import Panels

        return Panels(self.get_table, self.settings, ax).draw_cortex(a, b)

    def _find_table(self, name: str) -> Path:
        self._check_inputs()
        paths = [p for p, asset in self._asset_names.items() if name in (p.stem, p.name, asset)]
        if not paths:
            hint = suggest_choice(name, self.list_tables())
            raise PrismError(f"There is no table named {name!r}. {hint}")
        if not paths[0].exists():
            raise PrismError(
                f"{paths[0]}: this study has no such table, or it is out of date. `prism status` "
                "says whether its results are complete."
            )
        return paths[0]

    def _check_inputs(self) -> None:
        """Raise PrismError if the settings or input files have changed. Absent files pass."""
        output_directory = self._output_directory
        study = StudyContext(read_study(output_directory.get_study_file()), output_directory)
        if all(Path(name).exists() for name in study.settings.input_paths) and (
            study.data_locations != output_directory.read_data_locations()
            or output_directory.read_study_version() not in (None, study.version)
        ):
            raise PrismError(
                f"{self.path}: the study's settings or input files have changed since its results "
                "were computed. Update them with `prism run`."
            )


def open_study(output_directory: str | Path | None = None) -> StudyResults:
    """Open the results in an output directory: by default PRISM_OUT, or else ./prism-out."""
    return StudyResults(OutputDirectory.resolve(output_directory))
