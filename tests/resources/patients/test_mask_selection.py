import nibabel
import numpy as np
import polars as pl
import pytest

from prism_resources.config.patients import PatientSettings
from prism_resources.errors import PrismError
from prism_resources.naming.categories import CATEGORIES
from prism_resources.patients.lesions import read_lesions
from prism_resources.patients.mask_selection import SELECTED, UNMATCHED, select_masks
from prism_resources.patients.matching import build_account_table
from prism_resources.patients.regions import load_jhu_atlas
from prism_resources.patients.scores import read_scores

POSTCENTRAL, FRONTAL = (-55, -25, 25), (-30, 20, 0)


def list_files(directory, names, patient_ids, pattern=None):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()
    settings = PatientSettings(scores="unused", masks=str(directory), mask_pattern=pattern)
    return select_masks(settings, patient_ids)


def select_files(*arguments):
    usable = list_files(*arguments).filter(pl.col("mask_problem").is_null(), status=SELECTED)
    return dict(usable.select("patient", "mask_file").rows())


def write_cube(path, origin=POSTCENTRAL, value=1):
    affine = np.diag([2.0, 2, 2, 1])
    affine[:3, 3] = origin
    path.parent.mkdir(exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(np.full((8, 8, 8), value, np.uint8), affine), path)


def read_cohort(directory, patient_ids):
    scores = pl.DataFrame({"id": patient_ids}).with_columns(**dict.fromkeys(CATEGORIES, 5))
    scores.write_csv(directory / "scores.csv")
    settings = PatientSettings(scores=str(directory / "scores.csv"), masks=str(directory))
    return (
        settings,
        read_scores(settings),
        read_lesions(settings, select_masks(settings, patient_ids)),
    )


@pytest.mark.parametrize(
    ("patient", "expected", "ignored"),
    [
        *(
            ("P01", f"{prefix}P01.nii", "P01.nii")
            for prefix in ("w", "wr", "sw", "bws", "s8w", "w_")
        ),
        ("P01", "wP01.nii", "swP01.nii"),
        ("P01", "bwsrP01.nii", "wsrP01.nii"),
        ("P01", "wP01.nii", "wc1P01.nii"),
        ("P01", "P01_T2_lesion.nii", "P01_T2.nii"),
        ("P01", "P01_lesion.nii", "P01_lesion_old.nii"),
        ("P01", "P01/lesion.voi", "P01/T1.nii"),
        ("P01", "P01/anat/wlesion.hdr", "P01/anat/lesion.hdr"),
        ("P01", "P01/mask.nii", "P01/wm_mask.nii"),
        ("P01", "P01/lesion.nii", "P01/wT1.nii"),
        ("s01", "ws01_lesion.nii", "s01_lesion.nii"),
        ("W01", "wW01.nii", "W01.nii"),
        ("P01", "wlesion_P01.nii", "lesion_P01.nii"),
        ("P01", "P01_mni.nii", "P01_lesion_native.nii"),
        ("P01", "P01_lesion_MNI152_1mm.nii", "P01_lesion.nii"),
        ("P01", "P01_lesionMNI.nii", "P01_lesion.nii"),
        ("P01", "P01_lesion_normalized.nii", "P01_lesion.nii"),
        ("P01", "mni/P01.nii", "native/P01_lesion.nii"),
        ("P01", "native_to_mni/P01.nii", "P01.nii"),
        ("P01", "P01.nii", "P01_brain_mask.nii"),
        ("sub-1", "sub-1_space-MNI152Lin_label-L_mask.nii", "sub-1_T1w_label-lesion_roi.nii"),
        ("sub-1", "sub-1_space-MNI_mask.nii", "sub-1_space-orig_label-lesion_mask.nii"),
    ],
)
def test_the_normalized_lesion_is_selected(tmp_path, patient, expected, ignored):
    assert select_files(tmp_path, [expected, ignored], [patient]) == {patient: expected}


@pytest.mark.parametrize(
    ("patient_format", "path_format", "pattern"),
    [
        ("P{}", "wP{}.nii", None),
        ("P{}", "rP{}_lesion.nii", None),
        ("sub-{}", "bwsrsub-{}_lesion.nii", None),
        ("{}", "s8w{}.nii", None),
        ("r{}s1", "r{}s1.nii", None),
        ("w{}", "w{}.nii", None),
        ("P{}_T1", "P{}_T1.nii", None),
        ("P{}_lesion", "P{}_lesion.nii", None),
        ("sub-{}_ses-1", "sub-{}_ses-1.nii", None),
        ("sub-{}_ses-1", "sub-{}_ses-1_lesion.nii", None),
        ("P{}", "site/P{}/stroke.nii", None),
        ("{}", "{}/lesion_1.nii", None),
        ("{}", "1/{}.nii", None),
        ("P{}", "study_P{}_v2.nii.gz", "*_{id}_v2.nii"),
        ("P_{}", "P_{}_v2.nii", "{id}_*"),
        ("P{}", "xP{}.nii", "x{id}.nii*"),
        ("P{}", "xP{}.voi", "x{id}.*"),
        ("{}", "stroke{}.nii", "*{id}.nii"),
        ("P{}", "P{0}/T1/P{0}x.hdr", "{id}/**/{id}x.img"),
        ("sub-{}", "sub-{}_T2w_desc-lesion_mask.nii", "{id}_T2w*"),
        ("{}", "x{}y.nii", r"x(\d+)y"),
        ("P{}", "P{}.voi", "*.voi"),
    ],
)
def test_each_scored_patient_is_found_and_other_images_are_skipped(
    tmp_path, patient_format, path_format, pattern
):
    expected = {patient_format.format(n): path_format.format(n) for n in ("01", "02", "12")}
    names = [*expected.values(), "group_mean.nii", "MNI152_T1_1mm.nii"]
    assert select_files(tmp_path, names, list(expected), pattern) == expected


def test_an_unscored_id_is_never_read_as_a_scored_one(tmp_path):
    names = ["1.nii", "s12.nii", "2_3_lesion.nii", "2/99.nii", "overlap.nii"]
    files = list_files(tmp_path, names, ["1", "2"])
    assert set(files.filter(status=SELECTED)["patient"]) == {"1", "12", "99"}
    assert files.filter(status=UNMATCHED)["mask_file"].to_list() == [names[2], names[4]]


@pytest.mark.parametrize(
    ("names", "problem"),
    [
        (["sub-P01_space-T1w_label-lesion_mask.nii"], "native space"),
        (["sub-P01_T2w_desc-lesion_mask.nii"], "native space"),
        (["sub-P01_space-Talairach_lesion.nii"], "talairach space"),
        (["native/P01.nii"], "native space"),
        (["P01.nii", "P02.nii", "wP02.nii"], "wP02.nii is named as normalized"),
        (["P01.nii", "wP02.nii", "P03.nii"], "wP02.nii is named as normalized"),
        (["P01.nii", "P02_mni.nii", "P03_mni.nii"], "P02_mni.nii is named as normalized"),
    ],
)
def test_a_mask_that_may_be_in_another_space_is_unusable(tmp_path, names, problem):
    files = list_files(tmp_path, names, ["P01", "P02", "P03"])
    assert problem in files.filter(mask_file=names[0])["mask_problem"].item()


@pytest.mark.parametrize(
    ("names", "pattern", "message"),
    [
        (["P01.nii", "p1.nii.gz"], None, "repeat a patient id"),
        (["P01_lesion.nii", "wP01.nii"], None, "wP01.nii and P01_lesion.nii"),
        (["P01/a.nii", "P01/b.nii"], None, "repeat a patient id.*mask_pattern"),
        (["xP01.nii"], None, "no patient id is in common.*mask_pattern"),
        (["P01.nii"], "{id}/lesion.nii", "no image matches mask_pattern"),
        (["P01.nii"], "(P", "not a regular expression"),
    ],
)
def test_ambiguous_or_unmatched_names_are_refused(tmp_path, names, pattern, message):
    with pytest.raises(PrismError, match=message):
        list_files(tmp_path, names, ["P01"], pattern)


def test_a_masks_directory_named_as_native_is_refused(tmp_path):
    write_cube(tmp_path / "lesions_native/P01.nii")
    with pytest.raises(PrismError, match="native space"):
        read_cohort(tmp_path / "lesions_native", ["P01"])


def test_ids_that_resemble_prefixes_or_tissues_are_unchanged(tmp_path):
    patient_ids = ["01", "GM", "W01", "WU12", "omni7", "walker", "wu13"]
    expected = {patient: f"{patient}.nii" for patient in patient_ids}
    assert select_files(tmp_path, expected.values(), patient_ids) == expected


def test_linked_directories_are_searched_except_links_to_an_ancestor(tmp_path):
    write_cube(tmp_path / "elsewhere/lesion.nii")
    (masks := tmp_path / "masks").mkdir()
    (masks / "P01").symlink_to(tmp_path / "elsewhere")
    (masks / "loop").symlink_to(masks)
    assert select_files(masks, [], ["P01"]) == {"P01": "P01/lesion.nii"}


def test_a_custom_atlas_selects_masks_of_the_space_in_its_name(tmp_path):
    for space in ("MNI152Lin", "UNCInfant"):
        write_cube(tmp_path / "masks" / f"sub-1_space-{space}_lesion.nii")
    for name in ("space-UNCInfant_dseg.nii", "atlas.nii"):
        write_cube(tmp_path / name)
    paths = {"scores": "unused", "masks": str(tmp_path / "masks")}
    lesions = read_lesions(
        PatientSettings(**paths, atlas=str(tmp_path / "space-UNCInfant_dseg.nii"))
    )
    assert lesions["mask_file"].to_list() == ["sub-1_space-UNCInfant_lesion.nii"]
    with pytest.raises(PrismError, match=r"MNI152Lin.* and .*UNCInfant"):
        read_lesions(PatientSettings(**paths, atlas=str(tmp_path / "atlas.nii")))


def test_the_account_gives_each_mask_file_and_excludes_patients_with_no_lesion(tmp_path):
    write_cube(tmp_path / "anat/sub-1_lesion.nii", FRONTAL)
    write_cube(tmp_path / "anat/wsub-1_lesion.nii")
    write_cube(tmp_path / "sub-2_space-MNI_desc-brain_mask.nii")
    write_cube(tmp_path / "wsub-3_lesion.nii", value=0)
    write_cube(tmp_path / "sub-4_lesion.nii")
    _, scores, lesions = read_cohort(tmp_path, ["1", "2", "3", "4"])
    assert lesions["PoCG_L"][0] > 0
    assert build_account_table(scores, lesions).select("status", "mask_file").rows() == [
        ("analysed", "anat/wsub-1_lesion.nii"),
        ("no lesion", None),
        ("empty lesion", "wsub-3_lesion.nii"),
        ("an unusable mask", "sub-4_lesion.nii"),
    ]


def test_a_mask_of_both_hemispheres_is_refused_and_one_of_a_hemisphere_is_not(tmp_path):
    labels = load_jhu_atlas().labels
    brain, affine = (labels.voxels[::3, ::3, ::3] > 0).astype(np.uint8), labels.affine.copy()
    affine[:3, :3] *= 3
    nibabel.save(nibabel.Nifti1Image(brain, affine), tmp_path / "P01.nii")
    with pytest.raises(PrismError, match=r"P01\.nii: .* both hemispheres"):
        read_cohort(tmp_path, ["P01"])
    brain[affine[0, 0] * np.arange(len(brain)) + affine[0, 3] > 0] = 0
    nibabel.save(nibabel.Nifti1Image(brain, affine), tmp_path / "P01.nii")
    assert read_cohort(tmp_path, ["P01"])[2]["PoCG_L"][0] > 0.9
