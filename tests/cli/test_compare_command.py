import json
from pathlib import Path

import pytest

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
