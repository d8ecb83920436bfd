"""The atlas: a label image, its regions' names, and which of them a study analyses."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from prism_resources.config.patients import PatientSettings
from prism_resources.errors import PrismError, SettingError, suggest_choice
from prism_resources.patients.images import Volume, read_volume
from prism_resources.patients.mask_names import MNI, parse_space
from prism_resources.patients.region_names import is_valid_name, read_region_names
from prism_resources.tables import normalize_header

JHU_IMAGE = Path(__file__).parent / "atlas" / "jhu189.nii.gz"
JHU_LABELS = JHU_IMAGE.with_name("jhu189.csv")
DEFAULT_REGIONS = tuple(
    map(
        int,
        """1 3 7 9 11 13 15 17 19 23 25 27 29 31 33 35 39 43 45 47 49 51 53 55 57 59 67 69 71 73 75
        77 79 81 83 87 89 97 117 119 121 123 125 127 129 131 133 135 137 139 143 147 149 151 153 155
        157 159 163 169 182 184 186 188""".split(),
    )
)
MAX_REGIONS = 1000
# How far a scale factor or float32 may leave a label from an integer: absolute, and relative.
LABEL_TOLERANCE, RELATIVE_LABEL_TOLERANCE = 0.02, 5e-5


@dataclass(frozen=True, eq=False)
class Atlas:
    """`labels` holds each voxel's 1-based index in `names`, and 0 outside all regions."""

    labels: Volume
    names: tuple[str, ...]
    indices: tuple[int, ...]  # the regions' numbers in the atlas's own file
    default_regions: tuple[str, ...]
    space: str = MNI  # empty if the atlas's file name has no space label

    @cached_property
    def voxel_counts(self) -> np.ndarray:
        """The voxel count of each region."""
        return self.count_voxels(self.labels.voxels)

    def count_voxels(self, labels: np.ndarray) -> np.ndarray:
        return np.bincount(labels.ravel(order="K"), minlength=len(self.names) + 1)[1:]

    def list_header_variants(self) -> dict[str, tuple[str, ...]]:
        """Return each region's column title aliases, such as 23_PoCG_L and R's X23_PoCG_L."""
        return {
            name: (f"{index}_{name}", f"X{index}_{name}", f"{index:03}_{name}", f"{name}_{index}")
            for index, name in zip(self.indices, self.names, strict=True)
        }

    def select_regions(
        self, regions: Sequence[int | str] | None, *, allow_unknown: bool = False
    ) -> list[str]:
        """Resolve `regions` to names. `allow_unknown` accepts names that the atlas lacks."""
        if regions is None:
            return list(self.default_regions)
        if [str(region).casefold() for region in regions] == ["all"]:
            return list(self.names)
        name_by_alias = dict(zip(map(str, self.indices), self.names, strict=True))
        for name, aliases in self.list_header_variants().items():
            name_by_alias |= dict.fromkeys(map(normalize_header, (name, *aliases)), name)
        for region in regions:
            is_custom = allow_unknown and isinstance(region, str) and is_valid_name(region)
            if normalize_header(str(region)) not in name_by_alias and not is_custom:
                hint = suggest_choice(str(region), self.names)
                raise SettingError(f"regions: {region!r} is not in the atlas. {hint}")
        return list(
            dict.fromkeys(
                name_by_alias.get(normalize_header(str(region)), str(region)) for region in regions
            )
        )

    def build_lookup(self, values: Mapping[str, float | None], fill_value: float) -> np.ndarray:
        """Return an array [1 + regions] that maps a label to its value or to `fill_value`."""
        region_values = (values.get(name) for name in self.names)
        return np.array(
            [fill_value, *(fill_value if value is None else value for value in region_values)],
            np.float32,
        )


def load_atlas(settings: PatientSettings) -> Atlas:
    if not settings.atlas:
        return load_jhu_atlas()
    return _read_atlas(Path(settings.atlas), Path(settings.labels) if settings.labels else None)


@cache
def load_jhu_atlas() -> Atlas:
    return _read_atlas(JHU_IMAGE, JHU_LABELS, DEFAULT_REGIONS)


def _read_atlas(
    image_path: Path, labels_path: Path | None, default_indices: Iterable[int] = ()
) -> Atlas:
    voxels, affine = read_volume(image_path)
    voxels = np.nan_to_num(voxels)
    stored_values = np.unique(voxels[voxels != 0])
    rounded = np.rint(stored_values)
    values = np.unique(rounded[rounded != 0])
    tolerance = np.minimum(LABEL_TOLERANCE + RELATIVE_LABEL_TOLERANCE * abs(rounded), 0.25)
    is_integer = abs(stored_values - rounded) <= tolerance
    if not 0 < len(values) <= MAX_REGIONS or (values < 0).any() or not is_integer.all():
        raise PrismError(
            f"{image_path}: not a label image. Give one whose voxels are integers, with 0 for the "
            f"background and 1 to {MAX_REGIONS:,} regions."
        )
    indices = tuple(map(int, values))
    names = {index: f"region_{index}" for index in indices}
    if labels_path:
        names = read_region_names(labels_path, indices, image_path.name)
    positions = np.searchsorted(values - 0.5, voxels.ravel(order="F")).astype(np.uint16)
    return Atlas(
        Volume(positions.reshape(voxels.shape, order="F"), affine),
        tuple(names[index] for index in indices),
        indices,
        tuple(names[index] for index in default_indices or indices),
        MNI if image_path == JHU_IMAGE else parse_space(image_path.name),
    )
