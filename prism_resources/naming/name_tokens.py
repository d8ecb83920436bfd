"""The tokens of an item's name, found without a tokenizer.

A response's text is the concatenation of its tokens' texts. So each saved pair of token ids and
text constrains what those tokens can spell, and together the pairs align an answer with its ids.
Whitespace is ignored, which makes byte-level and SentencePiece vocabularies alike.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from prism_resources.model.trial import MAX_TOKENS

TokenTexts = dict[int, set[str]]  # the texts that a token id can still have; absent means any
Span = tuple[int, int]  # a token's start and end, in characters other than whitespace
SpanCost = Callable[[int, Span], int]  # (token index, span) -> cost


class Utterance(NamedTuple):
    tokens: Sequence[int]
    text: str


class NameTokens(NamedTuple):
    token_count: int
    first_token: int
    onset: str  # the name's leading letters that `first_token` spells in every alignment


def infer_token_texts(utterances: Sequence[Utterance]) -> TokenTexts:
    """Return the texts of each token that agree with all `utterances`.

    The first pass assumes nothing. Of what it leaves, the second keeps the alignments with the
    fewest irregular tokens, so that "It is a dog" settles the carrier of "It is a candle".
    """
    token_texts: TokenTexts = {}
    for is_preferring_regular in (False, True):
        narrow_token_texts(token_texts, utterances, is_preferring_regular)
    return token_texts


def find_name_span(text: str, name: str) -> Span | None:
    """Return the indices in `text` of `name`, which is in normalized spelling."""
    folded = "".join(unicodedata.normalize("NFKD", character)[0].lower() for character in text)
    letters = r"[\W_]?".join(map(re.escape, name.replace(" ", "")))
    match = re.search(rf"(?<![a-z]){letters}(?![a-z])", folded)
    return match.span() if match else None


def find_name_tokens(utterance: Utterance, name: str, token_texts: TokenTexts) -> NameTokens | None:
    """Return the tokens that spell `name` in `utterance`, or None if they are not determined.

    Of the alignments that `token_texts` allows, only those with the fewest irregular tokens count.
    They must agree on the name's first and last token.
    """
    tokens, text = utterance
    if not (name_span := find_name_span(text, name)):
        return None
    name_start, name_end = (len("".join(text[:index].split())) for index in name_span)
    spans = _align(tokens, "".join(text.split()), token_texts, _build_irregularity_cost(utterance))
    first, last = (
        {(index, end) for index, row in enumerate(spans) for start, end in row if start <= at < end}
        for at in (name_start, name_end - 1)
    )
    if any(len(dict(covering)) != 1 for covering in (first, last)):
        return None
    (first_index, first_end), (last_index, _) = min(first), min(last)
    onset = name.replace(" ", "")[: first_end - name_start]
    return NameTokens(last_index - first_index + 1, tokens[first_index], onset)


def narrow_token_texts(
    token_texts: TokenTexts, utterances: Sequence[Utterance], is_preferring_regular: bool
) -> None:
    """Remove from `token_texts` what no alignment of an utterance uses, until nothing changes.

    An utterance with no alignment is skipped, as when the decoder has rewritten its text.
    """
    pending = list(utterances)
    while pending:
        changed_tokens = set()
        for utterance in pending:
            tokens, characters = utterance.tokens, "".join(utterance.text.split())
            cost = _build_irregularity_cost(utterance) if is_preferring_regular else None
            alignment = _align(tokens, characters, token_texts, cost)
            for token, spans in zip(tokens, alignment, strict=True):
                texts = {characters[start:end] for start, end in spans}
                texts &= token_texts.get(token, texts)
                if texts and texts != token_texts.get(token):
                    token_texts[token] = texts
                    changed_tokens.add(token)
        pending = [u for u in utterances if not changed_tokens.isdisjoint(u.tokens)]


def _build_irregularity_cost(utterance: Utterance) -> SpanCost:
    """Return a cost of 1 for each token that is possible but rare in a vocabulary.

    Those are a token that joins letters to anything else, a blank token where the text has no
    extra whitespace, a stop token with letters, and a sentence end at which decoding did not stop.
    """
    tokens, text = utterance
    indices = [index for index, character in enumerate(text) if not character.isspace()]

    def compute_cost(token_index: int, span: Span) -> int:
        start, end = span
        is_last = token_index == len(tokens) - 1
        if start == end:
            gap = text[indices[start - 1] + 1 :] if start else ""
            return not (is_last or re.match(r"\s[\W\d]|[^\S ]", gap))
        piece = text[indices[start] : indices[end - 1] + 1]
        if not any(map(str.isalpha, piece)):
            return not is_last and piece.endswith((".", "!", "?"))
        return (not piece.isalpha()) + (is_last and len(tokens) < MAX_TOKENS)

    return compute_cost


def _align(
    tokens: Sequence[int],
    characters: str,
    token_texts: TokenTexts,
    compute_cost: SpanCost | None,
) -> list[list[Span]]:
    """Return each token's spans in the cheapest segmentations of `characters`, if there are any."""
    # The least cost of reaching each position after each token, and the starts that attain it.
    lattice: list[dict[int, tuple[int, list[int]]]] = [{0: (0, [])}]
    for index, token in enumerate(tokens):
        reached: dict[int, tuple[int, list[int]]] = {}
        for start, (start_cost, _) in lattice[-1].items():
            if (texts := token_texts.get(token)) is None:
                ends = list(range(start, len(characters) + 1))
            else:
                ends = [start + len(text) for text in texts if characters.startswith(text, start)]
            for end in ends:
                cost = start_cost + (compute_cost(index, (start, end)) if compute_cost else 0)
                if end not in reached or cost < reached[end][0]:
                    reached[end] = cost, [start]
                elif cost == reached[end][0]:
                    reached[end][1].append(start)
        lattice.append(reached)
    spans, positions = [], {len(characters)} & lattice[-1].keys()
    for reached in reversed(lattice[1:]):
        spans.append([(start, end) for end in positions for start in reached[end][1]])
        positions = {start for start, _ in spans[-1]}
    return spans[::-1]
