import gc
import os

import pytest
import torch

from tests.devices import simulated

CHOSEN = os.environ.get("OCCAMLAB_TEST_DEVICE") or ("cuda" if torch.cuda.is_available() else None)


@pytest.fixture(scope="session")
def device():
    if CHOSEN is None:
        pytest.skip("needs a GPU; test_choosing.py runs these on a simulated device")
    if CHOSEN == simulated.NAME:
        simulated.install()
    return CHOSEN


@pytest.fixture
def machine(device):
    """The simulated device's memory and counters."""
    if device != simulated.NAME:
        pytest.skip("needs the simulated device")
    simulated.reset()
    gc.freeze()  # so that collecting after each refusal is quick
    gc.disable()  # so that no chance collection frees what a failed attempt left behind
    yield simulated.state
    gc.enable()
    simulated.reset()
