"""The report's definitions of the terms that its study needs."""

from pathlib import Path

from prism_assets.pipeline.stage import ReportSection
from prism_resources.config.study import Study


def select_terms(settings: Study) -> dict[str, bool]:
    has_model = settings.has_layers or bool(settings.compare)
    return {
        "has_model": has_model,
        "has_patients": settings.patients is not None,
        "has_naming_errors": has_model or not settings.get_value("patients.measures"),
    }


TERMS_SECTION = ReportSection(
    "terms", "Terms", Path(__file__).parent / "templates/terms.html", select_terms
)
