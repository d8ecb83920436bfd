import pytest
import torch
from torch import nn

from prism_resources.errors import SettingError
from prism_resources.model.lesion import apply_lesion, draw_lesion
from prism_resources.model.trial import Cell, LesionSpec
from tests.tiny import compute_weight_checksums


def build_ones_layer(size=300, dtype=torch.float32):
    layer = nn.ModuleDict({name: nn.Linear(size, size, dtype=dtype) for name in "ab"})
    for linear in layer.values():
        nn.init.ones_(linear.weight)
    return layer


def test_a_fraction_rho_of_weights_gets_noise_of_size_sigma():
    noise = draw_lesion(build_ones_layer(), Cell(0, 0, 0.7, 0.25))["a"] - 1
    assert (noise != 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert noise[noise != 0].std() == pytest.approx(0.7, abs=0.02)
    assert noise.mean() == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("cell", [Cell(3, 1, 0.0, 1.0), Cell(3, 1, 2.0, 0.0)])
def test_a_zero_dose_changes_no_weight(cell):
    layer = nn.Sequential(nn.Linear(50, 50))
    assert all(torch.equal(drawn, layer[0].weight) for drawn in draw_lesion(layer, cell).values())


def test_cells_and_matrices_are_independent():
    cell = Cell(0, 0, 1.0, 1.0)
    variants = [cell._replace(**{key: 0.99 if key == "rho" else 2}) for key in Cell._fields]
    noises = [
        draw_lesion(build_ones_layer(), variant)[name].flatten()
        for variant in (cell, *variants)
        for name in "ab"
    ]
    assert (torch.stack(noises).corrcoef() - torch.eye(len(noises))).abs().max() < 0.02


@pytest.mark.parametrize(
    ("version", "expected"),
    [(1, [1.51248, -1.053356, 1.35088, 1.337499]), (2, [1.958538, 0.644196, 1.492141, 3.180928])],
)
def test_the_draw_is_pinned_to_the_cells_values(version, expected):
    """If this changes, saved sweeps cannot resume: add a DRAW_VERSION."""
    torch.manual_seed(123)
    lesion_spec = LesionSpec(draw_version=version)
    drawn = draw_lesion(build_ones_layer(4), Cell(1, 2, 1, 1), lesion_spec)["a"][0].tolist()
    assert drawn == pytest.approx(expected, abs=1e-5)


def test_noise_is_applied_in_float32_and_then_cast():
    cell = Cell(0, 0, 0.3, 0.5)
    bfloat16_weight = draw_lesion(build_ones_layer(dtype=torch.bfloat16), cell)["a"]
    assert torch.equal(bfloat16_weight, draw_lesion(build_ones_layer(), cell)["a"].bfloat16())


def test_only_the_layers_matrices_change_and_an_exception_restores_them(tiny):
    network = tiny.network
    before = {name: weight.clone() for name, weight in network.state_dict().items()}

    def list_changed_weights():
        return [
            name for name, weight in network.state_dict().items() if not weight.equal(before[name])
        ]

    def fail_while_lesioned():
        with apply_lesion(network.get_decoder().layers, Cell(0, 2, 1.0, 1.0)):
            raise KeyboardInterrupt(*list_changed_weights())

    with pytest.raises(KeyboardInterrupt) as raised:
        fail_while_lesioned()
    assert len(raised.value.args) == 7
    assert all("text_model.layers.2." in name and "_proj" in name for name in raised.value.args)
    assert list_changed_weights() == []


def test_zeroing_affects_a_fraction_rho_and_ignores_sigma():
    drawn, drawn_with_sigma = (
        draw_lesion(build_ones_layer(), Cell(0, 0, sigma, 0.25), LesionSpec("zero"))["a"]
        for sigma in (0.0, 2.0)
    )
    assert drawn.unique().tolist() == [0, 1]
    assert drawn.mean() == pytest.approx(0.75, abs=0.01)
    assert torch.equal(drawn, drawn_with_sigma)


@pytest.mark.parametrize(
    ("selectors", "expected"),
    [
        (("attention",), [f"self_attn.{part}_proj" for part in "qkvo"]),
        (("mlp",), ["mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"]),
        (("norms",), ["input_layernorm", "post_attention_layernorm"]),
        (("mlp.down_proj", "q_proj"), ["self_attn.q_proj", "mlp.down_proj"]),
    ],
)
def test_a_weights_draw_is_independent_of_the_selection(tiny, selectors, expected):
    layer, cell = tiny.layers[1], Cell(0, 1, 1.0, 0.5)
    tiny.validate_lesion(LesionSpec(matrices=selectors))
    drawn = draw_lesion(layer, cell, LesionSpec(matrices=selectors))
    all_drawn = draw_lesion(layer, cell, LesionSpec(matrices=("attention", "mlp", "norms")))
    assert list(drawn) == expected
    assert all(torch.equal(drawn[name], all_drawn[name]) for name in drawn)


@pytest.mark.parametrize(("name", "hint"), [("down_prj", "'down_proj'"), ("norm", "'norms'")])
def test_a_name_that_matches_nothing_is_refused(tiny, name, hint):
    with pytest.raises(SettingError, match=f"^matrices: .*Did you mean {hint}"):
        tiny.validate_lesion(LesionSpec(matrices=("mlp", name)))


def test_a_multi_layer_lesion_equals_nested_single_layer_lesions(tiny):
    intact = compute_weight_checksums(tiny)
    with tiny.lesioned(Cell(5, 1, 1.0, 0.5)), tiny.lesioned(Cell(5, 3, 1.0, 0.5)):
        nested_checksums = compute_weight_checksums(tiny)
    with tiny.lesioned(Cell(5, 1, 1.0, 0.5), LesionSpec(offsets=(0, 2))):
        assert compute_weight_checksums(tiny) == nested_checksums != intact
    with pytest.raises(SettingError, match="would reach layer 4"):
        tiny.lesioned(Cell(5, 2, 1.0, 0.5), LesionSpec(offsets=(0, 2))).__enter__()
    assert compute_weight_checksums(tiny) == intact


def test_the_checksums_detect_a_flipped_bit_in_one_weight(tiny):
    before = compute_weight_checksums(tiny)
    bit = tiny.layers[2].mlp.up_proj.weight.data.view(torch.int32)[3, 5]
    bit ^= 1
    after = compute_weight_checksums(tiny)
    bit ^= 1
    assert after != before == compute_weight_checksums(tiny)
