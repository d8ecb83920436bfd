"""A battery: pictures to name or sentences to complete, from a directory or a manifest."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from prism_resources import table_grids, tables
from prism_resources.errors import PrismError, SettingError
from prism_resources.files import compute_digest, hash_file
from prism_resources.naming import BUNDLED, pictures
from prism_resources.naming.lexicon import is_word
from prism_resources.naming.text import normalize_spelling

BUNDLED_SENTENCES = Path(__file__).parent / "sentences"
# Pictures that are no longer shown, and that earlier sweeps need. The calendar has a printed word.
RETIRED_PICTURES = BUNDLED / "retired"
RETIRED_INDICES = {"calendar": 24}  # each one's former index in the bundled battery
MAX_ITEMS = 10_000
MAX_SENTENCE_LENGTH = 2000  # characters
MAX_MANIFEST_BYTES = 10_000_000
ALTERNATIVES_HEADERS = ("alternative", "alternates", "accepted", "accepted alternatives")
MANIFEST_COLUMNS = {
    "picture": ("file", "filename", "image", "path"),
    "sentence": ("stem", "sentence stem"),
    "target": ("name", "word"),
    "alternatives": ALTERNATIVES_HEADERS,
}
# Image formats that cannot be opened. Such a file raises an error instead of being skipped.
UNSUPPORTED_SUFFIXES = frozenset(
    {".heic", ".heif", ".svg", ".eps", ".psd", ".pict", ".wmf", ".emf"}
)
# Words in the file names that cameras, screenshots and exported slides have by default.
GENERIC_WORDS = frozenset(
    """slide folie diapositive diapositiva dia img image imagen immagine pic pict picture bild photo
    foto dsc dscn dscf pxl stim stimulus stimuli item trial figure fig page scan file frame untitled
    screenshot screen shot capture decran bildschirmfoto whatsapp at am pm um a""".split()
)
MIN_GENERIC_FILES = 5  # among other files, fewer may be exemplars of a target such as "slide"
MAX_SINGLE_TARGET_FILES = 9
MAX_LISTED_PICTURES = 3


class Item(NamedTuple):
    id: str  # digest of the stimulus and target, independent of file name and order
    picture: Path | None
    target: str
    alternatives: tuple[str, ...]
    sentence: str | None = None


def read_battery(source: Path | None) -> list[Item]:
    """Return the items of the directory or manifest `source`, in order.

    Items with the same stimulus and target are merged, with the union of their alternatives. If
    `source` is None, return both bundled batteries, from which a model gets the kind it accepts.
    """
    if source is None:
        return [*_read_bundled(BUNDLED), *_read_bundled(BUNDLED_SENTENCES)]
    if not source.exists():
        raise SettingError(
            f"battery: {source} does not exist. Paths are relative to the study file."
        )
    if source.is_dir():
        manifests = [file for file in sorted(source.iterdir()) if _is_manifest(file)]
        if len(manifests) > 1:
            raise PrismError(f"{source}: has several manifests. Name one of them as the battery.")
        source = manifests[0] if manifests else source
    items: dict[str, Item] = {}
    for item in _read_directory(source) if source.is_dir() else _read_manifest(source):
        existing = items.get(item.id, item)
        alternatives = tuple(sorted({*existing.alternatives, *item.alternatives}))
        items[item.id] = existing._replace(alternatives=alternatives)
    if not items:
        raise PrismError(
            f"{source}: has no pictures. Give a directory of files such as candle.png, or a "
            "manifest that lists them."
        )
    return list(items.values())


def insert_retired_items(items: list[Item]) -> list[Item]:
    """Return the bundled `items` with each retired picture at its former index."""
    items = list(items)
    for item in _read_bundled(RETIRED_PICTURES):
        items.insert(RETIRED_INDICES[item.target], item)
    return items


def is_retired(item: Item) -> bool:
    return item.picture is not None and item.picture.parent == RETIRED_PICTURES


def parse_target(file: Path) -> str:
    """Return the words in the name of `file`: `001_Ice-cream (2).png` gives `ice cream`."""
    return normalize_spelling(re.sub(r"[\d_]+| - Copy\b| copy\b", " ", file.stem))


def find_pictures(manifest: Path, names: Iterable[str]) -> dict[str, Path]:
    """Return the file of each of the picture `names` in `manifest` that has one.

    An absent `candle.png` is the only unlisted file beside the manifest that differs from it just
    by letter case, format or a leading number, such as `001_Candle.jpg`.
    """
    paths = {name: manifest.parent / name.replace("\\", "/") for name in names}
    existing_paths = {name: path for name, path in paths.items() if path.is_file()}
    unlisted = defaultdict(list)
    for file in set(manifest.parent.iterdir()) - set(existing_paths.values()):
        if file.suffix.lower() in pictures.SUFFIXES:
            unlisted[re.sub(r"^\d+[-_. ]*", "", file.stem).casefold()].append(file)
    for name, path in paths.items():
        if path.parent == manifest.parent and len(files := unlisted[path.stem.casefold()]) == 1:
            existing_paths.setdefault(name, files[0])
    return existing_paths


def split_alternatives(text: str) -> tuple[str, ...]:
    names = re.split(r"[;,|/\n]", re.sub(r"(?i)\bn/a\b", "", text))
    return tuple(
        sorted({normalize_spelling(name) for name in names if not _is_missing(name)} - {""})
    )


@cache
def _read_bundled(directory: Path) -> tuple[Item, ...]:
    """Unlike a user's battery, the package's files do not change while it runs."""
    return tuple(read_battery(directory))


def _is_missing(text: str) -> bool:
    """Return whether `text` is empty, punctuation alone, or a marker such as NA."""
    return tables.normalize_header(text) in tables.MISSING_VALUES


def _is_manifest(file: Path) -> bool:
    return file.stem.lower() == "manifest" and file.suffix.lower() in table_grids.SUFFIXES


def _get_natural_sort_key(file: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", file.name)]


def _check_item_count(source: Path, item_count: int) -> None:
    if item_count > MAX_ITEMS:
        raise PrismError(f"{source}: has {item_count:,} items. The limit is {MAX_ITEMS:,}.")


def _build_picture_item(picture: Path, target: str, alternatives: tuple[str, ...] = ()) -> Item:
    try:
        return Item(compute_digest(hash_file(picture), target), picture, target, alternatives)
    except OSError as error:
        raise PrismError(f"{picture}: cannot read this picture ({error.strerror}).") from error


def _read_directory(directory: Path) -> list[Item]:
    files = [
        file
        for file in directory.iterdir()
        if file.suffix.lower() in pictures.SUFFIXES | UNSUPPORTED_SUFFIXES and file.name[0] != "."
    ]
    _check_item_count(directory, len(files))
    items = []
    for file in sorted(files, key=lambda file: _get_natural_sort_key(Path(file.name.casefold()))):
        if not (target := parse_target(file)):
            raise PrismError(
                f"{file}: the name has no English word to use as the target. Rename it, as in "
                "001_candle.png, or list the pictures in a manifest."
            )
        items.append(_build_picture_item(file, target))
    _check_file_names(directory, sorted(files))
    return items


def _check_file_names(directory: Path, files: list[Path]) -> None:
    """Raise PrismError if the names of `files` are prefixed serial numbers instead of targets."""
    numbered_files = [file for file in files if re.search(r"\d", file.stem)]
    generic_files = [
        file for file in numbered_files if GENERIC_WORDS.issuperset(parse_target(file).split())
    ]
    targets = set(map(parse_target, files))
    if len(targets) == 1 < len(files):
        is_english = all(map(is_word, targets.pop().split()))
        if generic_files or not is_english or len(files) > MAX_SINGLE_TARGET_FILES:
            generic_files = files
    min_generic_count = min(len(files), max(MIN_GENERIC_FILES, len(files) / 2))
    if generic_files and len(generic_files) >= min_generic_count:
        example = generic_files[0]
        raise PrismError(
            f"{directory}: file names such as {example.name} do not say what the pictures show: "
            f"the target would be {parse_target(example)!r}. Rename the files, as in "
            "001_candle.png, or add a manifest.csv with the columns picture and target."
        )


def _read_manifest(manifest: Path) -> list[Item]:
    table = tables.read_table(manifest, MANIFEST_COLUMNS, ["target"], MAX_MANIFEST_BYTES)
    _check_item_count(manifest, len(table))
    rows = [row for row in table.iter_rows() if not _is_missing(row[3])]
    if len(table) and not rows:
        raise PrismError(f"{manifest}: no row has a target. Give each item's name.")
    has_pictures = any(not _is_missing(row[1]) for row in rows)
    if rows and not has_pictures and (table["sentence"] == "").all():
        raise PrismError(f"{manifest}: no column named 'picture' or 'sentence' has values.")
    files = _require_pictures(manifest, {row[0]: row[1] for row in rows}) if has_pictures else {}
    items = []
    for row, picture_name, sentence, raw_target, alternatives_text in rows:
        location, alternatives = f"{manifest}, row {row}", split_alternatives(alternatives_text)
        if not (target := normalize_spelling(raw_target)):
            raise PrismError(
                f"{location}: the target {raw_target!r} has no English word. Give the name."
            )
        if not has_pictures:
            stem = _parse_stem(location, sentence)
            items.append(Item(compute_digest(stem, target), None, target, alternatives, stem))
        else:
            items.append(_build_picture_item(files[picture_name], target, alternatives))
    return items


def _require_pictures(manifest: Path, name_by_row: dict[int, str]) -> dict[str, Path]:
    files = find_pictures(manifest, name_by_row.values())
    if not (missing := {row: name for row, name in name_by_row.items() if name not in files}):
        return files
    first, *others = map(repr, missing.values())
    examples = ", ".join(others[:MAX_LISTED_PICTURES])
    count = f" {len(others):,} more of its {len(name_by_row):,} are missing, such as {examples}."
    raise PrismError(
        f"{manifest}, row {min(missing)}: there is no picture {first}.{count * bool(others)} Add "
        "each picture, correct its path or delete its row. Paths are relative to the manifest."
    )


def _parse_stem(location: str, sentence: str) -> str:
    """Return `sentence` without the trailing underscores or ellipsis that mark its missing word."""
    normalized = unicodedata.normalize("NFC", " ".join(sentence.split())[: MAX_SENTENCE_LENGTH + 9])
    stem = re.sub(r"\s*(_+\.?|\.{3,}|…)$", "", normalized)
    if not 0 < len(stem) <= MAX_SENTENCE_LENGTH or "__" in stem:
        raise PrismError(
            f"{location}: give the sentence up to its missing last word, in at most "
            f"{MAX_SENTENCE_LENGTH:,} characters."
        )
    return stem
