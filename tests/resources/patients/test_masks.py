import gzip
import os

import nibabel
import numpy as np
import pytest

from prism_resources.config.patients import PatientSettings
from prism_resources.errors import PrismError
from prism_resources.patients.images import Volume, get_image_version, list_images
from prism_resources.patients.lesions import read_lesions
from prism_resources.patients.masks import MeasurementCache, compute_overlap
from prism_resources.patients.regions import JHU_IMAGE, load_jhu_atlas

AFFINE = np.array([[2.0, 0, 0, -70], [0, 2, 0, -50], [0, 0, 2, 10], [0, 0, 0, 1]])
LESION_VOXELS = np.pad(np.ones((12, 15, 14), np.uint8), [(5, 3), (6, 4), (2, 5)])


def measure_images(directory, images, **settings):
    for name, image in images.items():
        nibabel.save(image, directory / name)
    return read_lesions(PatientSettings(scores="unused", masks=str(directory), **settings))


def build_image(voxels=LESION_VOXELS, affine=AFFINE):
    return nibabel.Nifti1Image(voxels, affine)


def test_a_region_as_a_mask_has_a_load_of_1_in_the_correct_hemisphere(tmp_path):
    atlas = nibabel.load(JHU_IMAGE)
    labels = np.asarray(atlas.dataobj)
    masks = {
        f"{label}.nii": build_image((labels == label).astype(np.uint8), atlas.affine)
        for label in (23, 24, 255)
    }
    table = measure_images(tmp_path, masks)
    assert table.select("PoCG_L", "PrCG_L", "right", "empty").rows() == [
        (1, 0, False, False),
        (0, 0, True, False),
        (0, 0, False, True),
    ]
    assert table["volume"][0] == (labels == 23).sum()
    assert (
        compute_overlap(table["runs"], load_jhu_atlas()).voxels == np.isin(labels, [23, 24])
    ).all()


def test_loads_do_not_depend_on_orientation_dtype_or_compression(tmp_path):
    table = measure_images(
        tmp_path,
        {
            "a.nii.gz": build_image(),
            "b.nii": build_image().as_reoriented(np.array([[2, -1], [0, -1], [1, -1]])),
            "c_lesion.nii.gz": build_image(255 * LESION_VOXELS[..., None]),
            "sub-d_space-MNI_label-lesion_mask.nii.gz": build_image(
                np.where(LESION_VOXELS, 1, np.nan)
            ),
            "sub-d_T1w.nii.gz": build_image(LESION_VOXELS * np.arange(21.0)),
        },
    )
    assert table["patient"].to_list() == ["a", "b", "c", "sub-d"]
    assert table.drop("patient", "mask_file", "mask_version").n_unique() == 1
    assert 0.1 < table["PoCG_L"][0] < 1


@pytest.mark.parametrize("voxel_mm", [0.7, 1, -2, 3])
def test_resampling_along_parallel_axes_equals_the_general_method(voxel_mm):
    volume = Volume(LESION_VOXELS * np.arange(21) - 3, AFFINE)
    grid = np.diag([voxel_mm, 1.5, 1, 1])
    grid[:3, 3] = (-30 if voxel_mm < 0 else -75), -55, 5
    sheared = grid + 1e-12 * np.eye(4, k=1)
    assert (volume.resample((40, 50, 60), grid) == volume.resample((40, 50, 60), sheared)).all()


def test_pairs_voi_and_nifti_2_files_give_the_loads_of_a_nifti_file(tmp_path):
    (tmp_path / "voi.voi").write_bytes(gzip.compress(build_image().to_bytes()))
    images = {
        "nifti.nii": build_image(),
        "pair.img": nibabel.Nifti1Pair(LESION_VOXELS, AFFINE),
        "upper.HDR": nibabel.Nifti1Pair(LESION_VOXELS, AFFINE),
        "zipped.img.gz": nibabel.Nifti1Pair(LESION_VOXELS, AFFINE),
        "two.nii.gz": nibabel.Nifti2Image(LESION_VOXELS, AFFINE),
    }
    for name in ("analyze", "unoriented"):
        nibabel.Spm2AnalyzeImage(LESION_VOXELS, AFFINE).to_filename(tmp_path / f"{name}.img")
    (tmp_path / "unoriented.mat").unlink()
    table = measure_images(tmp_path, images)
    unusable = table.drop_nulls("mask_problem")
    assert unusable["patient"].to_list() == ["unoriented"]
    assert "left and right are unknown" in unusable["mask_problem"][0]
    usable = table.drop_nulls("volume").drop("patient", "mask_file", "mask_version")
    assert (len(usable), usable.n_unique()) == (7, 1)


@pytest.mark.parametrize("changed_name", ["a.hdr", "a.img", "a.mat"])
def test_an_images_version_follows_each_of_its_files(tmp_path, changed_name):
    nibabel.Spm2AnalyzeImage(LESION_VOXELS, AFFINE).to_filename(tmp_path / "a.img")
    (path,) = list_images(tmp_path)
    before = get_image_version(path)
    os.utime(tmp_path / changed_name, (0, 0))
    assert get_image_version(path) != before


@pytest.mark.parametrize(
    ("scale", "setting", "expected_threshold", "expected_slices"),
    [(1, None, 0.5, 7), (255, None, 0.5, 7), (255, 0.25, 0.25, 11), (100, 75, 75, 3)],
)
def test_an_interpolated_mask_is_thresholded(
    tmp_path, scale, setting, expected_threshold, expected_slices
):
    ramp = LESION_VOXELS * np.arange(21) / 16 * scale  # the lesion has slices 2 to 15
    images = {"binary.nii": build_image(), "soft.nii": build_image(np.where(ramp, ramp - 1e-3, 0))}
    table = measure_images(tmp_path, images, mask_threshold=setting)
    assert table.select("mask_threshold", "volume").rows() == [
        (None, 12 * 15 * 14 * 8),
        (expected_threshold, 12 * 15 * expected_slices * 8),
    ]


def test_only_a_mask_whose_file_settings_or_code_changed_is_read_again(tmp_path):
    first = measure_images(tmp_path, {"a.nii": build_image(), "b.nii": build_image()})
    os.utime(tmp_path / "b.nii", (0, 0))

    def find_reused(code_version="", **settings):
        settings = PatientSettings(scores="unused", masks=str(tmp_path), **settings)
        cache = MeasurementCache(first.with_columns(volume=-first["volume"]), code_version)
        return (read_lesions(settings, cache=cache)["volume"] < 0).to_list()

    assert find_reused() == [True, False]
    assert find_reused("new") == find_reused(mask_threshold=0.3) == [False, False]


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (build_image(np.stack([LESION_VOXELS, LESION_VOXELS], axis=-1)), "4-D"),
        (build_image(affine=None), "no spatial information"),
        (build_image(affine=AFFINE + 200 * np.eye(4, k=3)), "outside the atlas"),
        (build_image(LESION_VOXELS * np.arange(21.0)), "not a binary mask"),
        (build_image(np.where(LESION_VOXELS, np.inf, 0)), "infinite values"),
        (build_image(LESION_VOXELS[5:6, 6:7, 2:3]), "has 8 mm³"),
    ],
)
def test_an_invalid_mask_stops_a_cohort_only_if_half_are_invalid(tmp_path, mask, message):
    with pytest.raises(PrismError, match=f"a.nii.*{message}"):
        measure_images(tmp_path, {"a.nii": mask, "b.nii": build_image()})
    table = measure_images(tmp_path, {"c.nii": build_image()})
    assert message in table["mask_problem"][0]
    assert table["PoCG_L"].is_null().to_list() == [True, False, False]


@pytest.mark.parametrize(
    "corrupt", [lambda data: data[:-30], lambda data: data[:-8] + bytes(8), lambda _: b"no"]
)
def test_a_corrupt_file_is_refused(tmp_path, corrupt):
    nibabel.save(build_image(), path := tmp_path / "a.nii.gz")
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(PrismError, match="cannot read"):
        measure_images(tmp_path, {})
