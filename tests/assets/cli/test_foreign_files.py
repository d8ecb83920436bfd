"""PRISM never overwrites, moves or deletes a file that it did not write. Data are simulated."""

from contextlib import chdir
from random import Random

import pytest
from click.testing import CliRunner

from prism_assets.cli import main
from prism_resources.patients.images import list_images
from tests.outputs import read_tree

pytestmark = pytest.mark.usefixtures("small_maps")

CORTEX = ["cortex", "--scores", "scores.csv", "--loads", "loads.csv"]
NEEDED_BY_CORTEX = [
    *("report.html", "findings.txt", "tables/patients.csv", "tables", "derived", "dagster"),
    *("maps/overlap.nii.gz", "figures/cortex/overlap.png", "figures/cortex", "patients"),
    *("current.json", "resolved-study.toml", "dagster/dagster.yaml"),
]
RESULT_PATHS = ["report.html", "tables/patients.csv", "tables/clusters.csv", "maps/overlap.nii.gz"]
UNRELATED_NAMES = ["notes.txt", "1.csv", "mine.parquet", "mine.json", ".notes.draft", "new/a.txt"]


def add_file(path, content=b"the user's own"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


@pytest.mark.parametrize("name", NEEDED_BY_CORTEX)
def test_an_occupied_path_is_refused_before_anything_is_written(prism, project, name):
    add_file(project / name)
    before = read_tree(project)
    with chdir(project):
        assert f"{project / name}: " in prism(*CORTEX, "--out", ".", code=1).stderr
    assert read_tree(project) == before


def test_an_edited_result_is_refused_and_stays_when_another_study_runs(prism, project):
    with chdir(project):
        prism(*CORTEX, "--out", ".")
        add_file(project / "tables/patients.csv")
        assert "edited" in prism("status", "--out", ".").stdout
        assert "tables/patients.csv: " in prism(*CORTEX, "--out", ".", code=1).stderr
        prism("analyze", "a.csv", "--out", ".")
    assert (project / "tables/patients.csv").read_bytes() == b"the user's own"
    assert not (project / "tables/cortex_contrasts.csv").exists()


def test_a_directory_without_a_ledger_keeps_its_results_and_its_foreign_files(prism, project):
    with chdir(project):
        prism(*CORTEX, "--out", ".")
        (project / ".prism-files.json").unlink()
        edited_paths = ["tables/patients.csv", "maps/overlap.nii.gz", "report.html"]
        for name in [*edited_paths, "tables/clusters.csv"]:
            add_file(project / name)
        message = prism(*CORTEX, "--out", ".", code=1).stderr
        assert message.count(str(project)) == len(edited_paths)
        for name in edited_paths:
            (project / name).unlink()
        prism(*CORTEX, "--out", ".")
        assert "tables/clusters.csv: " in prism("analyze", "a.csv", "--out", ".", code=1).stderr


def test_maps_written_into_the_masks_directory_are_not_read_as_masks(tmp_path):
    for name in ("maps/P01.nii.gz", "maps/overlap.nii.gz", "out/maps/Semantic_r.nii.gz"):
        add_file(tmp_path / name)
    assert list_images(tmp_path) == [tmp_path / "maps/P01.nii.gz"]


@pytest.mark.usefixtures("finished_out")
def test_an_unreadable_file_among_the_responses_is_not_renamed(prism, out):
    path = next(out.glob("sweeps/*/responses/seed-0000")) / "layer-notes.parquet"
    add_file(path)
    assert f"{path}: " in prism("run", "--out", out, code=1).stderr
    assert path.exists()


def test_foreign_files_survive_random_commands(project, write_study):
    rng, foreign, exit_codes = Random(0), read_tree(project), []
    patients = {kind: str(project / f"{kind}.csv") for kind in ("scores", "loads")}
    commands = [
        lambda: CORTEX,
        lambda: [*CORTEX, "--covariates", "age"],
        lambda: ["analyze", rng.choice(["a.csv", "b.csv"])],
        lambda: ["run", write_study(seeds=rng.randint(1, 2), max_items=rng.randint(2, 3))],
        lambda: ["run", write_study(seeds=1, patients=patients, bootstraps=100)],
        lambda: [rng.choice(["run", "status", "confirm"])],
    ]
    for command in [commands[2], *rng.sample(commands, len(commands))]:
        directories = sorted({path.parent for path in read_tree(project)})
        directories = [path for path in directories if "dagster" not in path.parts[:-1]]
        paths = [directory / rng.choice(UNRELATED_NAMES) for directory in directories]
        archives = sorted(project.glob("*/*/resolved-study.toml"))
        paths += [archive.parent / rng.choice(RESULT_PATHS) for archive in archives]
        paths.append(project / rng.choice(RESULT_PATHS))
        for path in paths:
            foreign[path] = rng.randbytes(20)
            add_file(path, foreign[path])
        arguments = [*map(str, command()), "--out", "."]
        for _ in range(2):
            with chdir(project):
                result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            exit_codes.append(result.exit_code)
            assert {path: path.read_bytes() for path in foreign} == foreign
            conflicts = result.stderr.rpartition(": PRISM needs this path")[0].removeprefix(
                "Error: "
            )
            conflict_paths = [path for path in foreign if str(path) in conflicts.split(", ")]
            if not conflict_paths:
                break
            for path in conflict_paths:
                del foreign[path]
                path.unlink()
    assert set(exit_codes) == {0, 1}
    assert exit_codes.count(0) >= len(commands)
