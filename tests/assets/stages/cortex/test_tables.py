from pathlib import Path
from types import SimpleNamespace

import nibabel
import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

from benchmarks.simulated_patients import (
    PLANTED_REGIONS,
    simulate_loads,
    simulate_scores,
    write_image,
)
from prism_assets.stages.cortex import brain
from prism_assets.stages.cortex.contrasts import (
    build_contrast_table,
    build_null_table,
    build_replication_table,
)
from prism_assets.stages.cortex.estimates import build_category_table, build_interval_table
from prism_assets.stages.cortex.figures import draw_categories, draw_contrasts, draw_overlap
from prism_assets.stages.cortex.findings import describe_cortex
from prism_assets.stages.cortex.images import generate_map_images
from prism_resources.config.patients import PatientSettings
from prism_resources.config.study import Study
from prism_resources.patients.lesions import read_lesions
from prism_resources.patients.matching import (
    build_account_table,
    build_load_table,
    build_patient_table,
)
from prism_resources.patients.regions import JHU_IMAGE, load_jhu_atlas
from prism_resources.patients.scores import read_scores

EXAMPLES = Path(__file__).parents[4] / "data" / "examples"


def run_analysis(directory, **overrides):
    files = {kind: str(directory / f"simulated-{kind}.csv") for kind in ("scores", "loads")}
    settings = PatientSettings(**files, **overrides)
    scores, lesions = read_scores(settings), read_lesions(settings)
    tables = build_patient_table(settings, scores, lesions), build_load_table(scores, lesions)
    intervals_and_nulls = build_interval_table(*tables, 200), build_null_table(*tables, 200)
    contrasts = build_contrast_table(*tables, *intervals_and_nulls, Study().confirmatory)
    replication = build_replication_table(contrasts)
    account = build_account_table(scores, lesions)
    return SimpleNamespace(
        inputs=(settings, tables[0], lesions),
        categories=build_category_table(*tables),
        contrasts=contrasts,
        replication=replication,
        sentences=describe_cortex(
            Study(patients=settings), account, tables[0], contrasts, replication
        ),
    )


@pytest.fixture(scope="module")
def example():
    return run_analysis(EXAMPLES, covariates=["age"])


def test_the_planted_effect_is_detected_and_replicates(example):
    is_planted = (
        pl.col("roi").is_in(PLANTED_REGIONS)
        & (pl.col("a") == "Semantic")
        & (pl.col("b") == "Phonemic")
    )
    significant = example.contrasts.filter(
        is_planted, pl.col("ci_high") < 0, "selective", cohort="all"
    )
    assert significant["p"].to_list() == [1 / 201] * 2
    assert example.replication.filter(is_planted)["replicated"].to_list() == [True, True]
    assert example.contrasts.filter(a="Semantic", b="Neologism", cohort="all")["p"].min() > 0.05
    assert any("Phonemic > Semantic in" in line for line in example.sentences)


def test_all_results_are_labelled_simulated_and_omit_patient_ids(example):
    for table in (example.categories, example.contrasts, example.replication):
        assert set(table["data"]) == {"simulated"}
    assert all(line.startswith("Simulated") and "d-0" not in line for line in example.sentences)
    figures = [
        draw_contrasts(example.inputs[0], example.contrasts),
        draw_categories(example.inputs[0], example.categories),
        draw_overlap(*example.inputs),
    ]
    assert all("SIMULATED" in axes.get_title() for figure in figures for axes in figure.axes)


def test_an_image_holds_each_regions_value(example, tmp_path):
    maps = generate_map_images(*example.inputs, example.categories, example.contrasts)
    name, image = next((name, image) for name, image in maps if "Semantic-Phonemic" in name)
    write_image(image, tmp_path / name)
    saved, atlas = nibabel.load(tmp_path / name), nibabel.load(JHU_IMAGE)
    d_r = example.contrasts.filter(roi="PoCG_L")["d_r"][0]
    np.testing.assert_allclose(saved.get_fdata()[atlas.get_fdata() == 23], d_r, rtol=1e-6)
    assert (saved.affine == atlas.affine).all()
    assert saved.header["descrip"].item().startswith(b"SIMULATED")


def test_analyses_without_enough_data_are_reported_as_not_run(tmp_path):
    loads = simulate_loads(16).with_columns(pl.col("patient").str.replace("simulated", "P"))
    scores = simulate_scores(loads).with_columns(pl.exclude("patient", "Mixed") / 175, Mixed=0)
    loads.write_csv(tmp_path / "simulated-loads.csv")
    scores.write_csv(tmp_path / "simulated-scores.csv")
    result = run_analysis(tmp_path)
    assert set(result.contrasts.filter(b="Mixed")["status"]) == {"not estimable"}
    assert result.contrasts["selective"].count() == result.replication["replicated"].count() == 0
    assert "data" not in result.contrasts.columns
    text = "\n".join(result.sentences)
    assert "Counting-noise control: not run" in text
    assert "Replication: not run" in text
    assert "Simulated" not in text


def test_a_left_hemisphere_region_is_drawn_on_the_side_labelled_l():
    brain.paint_regions(axes := Figure().add_subplot(), {"PoCG_L": 1}, brain.ColorScale("load"))
    image = axes.images[0].get_array()[:, brain.SAGITTAL_WIDTH :]
    columns = np.nonzero(image[..., 0] != image[..., 1])[1] % brain.AXIAL_WIDTH  # in its slice
    nearest_labels = {
        min(
            (abs(text.get_position()[0] - brain.SAGITTAL_WIDTH - x), text.get_text())
            for text in axes.texts
            if text.get_text() in ("L", "R")
        )[1]
        for x in set(columns)
    }
    assert nearest_labels == {"L"}


def test_the_slices_show_every_default_region_on_the_template():
    atlas = load_jhu_atlas()
    labels, in_brain = brain.extract_slices(atlas.labels), brain.load_template_slices() > 0.1
    assert len(atlas.default_regions) == 64
    assert not set(atlas.default_regions) - {
        atlas.names[label - 1] for label in np.unique(labels)[1:]
    }
    assert (in_brain & (labels > 0)).sum() / (in_brain | (labels > 0)).sum() > 0.85


def test_a_region_lesioned_in_too_few_patients_has_an_estimate_and_no_verdict(tmp_path):
    loads = simulate_loads(60)
    scores = simulate_scores(loads)
    rank = pl.col("PoCG_L").rank("ordinal", descending=True)
    loads = loads.with_columns(
        PoCG_L=pl.col("PoCG_L") * (rank <= 9), PrCG_L=1 / rank * (rank <= 10)
    )
    loads.write_csv(tmp_path / "simulated-loads.csv")
    scores.write_csv(tmp_path / "simulated-scores.csv")
    result = run_analysis(tmp_path, regions=["PoCG_L", "PrCG_L"])
    for table, estimate, verdicts in (
        (result.categories, "r", ["p", "bonferroni_regions", "bonferroni_all"]),
        (result.contrasts, "d_r", ["p", "robust", "beyond_volume", "selective"]),
    ):
        is_tested = (table["cohort"] == "all") & (table["roi"] == "PrCG_L")
        assert table[estimate].null_count() == 0
        assert all((table[name].is_not_null() == is_tested).all() for name in verdicts)
    verdicts = result.replication.select("same_sign", "intervals_overlap", "strict", "replicated")
    assert verdicts.count().row(0) == (0, 0, 0, 0)
    assert any("of 3 tested confirmatory differences" in line for line in result.sentences)
    maps = dict(generate_map_images(*result.inputs, result.categories, result.contrasts))
    is_nonzero = np.asarray(maps["simulated-Phonemic_r.nii.gz"].dataobj) != 0
    assert set(np.asarray(nibabel.load(JHU_IMAGE).dataobj)[is_nonzero]) == {25}
