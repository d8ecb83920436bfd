"""Make the scorer's word data from WordNet 3.0 and SCOWL.

    apt-get install wordnet-base scowl    # versions 3.0 and 2020.12.07
    python -m scripts.make_words

words.parquet has a row per word or compound. senses.parquet has a row per WordNet noun sense.
glosses.parquet has a row per word, with the WordNet glosses in which it occurs.
"""

import re
from collections import Counter, defaultdict
from functools import cache
from math import log
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from prism_resources.naming.lexicon import WORD_DATA, get_singular, is_word
from prism_resources.naming.text import strip_accents

WORDNET = Path("/usr/share/wordnet")
SCOWL = Path("/usr/share/dict/scowl")

# WordNet's lexicographer files for things that can be pictured.
PICTURABLE_DOMAINS = {3: "top", 5: "animal", 6: "artifact", 8: "body", 13: "food", 15: "place"}
PICTURABLE_DOMAINS |= {17: "object", 18: "person", 20: "plant", 25: "shape", 27: "substance"}
PHYSICAL_DOMAINS = {5, 6, 8, 13, 17, 18, 20, 27}  # without top, place and shape
BROAD_PHYSICAL_NOUNS = {"animal", "creature", "food", "human", "people", "person"}
TWO_LETTER_WORDS = {"ad", "ax", "ex", "go", "hi", "id", "ma", "ox", "pa", "pi", "tv"}
OBJECT_DOMAINS = {5, 6, 8, 13, 20}  # animal, artifact, body, food and plant
PARTS_OF_SPEECH = {"1": "noun", "2": "verb", "3": "adj", "4": "adv", "5": "adj"}
EXTRA_PARENTS = {3380867: [3051540]}  # footwear is clothing, which WordNet omits
MAX_GLOSS_COUNT = 3000  # a word in more glosses than this is uninformative
MIN_NOUN_SHARE = 0.2  # of a word's uses
OBJECT_SENSE_USES = 2
VERB_ENDINGS = [("", ""), ("s", ""), ("es", ""), ("ies", "y")]
VERB_ENDINGS += [(ending, stem) for ending in ("ed", "ing") for stem in ("e", "")]


def read_wordnet_lines(name: str) -> list[str]:
    lines = (WORDNET / name).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if not line.startswith(" ")]


def normalize_lemma(lemma: str) -> str:
    return re.sub(r"[_-]", " ", lemma.lower()).replace("'", "")


def read_lemmas(part_of_speech: str) -> set[str]:
    lines = read_wordnet_lines(f"index.{part_of_speech}")
    return {normalize_lemma(line.split()[0]) for line in lines}


def read_irregular_forms(part_of_speech: str) -> dict[str, str]:
    """Return the lemma of each irregular inflection."""
    return {
        normalize_lemma(fields[0]): normalize_lemma(fields[1])
        for fields in map(str.split, read_wordnet_lines(f"{part_of_speech}.exc"))
    }


def build_sense_table() -> pl.DataFrame:
    table: list[dict[str, Any]] = []
    for line in read_wordnet_lines("data.noun"):
        head, gloss = line.split("|", 1)
        fields = head.split()
        pointers = fields[5 + 2 * int(fields[3], 16) :]
        links = list(zip(pointers[::4], map(int, pointers[1::4]), strict=True))
        domain = PICTURABLE_DOMAINS.get(int(fields[1]))
        table.append(
            {
                "sense": int(fields[0]),
                "name": normalize_lemma(fields[4]),
                "domain": domain,
                "parents": [offset for symbol, offset in links if symbol in ("@", "@i")]
                + EXTRA_PARENTS.get(int(fields[0]), []),
                "parts": [offset for symbol, offset in links if symbol in ("%p", "%s", "%m")],
                "definition": gloss.split('"')[0].strip(" ;").lower() if domain else "",
            }
        )
    parents = {row["sense"]: row["parents"] for row in table}

    @cache
    def collect_hypernyms(sense: object) -> frozenset[object]:
        return frozenset([sense]).union(*map(collect_hypernyms, parents[sense]))

    descendant_counts = Counter(
        hypernym for sense in parents for hypernym in collect_hypernyms(sense)
    )
    # 0 for the class of all nouns, and 1 for a class with no subclass.
    narrowness = [round(1 - log(descendant_counts[sense], len(table)), 3) for sense in parents]
    return pl.DataFrame(table).with_columns(narrowness=pl.Series(narrowness))


def read_spelling_list(max_size: int = 70) -> set[str]:
    """Return SCOWL's words up to the rarity `max_size`.

    The minimum length grows with rarity, because rare short words are mostly subword tokens.
    """
    words = set(TWO_LETTER_WORDS)
    for file in SCOWL.iterdir():
        match = re.fullmatch(r"(english|american|british)-(words|upper)\.(\d+)", file.name)
        if match and (size := int(match[3])) <= min(max_size, 70 if match[2] == "words" else 50):
            min_length = 3 if size <= 50 and match[2] == "words" else 4 if size <= 60 else 5
            entries = strip_accents(file.read_text(encoding="utf-8")).lower().split()
            words |= {word for word in entries if re.fullmatch(rf"[a-z]{{{min_length},}}", word)}
    return words


def build_word_table() -> pl.DataFrame:
    nouns: dict[str, list[int]] = defaultdict(list)
    for fields in map(str.split, read_wordnet_lines("index.noun")):
        nouns[normalize_lemma(fields[0])] += map(int, fields[-int(fields[2]) :])
    # By lemma and part of speech, in WordNet's tagged corpus.
    use_counts: Counter[tuple[str, str]] = Counter()
    for key, _, count in map(str.split, read_wordnet_lines("cntlist.rev")):
        lemma, code = key.split("%")
        part_of_speech = PARTS_OF_SPEECH[code[0]]
        for kind in (part_of_speech, "all", *["physical"] * (int(code[2:4]) in PHYSICAL_DOMAINS)):
            use_counts[normalize_lemma(lemma), kind] += int(count)
    domains = {int(line[:8]): int(line[9:11]) for line in read_wordnet_lines("data.noun")}

    def is_thing(word: str) -> bool:
        """Return whether 20% or more of the uses of `word` are physical.

        Each of its first two senses counts as one more use.
        """
        is_physical = [domains[sense] in PHYSICAL_DOMAINS for sense in nouns.get(word, [])[:2]]
        physical_count = use_counts[word, "physical"] + sum(is_physical)
        share = physical_count / max(use_counts[word, "all"] + len(is_physical), 1)
        return share >= 0.2 or word in BROAD_PHYSICAL_NOUNS

    adjectives, verbs = read_lemmas("adj"), read_lemmas("verb")
    irregular = read_irregular_forms("noun") | {"people": "person", "dice": "die"}
    irregular_verbs = read_irregular_forms("verb")

    def is_adjective(word: str) -> bool:
        is_more_frequent = use_counts[word, "adj"] > use_counts[word, "noun"]
        return word in adjectives and (word not in nouns or is_more_frequent)

    def find_verbs(word: str) -> set[str]:
        """Return the verbs of which `word` is a form."""
        stems = [
            word.removesuffix(ending) + stem
            for ending, stem in VERB_ENDINGS
            if word.endswith(ending) and (ending != "ed" or len(word) > 4)  # not "bed" or "seed"
        ]
        return verbs.intersection([*stems, irregular_verbs.get(word)])

    def is_noun(word: str) -> bool:
        """Return whether MIN_NOUN_SHARE or more of the uses of `word` are as a noun.

        The corpus is small, so each early sense that is an object counts as OBJECT_SENSE_USES more.
        A word that mainly names an object ("watch") is exempt, unless it is an inflected verb or an
        adjective with no use as a noun.
        """
        if word not in nouns:
            return False
        are_objects = [domains[sense] in OBJECT_DOMAINS for sense in nouns[word][:4]]
        is_object = is_thing(word) or are_objects[0]
        is_inflected = word.endswith(("s", "ed", "ing")) and find_verbs(word) - {word}
        is_descriptive = is_adjective(word) and not (are_objects[0] and use_counts[word, "noun"])
        if word in BROAD_PHYSICAL_NOUNS or (is_object and not (is_descriptive or is_inflected)):
            return True
        other_count = use_counts[word, "adj"] + use_counts[word, "adv"]
        other_count += sum(use_counts[verb, "verb"] for verb in find_verbs(word))
        noun_count = use_counts[word, "noun"] + 1
        if not (is_adjective(word) or is_inflected):
            noun_count += OBJECT_SENSE_USES * sum(are_objects)
        has_share = noun_count >= MIN_NOUN_SHARE * (noun_count + other_count)
        return has_share and (is_object or not is_adjective(word))

    vocabulary = read_spelling_list()
    vocabulary |= {word for word in (*nouns, *irregular) if re.fullmatch(r"[a-z ]{5,}", word)}
    return pl.DataFrame(
        [
            {
                "word": word,
                "senses": nouns.get(word, []),
                "singular": irregular.get(word),
                "thing": is_thing(word),
                "adjective": is_adjective(word),
                "noun": is_noun(word),
                "verb": bool(find_verbs(word)),
            }
            for word in sorted(vocabulary)
        ],
        infer_schema_length=None,
    )


def build_gloss_table() -> pl.DataFrame:
    """Return the indices of the synsets whose lemmas, definition or examples contain each word.

    A plural counts as its singular. Indices are stored as differences, which compress better.
    """
    lines = [
        line for name in ("noun", "verb", "adj") for line in read_wordnet_lines(f"data.{name}")
    ]
    indices: dict[str, set[int]] = defaultdict(set)
    for index, line in enumerate(lines):
        for word in re.findall("[a-z]{3,}", line.lower()):
            indices[get_singular(word)].add(index)
    return pl.DataFrame(
        [
            (word, np.diff(sorted(word_indices), prepend=0).tolist())
            for word, word_indices in sorted(indices.items())
            if is_word(word) and len(word_indices) <= MAX_GLOSS_COUNT
        ],
        {"word": pl.String, "index_deltas": pl.List(pl.UInt32)},
        orient="row",
    )


if __name__ == "__main__":
    build_sense_table().write_parquet(WORD_DATA / "senses.parquet", compression_level=22)
    build_word_table().write_parquet(WORD_DATA / "words.parquet", compression_level=22)
    build_gloss_table().write_parquet(WORD_DATA / "glosses.parquet", compression_level=22)
