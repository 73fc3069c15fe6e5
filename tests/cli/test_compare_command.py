import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

OWN = """
from torch import nn

def build(input_shape):
    print("building")
    return nn.Sequential(nn.Linear(input_shape[0], 16), nn.ReLU(), nn.Linear(16, 1))
"""


@pytest.mark.slow
def test_the_reported_command_repeats_the_comparison(run):
    rows = "".join(f"{i % 7},{i % 11},{'yes' if i % 7 > 2 else 'no'}\n" for i in range(60))
    Path("my table.csv").write_text("size,age,is big\n" + rows)
    Path("net.py").write_text(OWN)
    status, out, _ = run(
        "occamlab compare 'my table.csv' --target 'is big' --model net.py:build --model cnn "
        "--sigma-w 1 --sigma-w 2 --sigma-b 0.5 --m 30 --train --seed 3 --by evidence"
    )
    assert status == 0
    assert all(words in out for words in ("Test error", "Failed: cnn, sigma_w=2, sigma_b=0.5"))
    assert out.splitlines()[-1] == f"Report: {Path('occamlab-compare/comparison.html').resolve()}"
    first = json.loads(Path("occamlab-compare/comparison.json").read_text())
    assert (first["m"], first["candidates"], len(first["ranking"])) == (30, 4, 2)
    assert {row["init"]["sigma_w"] for row in first["ranking"]} == {1, 2}
    best = min(first["ranking"], key=lambda row: row["training"]["test_error"])
    choice = first["findings"][-1]
    assert choice["title"].endswith(best["name"])
    assert choice["next_step"] in out  # on one line
    trained = json.loads(run(choice["next_step"] + " --steps 2 --json")[1])
    assert f"sigma_w={best['init']['sigma_w']}, sigma_b=0.5" in trained["model"]["init"]
    assert (trained["data"]["class_names"], trained["run"]["seed"]) == (["no", "yes"], 3)
    status, out, _ = run(first["run"]["command"] + " --json --out again")
    assert json.loads(out) == json.loads(Path("again/comparison.json").read_text()) == first


def test_the_folder_keeps_the_runs_only_until_the_report_is_saved(run, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    command = "occamlab compare digits --model perceptron --model mlp:width=2 --effort quick --m 60"
    with monkeypatch.context() as patch:
        patch.setattr("occamlab.workflows.compare.sections.ranking", stop)
        assert run(command)[0] == 130
    assert [path.name for path in Path("occamlab-compare").iterdir()] == ["unfinished"]
    monkeypatch.setattr("occamlab.workflows.compare.heats.follow", stop)
    status, out, _ = run(command)
    assert (status, "Next: occamlab train digits --model perceptron" in out) == (0, True)
    assert {path.stem for path in Path("occamlab-compare").iterdir()} == {"comparison"}
    assert run("occamlab show occamlab-compare")[1].split() == out.split()[:-2]


def test_the_command_to_train_has_the_size_at_which_images_were_compared(run):
    for row, pixels in enumerate(np.random.default_rng(0).integers(256, size=(16, 4, 4, 3))):
        Path(f"photos/{row % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(f"photos/{row % 2}/{row}.png")
    models = "--model perceptron --model typo"
    out = run(f"occamlab compare photos {models} --by evidence --train --effort quick")[1]
    assert "Next: occamlab train photos --model perceptron --image-size 32" in out


@pytest.mark.slow
def test_a_worker_that_dies_is_named_and_its_words_stay_out_of_the_json(tmp_path):
    (tmp_path / "net.py").write_text(
        "import os\nbuild = lambda: (print('hi', flush=True), os._exit(9))"
    )
    words = "compare boolean --model net.py:build --model perceptron --workers 1 --json"
    command = [sys.executable, "-m", "occamlab", *words.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert "hi\n" in done.stderr
    assert "A worker died" in done.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "at least 2 candidates"),
        ("--sigma-w 1 --sigma-w -1", "sigma_w must be at least 0"),
        ("--model a --model b", "Every candidate failed"),
        ("--workers 2 --scheduler tcp://127.0.0.1:1", "not both"),
        ("nowhere.csv --model mlp --model cnn", "No such file"),
    ],
)
def test_mistakes_name_their_cause(run, words, cause):
    status, out, err = run(f"occamlab compare {words}")
    assert (status, out) == (2, "")
    assert cause in err
    assert not list(Path().iterdir())
