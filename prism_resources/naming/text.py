"""Tokenization of a response into clauses of normalized words."""

import re
import unicodedata
from functools import lru_cache

from prism_resources.naming.lexicon import CACHE_SIZE, is_thing, is_verb_form, matches_any
from prism_resources.naming.pronunciation import (
    IPA_LETTERS,
    PRIMARY,
    convert_ipa_to_spelling,
    parse_ipa,
)

_MARKUP = re.compile(r"<\|?/?[\w-]+\|?>|\bof course\b|\bobject(?: or |/)animal\b")
_NUMBER = re.compile(r"(?:\b[a-z]{1,2})?\d+(?:[a-z]{1,2}\b)?")  # with its affix: "A5", "2nd"
_FALSE_START = re.compile(r"\b(?:[a-z]+-(?= +[a-z])|(?:u+[hm]+|h*mm+|hm|er+m*|a+h+|xxx|yyy|www)\b)")
_APOSTROPHE = re.compile(r"(?<=\w)['’](?:(?:s|re|ll|ve|d|m)\b|(?=\w| \w))")
_CLAUSE_BREAK = re.compile(r"[^\w\s-]|[\n_]")
_WORD = re.compile(rf"\b[a-z{IPA_LETTERS}]+\b")
_PHONEMES = re.compile(rf"(?<![\w/:<])/ ?([a-z'{IPA_LETTERS}][a-z.:' {IPA_LETTERS}]*)/(?![\w/])")
_IPA_PUNCTUATION = str.maketrans("':", "ˈː", ".")
_IPA_LETTER_SET = frozenset(IPA_LETTERS)
# Brackets, an event in CHAT's notation ("&=laughs"), or an action between asterisks ("*sighs*").
_NOTE = re.compile(
    r"\([^()]*\)|\[[^][]*\]|\{[^{}]*\}|<[a-z]+ [a-z ]+>|&=[\w:]+"
    r"|(?<![*\w])\*[a-z]+(?:s|ing)\b[a-z ]*\*"
)
_NOTE_MARKS = frozenset("([{<&*")
_ARTICLE = re.compile("^(?:an?|the) ")
MAX_RESPONSE_LENGTH = 2000  # characters; the rest of a response is ignored


def split_clauses(text: str, names: tuple[str, ...] = ()) -> list[list[str]]:
    """Split `text` at punctuation into lists of lower-case Latin words without accents.

    Phonemes are replaced by the word that they spell, if any, with a preference for `names`.
    """
    text = text[:MAX_RESPONSE_LENGTH]
    if not text.isascii():
        text = strip_accents(text)
    text = _MARKUP.sub(" , ", text.casefold())
    if "/" in text:
        text = _PHONEMES.sub(lambda match: _mark_as_phonemes(match[1], names), text)
    text = _APOSTROPHE.sub("", _FALSE_START.sub(" ", _NUMBER.sub(" ", text)))
    clauses = [words for clause in _CLAUSE_BREAK.split(text) if (words := _WORD.findall(clause))]
    if text.isascii():
        return clauses
    return [
        " ".join(convert_ipa_to_spelling(word, names) for word in words).split()
        for words in clauses
    ]


def strip_accents(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _mark_as_phonemes(transcript: str, names: tuple[str, ...]) -> str:
    """Return `transcript`, the text between slashes, with a stress mark in each word.

    The mark is not ASCII, so "/mun/" is then read as phonemes. One of `names` is left as it is.
    """
    if matches_any(transcript, names):
        return transcript
    words = transcript.translate(_IPA_PUNCTUATION).split()
    if all(len(parse_ipa(word)) == 1 for word in words):  # "/m u n/"
        words = ["".join(words)]
    return " ".join(word if PRIMARY in word else PRIMARY + word for word in words)


def remove_notes(response: str, names: tuple[str, ...]) -> str:
    """Return `response` without a transcriber's notes, such as "[inaudible]" or "(points)".

    Text in brackets is a note, unless it is phonemes or just a name: "[kæt]", "(a cat)".
    """

    if _NOTE_MARKS.isdisjoint(response):
        return response

    def replace_note(match: re.Match[str]) -> str:
        content = match[0]
        name = _ARTICLE.sub("", normalize_spelling(content[1:-1].partition(",")[0]))
        is_action = name.endswith(("s", "ing")) and is_verb_form(name)  # "nods", "drawing"
        is_name = matches_any(name, names) or (is_thing(name) and not is_action)
        is_phonemes = _PHONEMES.search(content) or not _IPA_LETTER_SET.isdisjoint(content)
        return content if is_phonemes or (is_name and content[0] != "&") else " , "

    return _NOTE.sub(replace_note, response[:MAX_RESPONSE_LENGTH])


@lru_cache(CACHE_SIZE)
def normalize_spelling(name: str) -> str:
    """Return the words that `split_clauses` finds in `name`, joined by single spaces."""
    return " ".join(word for clause in split_clauses(name.replace("- ", " ")) for word in clause)
