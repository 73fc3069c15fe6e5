"""A command replaces only an earlier result of its own kind, and says so before it works."""

import json
import shutil
from pathlib import Path

import pytest

KEPT = Path(__file__).parents[1] / "stored" / "format_1"
# Their data is missing, which would be the error if the work began.
OUTPUTS = {
    "audit absent.csv": ("report.html", "summary.json", "suspect_rows.csv"),
    "features absent.npz": ("report.html", "summary.json"),
    "compare absent.csv": ("comparison.html", "comparison.json"),
    "posterior absent.csv": ("posterior.html", "posterior.json"),
    "reproduce 3.2 --data absent": ("fig-3.2.json", "fig-3.2.svg", "fig-3.2.png"),
    "reproduce 3.2 3.3 --data absent --force": ("gallery.html", "fig-3.3.png"),
}
FEATURES = f"features {KEPT}/training/table.csv --target big --model perceptron"


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize(
    ("command", "name"), [(command, name) for command in OUTPUTS for name in OUTPUTS[command]]
)
def test_a_file_of_the_users_stops_the_command_before_its_work(run, command, name):
    Path("out").mkdir()
    Path("out", name).write_text('{"format": 1, "findings": ["mine"]}')
    before = contents("out")
    status, _, err = run(f"occamlab {command} --out out")
    assert (status, contents("out")) == (2, before)
    assert f"{name} would be replaced" in err


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("audit absent.csv", "features"),
        ("audit absent.csv", "training"),
        ("features absent.npz", "audit"),
        ("features absent.npz", "training"),
    ],
)
def test_another_kind_of_result_is_kept(run, command, kind):
    shutil.copytree(KEPT / kind, "out")
    status, _, err = run(f"occamlab {command} --out out")
    assert (status, contents("out")) == (2, contents(KEPT / kind))
    assert f"another kind of result ({kind})" in err


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        ("audit absent.csv", "audit/summary.json"),
        ("compare absent.csv", "comparison.json"),
        ("posterior absent.csv", "posterior.json"),
        ("reproduce table-3.2 --data absent", "table-3.2.json"),
    ],
)
def test_an_earlier_releases_result_lets_the_work_begin(run, command, kept):
    shutil.copy(KEPT / kept, ".")
    assert "absent" in run(f"occamlab {command} --out .")[2]


def test_a_result_replaces_its_own_kind_and_leaves_other_files(run):
    shutil.copytree(KEPT / "features", "out")
    Path("out/notes.txt").write_text("mine")
    for rows in (8, 10):
        command = f"occamlab {FEATURES} --checkpoint {KEPT}/training --rows {rows} --out out"
        assert run(command)[0] == 0
        assert json.loads(contents("out")["summary.json"])["features"]["test_rows"] == rows
    assert contents("out")["notes.txt"] == b"mine"
    assert "another kind of result" in run("occamlab audit absent.csv --out out")[2]
    Path("out/summary.json").unlink()
    assert "report.html would be replaced" in run("occamlab audit absent.csv --out out")[2]


def test_a_read_only_result_stops_the_command_before_its_work(run):
    Path(shutil.copy(KEPT / "comparison.json", ".")).chmod(0o444)
    assert "read-only" in run("occamlab compare absent.csv --out .")[2]
