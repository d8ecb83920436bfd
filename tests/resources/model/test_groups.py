"""What `matrices` selects in architectures whose module names do not give their types."""

import pytest
import torch
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from prism_resources.errors import SettingError
from prism_resources.model.groups import select_layer_weights
from prism_resources.model.lesion import find_decoder_layers, validate_lesion
from prism_resources.model.trial import LesionSpec

MLP, ATTENTION = LesionSpec(matrices=("mlp",)), LesionSpec(matrices=("attention",))


def build_layers(model_type, **settings):
    with torch.device("meta"):
        config = AutoConfig.for_model(model_type, **settings)
        return find_decoder_layers(AutoModelForCausalLM.from_config(config))


def test_nemotron_h_mixers_are_classified_by_type():
    layers = build_layers("nemotron_h", hybrid_override_pattern="M*-")
    assert list(select_layer_weights(layers[1], ["attention"])) == [
        f"mixer.{part}_proj" for part in "qkvo"
    ]
    assert list(select_layer_weights(layers[2], ["mlp"])) == ["mixer.up_proj", "mixer.down_proj"]
    validate_lesion(layers, MLP, [2])
    with pytest.raises(SettingError, match=r"layer 1 has none of mlp.*mixer\.q_proj"):
        validate_lesion(layers, MLP, [2, 1])
    with pytest.raises(SettingError, match="layer 2 has none of attention"):
        validate_lesion(layers, ATTENTION._replace(offsets=(0, 1)), [1])
    with pytest.raises(SettingError, match=r"cannot classify .*mixer\.in_proj.*module names"):
        validate_lesion(layers, MLP, [0])


@pytest.mark.parametrize("model_type", ["mamba", "falcon_h1"])
def test_a_mamba_mixer_is_not_an_mlp_but_the_default_lesions_it(model_type):
    layers = build_layers(model_type, num_hidden_layers=1)
    with pytest.raises(SettingError, match=r"cannot classify .*\.in_proj"):
        validate_lesion(layers, MLP)
    validate_lesion(layers, LesionSpec("zero"), [0])
    expected = [
        name.removesuffix(".weight")
        for name, weight in layers[0].named_parameters()
        if weight.ndim > 1
    ]
    assert list(select_layer_weights(layers[0], LesionSpec().matrices)) == expected


def test_an_mlp_inside_a_norm_is_not_the_layers_mlp():
    layer = nn.ModuleDict({"post_attention_layernorm": type("GatedNorm", (nn.Module,), {})()})
    layer["post_attention_layernorm"].gate = type("GateMLP", (nn.Linear,), {})(2, 2)
    assert select_layer_weights(layer, ["mlp"]) == {}
    with pytest.raises(SettingError, match="cannot classify post_attention_layernorm"):
        select_layer_weights(layer, ["attention"])


def test_bare_feed_forward_matrices_are_mlp():
    assert list(select_layer_weights(build_layers("opt", num_hidden_layers=1)[0], ["mlp"])) == [
        "fc1",
        "fc2",
    ]


def test_a_vision_encoder_of_equal_depth_is_not_selected_as_the_decoder():
    config = AutoConfig.for_model(
        "idefics", num_hidden_layers=4, vision_config={"num_hidden_layers": 4}
    )
    with torch.device("meta"):
        network = AutoModelForImageTextToText.from_config(config)
    assert find_decoder_layers(network) is network.model.layers
