"""The people whom the model is compared with: the study's patients, or published groups."""

from typing import NamedTuple

import polars as pl

from prism_assets.stages.blum.profiles import get_scheme
from prism_resources.naming.categories import CATEGORIES
from prism_resources.patients.schemes import PNT, SINGLE_NONWORD, Scheme

PATIENTS = "the patients"
PUBLISHED_SOURCE = "as compiled in the repository rnorlund/MetaLesionLab"


class Reference(NamedTuple):
    name: str
    scheme: Scheme
    profiles: pl.DataFrame  # shares: a row per patient, or one for a published group
    person_count: int


def _build_group(name: str, scheme_name: str, person_count: int, *counts: float) -> Reference:
    """`counts` are in the order of CATEGORIES."""
    scheme = Scheme(scheme_name)
    shares = pl.DataFrame([[count / sum(counts) for count in counts]], CATEGORIES, orient="row")
    return Reference(name, scheme, shares.with_columns(scheme.sum_categories()), person_count)


# Responses on the Philadelphia Naming Test, from PUBLISHED_SOURCE and not from the papers.
PUBLISHED_GROUPS = [
    # Walker, Hickok and Fridriksson 2018, Table 4: counts.
    _build_group("Walker et al. 2018", PNT, 365, 35662, 2634, 2303, 3161, 6049, 1587, 1821, 10658),
    # Yang et al. 2026 (arXiv:2607.11621), Table 1: means of 175 items.
    _build_group("Yang et al. 2026", SINGLE_NONWORD, 278, 82.7, 7.3, 10.7, 20.3, 0, 1.6, 14, 38.4),
]


def list_references(patient_profiles: pl.DataFrame | None) -> list[Reference]:
    """Return the patients if their accuracy is known, and otherwise the published groups."""
    if patient_profiles is None or "Correct" not in patient_profiles.columns:
        return PUBLISHED_GROUPS
    scheme = get_scheme(patient_profiles)
    return [Reference(PATIENTS, scheme, patient_profiles, len(patient_profiles))]
