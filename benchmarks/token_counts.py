"""Token counts that are inferred from saved responses, against the tokenizers' own offsets.

    python -m benchmarks.token_counts

The reference study's responses are encoded again by each tokenizer, with and without a carrier.
Each row is 10 random samples of its trials, and a baseline without token ids.
"""

from collections import Counter
from pathlib import Path

import polars as pl
from tokenizers import Tokenizer

from prism_assets.stages.layers.tokens import build_token_table
from prism_resources.config.study_file import read_study
from prism_resources.model.source import CONFIG_GLOBS, fetch_files
from prism_resources.model.trial import DEFAULT_MODEL
from prism_resources.resources.study import StudyContext
from prism_resources.storage.output_directory import OutputDirectory

REFERENCE = OutputDirectory(Path(__file__).parents[1] / "data/reference")
TOKENIZERS = {"Byte-level": DEFAULT_MODEL, "SentencePiece": "FacebookAI/xlm-roberta-base"}
END_TOKEN = 2**20  # an id that no vocabulary has
SAMPLE_COUNT = 10


def load_reference() -> tuple[StudyContext, pl.DataFrame]:
    """Return the reference study and all of its responses."""
    study = StudyContext(read_study(REFERENCE.get_study_file()), REFERENCE)
    store = REFERENCE.open_responses(study.manifest)
    return study, pl.concat(store.read(s, study.get_design(s)[0]) for s in study.cohorts)


def load_tokenizer(model: str) -> Tokenizer:
    return Tokenizer.from_file(str(fetch_files(model, None, CONFIG_GLOBS) / "tokenizer.json"))


def encode_response(tokenizer: Tokenizer, text: str) -> list[int]:
    ids = tokenizer.encode(f" {text}", add_special_tokens=False).ids
    return ids if text.endswith(".") else [*ids, END_TOKEN]


def main() -> None:
    study, responses = load_reference()
    print("| Vocabulary | Carrier | Trials per item | Right | Undetermined | Wrong |")
    print("|---" * 6 + "|")
    for label, model in TOKENIZERS.items():
        tokenizer = load_tokenizer(model)
        for carrier in ("", "It is a "):
            trials = [
                trial.model_copy(update={"response": f"{carrier}{trial.response}"})
                for trial in study.baseline.kept_trials
            ]
            for trial_count in (4, 20, 360):
                outcomes: Counter[bool | None] = Counter()
                for sample_index in range(SAMPLE_COUNT):
                    sample = responses.sample(trial_count * len(trials), seed=sample_index)
                    texts = carrier + sample["response"]
                    tokens = pl.Series([encode_response(tokenizer, text) for text in texts])
                    scores = sample.with_columns(response=texts, tokens=tokens).lazy()
                    for row in build_token_table(scores, trials).iter_rows(named=True):
                        text = next(t.response for t in trials if t.item == row["item"]) or ""
                        start = 1 + text.lower().index(row["intact_name"])
                        encoding = tokenizer.encode(f" {text}", add_special_tokens=False)
                        ids = [
                            token
                            for token, (first, last) in zip(
                                encoding.ids, encoding.offsets, strict=True
                            )
                            if last > start
                            and first < start + len(row["intact_name"])
                            and tokenizer.decode([token]).strip()
                        ]
                        inferred = row["token_count"], row["first_token"]
                        outcomes[inferred[0] and inferred == (len(ids), ids[0])] += 1
                shares = (f"{outcomes[key] / outcomes.total():.1%}" for key in (True, None, False))
                print(f"| {label} | {carrier or 'None'} | {trial_count} | {' | '.join(shares)} |")


if __name__ == "__main__":
    main()
