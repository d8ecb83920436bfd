"""Many responses split into their tokens' texts, without a tokenizer.

Alignment settles the commonest tokens. Each of the others is then read off the responses in
which it is the only unknown token, which is linear in their number.
"""

from collections.abc import Sequence
from typing import NamedTuple

from prism_resources.naming.name_tokens import TokenTexts, Utterance, narrow_token_texts

MAX_ALIGNED_UTTERANCES = 1000


class Pieces(NamedTuple):
    texts: list[str]  # their concatenation is the response
    unsplit_index: int | None  # of the text that holds several tokens, with unknown boundaries


def split_into_tokens(utterances: Sequence[Utterance]) -> list[Pieces]:
    """Return the pieces of each of `utterances`, of which the commonest must come first."""
    # A token that is part of a character has no text of its own, so only ASCII is evidence.
    pending = [utterance for utterance in utterances if utterance.text.isascii()]
    candidates: TokenTexts = {}
    narrow_token_texts(candidates, pending[:MAX_ALIGNED_UTTERANCES], is_preferring_regular=False)
    known = {token: min(texts) for token, texts in candidates.items() if len(texts) == 1}
    known_count = -1
    while len(known) > known_count:
        known_count, unresolved = len(known), []
        for utterance in pending:
            _, tokens, text, _ = _strip_known_tokens(utterance, known)
            if len(tokens) == 1:
                known.setdefault(tokens[0], text)
            elif tokens:
                unresolved.append(utterance)
        pending = unresolved
    return [_split(utterance, known) for utterance in utterances]


def _strip_known_tokens(
    utterance: Utterance, known: dict[int, str]
) -> tuple[list[str], list[int], str, list[str]]:
    """Return the leading texts, the remaining tokens and their text, and the trailing texts.

    No text has whitespace.
    """
    tokens, text = list(utterance.tokens), "".join(utterance.text.split())
    leading: list[str] = []
    trailing: list[str] = []
    while tokens and (piece := known.get(tokens[0])) is not None and text.startswith(piece):
        leading.append(piece)
        tokens, text = tokens[1:], text.removeprefix(piece)
    while tokens and (piece := known.get(tokens[-1])) is not None and text.endswith(piece):
        trailing.insert(0, piece)
        tokens, text = tokens[:-1], text.removesuffix(piece)
    return leading, tokens, text, trailing


def _split(utterance: Utterance, known: dict[int, str]) -> Pieces:
    """Whitespace joins the following piece, or else the last. A blank token has no piece."""
    leading, tokens, middle, trailing = _strip_known_tokens(utterance, known)
    text, pieces, character_count, start = utterance.text, [], 0, 0
    ends = [index + 1 for index, character in enumerate(text) if not character.isspace()]
    for piece in filter(None, [*leading, middle, *trailing]):
        character_count += len(piece)
        end = ends[character_count - 1] if character_count < len(ends) else len(text)
        pieces.append(text[start:end])
        start = end
    is_unsplit = middle and len(tokens) != 1
    return Pieces(pieces or [text] * bool(text), sum(map(bool, leading)) if is_unsplit else None)
