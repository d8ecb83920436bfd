"""The inputs and outputs of a trial. Importable without torch."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from prism_resources.model.lesion_kinds import get_lesion_kind

DEFAULT_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
DEFAULT_PROMPT = "What object or animal is this? One word."
MAX_TOKENS = 8
BATCH_TRIALS = 384  # enough for several full decoding batches

# Part of every fingerprint. Raise a version when a change would alter saved responses.
DRAW_VERSION = 2  # 1: torch's generator, whose values depend on the device
PICTURE_VERSION = 2  # 1: SmolVLM2 in tiles, and chat templates with their default thinking mode
PROCEDURE: dict[str, str | int] = {
    "lesion": "multiplicative Gaussian noise on the attention and MLP matrices",
    "draw_version": DRAW_VERSION,
    "decoding": f"greedy, to end of text, end of sentence or {MAX_TOKENS} tokens",
    "picture_version": PICTURE_VERSION,
}
FORMAT_KEYS = ("system_prompt", "answer_prefix", "image_size")
ItemIndices = Sequence[Sequence[int]] | None  # of each cell's prompts; None: all of them


class Cell(NamedTuple):
    """One lesion: noise of standard deviation `sigma` on a fraction `rho` of a layer's weights."""

    seed: int
    layer: int
    sigma: float
    rho: float


class LesionSpec(NamedTuple):
    """The kind of lesion, the weights that it selects, and its layers relative to `Cell.layer`."""

    kind: str = "noise"  # a value of the study key `lesion`
    matrices: tuple[str, ...] = ("attention", "mlp")  # these, "norms", or module names
    offsets: tuple[int, ...] = (0,)  # ascending from 0
    draw_version: int = DRAW_VERSION

    @property
    def description(self) -> str:
        names = " and ".join("MLP" if name == "mlp" else name for name in self.matrices)
        return get_lesion_kind(self.kind).manifest_phrase.format(kind=self.kind, matrices=names)


DEFAULT_LESION = LesionSpec()
INTACT = Cell(seed=0, layer=0, sigma=0.0, rho=1.0)  # intact only under DEFAULT_LESION


class PromptFormat(NamedTuple):
    """How a picture and a prompt become a model's inputs."""

    system_prompt: str | None = None
    answer_prefix: str | None = None
    image_size: int | None = None
    version: int = PICTURE_VERSION

    @property
    def settings(self) -> dict[str, str | int]:
        """The study keys that are set."""
        return {key: value for key in FORMAT_KEYS if (value := getattr(self, key))}


DEFAULT_FORMAT = PromptFormat()


class Answer(NamedTuple):
    """Tokens up to and including the stop token, or up to the first non-finite logits."""

    tokens: tuple[int, ...]
    finite: bool


class ModelSpec(NamedTuple):
    """A model name or directory, with its revision, dtype and device resolved (never "auto")."""

    model: str
    revision: str
    dtype: str
    device: str


def list_item_indices(
    cells: Sequence[Cell], item_indices: ItemIndices, item_count: int
) -> list[tuple[Cell, Sequence[int]]]:
    """Pair each cell with the indices of its items."""
    all_items = [range(item_count)] * len(cells)
    return list(zip(cells, all_items if item_indices is None else item_indices, strict=True))


def split_into_batches(cells: Iterable[Cell], item_count: int) -> Iterator[list[Cell]]:
    """Yield `cells` in batches of about BATCH_TRIALS trials, never splitting a (seed, layer).

    Lesions in low layers are the slowest. Alternating low and high layers keeps the throughput
    steady, and so the estimate of the remaining time.
    """
    groups = [
        list(group) for _, group in groupby(sorted(cells), lambda cell: (cell.seed, cell.layer))
    ]
    batch: list[Cell] = []
    for index in range(len(groups)):
        batch += groups[-1 - index // 2 if index % 2 else index // 2]
        if len(batch) * item_count >= BATCH_TRIALS or index == len(groups) - 1:
            yield batch
            batch = []
