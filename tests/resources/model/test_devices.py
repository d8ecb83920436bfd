"""The engines on each device of this machine, with random weights.

`python -m benchmarks.gpu` runs them with only torch, transformers and pytest installed.
"""

from functools import partial
from types import SimpleNamespace

import pytest
import torch

from benchmarks.floor import count_required_flops
from benchmarks.shapes import build_random_model, build_random_prompts
from prism_resources.errors import PrismError
from prism_resources.model import probes
from prism_resources.model.device import choose_device_map, list_available_devices
from prism_resources.model.engine import general
from prism_resources.model.engine.fast import FastEngine
from prism_resources.model.engine.kernels import EAGER_KERNELS, Kernels
from prism_resources.model.engine.linear import Linear
from prism_resources.model.reference import disagreements
from prism_resources.model.state import capture_values
from prism_resources.model.trial import Answer, Cell

SMALL_SHAPE = "random-small"
CELLS = [Cell(0, 0, 1.0, 0.5), Cell(1, 3, 2.0, 1.0), Cell(0, 5, 1.0, 1.0)]


@pytest.fixture(scope="module", params=list_available_devices())
def small_run(request):
    model = build_random_model(SMALL_SHAPE, "float32", request.param)
    prompts = build_random_prompts(SMALL_SHAPE, model, 4)
    return model, prompts, model.engine(prompts).answer(CELLS)


def assert_answers_verified(model, prompts, cells):
    before = capture_values(model.network, all_buffers=False)
    answers = model.engine(prompts).answer(cells)
    assert model.fast
    assert disagreements(model, prompts, cells, answers) == 0
    assert disagreements(model, prompts[:2], [cells[1]._replace(seed=9)], [answers[1][:2]]) > 0
    assert capture_values(model.network, all_buffers=False) == before


@pytest.mark.parametrize("device", list_available_devices())
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_answers_match_the_reference_only_under_the_same_lesion(device, dtype):
    model = build_random_model(SMALL_SHAPE, dtype, device)
    assert_answers_verified(model, build_random_prompts(SMALL_SHAPE, model, 4), CELLS)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_gpu_passes_the_probes_of_its_optimizations():
    acceleration = build_random_model(SMALL_SHAPE, "bfloat16", "cuda").acceleration
    assert acceleration.kernels != EAGER_KERNELS
    assert acceleration.max_graph_bytes


def fail_to_compile(*_):
    raise RuntimeError("No C compiler.\nDetails.")


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({}, None),
        ({"apply_gate": fail_to_compile}, "No C compiler."),
        ({"rotate_heads": lambda heads, _: heads}, "their results differ"),
        ({"multiply_slice": lambda weights, *_: weights}, "their results differ"),
    ],
)
def test_kernels_that_fail_or_disagree_are_not_used(
    small_run, monkeypatch, caplog, changes, warning
):
    model = small_run[0]
    kernels = Kernels(*map(partial, EAGER_KERNELS))._replace(**changes)
    monkeypatch.setattr(probes, "compile_kernels", lambda: kernels)
    acceleration = probes.select_acceleration(model.network, model.tokenizer)
    assert acceleration.kernels == (EAGER_KERNELS if warning else kernels)
    assert acceleration.max_graph_bytes
    assert (f"Running without compiled kernels: {warning}" in caplog.text) == bool(warning)


def test_a_model_goes_on_one_card_or_several_or_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=40e9)
    )
    assert choose_device_map("m", 27e9, "cuda") == {"device_map": "cuda"}
    assert choose_device_map("m", 68e9, "cuda") == {
        "device_map": "balanced",
        "max_memory": {0: 36e9, 1: 36e9},
    }
    with pytest.raises(PrismError, match=r"take 144\.0 GB, and at most 72\.0 GB fit"):
        choose_device_map("m", 144e9, "cuda")


def test_a_truncated_or_overlong_answer_is_a_disagreement(small_run):
    model, prompts, answers = small_run
    tokens = answers[0][0].tokens
    for invalid_tokens in (tokens[:-1], tokens + tokens):
        assert disagreements(model, prompts[:1], CELLS[:1], [[Answer(invalid_tokens, True)]]) == 1


def limit_rows(monkeypatch, max_rows, error):
    """Make both engines raise `error` above `max_rows`. Return the rejected sizes."""
    rejected_sizes = []

    def add_row_limit(function, count_rows):
        def call_with_limit(*args, **options):
            if count_rows(*args) > max_rows:
                rejected_sizes.append(count_rows(*args))
                raise error()
            return function(*args, **options)

        return call_with_limit

    limited_batch = add_row_limit(FastEngine._run_batch, lambda _, trials, __: len(trials))
    limited_generate = add_row_limit(
        general.generate_greedy, lambda _, inputs: len(inputs["attention_mask"])
    )
    monkeypatch.setattr(FastEngine, "_run_batch", limited_batch)
    monkeypatch.setattr(general, "generate_greedy", limited_generate)
    return rejected_sizes


@pytest.mark.parametrize(
    ("kind", "error"),
    [
        ("fast", torch.OutOfMemoryError),
        ("fast", partial(RuntimeError, "MPS backend out of memory (MPS allocated: 8 GB)")),
        ("general", partial(RuntimeError, "Invalid buffer size: 9.5 GiB")),
    ],
)
def test_out_of_memory_halves_the_batch_until_one_trial_fails(small_run, monkeypatch, kind, error):
    model, prompts, expected = small_run
    engine = model.engine(prompts) if kind == "fast" else general.GeneralEngine(model, prompts)
    assert engine.answer(CELLS) == expected
    rejected_sizes = limit_rows(monkeypatch, 1, error)
    assert engine.answer(CELLS) == expected
    assert len(set(rejected_sizes)) > 1
    rejected_sizes.clear()
    engine.answer(CELLS[:1])
    assert not rejected_sizes
    limit_rows(monkeypatch, 0, error)
    with pytest.raises(PrismError, match="out of memory on a single trial"):
        engine.answer(CELLS)
    limit_rows(monkeypatch, 0, partial(RuntimeError, "another fault"))
    with pytest.raises(RuntimeError, match="another fault"):
        engine.answer(CELLS)


def test_the_required_flops_approximate_the_engines_matmul_flops(small_run, monkeypatch):
    model, prompts, answers = small_run
    flop_counts = []

    class CountingLinear(Linear):
        def __call__(self, x):
            flop_counts.append(2 * len(x) * self._weight.numel())
            return super().__call__(x)

        def add_to(self, residual, x):
            return residual.add_(self(x))

    monkeypatch.setattr("prism_resources.model.engine.decoder.Linear", CountingLinear)
    decoder = type(model.decoder)(model.network)
    FastEngine(decoder, prompts, model.stop_tokens).answer(CELLS[:1], item_indices=[[0, 2]])
    trials = {CELLS[0]: {item: answers[0][item] for item in (0, 2)}}
    assert count_required_flops(model, prompts, trials) == pytest.approx(sum(flop_counts), rel=0.1)
