import pytest
import torch

from benchmarks.plain_loop import generate_reference_tokens
from prism_resources.model.device import MemoryBudget
from prism_resources.model.engine import attention, linear
from prism_resources.model.engine.decoder import Decoder
from prism_resources.model.engine.fast import FastEngine
from prism_resources.model.engine.general import generate_greedy
from prism_resources.model.engine.kernels import Acceleration
from prism_resources.model.loading import choose_setup, open_model
from prism_resources.model.trial import (
    DEFAULT_MODEL,
    DEFAULT_PROMPT,
    INTACT,
    Cell,
)
from tests.tiny import PROMPTS, TRAINED_TARGETS, open_bundled_picture

TIE_TOLERANCE = 1e-3
BUDGETS = {
    "default": None,
    "one item at a time, tiles of two": MemoryBudget(2_000_000, 0, 50),
    "one trial at a time": MemoryBudget(1, 0, 1),
    "two items, batches that split a cell": MemoryBudget(700_000, 60_000, 40),
}


def assert_same_as_generate(model, cell, inputs, answer):
    """Assert equal tokens, or a first difference at which the logits of `generate` nearly tie."""
    with model.lesioned(cell):
        output = generate_greedy(model, inputs, return_dict_in_generate=True, output_logits=True)
    expected = tuple(output.sequences[0, -len(output.logits) :].tolist())
    assert answer.finite
    if answer.tokens != expected:
        step = next(
            i for i, (a, b) in enumerate(zip(answer.tokens, expected, strict=True)) if a != b
        )
        logits = output.logits[step][0]
        assert logits.max() - logits[answer.tokens[step]] < TIE_TOLERANCE, (cell, answer, expected)


def build_cells(layers, sigmas):
    return [
        Cell(seed, layer, sigma, rho)
        for layer in layers
        for seed, (sigma, rho) in enumerate(zip(sigmas, (0.5, 1.0), strict=True))
    ]


@pytest.fixture(scope="module")
def released_model():
    model = open_model(choose_setup(DEFAULT_MODEL, dtype="float32"))
    prompt = model.embed(open_bundled_picture(TRAINED_TARGETS[0]), DEFAULT_PROMPT)
    return model, [prompt, torch.cat([prompt[:-12], prompt[-8:]])]  # the second lacks four words


@pytest.fixture(scope="module")
def questions():
    """Pictures with prompts of two lengths."""
    return [(open_bundled_picture(name), prompt) for name in TRAINED_TARGETS for prompt in PROMPTS]


def build_engine(model, questions, budget=None, decoder=None):
    prompts = [model.embed(*question) for question in questions]
    return FastEngine(decoder or model.decoder, prompts, model.stop_tokens, budget)


@pytest.mark.parametrize("budget", BUDGETS.values(), ids=BUDGETS)
def test_tokens_equal_generate_from_pixels(tiny, questions, budget):
    cells = build_cells(range(4), (0.5, 3.0))
    answers = build_engine(tiny, questions, budget).answer(cells)
    for cell, row in zip(cells, answers, strict=True):
        for question, answer in zip(questions, row, strict=True):
            assert_same_as_generate(tiny, cell, tiny.build_inputs(*question), answer)
    assert len({len(answer.tokens) for row in answers for answer in row}) > 2


def test_the_released_model_equals_generate(released_model):
    model, prompts = released_model
    cells = [Cell(0, 0, 0.4, 0.5), Cell(1, 15, 1.5, 1.0)]
    answers = model.engine(prompts).answer(cells)
    expected = [generate_reference_tokens(model, prompts, cell) for cell in cells]
    assert [[answer.tokens for answer in row] for row in answers] == expected
    texts = {model.text(answer) for row in answers for answer in row}
    assert "Candle." in texts
    assert len(texts) > 1


def test_the_released_model_at_zero_sigma_equals_intact_generate_from_pixels(released_model):
    model, prompts = released_model
    inputs = model.build_inputs(open_bundled_picture(TRAINED_TARGETS[0]), DEFAULT_PROMPT)
    expected = model.network.generate(
        **inputs, do_sample=False, max_new_tokens=8, eos_token_id=sorted(model.stop_tokens)
    )[0, inputs["input_ids"].shape[1] :]
    cells = [Cell(7, layer, 0.0, 1.0) for layer in (15, 29)]
    answers = FastEngine(model.decoder, prompts[:1], model.stop_tokens).answer(cells)
    assert {row[0].tokens for row in answers} == {tuple(expected.tolist())}


def test_unpacked_matrices_give_the_same_tokens(tiny, questions, monkeypatch):
    cells = build_cells(range(4), (0.5, 3.0))
    packed = build_engine(tiny, questions).answer(cells)
    monkeypatch.setattr(attention, "has_onednn", lambda queries: False)
    monkeypatch.setattr(linear, "has_onednn", lambda weight: False)
    assert build_engine(tiny, questions, decoder=Decoder(tiny.network)).answer(cells) == packed


def test_a_step_of_fixed_shape_as_in_a_cuda_graph_gives_the_same_tokens(tiny, questions):
    cells = [*build_cells(range(4), (0.5, 3.0)), Cell(0, 1, 1e39, 1.0)]
    static, dynamic = (
        build_engine(tiny, questions, decoder=Decoder(tiny.network, acceleration))
        for acceleration in (Acceleration(max_graph_bytes=2**40), Acceleration())
    )
    expected = dynamic.answer(cells)
    assert static.answer(cells) == expected
    assert static.answer(cells[::-1]) == expected[::-1]  # with NaN left in the cache's memory


def test_a_cell_does_not_depend_on_its_batch_or_on_earlier_calls(tiny, questions):
    cells = build_cells(range(4), (1.0, 3.0))
    batched = build_engine(tiny, questions).answer(cells[::-1])[::-1]
    engine = build_engine(tiny, questions)
    assert [engine.answer([cell])[0] for cell in cells] == batched


def test_weights_are_unchanged_even_after_an_exception(tiny, questions, monkeypatch):
    before = {name: weight.clone() for name, weight in tiny.network.state_dict().items()}
    engine = build_engine(tiny, questions)
    intact = engine.answer([INTACT])
    with monkeypatch.context() as patch:
        patch.setattr(Decoder, "compute_logits", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            engine.answer(build_cells(range(4), (1.0, 3.0)))
    assert all(
        torch.equal(before[name], weight) for name, weight in tiny.network.state_dict().items()
    )
    assert engine.answer([INTACT]) == intact


@pytest.mark.parametrize("sigma", [1e12, 1e39])
def test_non_finite_logits_are_flagged_and_affect_no_other_row(tiny, questions, sigma):
    engine = build_engine(tiny, questions)
    non_finite, intact = engine.answer([Cell(0, 1, sigma, 1.0), INTACT])
    assert [tiny.text(answer) for answer in non_finite] == [None] * len(questions)
    assert intact == engine.answer([INTACT])[0]
