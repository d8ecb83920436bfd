"""The report of a study with layers and patients, all simulated, in a real browser."""

import base64
import re
from xml.etree import ElementTree

import polars as pl
import pytest
import tomli_w
from matplotlib.figure import Figure

from benchmarks.simulate import simulate_summaries
from prism_assets import open_study, score
from prism_assets.definitions import load_stages
from prism_assets.pipeline.graph import collect_results
from prism_assets.report.coverage import is_demonstration
from prism_assets.report.page import TEMPLATES
from prism_assets.stages.layers.figures.doses import draw_doses
from prism_assets.stages.layers.samples import build_sample_table
from prism_resources.config.study import Study
from prism_resources.config.study_file import QUICK_START, read_study
from tests.browser import needs_browser, open_page
from tests.outputs import EXAMPLES, read_result

PATIENTS = {kind: str(EXAMPLES / f"simulated-{kind}.csv") for kind in ("scores", "loads")}
MARKUP = "<img src=x onerror=alert(1)> $\\frac{$ {{7*7}}"
READ_TEXT = """() => [...document.querySelectorAll("body > :not(script, style)")]
    .map(element => element.textContent).join(" ")"""


def read_download(page, selector):
    with page.expect_download() as download:
        page.click(selector)
    return download.value.path().read_bytes()


def assert_first_screen(page):
    for selector in ("#conclusion", "#summary figure", "#grid"):
        box = page.locator(selector).bounding_box()
        assert box["y"] + box["height"] <= 768
        assert box["x"] + box["width"] <= 1366
    prose = page.locator("#summary :is(h1, p, figcaption)").all_inner_texts()
    assert len(" ".join(prose).split()) < 150


def assert_journal_figures(out):
    """Each is one or two columns wide, and has editable text of at least 7 points."""
    for path in out.glob("figures/*/*.svg"):
        root = ElementTree.parse(path).getroot()
        assert round(float(root.get("width").removesuffix("pt")) * 25.4 / 72) in (89, 183)
        styles = [text.get("style") for text in root.findall(".//{*}text")]
        assert min(float(re.search(r"([\d.]+)px", style)[1]) for style in styles) >= 7
    for path in out.glob("figures/*/*.pdf"):
        assert b"/CIDFontType2" in path.read_bytes()
        assert b"/Type3" not in path.read_bytes()


@needs_browser
@pytest.mark.pictures
def test_the_page_works_offline_and_keeps_text_as_text(prism, out, tmp_path):
    files = [f"simulated {MARKUP}.csv", "simulated-validation.csv"]
    for file, first in zip(files, (0, 100), strict=True):
        simulate_summaries(range(first, first + 12), steps=3).write_csv(tmp_path / file)
    study = {"summaries": files, "patients": PATIENTS, "permutations": 200, "bootstraps": 100}
    (tmp_path / "study.toml").write_text(tomli_w.dumps(study))
    summary = prism("run", tmp_path / "study.toml", "--out", out).stdout.rpartition("\n\n")[2]
    assert len(summary.splitlines()) <= 12
    with open_page() as (page, problems):
        page.goto((out / "report.html").as_uri())
        assert MARKUP in page.inner_text("h1")
        conclusion = page.inner_text("#conclusion")
        assert conclusion.startswith("Lesions in layers 22–31 caused more Phonemic errors")
        assert "simulated patients" in conclusion
        assert conclusion in " ".join(summary.splitlines())
        assert_first_screen(page)
        text = page.evaluate(READ_TEXT)
        assert "The patients are SIMULATED" in text
        assert "In the paper's form" in text
        assert "(200 permutations" in text
        urls = page.eval_on_selector_all("a[download$='.csv']", "links => links.map(a => a.href)")
        text += "".join(base64.b64decode(url.partition(",")[2]).decode() for url in urls)
        assert not any(patient in text for patient in read_result(out, "twins.csv")["patient"])
        visible = page.locator("[data-pair]:visible")
        assert visible.get_attribute("data-pair") == "Semantic-Phonemic"
        page.select_option("#pair", "Mixed-Unrelated")
        assert visible.get_attribute("data-pair") == "Mixed-Unrelated"
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 7 + 15 + 3 + 4 + 2
        assert min(widths) > 300
        assert page.locator("figure:not(:has(a[download$='.svg'][href^='data:']))").count() == 0
        assert (
            read_download(page, "#summary >> text=SVG")
            == (out / "figures/layers/summary.svg").read_bytes()
        )
        assert (
            read_download(page, "#summary >> text=PDF")
            == (out / "figures/layers/summary.pdf").read_bytes()
        )
        table = pl.read_csv(read_download(page, "a[download='report-clusters.csv'] >> nth=0"))
        assert table.filter(Cluster="Phonemic > Semantic")["Layers"].to_list() == ["22–31"]
        page.click("#grid >> text=> Neologism")
        assert page.input_value("#explorer-pair") == "Phonemic/Neologism"
        assert 22 <= int(page.input_value("#explorer-layer")) <= 31
        assert not problems
    assert_journal_figures(out)
    study = open_study(out)
    surface = study.plot_doses("phonemic", "semantic", Figure().add_subplot()).images[0].get_array()
    expected = study.get_table("dose_surfaces").filter(
        cohort="discovery", rule="calibrated", favoured="Phonemic", other="Semantic"
    )
    assert surface.max() == pytest.approx(100 * expected["mean"].max())
    title = study.plot_cortex("phonemic", "semantic", Figure().add_subplot()).get_title()
    assert title.startswith("SIMULATED patients. Phonemic − Semantic")
    results = collect_results(load_stages()).values()
    declared = {path for result in results for path in result.list_files(out)}
    assert {*out.glob("figures/*/*"), *out.glob("maps/*")} <= declared


def test_samples_are_each_errors_commonest_responses_in_the_clusters_layers():
    rows = [(0, 1, "cat", "cap", "Formal")] * 2 + [(0, 1, "cat", "kat", "Nonword")]
    rows += [(0, 2, "dog", "wolf", "Semantic"), (0, 3, "hen", "duck", "Semantic")]
    rows += [(1, 1, "pig", "pin", "Formal"), (0, 1, "cow", "cow", "Correct")]
    columns = ["seed", "layer", "target", "response", "category"]
    scores = pl.LazyFrame(rows, columns, orient="row").with_columns(reason=pl.lit("because"))
    cluster = {"cohort": "discovery", "rule": "paper", "favoured": "Phonemic", "other": "Semantic"}
    cohorts = pl.DataFrame({"seed": [0, 1], "cohort": ["discovery", "validation"]})
    samples = build_sample_table(pl.DataFrame([cluster | {"start": 1, "end": 2}]), scores, cohorts)
    assert samples.select("response", "trials").rows() == [("cap", 2), ("wolf", 1)]


def test_only_the_quick_start_is_called_a_demonstration():
    quick_start = read_study(QUICK_START)
    assert is_demonstration(quick_start.model_copy(update={"device": "cpu", "seeds": 12}))
    assert not is_demonstration(Study())
    assert not is_demonstration(quick_start.model_copy(update={"model": "another/model"}))


def test_the_examples_of_the_terms_are_scored_as_they_say():
    text = (TEMPLATES / "terms.html").read_text(encoding="utf-8")
    categories = [score("cat", example).category for example in re.findall(r"“(\w+)”", text)]
    assert categories == ["Semantic", "Formal", "Nonword", "Mixed", "Unrelated", "Neologism"]


def test_one_dose_is_not_drawn_as_a_surface(prism, out, tmp_path):
    simulate_summaries(range(12), steps=1).write_csv(tmp_path / "simulated.csv")
    prism("analyze", tmp_path / "simulated.csv", "--out", out)
    surfaces, clusters = read_result(out, "dose_surfaces.csv"), read_result(out, "clusters.csv")
    assert draw_doses(surfaces, clusters, "Simulated") is None
