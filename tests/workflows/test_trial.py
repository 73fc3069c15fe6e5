"""The training runs inside the audit."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.data.examples import Arrays, Split
from occamlab.training import draws
from occamlab.workflows import trial
from occamlab.workflows.problem import Problem


def blobs(classes):
    y = np.arange(150) % classes
    return (np.random.default_rng(0).normal(size=(150, 4)) + 5 * np.eye(4)[y]).astype("f4"), y


@pytest.fixture
def trials(small_effort):
    def run(model, data, init=None, **changes):
        effort = replace(small_effort, **changes)
        problem = Problem.prepare(model, ol.data.load(data).split(0), init=init, effort=effort)
        return trial.trial_on(problem, len(problem.split.train))

    return run


@pytest.fixture
def fits(monkeypatch):
    """What each run started from: its last weight matrix and its rows."""
    started, fit = [], draws.fit

    def watched(module, optimizer, train, *args, **options):
        last = [p.detach().clone() for p in module.parameters() if p.ndim > 1][-1]
        started.append((last, Arrays(*train.take(np.arange(len(train))))))
        return fit(module, optimizer, train, *args, **options)

    monkeypatch.setattr(draws, "fit", watched)
    return started


@pytest.mark.parametrize(("outputs", "classes"), [(4, 4), (2, 2), (1, 2), (7, 3)])
def test_a_module_is_trained_with_the_outputs_that_it_has(trials, fits, outputs, classes):
    model = nn.Sequential(nn.Linear(4, 400), nn.ReLU(), nn.Linear(400, outputs))
    result = trials(model, blobs(classes), init=ol.Gaussian(3.0))
    ((head, rows),) = fits
    assert len(head) == outputs
    assert head.std().item() == pytest.approx(3 / 20, rel=0.15)
    assert np.array_equal(rows.y, ol.data.load(blobs(classes)).split(0).train.y)
    assert result.test_error.value < 0.2


def test_a_function_that_works_with_one_output_alone_gets_it_for_two_classes(trials):
    def build(outputs):
        assert outputs == 1
        return nn.Linear(4, 1)

    assert trials(build, blobs(2)).learned[0].outputs == 1
    with pytest.raises(ol.InputError, match="With 3 outputs: Building build"):
        trials(build, blobs(3))


def test_runs_use_one_thread_whatever_the_callers_setting(trials):
    class Watched(nn.Linear):
        def forward(self, x):
            if self.training:
                seen.add(torch.get_num_threads())
            return super().forward(x)

    seen, before = set(), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        trials(Watched(4, 4), blobs(4))
        assert (seen, torch.get_num_threads()) == ({1}, 2)
    finally:
        torch.set_num_threads(before)


def test_a_short_run_is_flagged_and_a_costly_one_is_skipped(trials):
    x, y = blobs(2)
    assert not trials("mlp", (x, y)).underfitted
    assert trials("perceptron", (x, y[np.argsort(x[:, 3])])).underfitted
    assert "too costly" in trials("mlp", (x, y), work=1e-12).reason


def test_a_model_that_cannot_be_trained_is_still_audited(small_effort):
    class Detached(nn.Linear):
        def forward(self, x):
            return super().forward(x).detach()

    report = ol.audit(Detached(4, 1), blobs(2), effort=small_effort)
    assert report.summary["training"]["test_error"] is None
    assert "does not require grad" in report.summary["training"]["test_error_reason"]
    assert report.summary["bound"]["error"] > 0
    assert "Not trained." in report._repr_html_()


def test_an_error_above_the_bound_is_said_to_be(small_effort):
    x, y = blobs(2)
    summary = ol.audit("mlp", (x, y), test=(x, 1 - y), effort=small_effort).summary
    assert summary["training"]["test_error"] > 0.9
    findings = {finding["key"]: finding for finding in summary["findings"]}
    assert "does not cover" in findings["bound-exceeded"]["title"]


def test_validation_keeps_the_copies_of_a_row_on_one_side(fits, small_effort):
    x, y = blobs(2)
    twice = Arrays(x.repeat(2, 0), y.repeat(2), classes=("a", "b"))
    problem = Problem.prepare("perceptron", Split(twice, twice), effort=small_effort)
    trial.validate(problem, 300, folds=1, label="")
    assert set(np.unique(fits[0][1].x[:, 0], return_counts=True)[1]) == {2}
