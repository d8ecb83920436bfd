import pytest
from markdown_it import MarkdownIt

from prism_assets.pipeline.markdown import WORD_JOINER, format_findings

TEXTS = ["![a](http://example.org/b.png)", "<b>c</b> &amp;", "*d* _e_ `f` ~~g~~ \\*", "# h"]


@pytest.mark.parametrize("text", TEXTS)
def test_a_finding_is_rendered_as_its_own_text(text):
    tokens = MarkdownIt().enable("strikethrough").parse(format_findings([("Layers", [text])]))
    _, finding, _ = (token for token in tokens if token.type == "inline")
    assert {child.type for child in finding.children} == {"text"}
    assert "".join(child.content for child in finding.children).replace(WORD_JOINER, "") == text
