"""Imports point down the list of packages, form no cycle, and load no heavy library early."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from prism_assets.pipeline.code_version import list_imports

ROOT = Path(__file__).parents[1]
# A module may import from its own package, and from the packages in later rows.
IMPORT_ORDER = [
    "prism_assets prism_assets.cli",
    "prism_assets.deployment",
    "prism_assets.twin",
    "prism_assets.results",
    "prism_assets.panels",
    "prism_assets.definitions",
    "prism_assets.automation prism_assets.report",
    "prism_assets.stages.blum prism_assets.stages.comparison",
    "prism_assets.stages.confirmation prism_assets.stages.cortex",
    "prism_assets.stages.items prism_assets.stages.audit prism_assets.stages.explorer",
    "prism_assets.stages.layers",
    "prism_assets.stages.sweep",
    "prism_assets.pipeline",
    "prism_assets.plotting",
    "prism_assets.stats",
    "prism_resources.resources",
    "prism_resources.sweep",
    "prism_resources.storage",
    "prism_resources.patients",
    "prism_resources.config",
    "prism_resources.naming",
    "prism_resources.model",
    "prism_resources",
]
RANKS = {package: rank for rank, row in enumerate(IMPORT_ORDER) for package in row.split()}
RANKS["prism_assets.stages"] = RANKS["prism_assets.stages.blum"] - 0.5  # a newly added stage
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("prism_*/**/*.py")
}


def parse_imports(path):
    """Return every module that a file imports, also lazily or only for type checking."""
    names = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            children = (f"{node.module}.{alias.name}" for alias in node.names)
            names |= {child if child in MODULES else node.module for child in children}
    return names


IMPORTS = {module: parse_imports(path) for module, path in MODULES.items()}


def get_package(module):
    return max((name for name in RANKS if f"{module}.".startswith(f"{name}.")), key=len)


def list_modules(package):
    return [module for module in MODULES if module.startswith(f"{package}.")]


def test_imports_point_down_the_list():
    violations = [
        (module, imported)
        for module, names in IMPORTS.items()
        for imported in names & MODULES.keys()
        if get_package(module) != get_package(imported)
        and RANKS[get_package(module)] >= RANKS[get_package(imported)]
    ]
    assert violations == []


def test_there_is_no_import_cycle():
    graph = {module: names & MODULES.keys() for module, names in IMPORTS.items()}
    assert set(TopologicalSorter(graph).static_order()) == MODULES.keys()


def test_code_versions_follow_every_import():
    for module, path in MODULES.items():
        assert IMPORTS[module] & MODULES.keys() <= set(list_imports(path)), module


def test_the_packages_import_no_test_code_and_stats_only_numpy_and_scipy():
    def list_libraries(modules):
        libraries = {name.partition(".")[0] for module in modules for name in IMPORTS[module]}
        return libraries - sys.stdlib_module_names

    assert not list_libraries(MODULES) & {"tests", "benchmarks", "scripts"}
    assert list_libraries(list_modules("prism_assets.stats")) == {"numpy", "scipy", "prism_assets"}


@pytest.mark.parametrize(
    ("code", "forbidden"),
    [
        (
            "from prism_assets import open_study, score; from prism_assets.definitions import defs;"
            "defs()",
            ["torch", "transformers"],
        ),
        (f"import {', '.join(list_modules('prism_assets.stats'))}", ["dagster", "polars", "torch"]),
        (f"import {', '.join(list_modules('prism_resources.model'))}", ["dagster", "polars"]),
        ("import prism_assets.cli", ["dagster", "matplotlib", "torch"]),
    ],
    ids=["definitions", "stats", "model", "cli"],
)
def test_heavy_libraries_are_not_loaded(code, forbidden, tmp_path, monkeypatch):
    monkeypatch.setenv("PRISM_OUT", str(tmp_path))
    script = f"{code}; import sys; print(sorted(set({forbidden}) & set(sys.modules)))"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=ROOT)
    assert result.stdout.strip() == b"[]", result.stderr


def test_the_checkout_and_the_package_configure_dagster_alike():
    packaged = ROOT / "prism_assets/deployment/dagster.yaml"
    assert (ROOT / "dagster.yaml").read_text() == packaged.read_text()
