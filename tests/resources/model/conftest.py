import pytest

from prism_resources.model.device import list_available_devices
from prism_resources.model.loading import choose_setup, open_model


@pytest.fixture(scope="session", params=list_available_devices())
def tiny(request, tiny_directory):
    """The tiny model in float32, on each device that this machine has."""
    return open_model(choose_setup(str(tiny_directory), dtype="float32", device=request.param))
