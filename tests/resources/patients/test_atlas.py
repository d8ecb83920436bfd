import nibabel
import numpy as np
import polars as pl
import pytest

from prism_resources.config.patients import PatientSettings
from prism_resources.errors import PrismError
from prism_resources.patients.regions import load_atlas

NAMES, PHRASES = ("Alpha_L", "Beta_L"), ("Frontal Pole", "Insular Cortex")


def read_atlas(directory, labels=None, values=(1, 2), file_name="labels.txt"):
    voxels = np.array([0, *values, values[0]], np.float32).reshape(-1, 1, 1)
    nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), directory / "atlas.nii")
    if labels:
        (directory / file_name).write_text(labels)
    paths = {"atlas": str(directory / "atlas.nii"), "labels": str(directory / file_name)}
    return load_atlas(PatientSettings(scores="unused", loads="unused", **paths))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        *(
            (f"1{gap}Alpha_L{gap}first area{gap}1\n2{gap}Beta_L{gap}second area{gap}1\n", NAMES)
            for gap in ("|", " ", "\t", ",", ";", " | ", ", ")
        ),
        ("Beta_L,2\nAlpha_L,1\n", NAMES),
        ("1|2001|Alpha_L|1\n2|Beta_L|2|2\n", NAMES),
        ("1\tleft\tAlpha_L\n2\tleft\tBeta_L\n", NAMES),
        ("Table 1\n\n0\tUnclassified\r\n1\tAlpha_L\r\n2\tBeta_L\r\n3\tAbsent\r\n\r\n", NAMES),
        ("#No. Label R G B A\n  1  Alpha_L  2 9 9 0\n  2  Beta_L   1 9 9 0\n", NAMES),
        ("abbreviation,name,row,index\nA,Alpha_L,2,1\nB,Beta_L,1,2\n", NAMES),
        ("#ff0000,Alpha_L,1.0\n#00ff00,Beta_L,2e0\n", NAMES),
        ("index name\n1 Frontal Pole\n2 Insular Cortex\n", PHRASES),
        ("1 Frontal Pole 2001\n2 Insular Cortex 2002\n", PHRASES),
        ("Frontal Pole 1\nInsular Cortex 2\n", PHRASES),
        ('1 255 0 0 1 1 1 "Frontal Pole"\n2 0 255 0 1 1 1 "Insular Cortex"\n', PHRASES),
        ("1 Area 44, left\n2 Area 45, left\n", ("Area 44, left", "Area 45, left")),
        ("1 Brodmann 44\n2 Brodmann 45\n", ("Brodmann 44", "Brodmann 45")),
        ("index,name\n1,44\n2,45\n", ("44", "45")),
    ],
)
def test_label_files_give_the_same_names_however_they_are_laid_out(tmp_path, labels, expected):
    assert read_atlas(tmp_path, labels).names == expected


def test_the_index_column_is_the_one_that_has_the_images_labels(tmp_path):
    atlas = read_atlas(tmp_path, "1 Alpha_L 2001\n2 Beta_L 2002\n", (2002, 2001), "atlas.lut")
    assert (atlas.names, atlas.labels.voxels.ravel().tolist()) == (NAMES, [0, 2, 1, 2])


def test_a_workbook_needs_no_header(tmp_path):
    table = pl.DataFrame({"a": NAMES, "b": [1, 2]})
    table.write_excel(tmp_path / "labels.xlsx", include_header=False)
    assert read_atlas(tmp_path, file_name="labels.xlsx").names == NAMES


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("0,Alpha_L\n1,Beta_L\n", "no row for index 2"),
        ("Alpha_L\nBeta_L\n", "no row for index 1"),
        ("1,Alpha_L\n2,Beta_L\n1,Gamma_L\n", "row 3: index 1 is in row 1 too"),
        ("1,Alpha_L\n2,alpha-l\n", "row 2: the name 'alpha-l' is in row 1 too"),
        ("1,volume\n2,Beta_L\n", "row 1: 'volume' is not a valid region name"),
    ],
)
def test_an_incomplete_or_ambiguous_label_file_is_refused(tmp_path, labels, message):
    with pytest.raises(PrismError, match=message):
        read_atlas(tmp_path, labels)


def test_labels_that_a_scale_factor_left_inexact_are_rounded(tmp_path):
    atlas = read_atlas(tmp_path, "1,Alpha_L\n2,Beta_L\n", (0.99998, 1.99996, 2.00002, 1e-5))
    assert (atlas.names, atlas.labels.voxels.ravel().tolist()) == (NAMES, [0, 1, 2, 2, 0, 1])
    with pytest.raises(PrismError, match="not a label image"):
        read_atlas(tmp_path, values=(1, 1.5, 2))
