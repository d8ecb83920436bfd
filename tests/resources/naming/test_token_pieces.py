from collections import Counter

from benchmarks.token_counts import load_reference, load_tokenizer
from prism_resources.model.trial import DEFAULT_MODEL
from prism_resources.naming.name_tokens import Utterance
from prism_resources.naming.token_pieces import Pieces, split_into_tokens


def test_boundaries_in_the_reference_study_are_the_tokenizers():
    counts = (
        load_reference()[1]
        .group_by("tokens", "response")
        .len()
        .sort("len", "response", descending=True)
    )
    utterances = [Utterance(*row) for row in counts.select("tokens", "response").rows()]
    tokenizer, outcomes = load_tokenizer(DEFAULT_MODEL), Counter()
    vocabulary = [[token] for token in range(tokenizer.get_vocab_size())]
    texts = ["".join(text.split()) for text in tokenizer.decode_batch(vocabulary, False)]
    texts[tokenizer.token_to_id("<end_of_utterance>")] = ""
    for (tokens, text), pieces, count in zip(
        utterances, split_into_tokens(utterances), counts["len"], strict=True
    ):
        assert "".join(pieces.texts) == text
        if text.isascii():
            is_right = ["".join(piece.split()) for piece in pieces.texts] == [
                texts[t] for t in tokens if texts[t]
            ]
            outcomes[is_right if pieces.unsplit_index is None else None] += count
    assert outcomes[False] == 0
    assert outcomes[True] > 0.95 * outcomes.total()


def test_an_undetermined_boundary_is_marked_and_not_guessed():
    utterances = [Utterance([1], "A"), Utterance([2], "."), Utterance([1, 3, 4, 2], "A candle.")]
    assert split_into_tokens(utterances)[2] == Pieces(["A", " candle", "."], 1)
    settled = split_into_tokens([*utterances, Utterance([3, 2], "cand.")])
    assert settled[2] == Pieces(["A", " cand", "le", "."], None)
