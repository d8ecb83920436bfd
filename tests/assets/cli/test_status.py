"""A result that no longer follows from the inputs looks current neither in status nor on disk."""

import errno
import os
import shutil
from contextlib import chdir

import pytest

from prism_assets.pipeline import figures
from prism_resources.naming import BUNDLED
from tests.outputs import read_response_files, read_result, read_tree

pytestmark = pytest.mark.usefixtures("small_maps")


@pytest.mark.usefixtures("finished_out")
@pytest.mark.parametrize("is_interim", [True, False], ids=["interim", "fewer planned seeds"])
def test_a_run_stopped_while_drawing_leaves_no_older_report(
    prism, write_study, out, monkeypatch, is_interim
):
    if is_interim:
        prism("run", write_study(seeds=3), "--out", out, "--seeds", 2)
    old_figures = set(read_tree(out / "figures").values())

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(figures, "render_figures", interrupt)
        prism("run", write_study(seeds=3), "--out", out, code=130)
    assert read_result(out, "seed_summary.csv")["Seed"].n_unique() == 3
    assert not [*out.glob("report.html"), *out.glob("figures/layers/*")]
    assert old_figures
    assert old_figures.isdisjoint(read_tree(out / "figures").values())
    assert "Results:  incomplete" in prism("status", "--out", out).stdout
    prism("run", "--out", out)
    assert "Results:  final" in prism("status", "--out", out).stdout


def test_status_follows_an_edited_input_and_a_failed_run_of_other_inputs(prism, project):
    def run_cortex(scores, code):
        prism("cortex", "--scores", scores, "--loads", "loads.csv", code=code)
        return prism("status").stdout

    with chdir(project):
        assert "Results:  final" in run_cortex("scores.csv", 0)
        assert "Results:  of an earlier study" in run_cortex("a.csv", 1)
        assert "Results:  final" in run_cortex("scores.csv", 0)
        (project / "scores.csv").write_text("broken")
        assert "none that are current" in prism("status").stdout
        run_cortex("a.csv", 1)
    assert not (project / "prism-out/report.html").exists()


def test_a_broken_manifest_archives_the_results(prism, write_study, out, tmp_path):
    shutil.copy(BUNDLED / "ghost.png", tmp_path)
    (tmp_path / "items.csv").write_text("picture,target\nghost.png,ghost")
    prism("run", write_study(battery="items.csv", seeds=1), "--out", out)
    (tmp_path / "items.csv").write_text("picture,target\nabsent.png,ghost")
    prism("run", "--out", out, code=1)
    assert [path.parent.parent.name for path in out.rglob("report.html")] == ["sweeps"]


def test_status_writes_nothing_and_works_on_a_read_only_directory(
    prism, write_study, out, monkeypatch
):
    prism("run", write_study(seeds=1), "--out", out)
    open_descriptor = os.open

    def open_read_only(path, flags, *arguments, **options):
        if flags & (os.O_WRONLY | os.O_RDWR):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return open_descriptor(path, flags, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", open_read_only)
        assert "Results:  final" in prism("status", "--out", out).stdout
    (out / ".prism.lock").unlink()
    min(read_response_files(out)).write_bytes(b"damaged")
    before = read_tree(out)
    assert "is damaged" in prism("status", "--out", out, code=1).stderr
    assert read_tree(out) == before
