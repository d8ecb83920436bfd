"""PRISM's Python API. Each name is imported on first use, so `open_study` loads no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prism_assets.plotting.style import JOURNAL_STYLE
    from prism_assets.results import StudyResults, open_study
    from prism_assets.twin import load_twin
    from prism_resources.errors import PrismError
    from prism_resources.model.lesion_kinds import LesionKind, register_lesion_kind
    from prism_resources.model.loading import choose_setup, load_model
    from prism_resources.model.trial import (
        DEFAULT_MODEL,
        DEFAULT_PROMPT,
        Cell,
        LesionSpec,
        PromptFormat,
    )
    from prism_resources.naming import BUNDLED
    from prism_resources.naming.pictures import open_picture
    from prism_resources.naming.scorer import score

__all__ = [
    "BUNDLED",
    "DEFAULT_MODEL",
    "DEFAULT_PROMPT",
    "JOURNAL_STYLE",
    "Cell",
    "LesionKind",
    "LesionSpec",
    "PrismError",
    "PromptFormat",
    "StudyResults",
    "choose_setup",
    "load_model",
    "load_twin",
    "open_picture",
    "open_study",
    "register_lesion_kind",
    "score",
]
_NAMES_BY_MODULE = {
    "prism_assets.plotting.style": ("JOURNAL_STYLE",),
    "prism_assets.results": ("StudyResults", "open_study"),
    "prism_assets.twin": ("load_twin",),
    "prism_resources.errors": ("PrismError",),
    "prism_resources.model.lesion_kinds": ("LesionKind", "register_lesion_kind"),
    "prism_resources.model.loading": ("choose_setup", "load_model"),
    "prism_resources.model.trial": (
        "DEFAULT_MODEL",
        "DEFAULT_PROMPT",
        "Cell",
        "LesionSpec",
        "PromptFormat",
    ),
    "prism_resources.naming": ("BUNDLED",),
    "prism_resources.naming.pictures": ("open_picture",),
    "prism_resources.naming.scorer": ("score",),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
