"""The manual's links, study keys and command options agree with the repository."""

import re
from pathlib import Path

import pytest

from prism_assets.cli import main
from prism_resources.config.patients import PatientSettings
from prism_resources.config.study import Study

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "data/README.md"])
CODE_BLOCK = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", read_prose(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@for_each_page
def test_links_and_anchors_resolve(page):
    broken_links = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append((path, anchor))
    assert broken_links == []


@for_each_page
def test_documented_commands_and_options_exist(page):
    text = page.read_text(encoding="utf-8")
    for name, arguments in re.findall(r"(?m)(?:^|`)prism (\w+)([^`#\n]*)", text):
        command = main.commands[name]
        if name == "audit" and arguments:
            command = command.commands[arguments.split()[0]]
        options = {option for p in command.params for option in p.opts + p.secondary_opts}
        assert set(re.findall(r"--[\w-]+", arguments)) <= options, f"prism {name}{arguments}"


@pytest.mark.parametrize(
    ("settings", "page"), [(Study, "study.md"), (PatientSettings, "patients.md")]
)
def test_every_study_key_is_documented(settings, page):
    documented_keys = set(re.findall(r"`\[?(\w+)\]?`", read_prose(ROOT / "docs" / page)))
    assert settings.model_fields.keys() <= documented_keys


def test_the_readme_lists_every_page():
    linked_pages = set(
        re.findall(r"(?m)^\| \[.*?\]\((docs/\w+\.md)\)", read_prose(ROOT / "README.md"))
    )
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} <= linked_pages
