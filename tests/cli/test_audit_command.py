import json
from dataclasses import replace
from pathlib import Path

import pytest

from occamlab.report.section import Finding, Section
from occamlab.workflows import inputs
from occamlab.workflows.audit.auditing import SECTIONS

OWN_CNN = """
from torch import nn

def build():
    print("building")
    return nn.Sequential(
        nn.Conv2d(1, 4, 5, stride=3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(),
        nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10), nn.LogSoftmax(dim=1),
    )
"""


def test_the_reported_command_repeats_the_audit(run):
    rows = "".join(f"{i % 7},{i % 5};{i % 11};{'yes' if i % 7 > 2 else 'no'}\n" for i in range(90))
    Path("my table.csv").write_text("size;age;is big\n" + rows)
    options = "--sigma-w 1.4 --seed 3 --effort quick --model mlp:width=16"
    status, out, _ = run(f"occamlab audit 'my table.csv' --target 'is big' {options}")
    assert status == 0
    assert out.splitlines()[-1] == f"Report: {Path('occamlab-audit/report.html').resolve()}"
    first = json.loads(Path("occamlab-audit/summary.json").read_text())
    assert "sigma_w=1.4" in first["model"]["notes"][0]
    status, out, _ = run(first["run"]["command"] + " --json --out again")
    assert json.loads(out) == json.loads(Path("again/summary.json").read_text()) == first


def test_fail_on_gives_status_1_after_the_report_is_written(run):
    Path("leak.csv").write_text(
        "a,b,y\n" + "".join(f"{i % 7},{i % 5},{i % 2}\n" for i in range(40))
    )
    finding = Finding("bound-exceeded", "warning", "Planted", "", "Mend it.")
    audit = "occamlab audit leak.csv --target y --model perceptron --effort quick"
    cases = [
        ("warning", finding, 1),
        ("warning", replace(finding, tone="neutral"), 0),
        ("bound --fail-on bound-exceeded", replace(finding, tone="neutral"), 1),
        ("bound", finding, 0),
    ]
    sections = SECTIONS.copy()
    try:
        for number, (key, planted, expected) in enumerate(cases):
            SECTIONS[:] = [lambda _, planted=planted: Section("", {}, [planted]), inputs.section]
            status, _, err = run(f"{audit} --fail-on {key} --out {number}")
            assert (status, "Failed on bound-exceeded." in err) == (expected, bool(expected))
            assert "Planted" in Path(f"{number}/report.html").read_text()
    finally:
        SECTIONS[:] = sections


@pytest.mark.slow
def test_a_users_own_cnn_on_mnist(run, real_data):
    Path("net.py").write_text(OWN_CNN)
    options = "--model net.py:build --effort quick --json"
    status, out, _ = run(f"occamlab audit '{real_data / 'mnist'}' {options}")
    summary = json.loads(out)  # what the model printed stayed off stdout
    assert status == 0
    assert (summary["data"]["rows"], summary["data"]["features"]) == (70_000, 784)
    assert summary["bound"]["converged"]
    assert summary["training"]["m"] >= summary["bound"]["m"]
    assert summary["training"]["test_error"] < 0.8


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.csv", "missing.csv"),
        ("two.csv", "--target"),
        ("--model transformerx", "mlp"),
        ("story.txt --model transformer:depth=1", "occamlab train FILE.txt"),
        ("--model mlp:deep=3", "depth"),
        ("--model absent.py:build", "absent.py"),
        ("--sigma-w nan", "sigma_w"),
        ("--effort little", "quick, standard, thorough"),
        ("missing.csv --fail-on chaotic_init", "Did you mean chaotic-init"),
        ("missing.csv --fail-on warnings", "Did you mean warning"),
        ("missing.csv --fail-on flat-prior --effort quick", "needs --effort standard"),
        ("missing.csv --fail-on checkpoint-misfit", "needs --checkpoint"),
        ("--seed -1", "seed"),
        ("--seed many", "--seed"),
        ("--out two.csv/results", "not a folder"),
    ],
)
def test_a_mistake_exits_with_status_2_and_names_the_cause(run, arguments, cause):
    Path("two.csv").write_text(
        "a,b,c\n" + "".join(f"{'xy'[i % 2]},{i / 7},{i % 3}\n" for i in range(40))
    )
    status, out, err = run(f"occamlab audit {arguments}")
    assert (status, out) == (2, "")
    assert cause in err
    assert not Path("occamlab-audit").exists()


def test_a_regression_is_audited_with_a_trainer_on_whole_groups(run):
    rows = "".join(f"p{i // 4},{i // 4 + i % 4 / 8},{i % 7}\n" for i in range(80))
    Path("visits.csv").write_text("patient,dose,days\n" + rows)
    Path("own.py").write_text(
        "def fit(module, x, y):\n"
        "    print(len(x))\n"
        "    module[-1].weight.data.zero_()\n"
        "    module[-1].bias.data = y.mean(0)\n"
    )
    data = "visits.csv --target days --task regression --group patient --model mlp:depth=1"
    status, out, _ = run(f"occamlab audit {data} --trainer own.py:fit --effort quick --json")
    summary = json.loads(out)
    assert (status, summary["data"]["features"], summary["training"]["m"] % 4) == (0, 1, 0)
    assert summary["training"]["test_error"] == pytest.approx(summary["baseline"]["mean_error"])
    assert summary["findings"][0]["key"] == "no-better-than-mean"
    assert "--trainer own.py:fit" in summary["run"]["command"]
    status, _, err = run(f"occamlab posterior {data}")
    assert (status, "needs classes" in err) == (2, True)
