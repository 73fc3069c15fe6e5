"""The audit of a regression."""

import json

import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.workflows import trial
from occamlab.workflows.audit import phase
from occamlab.workflows.problem import Problem

X = np.random.default_rng(0).normal(size=(200, 3)).astype("f4")
TARGETS = np.c_[5e4 + 1e3 * np.abs(X[:, 0]), 0.01 * X[:, 1]].astype(float)


def prepare(model, y, effort, **options):
    return Problem.prepare(model, ol.data.load((X, y)).split(0), effort=effort, **options)


def test_errors_are_in_each_targets_unit_beside_the_baselines(theory_effort):
    report = ol.audit("mlp:depth=1", (X, TARGETS), effort=theory_effort)
    summary = json.loads(json.dumps(report.summary, allow_nan=False))
    train, test = ol.data.load((X, TARGETS)).split(0)
    run, baseline, spread = summary["training"], summary["baseline"], test.y - train.y.mean(0)
    assert baseline["mean_error"] == pytest.approx(np.sqrt(np.mean(spread**2)))
    assert baseline["linear_error"] == pytest.approx(baseline["mean_error"], rel=0.2)  # of |x|
    assert np.all(run["target_errors"] < 0.5 * spread.std(0))
    assert run["test_error"] == pytest.approx(np.sqrt(np.mean(np.square(run["target_errors"]))))
    assert "for ridge regression" in summary["findings"][0]["title"]

    kernel = ol.kernels.nngp("mlp:depth=1", train.x)
    expected = ol.gp.regression_evidence(kernel, train.y).log_evidence.value
    assert summary["evidence"]["log_evidence"] == pytest.approx(expected)
    assert None not in (summary["phase"]["chi"], summary["features"]["kappa_cka"])
    for key in ("bound", "prior", "ranks", "complexity"):
        assert (summary[key], "needs classes" in summary[f"{key}_reason"]) == (None, True)


@pytest.mark.parametrize(
    ("ending", "y"),
    [
        (nn.Sigmoid(), 1 / (1 + np.exp(-100 * TARGETS[:, 1]))),
        (nn.Softplus(), 1e5 * TARGETS[:, 1] + 5e4),
    ],
)
def test_a_final_squash_is_part_of_the_model(small_effort, ending, y):
    model = nn.Sequential(nn.Linear(3, 16), nn.ReLU(), nn.Linear(16, 1), ending)
    problem = prepare(model, y, small_effort)
    run, test = trial.full_trial(problem), problem.split.test
    misses = run.learned[1](torch.tensor(test.x)).detach().numpy()[:, 0] - test.y
    assert run.test_error.value == pytest.approx(np.sqrt(np.mean(misses**2)), rel=1e-4)
    assert run.test_error.value < 0.5 * test.y.std()


def test_advice_on_scale_does_not_depend_on_the_unit(small_effort):
    model, init = "mlp:depth=10,width=40,activation=tanh", ol.Gaussian(4)
    small, large = (
        phase.section(prepare(model, unit * TARGETS[:, 1], small_effort, init=init))
        for unit in (1, 2**20)
    )
    assert all(each.summary["phase"]["check"]["helps"] for each in (small, large))
    after = [each.summary["phase"]["check"]["after"] for each in (small, large)]
    assert after[1] == pytest.approx(2**20 * after[0])
