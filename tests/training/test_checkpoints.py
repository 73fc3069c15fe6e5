import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.training import loop
from occamlab.training.checkpoints import Checkpoint
from occamlab.training.examples import Arrays

X = np.sin(np.arange(50 * 16, dtype=np.float64) ** 2).round(3).reshape(50, 1, 4, 4)
DATA = X, np.arange(50) % 3
SETTINGS = {"steps": 12, "batch_size": 8, "augment": True}  # five steps an epoch


def build(dropout=0.3):
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten(), nn.Dropout(dropout)
    return nn.Sequential(*layers, nn.Linear(8, 3))


@contextmanager
def signal_during(step, number=signal.SIGINT):
    """Send a real signal in the middle of a step. Yields the list of steps taken."""
    update, taken = loop._Loop._update, []

    def interrupted(self, x, y):
        taken.append(self.run.step + 1)
        if taken[-1] == step:
            signal.raise_signal(number)
        return update(self, x, y)

    previous = signal.signal(number, signal.default_int_handler)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(loop._Loop, "_update", interrupted)
            yield taken
        assert signal.getsignal(number) is signal.default_int_handler
    finally:
        signal.signal(number, previous)


def same(one, other):
    torch.testing.assert_close(one, other, rtol=0, atol=0)


@pytest.mark.parametrize("optimizer", ["agd", "modular", "adam", "sgd"])
def test_a_resumed_run_equals_an_unbroken_one_bit_for_bit(optimizer, tmp_path):
    def train(name):
        return ol.train(build, DATA, optimizer=optimizer, checkpoint=tmp_path / name, **SETTINGS)

    unbroken = train("whole.pt")
    for step, number in ((3, signal.SIGINT), (5, signal.SIGTERM), (7, signal.SIGINT)):
        with signal_during(step, number), pytest.raises(KeyboardInterrupt):
            train("broken.pt")
    with signal_during(None) as taken:
        resumed, finished = train("broken.pt"), train("broken.pt")
    assert taken == [8, 9, 10, 11, 12]
    same(resumed.model.state_dict(), unbroken.model.state_dict())
    same(finished.model.state_dict(), unbroken.model.state_dict())
    assert resumed.summary == finished.summary == unbroken.summary
    files = [torch.load(tmp_path / name)["optimizer"] for name in ("whole.pt", "broken.pt")]
    same(files[0]["state"], files[1]["state"])
    assert files[0]["param_groups"] == files[1]["param_groups"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_dropout_on_a_gpu_resumes_and_spares_the_callers_generator(tmp_path):
    def train(checkpoint):
        return ol.train(dense, DATA, device="cuda", checkpoint=checkpoint, **SETTINGS)

    def dense():  # the GPU's convolutions need not repeat exactly
        return nn.Sequential(nn.Flatten(), nn.Linear(16, 8), nn.Dropout(), nn.Linear(8, 3))

    state = torch.cuda.get_rng_state()
    with signal_during(7), pytest.raises(KeyboardInterrupt):
        train(tmp_path / "run.pt")
    same(train(tmp_path / "run.pt").model.state_dict(), train(None).model.state_dict())
    assert state.equal(torch.cuda.get_rng_state())


def test_a_crash_resumes_from_the_last_timed_save(tmp_path):
    def train(checkpoint=None, crash=None):
        def on_step(step, _):
            steps.append(step)
            if step == crash:
                raise MemoryError

        with torch.random.fork_rng():
            torch.manual_seed(0)
            model = build()
        optimizer, settings = torch.optim.Adam(model.parameters()), loop.Settings(steps=5)
        loop.fit(model, optimizer, Arrays(*DATA), settings, checkpoint=checkpoint, on_step=on_step)
        return model.state_dict()

    steps, checkpoint = [], Checkpoint(tmp_path / "run.pt", seconds=0)
    with pytest.raises(MemoryError):
        train(checkpoint, crash=3)
    resumed = train(checkpoint)
    assert steps == [1, 2, 3, 3, 4, 5]
    same(resumed, train())


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("finished") / "run.pt"
    ol.train(build, DATA, checkpoint=path, **SETTINGS)
    return path


@pytest.fixture
def saved(finished, tmp_path):
    return Path(shutil.copy(finished, tmp_path))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"steps": 13}, "steps was 12 and is now 13"),
        ({"seed": 1}, "seed was 0"),
        ({"optimizer": "adam"}, "optimizer was 'Modular'"),
        ({"init": ol.Gaussian()}, "init was"),
        ({"augment": False}, "augment was"),
        ({"data": (X + 1, DATA[1])}, "different training data"),
        ({"model": lambda: build(0.5)}, "different model layers"),
    ],
)
def test_another_run_is_refused_by_name_and_the_file_is_kept(saved, change, cause):
    before = saved.read_bytes()
    with pytest.raises(ol.InputError, match=cause):
        ol.train(**{"model": build, "data": DATA, **SETTINGS, **change}, checkpoint=saved)
    assert saved.read_bytes() == before


def test_other_starting_weights_are_refused(tmp_path):
    ol.train(build(), DATA, steps=1, checkpoint=tmp_path / "run.pt")
    with pytest.raises(ol.InputError, match="different starting weights"):
        ol.train(build(), DATA, steps=1, checkpoint=tmp_path / "run.pt")


def changed(**entries):
    return lambda path: torch.save(torch.load(path) | entries, path)


def flip_a_weight(path):
    weights = torch.load(path)["model"]["5.weight"].numpy().tobytes()
    path.write_bytes(path.read_bytes().replace(weights, weights[::-1]))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "truncated, damaged"),
        (flip_a_weight, "checksum"),
        (lambda path: torch.save(build().state_dict(), path), "something else"),
        (lambda path: torch.save(build(), path), "could run any code"),
        (changed(format=2), "format 2.*Upgrade"),
        (changed(settings=3), "'settings' is missing or wrong"),
        (changed(step=-1), "claims -1 steps"),
        (changed(history=[]), "0 records"),
        (changed(history=[{"loss": 1}]), "cannot be restored"),
        (changed(model={}), "cannot be restored"),
        (changed(optimizer={}), "cannot be restored"),
    ],
)
def test_an_unreadable_file_is_named_and_kept(saved, spoil, cause):
    spoil(saved)
    before = saved.read_bytes()
    with pytest.raises(ol.InputError, match=cause):
        ol.train(build, DATA, checkpoint=saved, **SETTINGS)
    assert saved.read_bytes() == before


def test_a_file_without_checksums_resumes(tmp_path, request):
    torch.serialization.set_crc32_options(False)
    request.addfinalizer(lambda: torch.serialization.set_crc32_options(True))
    first, again = (ol.train(build, DATA, steps=1, checkpoint=tmp_path / "a.pt") for _ in range(2))
    assert first.summary == again.summary
