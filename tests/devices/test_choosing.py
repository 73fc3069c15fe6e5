import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.models.running.devices import CPU, checked_device, is_out_of_memory
from tests.devices import simulated

X = ol.data.hypercube(3)
ABSENT = "cuda:99"


@pytest.mark.parametrize("name", [None, "cpu", "cpu:0", torch.device("cpu")])
def test_the_cpu_has_one_spelling(name):
    assert checked_device(name) == CPU


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("gpu", "not a name"),
        ("", "not a name"),
        (0, "not a name"),
        ("meta", "cpu"),
        (ABSENT, "cpu"),
    ],
)
def test_an_unknown_or_absent_device_is_named(name, reason):
    with pytest.raises(ol.InputError, match=f"device {name!r} cannot be used: .*{reason}"):
        checked_device(name)


@pytest.mark.parametrize(
    "call",
    [
        lambda **device: ol.sample_prior("mlp", X, 10, **device),
        lambda **device: ol.effective_prior("mlp", X, 10, **device),
        lambda **device: ol.kernels.nngp("mlp", X, **device),
        lambda **device: ol.kernels.ntk("mlp", X, **device),
        lambda **device: ol.kernels.empirical_ntk(nn.Linear(3, 1), X, **device),
        lambda **device: ol.features.extract(nn.Linear(3, 1), X, **device),
        lambda **device: ol.audit("mlp", "digits", **device),
        lambda **device: ol.compare(["mlp", "cnn"], "digits", **device),
    ],
)
def test_nothing_falls_back_to_the_cpu(call):
    with pytest.raises(ol.InputError, match=f"^The device '{ABSENT}' cannot be used"):
        call(device=ABSENT)


def test_running_out_of_memory_is_recognised_under_a_message():
    wrapped = ol.InputError("The model failed")
    assert not is_out_of_memory(wrapped)
    wrapped.__cause__ = RuntimeError("MPS backend out of memory")
    assert is_out_of_memory(wrapped)


@pytest.mark.skipif(not simulated.AVAILABLE, reason="needs a torch with backends in Python")
@pytest.mark.slow
def test_everything_on_the_simulated_device():
    """In a process of its own, since the backend would change torch for the other tests."""
    here = Path(__file__).parent
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [*command, *sorted(here.glob("test_*on_device.py"))],
        env={**os.environ, "OCCAMLAB_TEST_DEVICE": "simulated"},
        cwd=here.parents[1],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout
