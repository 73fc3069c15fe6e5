import json
import signal
from pathlib import Path

import pytest

STOPS_ONCE = """
import signal
import torch
from torch import nn

class Net(nn.Linear):
    steps = 0

    def __init__(self):
        print("building")
        super().__init__(64, 10)

    def forward(self, x):
        is_step = self.training and torch.is_grad_enabled()
        Net.steps += is_step
        if is_step and Net.steps == 7:
            signal.raise_signal(signal.SIGINT)
        return super().forward(x)
"""


@pytest.fixture
def ctrl_c():
    """A shell starts background jobs with the signal ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.slow
def test_the_same_command_resumes_after_ctrl_c(run, ctrl_c):
    Path("net.py").write_text(STOPS_ONCE)
    command = "occamlab train --model net.py:Net --epochs 2 --json"
    status, out, err = run(command)
    assert (status, out) == (130, "")
    assert "same command again" in err
    status, resumed, err = run(command)
    assert status == 0
    assert "Resuming at step 7 of 24 in a rehearsal" in err
    assert resumed == run(command + " --out unbroken")[1]
    assert resumed == Path("occamlab-train/summary.json").read_text()
    files = {path.name for path in Path("occamlab-train").iterdir()}
    assert files == {"checkpoint.pt", "weights.pt", "summary.json", "curves.svg", "predictor.json"}
    status, _, err = run(command + " --batch-size 64")
    assert status == 2
    assert "batch_size was 128 and is now 64" in err


@pytest.mark.slow
def test_the_transformer_learns_a_text(run):
    Path("a.txt").write_text("the cat sat on the mat. " * 40)
    status, out, _ = run("occamlab train a.txt --model transformer:width=16 --context 8 --steps 60")
    summary = json.loads(Path("occamlab-train/summary.json").read_text())
    assert status == 0
    assert "nats a character" in out
    assert "".join(summary["data"]["class_names"]) == " .acehmnost"
    assert summary["training"]["test_loss"] < summary["history"][0]["test_loss"] / 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.txt --model transformer", "missing.txt"),
        ("--lr 0.1", "adam and sgd"),
        ("--out audited", "summary.json would be replaced"),
    ],
)
def test_a_mistake_exits_with_status_2_and_writes_nothing(run, arguments, cause):
    Path("audited").mkdir()
    Path("audited/summary.json").write_text("kept")
    status, out, err = run(f"occamlab train {arguments}")
    assert (status, out) == (2, "")
    assert cause in err
    assert [path.read_text() for path in Path().rglob("*") if path.is_file()] == ["kept"]
