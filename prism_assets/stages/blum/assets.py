"""The model beside the patients: BLUM's projection, and each patient's twin."""

import polars as pl
from threadpoolctl import threadpool_limits

from prism_assets.pipeline.checks import Checks
from prism_assets.pipeline.figures import figure_asset
from prism_assets.pipeline.metadata import Plot
from prism_assets.pipeline.stage import Output, stage_asset
from prism_assets.plotting.rendering import Figures, format_title
from prism_assets.stages.blum import projection
from prism_assets.stages.blum.checks import errors_predict_lesions, twins_fit
from prism_assets.stages.blum.profiles import build_patient_profiles
from prism_assets.stages.blum.twins import build_twin_table
from prism_assets.stages.layers.clusters import rank_clusters
from prism_resources.config.study import ITEM_KEYS, Study
from prism_resources.patients.regions import load_atlas
from prism_resources.resources.study import StudyContext
from prism_resources.resources.table_cache import TableCache


@stage_asset(settings=ITEM_KEYS, deps=["baseline"], group="patients")
def patient_profiles(
    patients: pl.DataFrame, study: StudyContext, patient_trials: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Each patient's errors: on the model's own items, where there are item-level scores."""
    if patient_trials is None or not study.settings.has_sweep:
        return build_patient_profiles(patients)
    targets = [trial.target for trial in study.select_trials()]
    return build_patient_profiles(patients, patient_trials, targets)


@stage_asset(
    Output(
        "tables/blum_accuracy.csv",
        key_figures={"median R²": pl.col("r2").median()},
        plot=Plot("r2"),
    ),
    checks=Checks(warning=[errors_predict_lesions]),
)
def blum_accuracy(patient_profiles: pl.DataFrame, lesion_loads: pl.DataFrame) -> pl.DataFrame:
    """How well errors predict each region's load, in patients left out of the fit."""
    return projection.build_accuracy_table(patient_profiles, lesion_loads)


@stage_asset(
    {
        "blum_conditions": Output(
            "tables/blum_conditions.csv",
            description="Each condition's predicted lesion, against its matched patients' own.",
            plot=Plot("layer", "r", ("against",)),
        ),
        "blum_test": Output(
            "tables/blum_test.csv",
            description="The share of conditions that predict above chance, with its p.",
            has_interim_column=True,
            key_figures={"least p": pl.col("p").min()},
        ),
    },
    settings=["permutations"],
)
def blum_chance(
    seed_summaries: pl.DataFrame,
    patient_profiles: pl.DataFrame,
    lesion_loads: pl.DataFrame,
    settings: Study,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The model's errors, projected to lesions and tested against the patients'."""
    # Its products are small, so BLAS threads make it up to ten times slower on a busy machine.
    with threadpool_limits(1, "blas"):
        return projection.build_chance_tables(
            seed_summaries, patient_profiles, lesion_loads, settings.permutations
        )


@stage_asset(Output("tables/blum_maps.csv"))
def blum_maps(
    seed_summaries: pl.DataFrame,
    clusters: pl.DataFrame,
    layer_replication: pl.DataFrame,
    patient_profiles: pl.DataFrame,
    lesion_loads: pl.DataFrame,
) -> pl.DataFrame:
    """The lesion that each discovery cluster's errors would suggest in a patient."""
    ranked = rank_clusters(clusters, layer_replication)
    return projection.build_map_table(seed_summaries, ranked, patient_profiles, lesion_loads)


@stage_asset(
    Output(
        "tables/twins.csv",
        has_interim_column=True,
        key_figures={"median distance": pl.col("distance").median()},
    ),
    checks=Checks(warning=[twins_fit]),
)
def twins(seed_summaries: pl.DataFrame, patient_profiles: pl.DataFrame) -> pl.DataFrame:
    """Each patient's nearest (layer, σ, ρ). It is a research surrogate, not a clinical tool."""
    return build_twin_table(seed_summaries, patient_profiles)


@figure_asset("blum", ["accuracy", "maps", "twins"])
def blum_figures(
    blum_accuracy: pl.DataFrame,
    blum_conditions: pl.DataFrame,
    blum_maps: pl.DataFrame,
    twins: pl.DataFrame,
    study: StudyContext,
    table_cache: TableCache,
) -> Figures:
    """BLUM's accuracy, the clusters' predicted lesions, and the twins' layers and distances."""
    from prism_assets.stages.blum.figures import draw_blum, draw_predicted_maps, draw_twins

    title = format_title(table_cache)
    return {
        "accuracy": lambda: draw_blum(blum_accuracy, blum_conditions, title),
        "maps": lambda: draw_predicted_maps(blum_maps, title, load_atlas(study.patients)),
        "twins": lambda: draw_twins(twins, title),
    }
