"""Markdown for the Dagster UI. Text from users or the model is escaped, so it stays text."""

import re
from collections.abc import Sequence

from prism_assets.pipeline.metadata import REPORT_URL
from prism_assets.plotting.formatting import format_count
from prism_resources.resources.study import StudyContext

WORD_JOINER = "\N{WORD JOINER}"


def escape_markdown(text: object) -> str:
    """Escape inline markup. WORD_JOINER keeps an address from becoming a link."""
    text = re.sub(r"(?i)(?<=www)(?=\.)|(?=://)|(?=@)", WORD_JOINER, " ".join(str(text).split()))
    return re.sub(r"([\\`*_\[\]<>&#|~$])", r"\\\1", text)


def format_findings(entries: Sequence[tuple[str, Sequence[str]]]) -> str:
    """Return each (heading, sentences) as a list. An indented sentence is a sub-item."""
    blocks = []
    for heading, sentences in entries:
        items = (f"{'  ' * line.startswith(' ')}- {escape_markdown(line)}" for line in sentences)
        blocks += [f"#### {escape_markdown(heading)}", "\n".join(items)]
    return "\n\n".join([*blocks, f"[Open the report]({REPORT_URL})"])


def describe_study(study: StudyContext) -> str:
    """Return the text of the UI's first screen."""
    settings = study.settings
    name = f"**{escape_markdown(settings.source_name)}**"
    steps = ""
    if settings.has_sweep:
        name += f", {format_count(len(study.cohorts), 'seed')}"
        steps = " The missing seeds and the analysis follow, under [Runs](/runs)."
    return "\n\n".join(
        [
            name,
            f"Click **Materialize** to run this study, or to resume it.{steps}",
            f"[Open the report]({REPORT_URL}) · [See every asset](/asset-groups/)",
            f"Directory: {escape_markdown(study.output_directory.root)}",
            f"Settings: {escape_markdown(study.file)}. After an edit, reload the definitions.",
        ]
    )
