"""Lesions of neurons and heads, against hooks on the intact model, and users' own kinds."""

from unittest.mock import patch

import pytest
import torch

from prism_resources.errors import SettingError
from prism_resources.model.engine.general import generate_greedy
from prism_resources.model.lesion import draw_lesion
from prism_resources.model.lesion_kinds import (
    USER_KINDS,
    LesionKind,
    register_lesion_kind,
    resolve_identifier,
)
from prism_resources.model.loading import choose_setup, open_model
from prism_resources.model.trial import Cell, LesionSpec
from tests.tiny import build_text_model

STEMS = ["w21 w22 w23 w25", "w30 w31", "w33 w34 w35"]


@pytest.fixture(autouse=True)
def _restore_user_kinds():
    with patch.dict(USER_KINDS):
        yield


def open_text_model(directory, model_type):
    return open_model(choose_setup(str(build_text_model(directory, model_type)), dtype="float32"))


def build_kind(compute_factors, **attributes):
    members = {"name": "own", "compute_factors": staticmethod(compute_factors)} | attributes
    return type("Own", (LesionKind,), members)()


def generate_tokens(model, stem):
    inputs = model.build_inputs(None, stem)
    return tuple(generate_greedy(model, inputs)[0, inputs["input_ids"].shape[1] :].tolist())


@pytest.mark.parametrize(
    ("model_type", "kind", "name", "unit_count"),
    [
        ("llama", "neuron", "mlp.down_proj", 48),
        ("qwen3", "head", "self_attn.o_proj", 4),
        ("gpt2", "neuron", "mlp.c_proj", 128),
        ("gpt2", "head", "attn.c_proj", 4),
    ],
)
def test_a_unit_lesion_equals_silencing_those_units(tmp_path, model_type, kind, name, unit_count):
    model, cell = open_text_model(tmp_path, model_type), Cell(3, 1, 1.0, 0.5)
    ((drawn_name, weight),) = draw_lesion(model.layers[1], cell, LesionSpec(kind)).items()
    is_kept = weight.any(dim=int(model_type == "gpt2"))
    by_unit = is_kept.view(unit_count, -1)
    assert drawn_name == name
    assert by_unit.all(dim=1).sum() == by_unit.any(dim=1).sum() == unit_count // 2
    engine = model.engine([model.embed(None, stem) for stem in STEMS])
    (answers,) = engine.answer([cell], LesionSpec(kind))
    module = model.layers[1].get_submodule(name)
    with module.register_forward_pre_hook(lambda _, args: args[0] * is_kept):
        expected = [generate_tokens(model, stem) for stem in STEMS]
    assert [answer.tokens for answer in answers] == expected
    assert expected != [generate_tokens(model, stem) for stem in STEMS]


def test_every_head_is_lesioned_with_probability_rho(tiny):
    draws = [
        draw_lesion(tiny.layers[0], Cell(seed, 0, 1.0, 0.3), LesionSpec("head"))
        for seed in range(600)
    ]
    is_zeroed = torch.stack([draw["self_attn.o_proj"][0, ::8] == 0 for draw in draws]).float()
    assert set(is_zeroed.sum(dim=1).tolist()) == {1, 2}
    assert is_zeroed.mean(dim=0).tolist() == pytest.approx([0.3] * 4, abs=0.06)


def test_neurons_of_a_mixture_of_experts_are_refused(tmp_path):
    model = open_text_model(tmp_path, "mixtral")
    model.validate_lesion(LesionSpec("head"), [0])
    with pytest.raises(SettingError, match=r"^lesion: layer 0 has no single matrix"):
        model.validate_lesion(LesionSpec("neuron"), [0])


@pytest.mark.parametrize("unit", ["weight", "head"])
def test_a_users_kind_on_the_fast_engine_equals_generate(tmp_path, unit):
    register_lesion_kind(
        build_kind(lambda noise, sigma, _: (noise.normal * sigma).exp(), unit=unit)
    )
    model, cell = open_text_model(tmp_path, "llama"), Cell(0, 1, 1.0, 1.0)
    engine = model.engine([model.embed(None, stem) for stem in STEMS])
    (answers,) = engine.answer([cell], LesionSpec("own"))
    with model.lesioned(cell, LesionSpec("own")):
        expected = [generate_tokens(model, stem) for stem in STEMS]
    assert model.fast
    assert [answer.tokens for answer in answers] == expected
    assert expected != [generate_tokens(model, stem) for stem in STEMS]


def test_a_kinds_identifier_follows_its_effect_and_not_its_code():
    identifiers = []
    for rule in (
        lambda noise, sigma, rho: 1 + sigma * noise.uniform,
        lambda noise, sigma, rho: noise.uniform * sigma + 1,
        lambda noise, sigma, rho: 1 + sigma * noise.uniform * (noise.uniform < 0.99),
    ):
        register_lesion_kind(build_kind(rule))
        identifiers.append(resolve_identifier("own"))
    assert identifiers[0] == identifiers[1] != identifiers[2]


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (build_kind(lambda noise, *_: noise.uniform, name="noise"), "other than noise"),
        (build_kind(lambda noise, *_: noise.uniform < 0.5), "must return a float32 tensor"),
        (build_kind(lambda noise, *_: torch.rand_like(noise.uniform)), "at each call"),
        (build_kind(lambda noise, *_: noise.uniform, unit="heads"), "whose unit is"),
        (LesionKind, "register an instance"),
    ],
)
def test_an_invalid_kind_is_refused(kind, message):
    with pytest.raises(SettingError, match=message):
        register_lesion_kind(kind)
