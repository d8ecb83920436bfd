import pytest

from prism_resources.errors import PrismError
from prism_resources.model.loading import choose_setup, load_model
from prism_resources.model.trial import DEFAULT_FORMAT, DEFAULT_LESION, INTACT, Cell
from prism_resources.naming.battery import Item
from prism_resources.sweep.encoding import Encoding
from prism_resources.sweep.trial_runner import TrialRunner
from tests.tiny import build_text_model

CHANGES = {
    "hook": lambda model: model.layers[0].mlp.register_forward_hook(lambda _, __, x: -x),
    "weights": lambda model: model.lesioned(Cell(1, 0, 3.0, 1.0)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_sweep_refuses_a_modified_network(tmp_path, name):
    model_spec = choose_setup(str(build_text_model(tmp_path)), dtype="float32", device="cpu")
    arguments = (
        Encoding(model_spec, "", DEFAULT_FORMAT),
        [Item("a", None, "a", (), "w21 w22")],
        None,
    )
    runner = TrialRunner(*arguments)
    expected, _ = runner.run_cells([INTACT], DEFAULT_LESION, compare=False)
    with CHANGES[name](load_model(model_spec)):
        with pytest.raises(PrismError, match=r"modified .*layers\.0\."):
            runner.run_cells([INTACT], DEFAULT_LESION, compare=False)
        with pytest.raises(PrismError, match=r"modified .*layers\.0\."):
            TrialRunner(*arguments)
    responses, metadata = runner.run_cells([INTACT], DEFAULT_LESION, compare=True)
    assert responses.equals(expected)
    assert (metadata["weights_changed"], metadata["differed"]) == ("0", "0")
