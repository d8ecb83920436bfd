"""Brain images as voxel arrays with an affine to world coordinates."""

import re
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from isal import igzip, isal_zlib

from prism_resources.errors import PrismError
from prism_resources.naming.categories import CONTRASTS, ERRORS

if TYPE_CHECKING:
    from nibabel.nifti1 import Nifti1Image

_MAP_NAMES = [
    "overlap",
    *(f"{error}_r" for error in ERRORS),
    *(f"{a}-{b}_d_r{suffix}" for a, b in CONTRASTS for suffix in ("", "_corrected")),
]
MAP_FILE_NAMES = [f"{prefix}{name}.nii.gz" for prefix in ("", "simulated-") for name in _MAP_NAMES]
IMAGE_SUFFIX = re.compile(r"\.(nii|hdr|img|voi)(\.gz)?$", re.IGNORECASE)
GZIP_MAGIC = b"\x1f\x8b"
SLAB_SLICES = 4  # read at a time. Decompressing into a small buffer is much faster
MEASURE_MAP_SUFFIXES = ("_deficit_r.nii.gz", "_d_r.nii.gz", "_d_r_corrected.nii.gz")
MAX_VOXELS = 100_000_000  # a head at 0.5 mm has 57 million
# A point midway between two voxels takes the right, anterior or superior one, in any axis order.
TIE_BREAK_MM = 1e-3


class Volume(NamedTuple):
    """Voxels [x, y, z], and the affine [4, 4] from their indices to RAS+ millimetres."""

    voxels: np.ndarray
    affine: np.ndarray

    @property
    def voxel_mm3(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3])))

    def to_world(self, indices: np.ndarray) -> np.ndarray:
        """Convert voxel `indices` [3, points] to millimetres [3, points]."""
        return self.affine[:3, :3] @ indices + self.affine[:3, 3:]

    def to_indices(self, world: np.ndarray) -> np.ndarray:
        """Convert `world` millimetres [3, points] to unrounded voxel indices [3, points]."""
        return np.linalg.inv(self.affine[:3, :3]) @ (world - self.affine[:3, 3:])

    def resample(self, shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
        """Resample to the grid of `shape` and `affine` by nearest neighbour, with 0 outside."""
        from scipy.ndimage import affine_transform

        shifted_affine = affine.astype(float)
        shifted_affine[:3, 3] += TIE_BREAK_MM
        index_transform = np.linalg.inv(self.affine) @ shifted_affine
        if not np.count_nonzero(index_transform[:3, :3] * (1 - np.eye(3))):  # parallel axes
            voxels = np.pad(self.voxels, 1)
            for axis, size in enumerate(shape):
                positions = index_transform[axis, axis] * np.arange(size) + index_transform[axis, 3]
                voxels = voxels.take(np.floor(positions + 1.5).astype(int), axis, mode="clip")
            return voxels
        return affine_transform(
            self.voxels, index_transform, output_shape=shape, order=0, mode="grid-constant"
        )

    def crop(self, start: np.ndarray, stop: np.ndarray) -> Volume:
        """Return the voxels from index `start` to `stop`, at unchanged world coordinates."""
        affine = self.affine.copy()
        affine[:3, 3:] = self.to_world(start[:, None])
        return Volume(self.voxels[tuple(map(slice, start, stop, strict=True))], affine)


def list_images(directory: Path) -> list[Path]:
    """Return the images below `directory`, with each pair by its header file.

    Hidden files and PRISM's own maps are omitted.
    """
    paths: set[Path] = set()
    for parent, subdirectories, names in directory.walk(follow_symlinks=True):
        subdirectories[:] = [
            name
            for name in subdirectories
            # A link to an ancestor would make the walk endless.
            if name[0] != "." and not parent.resolve().is_relative_to((parent / name).resolve())
        ]
        paths |= {parent / name for name in names if name[0] != "." and IMAGE_SUFFIX.search(name)}
    paths -= {path for path in paths if is_cortex_map(path)}
    headers = (path for path in paths if _get_extension(path) == "hdr")
    return sorted(paths - {_replace_extension(path, "img") for path in headers})


def get_image_version(path: Path) -> list[tuple[int, int]]:
    """Return the size and modification time of each file that the image `path` is read from."""
    extensions = ("img", "mat") if _get_extension(path) == "hdr" else ()
    files = [path, *(_replace_extension(path, extension) for extension in extensions)]
    return [(file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]


def read_volume(path: Path) -> Volume:
    """Read a 3-D NIfTI, SPM Analyze or MRIcron .voi image. Trailing axes of size 1 are dropped."""
    import nibabel
    from nibabel.filebasedimages import ImageFileError
    from nibabel.spatialimages import HeaderDataError
    from nibabel.wrapstruct import WrapStructError
    from scipy.io.matlab import MatReadError

    library_errors: tuple[Any, ...] = (
        *(ImageFileError, HeaderDataError, WrapStructError, MatReadError),
        *(zlib.error, isal_zlib.error),
    )
    try:
        if _get_extension(path) in ("hdr", "img"):
            return _load_voxels(path, nibabel.load(path, keep_file_open=True))
        with path.open("rb") as file:
            opener: Any = igzip.open if file.read(2) == GZIP_MAGIC else open
        with opener(path, "rb") as stream:
            is_nifti2 = nibabel.Nifti2Header.may_contain_header(stream.read(540))
            stream.seek(0)
            image_type = nibabel.Nifti2Image if is_nifti2 else nibabel.Nifti1Image
            volume = _load_voxels(path, image_type.from_stream(stream))
            stream.read(1)  # gzip verifies its checksum only at the end
            return volume
    except (OSError, EOFError, ValueError, *library_errors) as error:
        reason = str(error).partition("\n")[0]
        raise PrismError(
            f"{path}: cannot read this image ({reason}). Copy or export it again."
        ) from error


def _get_extension(path: Path) -> str:
    match = IMAGE_SUFFIX.search(path.name)
    return match[1].lower() if match else ""


def _replace_extension(path: Path, extension: str) -> Path:
    """Return the companion file of the image `path`, in the same letter case and compression."""

    def replace(match: re.Match[str]) -> str:
        return f".{extension.upper() if match[1].isupper() else extension}{match[2] or ''}"

    return path.with_name(IMAGE_SUFFIX.sub(replace, path.name))


def _load_voxels(path: Path, image: Any) -> Volume:
    _check_header(path, image)
    proxy = image.dataobj.reshape(image.shape[:3])
    voxels = np.zeros(proxy.shape, proxy[..., :1].dtype, order="F")
    for start in range(0, proxy.shape[2], SLAB_SLICES):
        if (slab := proxy[..., start : start + SLAB_SLICES]).any():
            voxels[..., start : start + SLAB_SLICES] = slab
    return Volume(voxels, np.array(image.affine))


def _has_orientation(path: Path, image: Any) -> bool:
    """An Analyze header does not record left and right. The `mat` in SPM's .mat file does."""
    from scipy.io import whosmat

    if "sform_code" in image.header:
        return bool(image.header["sform_code"] or image.header["qform_code"])
    matrix_path = _replace_extension(path, "mat")
    return matrix_path.is_file() and any(name == "mat" for name, *_ in whosmat(matrix_path))


def _check_header(path: Path, image: Any) -> None:
    shape_text = " × ".join(map(str, image.shape))
    if len(image.shape) < 3 or set(image.shape[3:]) - {1}:
        raise PrismError(f"{path}: is {len(image.shape)}-D ({shape_text}). Give one 3-D volume.")
    if np.prod(image.shape, dtype=float) > MAX_VOXELS:
        raise PrismError(
            f"{path}: {shape_text} is over the limit of {MAX_VOXELS:,} voxels. Resample it."
        )
    if image.get_data_dtype().kind not in "iuf":
        raise PrismError(f"{path}: its voxels are not real numbers. Save it as integers.")
    has_transform = _has_orientation(path, image)
    if not (has_transform and np.isfinite(image.affine).all() and np.linalg.det(image.affine)):
        raise PrismError(
            f"{path}: has no spatial information (no usable sform, qform or SPM .mat file), so "
            "left and right are unknown. Export it again with the header of its MNI image."
        )


def build_image(volume: Volume, description: str) -> Nifti1Image:
    from nibabel.nifti1 import Nifti1Image

    image = Nifti1Image(volume.voxels, volume.affine)
    image.set_sform(volume.affine, "aligned")
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = description.encode("ascii", "replace")[:79]
    return image


def encode_image(image: Nifti1Image) -> bytes:
    """Return the bytes of a `.nii.gz` file. They are deterministic, with no timestamp."""
    return isal_zlib.compress(image.to_bytes(), level=1, wbits=31)


def is_cortex_map(path: Path) -> bool:
    """Return whether `path` is a map that PRISM writes, which a masks directory may contain."""
    is_map_name = path.name in MAP_FILE_NAMES or path.name.endswith(MEASURE_MAP_SUFFIXES)
    return path.parent.name == "maps" and is_map_name
