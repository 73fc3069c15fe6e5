"""Ensembles that learn numbers, against a plain torch loop."""

import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.models.reading.network import read
from occamlab.training.ensembles.jobs import TrainingSets
from occamlab.training.ensembles.recipe import Recipe
from occamlab.training.ensembles.schedule import next_batch

X = np.random.default_rng(0).normal(size=(45, 3)).astype(np.float32)
Y = np.column_stack([5e4 + 900 * X[:, 0].astype(float), np.sin(X[:, 1]) / 100])
MODEL, SIZE, STEPS = "mlp:depth=1,width=9,activation=tanh", 37, 12


def train(y=Y[:, 0], model=MODEL, runs=3, **options):
    usual = {"train_size": SIZE, "max_steps": STEPS, "optimizer": "sgd", "lr": 0.1}
    return ol.sample_trained(model, X, y, runs, **usual | options)


def by_hand(model, y, run, standardize=True):
    """Predictions and training rows, from the start and the batches that the run is given."""
    job = TrainingSets(y, len(X), 1, SIZE).job(0, run)
    module, x = read(model, X, outputs=y.shape[1]).drawer.draw(job.rng), torch.tensor(X)
    mean, spread = (y[job.train].mean(0), y[job.train].std(0)) if standardize else (0, 1)
    wanted = torch.tensor((y - mean) / spread).float()
    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    recipe = Recipe(0, 0.0, 0.0, 0.0, 0.0, 16, False, 0, 0.0, 0)
    for step in range(STEPS):
        rows = job.train[next_batch(job.schedule, recipe, step)]
        optimizer.zero_grad()
        (nn.functional.mse_loss(module(x[rows]), wanted[rows]) / 2).backward()
        optimizer.step()
    return module(x).detach().double().numpy() * spread + mean, job.train


@pytest.mark.parametrize("path", ["fused", "batched", "loop"])
@pytest.mark.parametrize("targets", [1, 2])
def test_runs_follow_a_plain_loop_and_answer_in_the_targets_unit(path, targets):
    y = Y[:, :targets]
    found = train(y.squeeze(), path=path)
    expected, rows = zip(*(by_hand(MODEL, y, run) for run in range(3)), strict=True)
    assert (found.task, found.predictions.shape) == ("regression", (3, *y.squeeze().shape))
    for ours, theirs in [
        (found.predictions, np.array(expected)),
        (found.mean, np.mean(expected, 0)),
        (found.spread, np.std(expected, 0, ddof=1)),
    ]:
        np.testing.assert_allclose((ours.reshape(theirs.shape) - theirs) / y.std(0), 0, atol=1e-4)
    misses = [np.delete(each - y, seen, 0) for each, seen in zip(expected, rows, strict=True)]
    np.testing.assert_allclose(found.test_errors, np.square(misses).mean((1, 2)) ** 0.5, 1e-4)


@pytest.mark.parametrize(
    ("ending", "options"), [(nn.Sigmoid(), {}), (nn.Identity(), {"standardize": False})]
)
def test_a_final_sigmoid_stays_and_learns_the_numbers_as_they_are(ending, options):
    model, y = nn.Sequential(nn.Linear(3, 1), ending), 1 / (1 + np.exp(X[:, :1]))
    expected = by_hand(model, y, 0, standardize=False)[0]
    np.testing.assert_allclose(train(y, model, 1, **options).mean, expected[:, 0], atol=1e-5)


@pytest.mark.parametrize("path", ["fused", "batched", "loop"])
def test_a_linear_model_converges_to_least_squares(path):
    y, ones = Y[:, 0] + 300 * X[:, 1] ** 2, np.column_stack([X, np.ones(45)])
    options = {"train_size": None, "train_indices": range(30), "batch_size": None, "lr": 0.5}
    found = train(y, nn.Linear(3, 1), 1, stop="converged", max_steps=999, path=path, **options)
    best = ones @ np.linalg.lstsq(ones[:30], y[:30])[0]
    np.testing.assert_allclose(found.mean, best, atol=0.1)
    assert found.steps[0] < 999
    error = found.mean_test_error().value
    assert found.baselines["ridge"].value == pytest.approx(error, rel=0.2)
    assert found.baselines["mean"].value == pytest.approx(
        np.mean((y[30:] - y[:30].mean()) ** 2) ** 0.5
    )


def test_the_task_overrules_and_each_run_may_have_its_own_target():
    stars = np.arange(45) % 3
    assert train(stars, stop="steps").task == "classification"
    found = train([stars, stars + 100, stars + 200], task="regression")
    assert found.predictions.mean(1) == pytest.approx([1, 101, 201], abs=0.5)


def test_runs_that_diverge_are_left_out():
    with pytest.warns(RuntimeWarning, match="3 of 3 runs diverged"):
        found = train(lr=1e3, max_steps=50)
    assert (found.predictions.shape, found.baselines) == ((0, 45), {})
    assert np.isnan([found.mean, found.spread]).all()


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: train().counts, "need classes"),
        (lambda: ol.occam.joint_law(train()), "need classes"),
        (lambda: train(X[:, 0] > 0, stop="steps").mean, "for a regression"),
        (lambda: train(stop="fit"), "For a regression, stop"),
        (lambda: train(loss="bce"), "For a regression, loss"),
        (lambda: train(task="classification"), "class index"),
        (lambda: train(model=nn.Linear(3, 2)), "2 outputs, but y has 1 target"),
        (lambda: train(Y[:40]), r"shape is \(40, 2\)"),
        (lambda: train(np.tile(Y[:, 0], (45, 1)) + Y[:, 1:], runs=45), "could be either"),
    ],
)
def test_what_has_no_meaning_is_refused(attempt, message):
    with pytest.raises(ol.InputError, match=message):
        attempt()
