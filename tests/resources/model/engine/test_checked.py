"""Changes to `model.network`, against `generate` from token ids or pixels."""

import copy
from contextlib import contextmanager

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrize, prune

from prism_resources.model.engine import general
from prism_resources.model.loading import choose_setup, open_model
from prism_resources.model.reference import disagreements
from prism_resources.model.trial import Cell
from tests.tiny import build_llava_next, build_text_model, open_bundled_picture

QUESTIONS = [(None, "w21 w22 w23 w25"), (None, "w30 w31")]
CELL = Cell(0, 2, 0.3, 0.5)


@pytest.fixture(scope="module")
def model_spec(tmp_path_factory):
    directory = build_text_model(tmp_path_factory.mktemp("llama"))
    return choose_setup(str(directory), dtype="float32", device="cpu")


def generate_tokens(model, question):
    inputs = model.build_inputs(*question)
    with model.lesioned(CELL):
        return tuple(
            general.generate_greedy(model, inputs)[0, inputs["input_ids"].shape[1] :].tolist()
        )


def negate_output(_module, _args, output):
    return -output


def negate_logits(_module, _args, output):
    output.logits = -output.logits


@contextmanager
def edit_in_place(weight, edit):
    """Undo by assigning a new storage, so the old one keeps the edit."""
    original = weight.data.clone()
    with torch.inference_mode():
        weight.data.copy_(edit(original))
    yield
    weight.data = original


@contextmanager
def replace_attribute(owner, name, value):
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def prune_weight(linear):
    original = linear.weight.data.clone()
    prune.l1_unstructured(linear, "weight", 0.9)
    yield
    prune.remove(linear, "weight")
    linear.weight.data.copy_(original)


@contextmanager
def parametrize_weight(linear):
    parametrize.register_parametrization(linear, "weight", nn.ReLU())
    yield
    parametrize.remove_parametrizations(linear, "weight", leave_parametrized=False)


CHANGES = {
    "hook": lambda model: model.layers[0].mlp.register_forward_hook(negate_output),
    "pre-hook": lambda model: model.layers[1].register_forward_pre_hook(
        lambda _, args: (-args[0],)
    ),
    "top-level hook": lambda model: model.network.register_forward_hook(negate_logits),
    "head hook": lambda model: model.network.lm_head.register_forward_hook(negate_output),
    "embedding hook": lambda model: model.network.model.embed_tokens.register_forward_hook(
        negate_output
    ),
    "global hook": lambda model: nn.modules.module.register_module_forward_hook(
        lambda module, _, output: -output if module is model.layers[0].mlp else None
    ),
    "columns": lambda model: edit_in_place(model.layers[0].mlp.up_proj.weight, lambda w: w.flip(1)),
    "head rows": lambda model: edit_in_place(model.network.lm_head.weight, lambda w: w.flip(0)),
    "embedding": lambda model: edit_in_place(model.network.model.embed_tokens.weight, torch.neg),
    "buffer": lambda model: edit_in_place(
        model.network.model.rotary_emb.inv_freq, torch.zeros_like
    ),
    "lesioned": lambda model: model.lesioned(Cell(1, 0, 3.0, 1.0)),
    "parameter": lambda model: replace_attribute(
        model.layers[0].mlp.up_proj, "weight", nn.Parameter(torch.zeros(48, 32))
    ),
    "module": lambda model: replace_attribute(
        model.layers[0], "mlp", copy.deepcopy(model.layers[1].mlp)
    ),
    "removed layer": lambda model: replace_attribute(
        model.network.model, "layers", model.layers[:3]
    ),
    "forward": lambda model: replace_attribute(model.layers[0].mlp, "forward", torch.zeros_like),
    "class forward": lambda model: replace_attribute(
        type(model.layers[0].mlp), "forward", lambda _, x: x
    ),
    "setting": lambda model: replace_attribute(model.layers[0].self_attn, "scaling", 5.0),
    "pruning": lambda model: prune_weight(model.layers[0].mlp.up_proj),
    "parametrization": lambda model: parametrize_weight(model.layers[0].mlp.up_proj),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_honoured_until_it_is_undone(model_spec, monkeypatch, name):
    model = open_model(model_spec)
    prompts = [model.embed(*question) for question in QUESTIONS]
    engine = model.engine(prompts)
    intact = engine.answer([CELL])
    with CHANGES[name](model):
        expected = [generate_tokens(model, question) for question in QUESTIONS]
        answers = engine.answer([CELL])
        assert [answer.tokens for answer in answers[0]] == expected
        assert model.engine(prompts).answer([CELL]) == answers != intact
        assert disagreements(model, prompts, [CELL], answers) == 0
    monkeypatch.delattr(general.GeneralEngine, "answer")
    assert engine.answer([CELL]) == intact


def test_a_hook_on_the_vision_path_reaches_a_picture_that_was_already_embedded(tmp_path):
    model = open_model(choose_setup(str(build_llava_next(tmp_path)), dtype="float32", device="cpu"))
    question = open_bundled_picture("candle"), "w22"
    engine = model.engine([model.embed(*question)])
    [[intact]] = engine.answer([CELL])
    model.network.model.multi_modal_projector.register_forward_hook(lambda _, __, x: -50 * x)
    assert engine.answer([CELL])[0][0].tokens == generate_tokens(model, question) != intact.tokens


def test_recording_hidden_states_is_not_a_change(model_spec):
    model = open_model(model_spec)
    model.network(**model.build_inputs(*QUESTIONS[0]), output_hidden_states=True)
    assert model.find_changes() == ([], {}, False)


def test_a_penalty_set_on_the_network_leaves_decoding_greedy(model_spec):
    model = open_model(model_spec)
    engine = general.GeneralEngine(model, [model.embed(*question) for question in QUESTIONS])
    expected = engine.answer([CELL])
    model.network.generation_config.suppress_tokens = [answer.tokens[0] for answer in expected[0]]
    assert engine.answer([CELL]) == expected
