"""The patient analysis: from scores and lesions to replicated cortical maps."""

import polars as pl

from prism_assets.pipeline.checks import Checks
from prism_assets.pipeline.code_version import compute_code_version
from prism_assets.pipeline.figures import figure_asset
from prism_assets.pipeline.metadata import Plot
from prism_assets.pipeline.stage import Output, stage_asset
from prism_assets.plotting.rendering import FILES_SCHEMA, Figures
from prism_assets.stages.cortex import contrasts, estimates
from prism_assets.stages.cortex.checks import lesions_plausible, patients_matched
from prism_assets.stages.cortex.cohorts import convert_to_deficits
from prism_assets.stages.cortex.images import generate_map_images
from prism_assets.stats.clusters import ALPHA
from prism_resources.config.study import Study
from prism_resources.patients import matching
from prism_resources.patients.images import MAP_FILE_NAMES, encode_image
from prism_resources.patients.lesions import read_lesions
from prism_resources.patients.mask_selection import UNMATCHED, select_masks
from prism_resources.patients.masks import MeasurementCache
from prism_resources.patients.scores import read_scores
from prism_resources.patients.trials import read_trials
from prism_resources.resources.study import StudyContext
from prism_resources.resources.table_cache import TableCache

ALL_PATIENTS = pl.col("cohort") == "all"


@stage_asset(
    inputs={"patients.trials": "The patients' responses or codes, item by item."},
    settings=["patients.session", "patients.codes", "patients.covariates", "patients.measures"],
    is_enabled=lambda settings: bool(settings.get_value("patients.trials")),
    is_slow=True,
    group="patients",
)
def patient_trials(study: StudyContext) -> pl.DataFrame:
    """Each response's category in the selected sessions: the clinic's, or else the scorer's."""
    return read_trials(study.patients)


@stage_asset(
    inputs={"patients.scores": "The patients' scores."},
    settings=[
        *("patients.covariates", "patients.items", "patients.measures", "patients.higher_is"),
        *("patients.trials", "patients.masks", "patients.loads"),
    ],
    group="patients",
)
def patient_scores(study: StudyContext, patient_trials: pl.DataFrame | None = None) -> pl.DataFrame:
    """Each patient's share of each kind of response, or other measures, with any covariates."""
    return read_scores(study.patients, patient_trials)


@stage_asset(
    Output(
        "tables/mask_files.csv", key_figures={"unmatched": (pl.col("status") == UNMATCHED).sum()}
    ),
    inputs={"patients.masks": "The patients' lesion masks."},
    settings=["patients.mask_pattern", "patients.atlas", "patients.labels"],
    is_enabled=lambda settings: bool(settings.get_value("patients.masks")),
    group="patients",
)
def mask_files(patient_scores: pl.DataFrame, study: StudyContext) -> pl.DataFrame:
    """Each image in the masks directory, with its patient and whether it is the lesion mask."""
    return select_masks(study.patients, patient_scores["patient"].to_list())


@stage_asset(
    inputs={
        "patients.loads": "The patients' lesion loads by region.",
        "patients.atlas": "The label image of the regions.",
        "patients.labels": "The names of the atlas's regions.",
    },
    settings=["patients.regions", "patients.masks", "patients.mask_threshold"],
    is_slow=True,
    group="patients",
)
def lesions(
    study: StudyContext, table_cache: TableCache, mask_files: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Each patient's lesion on the atlas. A mask is read again only if it has changed."""
    cache = MeasurementCache(table_cache.read_previous("lesions"), compute_code_version(__name__))
    return read_lesions(study.patients, mask_files, cache)


@stage_asset(
    Output(
        "tables/patients.csv", key_figures={"in discovery": (pl.col("cohort") == "discovery").sum()}
    ),
    group="patients",
)
def patients(
    patient_scores: pl.DataFrame, lesions: pl.DataFrame, study: StudyContext
) -> pl.DataFrame:
    """The patients who have both scores and a lesion, joined by id and split into two cohorts."""
    return matching.build_patient_table(study.patients, patient_scores, lesions)


@stage_asset(
    Output(
        "tables/patient_account.csv",
        key_figures={"left out": (pl.col("status") != matching.ANALYSED).sum()},
    ),
    deps=["patients"],
    checks=Checks(warning=[patients_matched, lesions_plausible]),
    group="patients",
)
def patient_account(patient_scores: pl.DataFrame, lesions: pl.DataFrame) -> pl.DataFrame:
    """Everyone in either input: analysed, or left out and why."""
    return matching.build_account_table(patient_scores, lesions)


@stage_asset(Output("tables/lesion_loads.csv"), deps=["patients"], group="patients")
def lesion_loads(patient_scores: pl.DataFrame, lesions: pl.DataFrame) -> pl.DataFrame:
    """The lesioned fraction of each region."""
    return matching.build_load_table(patient_scores, lesions)


@stage_asset()
def patient_deficits(patients: pl.DataFrame, study: StudyContext) -> pl.DataFrame:
    """The patients' scores, signed so that a higher one is a larger deficit."""
    return convert_to_deficits(patients, study.patients)


@stage_asset(
    Output(
        "tables/cortex_categories.csv",
        key_figures={"largest |r|": pl.col("r").abs().max()},
        plot=Plot("r", where=ALL_PATIENTS),
    )
)
def cortex_categories(patient_deficits: pl.DataFrame, lesion_loads: pl.DataFrame) -> pl.DataFrame:
    """Spearman's r between each error or deficit and each region's load."""
    return estimates.build_category_table(patient_deficits, lesion_loads)


@stage_asset(
    Output(key_figures={"robust, by the paper's rule": pl.col("robust").sum()}),
    settings=["bootstraps"],
)
def cortex_intervals(
    patient_deficits: pl.DataFrame, lesion_loads: pl.DataFrame, settings: Study
) -> pl.DataFrame:
    """The difference between each two scores' correlations, with bootstrap intervals."""
    return estimates.build_interval_table(patient_deficits, lesion_loads, settings.bootstraps)


@stage_asset(
    Output(
        "tables/cortex_null.parquet",
        key_figures={"95th percentile": pl.col("max_t").quantile(0.95)},
        plot=Plot("max_t"),
    ),
    settings=["permutations"],
)
def cortex_null(
    patient_deficits: pl.DataFrame, lesion_loads: pl.DataFrame, settings: Study
) -> pl.DataFrame:
    """The largest statistic over regions, when patients are permuted or signs are flipped."""
    return contrasts.build_null_table(patient_deficits, lesion_loads, settings.permutations)


@stage_asset(
    Output(
        "tables/cortex_contrasts.csv",
        key_figures={"pass in all patients": ((pl.col("p") <= ALPHA) & ALL_PATIENTS).sum()},
        plot=Plot("d_r", where=ALL_PATIENTS),
    ),
    settings=["confirmatory"],
)
def cortex_contrasts(
    patient_deficits: pl.DataFrame,
    lesion_loads: pl.DataFrame,
    cortex_intervals: pl.DataFrame,
    cortex_null: pl.DataFrame,
    settings: Study,
) -> pl.DataFrame:
    """Each difference with its corrected p, plain and beyond lesion volume and covariates."""
    return contrasts.build_contrast_table(
        patient_deficits, lesion_loads, cortex_intervals, cortex_null, settings.confirmatory
    )


@stage_asset(
    Output("tables/cortex_replication.csv", key_figures={"replicated": pl.col("replicated").sum()})
)
def cortex_replication(cortex_contrasts: pl.DataFrame) -> pl.DataFrame:
    """Whether each difference in the discovery half recurs in the validation half."""
    return contrasts.build_replication_table(cortex_contrasts)


@stage_asset(Output("maps", MAP_FILE_NAMES), is_slow=True)
def cortex_maps(
    patients: pl.DataFrame,
    lesions: pl.DataFrame,
    cortex_categories: pl.DataFrame,
    cortex_contrasts: pl.DataFrame,
    study: StudyContext,
) -> pl.DataFrame:
    """Each map as a NIfTI image on the atlas's grid."""
    images = generate_map_images(
        study.patients, patients, lesions, cortex_categories, cortex_contrasts
    )
    files = [(name, encode_image(image)) for name, image in images]
    return pl.DataFrame(files, FILES_SCHEMA, orient="row")


@figure_asset("cortex", ["exploratory", "contrasts", "categories", "overlap"])
def cortex_figures(
    patients: pl.DataFrame,
    lesions: pl.DataFrame,
    cortex_categories: pl.DataFrame,
    cortex_contrasts: pl.DataFrame,
    study: StudyContext,
) -> Figures:
    """The main contrasts, each error's own map and the lesions' overlap, on the MNI152 template."""
    from prism_assets.stages.cortex.figures import (
        draw_categories,
        draw_contrasts,
        draw_exploratory,
        draw_overlap,
    )

    return {
        "exploratory": lambda: draw_exploratory(study.patients, cortex_contrasts),
        "contrasts": lambda: draw_contrasts(study.patients, cortex_contrasts),
        "categories": lambda: draw_categories(study.patients, cortex_categories),
        "overlap": lambda: draw_overlap(study.patients, patients, lesions),
    }
