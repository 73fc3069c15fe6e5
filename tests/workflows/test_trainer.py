"""The audit with the user's own training code."""

import copy
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.workflows import trial
from occamlab.workflows.audit import forecast, phase
from occamlab.workflows.problem import Problem

X = np.random.default_rng(0).normal(size=(150, 4)).astype("f4")
CLASSES, PRICES = X[:, :3].argmax(1), 20 + 5 * X[:, 0].astype(float)


def adam(module, x, y):
    loss = nn.MSELoss() if y.is_floating_point() else nn.CrossEntropyLoss()
    optimizer = torch.optim.Adam(module.parameters(), 0.3)
    for _ in range(150):
        optimizer.zero_grad()
        loss(module(x), y).backward()
        optimizer.step()


@pytest.fixture
def prepared(small_effort):
    def prepare(model, y, trainer, **options):
        split = ol.data.load((X, y)).split(0)
        return Problem.prepare(model, split, effort=small_effort, trainer=trainer, **options)

    return prepare


def test_the_trainer_gets_a_fresh_module_as_built_and_the_training_rows(prepared):
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 5), nn.Softmax(1))
    model[0].bias.requires_grad_(False)
    model(torch.tensor(X))  # it now has statistics of its own
    model.eval()
    before, calls = copy.deepcopy(model.state_dict()), []

    def trainer(module, x, y):
        calls.append((copy.deepcopy(module), x.clone(), y.clone()))
        adam(module, x, y)
        x.zero_()

    problem = prepared(model, CLASSES, trainer)
    with torch.inference_mode():
        result = trial.full_trial(problem)
    ((module, x, y),) = calls
    assert np.array_equal(x, problem.split.train.x)
    assert (y.dtype, y.tolist()) == (torch.int64, problem.split.train.y.tolist())
    assert all(layer.training for layer in module.modules())
    assert [p.requires_grad for p in module.parameters()] == [True, False, *[True] * 4]
    assert not module[1].running_mean.any()
    assert not torch.equal(module[0].weight, model[0].weight)
    assert module(x).sum(1).tolist() == pytest.approx([1] * 120)
    assert module(x).shape == (120, 5)
    assert all(torch.equal(value, model.state_dict()[name]) for name, value in before.items())
    test = problem.split.test
    wrong = result.learned[1](torch.tensor(test.x)).argmax(1).numpy() != test.y
    assert result.test_error.value == pytest.approx(wrong.mean())


@pytest.mark.parametrize(
    ("model", "y", "shape"),
    [
        (nn.Linear(4, 1), PRICES, (120, 1)),
        (nn.Sequential(nn.Linear(4, 1), nn.Flatten(0)), PRICES, (120,)),
        (nn.Linear(4, 2).double(), np.c_[PRICES, X[:, 1]], (120, 2)),
    ],
)
def test_targets_come_in_their_own_unit_and_the_shape_of_the_output(prepared, model, y, shape):
    def trainer(module, x, targets):
        assert (targets.shape, targets.dtype) == (shape, x.dtype)
        assert targets.max() > 20
        adam(module, x, targets)

    assert trial.full_trial(prepared(model, y, trainer)).test_error.value < 0.1


def test_the_module_that_is_returned_is_the_one_measured(prepared):
    def trainer(module, x, y):
        adam(module, x, (y - 20) / 5)
        unit = nn.Linear(1, 1)
        unit.weight.data.fill_(5), unit.bias.data.fill_(23)
        return nn.Sequential(module, unit)

    error = trial.full_trial(prepared(nn.Linear(4, 1), PRICES, trainer)).test_error
    assert error.value == pytest.approx(3, abs=0.01)


def test_the_trainer_is_seeded_and_the_callers_generators_are_restored(prepared):
    def trainer(module, x, y):
        draws.append((torch.rand(1).item(), np.random.rand(), random.random()))  # noqa: NPY002
        torch.manual_seed(5)
        module.bias.data += 1

    draws, model, state = [], nn.Linear(4, 3), torch.get_rng_state()
    for seed in (0, 0, 1):
        trial.full_trial(prepared(model, CLASSES, trainer, seed=seed))
    assert draws[0] == draws[1]
    assert not set(draws[0]) & set(draws[2])
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("trainer", "cause"),
    [
        (lambda module, x, y: 1 / 0, r"trainer lambda failed: ZeroDivisionError.*test_trainer\.py"),
        (lambda module: None, r"trainer lambda failed: TypeError.*x of shape \(120, 4\)"),
        (lambda module, x, y: adam(copy.deepcopy(module), x, y), "changed no weight"),
        (lambda module, x, y: nn.Linear(4, 2), "3 outputs, and returned one with 2"),
        (lambda module, x, y: nn.Linear(5, 3), "returned a module that cannot be run"),
        ("adam", "FILE.py:FUNCTION"),
        ("missing.py:fit", "The trainer could not be loaded"),
        (3, "must be a function"),
    ],
)
def test_a_trainers_failure_is_reported_as_its_own(trainer, cause, small_effort):
    with pytest.raises(ol.InputError, match=cause):
        ol.audit(nn.Linear(4, 3), (X, CLASSES), trainer=trainer, effort=small_effort)


def test_a_trainer_that_diverges_leaves_no_figure(prepared):
    problem = prepared(nn.Linear(4, 3), CLASSES, lambda module, x, y: module.bias.data.div_(0))
    (finding,) = forecast.section(problem).findings
    assert finding.key == "not-trained"
    assert "The trainer was lambda. Training diverged" in finding.detail


def test_advice_on_scale_is_checked_with_the_trainer_on_training_rows_alone(prepared):
    def trainer(module, x, y):
        seen.append(set(x[:, 0].tolist()))
        module[-1].bias.data[0] = 1e3

    seen, model = [], "mlp:depth=10,width=40,activation=tanh"
    problem = prepared(model, CLASSES, trainer, init=ol.Gaussian(4))
    section = phase.section(replace(problem, split=problem.split._replace(test=None)))
    assert [len(rows) for rows in seen] == [80] * 6
    assert set().union(*seen) == set(problem.split.train.x[:, 0].tolist())
    assert "the error after trainer" in section.findings[0].detail
    check, answered = section.summary["phase"]["check"], np.mean(problem.split.train.y != 0)
    assert (check["before"], check["after"], check["helps"]) == (answered, answered, False)


def test_the_whole_audit_names_the_trainer_and_runs_it_once(tmp_path, theory_effort):
    (tmp_path / "steps.py").write_text("RUNS = []")
    (tmp_path / "own.py").write_text(
        "def fit(module, x, y):\n"
        "    from steps import RUNS\n"
        "    RUNS.append(None)\n"
        "    assert len(RUNS) == 1\n"
        "    module[-1].bias.data[2] = 1e3\n"
    )
    trainer = f"{tmp_path / 'own.py'}:fit"
    report = ol.audit("mlp:depth=1", (X, CLASSES), trainer=trainer, effort=theory_effort)
    summary, test = report.summary, ol.data.load((X, CLASSES)).split(0).test
    assert (summary["training"]["trainer"], summary["training"]["steps"]) == ("own.py:fit", None)
    for section in ("training", "features"):
        assert summary[section]["test_error"] == pytest.approx(np.mean(test.y != 2))
    assert "own.py:fit" in summary["features"]["notes"][0]
    assert "trained by own.py:fit" in str(report)
