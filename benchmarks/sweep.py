"""Time the sweep engine beside the best plain transformers loop.

    python -m benchmarks.sweep [--model NAME] [--items 8 100] [--dtype bfloat16 float32]

NAME is a hub name, a directory, or a key of `shapes.SHAPES` (needs only torch and transformers).
Both sides get the same encoded prompts, lesions, dtype, threads, stop tokens and token limit.
The plain loop is one batched `generate` per cell. The sides alternate by seed, so a change in
the machine's load affects both. The engine's time includes building its prefix cache.
"""

import argparse
import csv
import time
from collections.abc import Sequence
from itertools import product

import torch

from benchmarks.floor import count_required_flops, measure_matmul_flops
from benchmarks.plain_loop import generate_reference_tokens
from benchmarks.shapes import SHAPES, build_random_model, build_random_prompts
from prism_resources.model.device import choose_device
from prism_resources.model.loaded import Model
from prism_resources.model.loading import choose_setup, open_model
from prism_resources.model.source import resolve_model_name
from prism_resources.model.trial import (
    DEFAULT_MODEL,
    DEFAULT_PROMPT,
    INTACT,
    Answer,
    Cell,
    split_into_batches,
)
from prism_resources.naming import BUNDLED

COLUMNS = (
    "dtype | Items | Trials | Plain /s | Engine /s | Ratio | Ratio, encoding each time | "
    "Floor /s | Share of floor | Same tokens | generate with itself"
)
Tokens = dict[Cell, list[tuple[int, ...]]]


def encode_battery(model: Model, item_count: int) -> list[torch.Tensor]:
    """Encode the first `item_count` items of the bundled battery that `model` accepts.

    Each is cloned, as in a sweep, so that the plain loop does not checksum the weights for it.
    """
    directory = BUNDLED if model.family.takes_pictures else BUNDLED.with_name("sentences")
    with (directory / "manifest.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))[:item_count]
    if not model.family.takes_pictures:
        return [model.embed(None, row["sentence"]).clone() for row in rows]
    from prism_resources.naming.pictures import open_picture

    return [
        model.embed(open_picture(directory / row["picture"]), DEFAULT_PROMPT).clone()
        for row in rows
    ]


def time_plain_loop(
    model: Model,
    prompts: Sequence[torch.Tensor],
    cells: Sequence[Cell],
    batch_size: int | None = None,
) -> tuple[Tokens, float]:
    """Return the plain loop's tokens and seconds. `batch_size` limits the items per `generate`."""
    start = time.perf_counter()
    tokens = {
        cell: generate_reference_tokens(model, prompts, cell, batch_items=batch_size)
        for cell in cells
    }
    return tokens, time.perf_counter() - start


def format_agreement(actual: Tokens, expected: Tokens) -> str:
    matches = [a == b for cell in actual for a, b in zip(actual[cell], expected[cell], strict=True)]
    return f"{sum(matches) / len(matches):.1%}"


def compare_with_plain_loop(
    model: Model,
    prompts: list[torch.Tensor],
    cells_by_seed: list[list[Cell]],
    encoding_seconds: float,
    batch_size: int | None,
) -> str:
    """Return a table row from the column Trials on. `encoding_seconds` is per picture."""
    time_plain_loop(model, prompts, [INTACT], batch_size)  # both sides warm up, untimed
    model.engine(prompts).answer([INTACT])
    engine = model.engine(prompts)
    plain_seconds = engine_seconds = 0.0
    plain_tokens: Tokens = {}
    answers: dict[Cell, dict[int, Answer]] = {}
    for cells in cells_by_seed:
        tokens, seconds = time_plain_loop(model, prompts, cells, batch_size)
        plain_tokens, plain_seconds = plain_tokens | tokens, plain_seconds + seconds
        start = time.perf_counter()
        for batch_cells in split_into_batches(cells, len(prompts)):
            for cell, row in zip(batch_cells, engine.answer(batch_cells), strict=True):
                answers[cell] = dict(enumerate(row))
        engine_seconds += time.perf_counter() - start
    trial_count = len(answers) * len(prompts)
    floor_seconds = count_required_flops(model, prompts, answers) / measure_matmul_flops(model)
    engine_tokens = {cell: [a.tokens for a in row.values()] for cell, row in answers.items()}
    self_agreement = "–"
    if model.network.dtype != torch.float32:
        smaller_batch_size = max(1, (batch_size or len(prompts)) // 3)
        self_agreement = format_agreement(
            time_plain_loop(model, prompts, cells_by_seed[0], smaller_batch_size)[0], plain_tokens
        )
    ratio_with_encoding = (
        f"{(plain_seconds + trial_count * encoding_seconds) / engine_seconds:.1f}×"
        if encoding_seconds
        else "–"
    )
    return (
        f"{trial_count} | {trial_count / plain_seconds:.1f} | "
        f"{trial_count / engine_seconds:.1f} | "
        f"{plain_seconds / engine_seconds:.2f}× | {ratio_with_encoding} | "
        f"{trial_count / floor_seconds:.1f} | "
        f"{floor_seconds / engine_seconds:.0%} | "
        f"{format_agreement(engine_tokens, plain_tokens)} | {self_agreement}"
    )


def prepare_model(
    name: str, dtype: str, device: str, item_count: int
) -> tuple[Model, list[torch.Tensor], float]:
    """Return the model, its prompts, and the seconds per prompt that encoding once saves."""
    if name in SHAPES:
        model = build_random_model(name, dtype, device)
        return model, build_random_prompts(name, model, item_count), 0.0
    model = open_model(choose_setup(resolve_model_name(name), dtype=dtype, device=device))
    start = time.perf_counter()
    prompts = encode_battery(model, item_count)
    return model, prompts, model.family.embeds * (time.perf_counter() - start) / len(prompts)


def print_rows(args: argparse.Namespace, dtype: str, device: str) -> None:
    model, prompts, encoding_seconds = prepare_model(args.model, dtype, device, max(args.items))
    layers = torch.linspace(0, len(model.layers) - 1, args.layers).round().int().unique().tolist()
    cells_by_seed = [
        [Cell(seed, *parameters) for parameters in product(layers, args.sigma, args.rho)]
        for seed in range(args.seeds)
    ]
    for item_count in args.items:
        row = compare_with_plain_loop(
            model, prompts[:item_count], cells_by_seed, encoding_seconds, args.plain_batch
        )
        print(f"| {dtype} | {len(prompts[:item_count])} | {row} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--dtype", nargs="+", default=["bfloat16", "float32"])
    parser.add_argument("--items", nargs="+", type=int, default=[8, 100])
    parser.add_argument("--layers", type=int, default=6, help="how many, from first to last")
    parser.add_argument("--sigma", nargs="+", type=float, default=[0.4, 0.7, 1.0])
    parser.add_argument("--rho", nargs="+", type=float, default=[0.5, 1.0])
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--plain-batch", type=int, help="items in one generate, if not all fit")
    args = parser.parse_args()

    device = choose_device(args.device)
    device_name = torch.cuda.get_device_name() if device == "cuda" else device
    thread_count = torch.get_num_threads()
    print(f"{args.model} on {device_name}, torch {torch.__version__}, {thread_count} threads\n")
    print(f"| {COLUMNS} |\n" + "|---" * (COLUMNS.count("|") + 1) + "|")
    for dtype in args.dtype:
        print_rows(args, dtype, device)


if __name__ == "__main__":
    main()
