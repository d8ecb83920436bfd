"""The severity continuum, and patients' profiles beside their twins'. Neither shows an id."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prism_assets.plotting import style
from prism_assets.plotting.formatting import label_simulated_title
from prism_assets.stages.blum.findings import TWIN_DISCLAIMER
from prism_assets.stages.blum.profiles import list_kinds
from prism_assets.stages.blum.twins import TWIN_PREFIX
from prism_assets.stages.severity.references import PATIENTS, Reference
from prism_resources.naming.categories import ERRORS
from prism_resources.patients.ids import has_simulated_data
from prism_resources.patients.schemes import SCHEMES

COLUMN_COUNT = 3
TWIN_PANEL_COUNT = 6
GROUP_MARKERS = "Ds"
MAX_VECTOR_POINTS = 500  # in a panel; more are rasterized, to keep the files small


def draw_continuum(conditions: pl.DataFrame, references: list[Reference], title: str) -> Figure:
    """Draw each error's share against accuracy. The scheme is the first reference's."""
    scheme, is_simulated = references[0].scheme, has_simulated_data(references[0].profiles)
    errors = [kind for kind in scheme.kinds if kind in ERRORS]
    title = label_simulated_title(f"{title}, {scheme.name} scheme", is_simulated)
    figure, panels = _create_panels(title, len(errors), 45)
    for axes, error in zip(panels, errors, strict=True):
        axes.scatter(
            100 * conditions["Correct"],
            100 * conditions[error],
            s=4,
            color=style.COLOURS[error],
            alpha=0.6,
            linewidths=0,
            rasterized=len(conditions) > MAX_VECTOR_POINTS,
            label="Model conditions (in colour)",
        )
        for reference, marker in zip(references, GROUP_MARKERS, strict=False):
            points = reference.profiles.select(pl.col(name) * 100 for name in ("Correct", error))
            if reference.name == PATIENTS:
                axes.plot(*points, "+", color="#222222", ms=3, mew=0.5, label="Patients")
            elif SCHEMES[reference.scheme.name][error] == SCHEMES[scheme.name][error]:
                axes.plot(*points, marker, c="#222222", ms=5, mec="white", label=reference.name)
        axes.set(title=error, xlabel="Correct (%)", xlim=(-2, 102))
        axes.set_ylim(0, max(axes.get_ylim()[1], 1))
    style.add_legend(figure, panels[0].get_legend_handles_labels()[0])
    return figure


def draw_twin_profiles(twins: pl.DataFrame, title: str) -> Figure:
    """Draw the errors of patients at evenly spaced quantiles of accuracy, and of their twins."""
    kinds, count = list_kinds(twins), min(TWIN_PANEL_COUNT, len(twins))
    indices = ((np.arange(count) + 0.5) / count * len(twins)).astype(int)
    shown = twins.sort(kinds, descending=True)[indices]
    title = f"{title}. {TWIN_DISCLAIMER}"
    figure, panels = _create_panels(
        label_simulated_title(title, has_simulated_data(twins)), count, 48
    )
    kinds = [kind for kind in kinds if kind != "Correct"]
    positions = np.arange(len(kinds))
    for axes, row in zip(panels, shown.iter_rows(named=True), strict=True):
        axes.bar(
            positions - 0.2, [100 * row[k] for k in kinds], 0.4, color="#222222", label="Patient"
        )
        twin_shares = [100 * row[TWIN_PREFIX + kind] for kind in kinds]
        axes.bar(positions + 0.2, twin_shares, 0.4, color="#aaaaaa", label="Twin")
        axes.set_xticks(positions, kinds, rotation=35, ha="right")
        fit = {True: "fits", False: "does not fit", None: "fit not tested"}[row["twin_fits"]]
        condition = f"Layer {row['layer']}, σ {row['sigma']:g}, ρ {row['rho']:g}"
        accuracies = (
            f"Patient {row['Correct']:.0%} correct, twin {row[TWIN_PREFIX + 'Correct']:.0%}"
        )
        axes.set_title(f"{condition}: {fit}\n{accuracies}")
    style.add_legend(figure, panels[0].get_legend_handles_labels()[0])
    return figure


def _create_panels(title: str, count: int, row_mm: float) -> tuple[Figure, list[Axes]]:
    figure = style.create_figure(title, 12 + row_mm * -(-count // COLUMN_COUNT))
    panels = style.add_panels(figure, count, COLUMN_COUNT)
    for axes in panels:
        style.use_round_ticks(axes)
        axes.set_ylabel(style.SHARE_LABEL)
    return figure, panels
