"""What is saved names no folder of the user's, and what is printed can be pasted."""

import base64
import json
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import occamlab as ol
from occamlab.cli import shared

KEPT = Path(__file__).parents[1] / "stored" / "format_1"
MODELS = """
from torch import nn

def build(input_shape):
    return nn.Sequential(nn.Linear(input_shape[0], 8), nn.ReLU(), nn.Linear(8, 1))

def broken(input_shape):
    open(__file__ + ".missing")
"""


@pytest.fixture
def private(tmp_path_factory):
    """A table and two model files, away from the current folder."""
    folder = tmp_path_factory.mktemp("home") / "Jane Secret" / "secret (work)"
    (folder / "old").mkdir(parents=True)
    rows = "".join(f"{i % 7},{i % 11},{'/usr/a.html' if i % 7 > 2 else '/'}\n" for i in range(60))
    (folder / "pages.csv").write_text("size,age,label\n" + rows)
    for name in ("net.py", "old/net.py"):
        (folder / name).write_text(MODELS)
    return folder


def assert_no_path_in(out, private):
    files = list(Path(out).iterdir())
    assert files
    for file in files:
        content = file.read_bytes()
        images = map(base64.b64decode, re.findall(rb'base64,([^"]+)"', content))
        content = re.sub(rb'base64,[^"]+"', b"", content)
        for text in (content, *images):
            assert b"ecret" not in text, file
            assert private.parents[2].name.encode() not in text, file


@pytest.mark.parametrize(
    "command",
    [
        "audit '{}/pages.csv' --model '{}/net.py:build' --test '{}/pages.csv' --effort quick",
        "posterior '{}/pages.csv' --model '{}/net.py:build' --m 10 --runs 16 --lr 0.1 "
        "--effort quick",
        "prior '{}/pages.csv' --model '{}/net.py:build' --m 8 --samples 100",
        "features '{}/table.csv' --target big --model perceptron --checkpoint '{}/'",
        "reproduce f.13 --data '{}/old'",
    ],
)
@pytest.mark.slow
def test_a_result_holds_no_absolute_path(run, private, command):
    if command.startswith("features"):
        private = shutil.copytree(KEPT / "training", private / "run").parent
        command = command.replace("{}", "{}/run")
    assert run(f"occamlab {command.replace('{}', str(private))} --out out")[0] == 0
    assert_no_path_in("out", private)


def test_a_comparison_holds_no_path_but_prints_a_command_that_runs(run, private):
    models = " ".join(
        f"--model '{private}/{name}'"
        for name in ("net.py:build", "old/net.py:build", "net.py:broken")
    )
    options = "--m 20 --by evidence --train --effort quick --out out"
    printed = run(f"occamlab compare '{private}/pages.csv' {models} {options}")[1]
    assert_no_path_in("out", private)
    summary = json.loads(Path("out/comparison.json").read_text())
    assert summary["data"]["class_names"] == ["/", "/usr/a.html"]
    assert {row["name"] for row in summary["ranking"]} == {
        "net.py:build (model 1)",
        "net.py:build (model 2)",
    }
    assert "No such file or directory: 'net.py.missing'" in summary["failed"][0]["reason"]
    assert "cells of the label's column" in Path("out/comparison.html").read_text()
    assert run(re.search("Next: (occamlab train .*)", printed)[1] + " --steps 2")[0] == 0


def test_a_python_call_records_paths_from_the_current_folder(
    private, tmp_path, monkeypatch, small_effort
):
    monkeypatch.chdir(private)
    brief = replace(small_effort, work=1e-4)
    models = [f"{private}/old/net.py:build", "perceptron"]
    result = ol.compare(models, private / "pages.csv", m=20, effort=brief)
    assert result.summary["run"]["command"].startswith(
        "occamlab.compare(['old/net.py:build', 'perceptron'], 'pages.csv',"
    )
    assert_no_path_in(result.save(tmp_path).parent, private)
    by_name = ol.compare({model: model for model in models}, "pages.csv", m=20, effort=brief)
    assert_no_path_in(by_name.save(tmp_path).parent, private)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"Cannot read C:\Users\jane\net.py.", "Cannot read net.py."),
        (r"'\\server\jane\a.csv' is empty", "'a.csv' is empty"),
        ("pretrained:name=/usr/lib,layer=a/b", "pretrained:name=lib,layer=a/b"),
        ("Under /usr/gone/for/good/ it was", "Under good/ it was"),
        ("2 /m/09x0r and/or tcp://host/a.b, 1 / 2", "2 /m/09x0r and/or tcp://host/a.b, 1 / 2"),
    ],
)
def test_paths_are_told_from_other_words(text, expected):
    from occamlab._core.text import without_paths

    assert without_paths(text) == expected


def test_no_path_is_left_whole_for_running_in_the_root_folder(private, monkeypatch):
    monkeypatch.setenv("HOME", str(private.parent))
    for folder in ("/", private.parents[1]):
        monkeypatch.chdir(folder)
        assert shared.command_line("show", f"{private}/old") == "occamlab show old"


def test_on_windows_a_command_is_quoted_for_cmd(monkeypatch):
    options = {"target": "is big", "test": r"data\R&D.csv", "text": "100%PATH%"}
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        line = shared.command_line("audit", r"my data\it's.csv", **options)
    assert line == (
        r"""occamlab audit "my data\it's.csv" --target "is big" --test data\R^&D.csv """
        "--text 100^%PATH^%"
    )
