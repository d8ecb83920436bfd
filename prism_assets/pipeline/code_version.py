"""A module's code version: a digest of its source and data, and of all that it imports."""

import re
import sys
from functools import cache
from pathlib import Path

from prism_resources.files import compute_digest, hash_file

SOURCE_ROOT = Path(__file__).parents[2]
PACKAGES = ("prism_assets", "prism_resources")
# Parsing each module with `ast` would add half a second to every command.
IMPORT_STATEMENT = re.compile(
    r"^ *(?:from (prism_[\w.]+) import (\([^)]*\)|.*)|import (prism_[\w.]+))", re.MULTILINE
)


@cache
def compute_code_version(module: str) -> str:
    files = sorted(list_source_files(module))
    return compute_digest([(file.name, _hash_file(file)) for file in files])


@cache
def compute_package_version() -> str:
    """Return a digest of all of PRISM's source and data files."""
    paths = sorted(path for package in PACKAGES for path in (SOURCE_ROOT / package).rglob("[!.]*"))
    files = [path for path in paths if path.parent.name != "__pycache__" and path.is_file()]
    return compute_digest([(file.name, _hash_file(file)) for file in files])


def list_source_files(module: str) -> set[Path]:
    """Return the files of `module` and its transitive imports, with their packages' data files."""
    sources, pending = set(), [module]
    while pending:
        name = pending.pop()
        if (path := find_source(name)) is None:
            raise ModuleNotFoundError(f"No source file for the module {name} in {SOURCE_ROOT}.")
        if path not in sources:
            sources.add(path)
            pending += list_imports(path)
    packages = {path.parent for path in sources if path.with_name("__init__.py").exists()}
    return sources.union(*map(_list_data_files, packages))


@cache
def find_source(module: str) -> Path | None:
    if loaded_path := getattr(sys.modules.get(module), "__file__", None):
        return Path(loaded_path)
    base = SOURCE_ROOT.joinpath(*module.split("."))
    return next((p for p in (base / "__init__.py", base.with_suffix(".py")) if p.is_file()), None)


@cache
def list_imports(path: Path) -> list[str]:
    """Return the PRISM modules that a source file imports, also inside functions."""
    modules = []
    for parent, names, module in IMPORT_STATEMENT.findall(path.read_text(encoding="utf-8")):
        children = (f"{parent}.{name}" for name in re.findall(r"\b[a-z]\w*", names))
        modules += [parent or module, *filter(find_source, children)]
    return modules


@cache
def _list_data_files(package: Path) -> list[Path]:
    entries = [
        entry
        for entry in package.glob("[!._]*")
        if entry.suffix != ".py" and not (entry / "__init__.py").exists()
    ]
    return [path for entry in entries for path in (entry, *entry.rglob("[!.]*")) if path.is_file()]


_hash_file = cache(hash_file)
