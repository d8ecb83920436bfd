"""What an image's path says: whose it is, whether it is a lesion, and in which space."""

import glob
import re
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

from prism_resources.errors import SettingError
from prism_resources.patients.images import IMAGE_SUFFIX

BIDS_ID = re.compile(r"sub-[^_]+(_\d+(?=_|$))*", re.IGNORECASE)
MNI, NATIVE, NORMALIZED = "mni", "native", "normalized"  # NORMALIZED names no template
SPACE_WORDS = {
    MNI: r"(mni|icbm|ixi549)[a-z\d]*",
    NATIVE: r"native(space)?|(un|non|not|pre)[-_ ]?normali[sz]ed",
    NORMALIZED: r"norm|normali[sz]ed|warped|standard|std|template",
}
SPACE_WORD = "|".join(SPACE_WORDS.values())
SPACE = re.compile(rf"(?<![a-z])(?:space-(?P<label>[a-z\d]+)|(?P<word>{SPACE_WORD}))(?![a-z])")
NATIVE_LABEL = re.compile(r"t[12]w?|flair|dwi|ct|anat|orig|individual|subject|scanner|acpc|\w*ref")
MODALITY = re.compile(r"_(t[12]w|flair|dwi|adc|bold|boldref)(?![a-z])")
SCAN = r"t[12]w?|flair|dwi|adc|bold|boldref|mprage"
SCAN_NAME = re.compile(rf"(?<![a-z])({SCAN})(?![a-z\d])")
TISSUE = r"brain(mask)?|head(mask)?|skull|tissue|csf|icv|(gm|wm)[-_ .]?mask"
NOT_LESION = re.compile(rf"(?<![a-z])({TISSUE}|gm|wm|wmh|ventricles?|(a|d|prob)seg)(?![a-z])")
MASK_WORD = r"lesions?|masks?|lesionmask|roi|bin|mni|mni152|native|normali[sz]ed"
ID_AFFIXES = re.compile(
    rf"^(({MASK_WORD})[-_ .])+|([-_ .]({MASK_WORD}|{SPACE_WORD}|{TISSUE}))+$", re.IGNORECASE
)
ID_SUFFIX = re.compile(
    rf"(?<=\d)[-_ .]({MASK_WORD}|{SPACE_WORD}|space|in|to)(?![a-z]).*", re.IGNORECASE
)
JOINED_SPACE = re.compile(r"(lesion|mask|\d)2?(?=mni|native|normali|warped)", re.IGNORECASE)
GENERIC_NAME = re.compile(rf"{MASK_WORD}|{TISSUE}|{SCAN}", re.IGNORECASE)
# SPM prepends a letter for each step: w is warped, s or s8 smoothed, r resliced, b binarized,
# m modulated, and c1 to c6 a tissue class.
SPM_PREFIX = re.compile(r"(([abfmrsuw]|c[1-6]|s\d\d?)[-_]?)*")
MAX_PREFIX_LENGTH = 10
ID_PLACEHOLDER = re.compile(r"\{(?:id|patient|subject)\}")
NOT_IN_NUMBER = r"(?!(?<=\d)\d)"
LESION, MASK, UNNAMED, NOT_A_MASK = 2, 1, 0, -1  # what an image is named as


class Reading(NamedTuple):
    """One interpretation of an image's path."""

    patient: str
    space: str  # empty if the path names no space
    priority: int  # LESION, MASK, UNNAMED or NOT_A_MASK
    is_exact: bool = True  # whether the name has no unknown word beside the id
    prefix: str = ""  # SPM's


def parse_space(text: str) -> str:
    """Return the last space that `text` names (MNI for `native_to_mni`), or an empty string."""
    space = ""
    for match in SPACE.finditer(text.lower()):
        word = match["label"] or match["word"]
        spaces = (name for name, pattern in SPACE_WORDS.items() if re.fullmatch(pattern, word))
        space = next(spaces, NATIVE if NATIVE_LABEL.fullmatch(word) else word)
    return space


def parse_patient_id(file_name: str) -> str:
    stem = _get_stem(file_name)
    if match := BIDS_ID.match(stem):
        return match[0]
    if (match := ID_SUFFIX.search(stem)) and parse_space(match[0]):
        stem = stem[: match.start()]
    return ID_AFFIXES.sub("", stem)


def generate_name_readings(path: Path) -> Iterator[Reading]:
    """Yield the readings that take the id from the file's name, the most literal first."""
    for prefix, stem in _split_prefixes(path):
        patient = parse_patient_id(stem)
        reading = _build_reading(path, prefix, stem, patient)
        yield _build_reading(path, prefix, stem, stem)._replace(space=reading.space)
        yield reading
        # Unknown words may follow the id of a file that is named as a mask: P01_T2_lesion.
        words = ID_AFFIXES.sub("", stem)
        for separator in reversed(list(re.finditer(r"[-_ .]+(?=[a-zA-Z])|$", words))):
            shorter = _build_reading(path, prefix, stem, words[: separator.start()])
            if shorter.priority != UNNAMED:
                yield shorter._replace(is_exact=False)


def generate_directory_readings(path: Path) -> Iterator[Reading]:
    """Yield the readings that take the id from a directory's name, the innermost first."""
    splits = list(_split_prefixes(path))
    is_tissue = NOT_LESION.match(path.name.lower())  # the w of wm_mask is not a prefix
    generic_splits = (split for split in splits if GENERIC_NAME.match(split[1]) and not is_tissue)
    prefix, stem = next(generic_splits, splits[0])
    reading = _build_reading(path, prefix, stem, "")
    is_exact = bool(GENERIC_NAME.fullmatch(parse_patient_id(stem)))
    for name in reversed(path.parent.parts):
        for patient in (name, parse_patient_id(name)):
            yield reading._replace(patient=patient, is_exact=is_exact)


class MaskPattern:
    """The setting `mask_pattern`: a glob with an optional {id}, or a regular expression.

    A glob matches the end of a path. A regular expression's group `id`, or its first, is the id.
    """

    def __init__(self, text: str) -> None:
        if "(" in text and not ID_PLACEHOLDER.search(text):
            sources: Iterable[str] = [text]
        else:
            sources = _translate_glob(text)
        try:
            self._expressions = [re.compile(source) for source in sources]
        except re.error as error:
            raise SettingError(
                f"mask_pattern: {text!r} is not a regular expression ({error}). Give the masks' "
                'paths with {id} for the patient, such as "{id}/lesion.nii".'
            ) from error
        self.has_id = bool(self._expressions[0].groups)

    def matches(self, path: Path) -> bool:
        return bool(self._expressions[0].search(path.as_posix()))

    def generate_readings(self, path: Path) -> Iterator[Reading]:
        """Yield a reading for each id that the pattern allows in `path`, the longest first."""
        matches = filter(None, (regex.search(path.as_posix()) for regex in self._expressions))
        patient_ids = {match["id" if "id" in match.groupdict() else 1] for match in matches}
        for patient in sorted(filter(None, patient_ids), key=lambda text: (-len(text), text)):
            yield Reading(patient, parse_space(path.as_posix().replace(patient, "")), LESION)


def _translate_glob(text: str) -> Iterator[str]:
    """Yield regular expressions that divide a path in different ways between {id} and each *."""
    text = re.sub(r"\.\*$|(?<=\.nii)\.?\*$", "", text.replace("\\", "/").removeprefix("./"))
    stem = IMAGE_SUFFIX.sub("", text)
    suffix = IMAGE_SUFFIX.search(text)
    # .nii also matches .nii.gz, and the two files of a pair match each other.
    extension = re.sub("(?i)hdr|img", "hdr|img", suffix[1]) if suffix else "nii|hdr|img|voi"
    literal = glob.translate(ID_PLACEHOLDER.sub("\0", stem), recursive=True, include_hidden=True)
    body = literal.removesuffix(r"\z")
    for id_mode, wildcard_mode in product(("", "?"), repeat=2):
        source = body.replace("[^/]*", f"[^/]*{wildcard_mode}")
        source = source.replace("\0", f"{NOT_IN_NUMBER}(?P<id>[^/]+{id_mode}){NOT_IN_NUMBER}", 1)
        yield rf"(?:^|/){source.replace('\0', '(?P=id)')}(?i:\.(?:{extension})(?:\.gz)?)$"


def _get_stem(file_name: str) -> str:
    return JOINED_SPACE.sub(
        lambda match: f"{match[0] if match[1].isdigit() else match[1]}_",
        IMAGE_SUFFIX.sub("", file_name),
    )


def _split_prefixes(path: Path) -> Iterator[tuple[str, str]]:
    """Yield each possible SPM prefix with the rest of the stem, starting with no prefix."""
    stem = IMAGE_SUFFIX.sub("", path.name)
    yield "", stem
    for length in range(1, min(MAX_PREFIX_LENGTH + 1, len(stem))):
        is_inside_number = stem[length - 1 : length + 1].isdigit()
        if SPM_PREFIX.fullmatch(stem[:length]) and stem[length].isalnum() and not is_inside_number:
            yield stem[:length], stem[length:]


def _build_reading(path: Path, prefix: str, stem: str, patient: str) -> Reading:
    qualifiers = _get_stem(stem).replace(patient, "", 1).lower()
    if re.search(r"lesion|label-l(?![a-z])", stem.lower()):
        priority = LESION
    elif NOT_LESION.search(qualifiers) or "c" in prefix:
        priority = NOT_A_MASK
    elif re.search("mask|roi", stem.lower()):
        priority = MASK
    else:
        priority = NOT_A_MASK if SCAN_NAME.search(qualifiers) else UNNAMED
    # In BIDS, a mask that names a scan and no space is in that scan's space.
    space = parse_space(f"{path.parent}/{qualifiers}") or NATIVE * bool(MODALITY.search(qualifiers))
    if "w" in prefix and space in ("", NATIVE):
        space = NORMALIZED
    return Reading(patient, space, priority, prefix=prefix)
