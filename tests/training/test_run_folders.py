"""One run to a folder, and no weights lost."""

import pytest
import torch

import occamlab as ol
from tests.training.test_checkpoints import DATA, signal_during


def train(**options):
    return ol.train("perceptron", DATA, **{"steps": 3, **options})


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_refused(folder, cause, action):
    before = contents(folder)
    with pytest.raises(ol.InputError, match=cause):
        action(folder)
    assert contents(folder) == before


@pytest.fixture(scope="module")
def result():
    return train()


@pytest.mark.parametrize("other", [{"seed": 1}, {"steps": 4}, {"optimizer": "adam"}])
def test_another_runs_folder_is_refused(result, other, tmp_path):
    train(**other, checkpoint=tmp_path / "checkpoint.pt").save(tmp_path)
    assert_refused(tmp_path, "another training run", result.save)
    (tmp_path / "checkpoint.pt").unlink()
    assert_refused(tmp_path, "another training run", result.save)
    assert_refused(tmp_path, "already holds", lambda to: train(checkpoint=to / "checkpoint.pt"))


def test_an_unfinished_runs_folder_is_refused(result, tmp_path):
    with signal_during(2), pytest.raises(KeyboardInterrupt):
        train(seed=1, checkpoint=tmp_path / "checkpoint.pt")
    assert_refused(tmp_path, "checkpoint.pt is from another", result.save)


@pytest.mark.parametrize("name", ["weights.pt", "summary.json", "curves.svg", "checkpoint.pt"])
def test_the_users_own_file_is_kept(result, name, tmp_path):
    (tmp_path / name).write_text("mine")
    assert_refused(tmp_path, name, result.save)


def test_weights_that_the_user_put_in_the_runs_folder_are_kept(result, tmp_path):
    path = result.save(tmp_path)
    torch.save({name: value + 1 for name, value in torch.load(path).items()}, path)
    assert_refused(tmp_path, "other weights", result.save)


def test_the_same_run_saves_again_and_may_gain_its_calibration(result, tmp_path):
    train(calibrate=False).save(tmp_path)
    result.save(tmp_path)
    before = contents(tmp_path)
    train().save(tmp_path)
    assert contents(tmp_path) == before
    torch.testing.assert_close(torch.load(tmp_path / "weights.pt"), result.model.state_dict())


def test_a_folder_that_is_passed_on_holds_no_path(tmp_path):
    (private := tmp_path / "confidential").mkdir()
    rows = "".join(f"{row % 7}.5,{'ab'[row % 2]}\n" for row in range(30))
    for name in ("train.csv", "test.csv"):
        (private / name).write_text("size,label\n" + rows)
    (private / "net.py").write_text(
        "import torch\ndef build(vocabulary): return torch.nn.Linear(1, 2)"
    )
    options = {"test": private / "test.csv", "checkpoint": private / "run/checkpoint.pt"}
    model = f"{private}/net.py:build:vocabulary={private}/words.txt"
    result = ol.train(model, private / "train.csv", steps=2, **options)
    result.save(private / "run")
    assert not [name for name, held in contents(private / "run").items() if b"confidential" in held]
