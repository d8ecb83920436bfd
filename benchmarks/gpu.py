"""Test and time the engine on a bare GPU machine, at the shape of the paper's sampled study.

    python -m benchmarks.gpu [--shape random-13b] [--skip-tests] [--profile]

It needs torch, torchvision, transformers, accelerate, SciPy and pytest, and downloads nothing. The
weights are random. The engine runs one batch of a sweep: three doses in every layer, with 4 of 158
items each. Its time includes the intact pass, the lesion draws and the checksum of the weights.
The plain loop's time does not depend on the layer, so it runs an evenly spread sample of the cells.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import torch

from benchmarks.floor import count_required_flops, measure_matmul_flops
from benchmarks.plain_loop import generate_reference_tokens
from benchmarks.shapes import SHAPES, build_random_model, build_random_prompts
from prism_resources.model.device import choose_device, choose_dtype
from prism_resources.model.engine.kernels import EAGER_KERNELS, NO_ACCELERATION
from prism_resources.model.loaded import Model
from prism_resources.model.reference import disagreements
from prism_resources.model.trial import Cell

TEST_MODULES = ("test_devices", "test_families", "test_noise")
ITEM_COUNT, DOSE_COUNT, ITEMS_PER_CELL = 158, 100, 4  # as in the preset `paper-sampled`
BATCH_DOSES = ((1.1, 0.3), (1.5, 1.0), (2.0, 0.6))
PLAIN_CELL_COUNT, VERIFIED_CELL_COUNT = 8, 3
Design = dict[Cell, list[int]]  # each cell's items


def build_design(seed: int, layer_count: int) -> Design:
    """Return one batch, whose doses take overlapping runs of items, as neighbours in a sweep do."""
    return {
        Cell(seed, layer, *dose): [
            index * ITEM_COUNT // DOSE_COUNT + offset for offset in range(ITEMS_PER_CELL)
        ]
        for layer in range(layer_count)
        for index, dose in enumerate(BATCH_DOSES, seed * len(BATCH_DOSES))
    }


def select_cells(design: Design, count: int) -> list[Cell]:
    return [list(design)[(2 * part + 1) * len(design) // (2 * count)] for part in range(count)]


def time_call[T](function: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def measure_plain_rate(model: Model, prompts: list[torch.Tensor], design: Design) -> float:
    """Return the trials per second of `generate`, at the faster of two batch sizes."""

    def run_cells(batch_size: int) -> None:
        for cell in select_cells(design, PLAIN_CELL_COUNT):
            cell_prompts = [prompts[item] for item in design[cell]]
            generate_reference_tokens(model, cell_prompts, cell, batch_items=batch_size)

    run_cells(ITEMS_PER_CELL)  # warms up
    seconds = min(time_call(partial(run_cells, size))[1] for size in (ITEMS_PER_CELL, 1))
    return PLAIN_CELL_COUNT * ITEMS_PER_CELL / seconds


def compare_rates(shape: str, device: str, *, profile: bool) -> int:
    """Print the rates, and return the number of verified answers that transformers rejects."""
    dtype = choose_dtype("auto", device)
    model, seconds = time_call(lambda: build_random_model(shape, dtype, device))
    acceleration = model.acceleration
    print(
        f"\n{shape} in {dtype}, built and probed in {seconds:.0f} s. Compiled kernels: "
        f"{acceleration.kernels != EAGER_KERNELS}. CUDA graphs: {acceleration.max_graph_bytes > 0}."
    )
    warmup, design = (build_design(seed, len(model.layers)) for seed in (0, 3))
    prompts = build_random_prompts(shape, model, max(map(max, design.values())) + 1)
    plain_rate = measure_plain_rate(model, prompts, design)
    print(f"Plain loop: {plain_rate:.1f} trials/s")
    for name, variant in {"Eager engine": NO_ACCELERATION, "Engine": acceleration}.items():
        model.decoder.acceleration = variant
        run_cells = partial(_run_cells, model.engine(prompts, require_intact=True).answer)
        run_cells(warmup, select_cells(warmup, 12))
        answers, seconds = time_call(partial(run_cells, design, list(design)))
        rate = len(design) * ITEMS_PER_CELL / seconds
        print(f"{name}: {rate:.1f} trials/s, {rate / plain_rate:.2f}× the plain loop", flush=True)
    if profile:
        with torch.profiler.profile() as profiler:
            run_cells(design, select_cells(design, 12))
        print(profiler.key_averages().table("self_device_time_total", row_limit=30))
    del run_cells
    if device == "cuda":
        print(f"Peak memory: {torch.cuda.max_memory_allocated() / 1e9:.1f} GB")
    peak_flops = measure_matmul_flops(model)
    floor_share = count_required_flops(model, prompts, answers) / peak_flops / seconds
    print(f"Floor: {rate / floor_share:.1f} trials/s, at {peak_flops / 1e12:.1f} TFLOP/s")
    count = sum(
        disagreements(
            model, [prompts[i] for i in design[cell]], [cell], [[*answers[cell].values()]]
        )
        for cell in select_cells(design, VERIFIED_CELL_COUNT)
    )
    print(f"Rejected by transformers: {count} of {VERIFIED_CELL_COUNT * ITEMS_PER_CELL} answers")
    return count


def _run_cells(answer: Callable, design: Design, cells: list[Cell]) -> dict:
    rows = answer(cells, item_indices=[design[cell] for cell in cells])
    return {
        cell: dict(zip(design[cell], row, strict=True))
        for cell, row in zip(cells, rows, strict=True)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", nargs="+", choices=SHAPES, default=["random-13b"])
    parser.add_argument("--skip-tests", action="store_true")
    parser.add_argument("--profile", action="store_true", help="print the time of each kernel")
    args = parser.parse_args()
    device = choose_device("auto")
    device_name = torch.cuda.get_device_name() if device == "cuda" else device
    print(f"{device_name}, torch {torch.__version__}", flush=True)
    failure_count = 0
    if not args.skip_tests:
        paths = [f"tests/resources/model/{name}.py" for name in TEST_MODULES]
        options = ["-q", "--noconftest", "--tb=short", "-k", "not smol"]
        failure_count += subprocess.call([sys.executable, "-m", "pytest", *options, *paths])
    for shape in args.shape:
        failure_count += compare_rates(shape, device, profile=args.profile)
    sys.exit(bool(failure_count))


if __name__ == "__main__":
    main()
