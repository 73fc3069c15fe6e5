"""Probabilities that can be believed, from the trained weights alone."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from torch import nn

import occamlab as ol
from occamlab.workflows.effort import EFFORTS
from tests.training.marks import quick


def noisy(rows, seed, offset=0.0, slope=1.5):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 12)).astype(np.float32)
    return x, (rng.random(rows) < expit(slope * x[:, 0] + offset)).astype(int)


TRAIN, TEST = noisy(300, 0), noisy(3000, 1)
QUICK = {"optimizer": "adam", "lr": 0.05, "steps": 40}  # enough to overfit


def losses(model, x, y):
    scores = model(torch.as_tensor(x)).detach().double().reshape(len(y), -1)
    if scores.shape[1] == 1:
        scores = torch.cat([0 * scores, scores], 1)
    return nn.functional.cross_entropy(scores, torch.tensor(y), reduction="none").numpy()


def assert_believable(scores, y):
    """No other temperature would do much better on these new rows."""

    def loss(scale):
        return losses(lambda z: scale * z, scores, y).mean()

    # A temperature from n = 180 rows costs χ²(1) / 2n, which passes 0.03 once in a thousand.
    assert loss(1) < min(map(loss, np.geomspace(0.01, 100, 41))) + 0.03 < np.log(2) + 0.03


@pytest.mark.slow
def test_the_default_run_matches_logistic_regression_from_its_saved_weights(tmp_path):
    result = ol.train("mlp:depth=2,width=32", TRAIN, test=TEST)
    model = ol.models.mlp(12, 2, depth=2, width=32)
    model.load_state_dict(torch.load(result.save(tmp_path)))
    loss = losses(model, *TEST).mean()
    linear = log_loss(TEST[1], LogisticRegression().fit(*TRAIN).predict_proba(TEST[0]))
    assert loss < 1.15 * linear
    assert result.summary["training"]["test_loss"] == pytest.approx(loss, rel=1e-5)
    assert result.history[-1]["test_loss"] == result.summary["training"]["test_loss"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target"),
    [("credit", "default"), ("winequality-red", "quality"), ("titanic", "survived")],
)
def test_real_tables_match_logistic_regression(real_data, name, target):
    data = ol.data.load(real_data / f"tables/{name}.csv", target=target)
    train, test = data.split(0)
    loss = losses(ol.train("mlp", data).model, test.x, test.y)
    linear = LogisticRegression(max_iter=1000).fit(train.x, train.y).predict_log_proba(test.x)
    linear = -linear[np.arange(len(test)), test.y]
    assert loss.mean() < linear.mean() + 2 * linear.std() / np.sqrt(len(test))


@pytest.mark.parametrize(
    "options",
    quick(
        [
            QUICK,
            {**QUICK, "loss": "square"},
            {**QUICK, "method": "layerwise"},
            {**QUICK, "method": "frozen", "lr": 1.0},
            {"optimizer": "sgd", "lr": 0.5, "steps": 80},
            {"optimizer": "agd", "steps": 40},
            {"steps": 60},
        ],
        QUICK,
    ),
    ids=str,
)
def test_every_optimiser_loss_and_method_is_calibrated(options):
    result = ol.train("mlp:depth=2,width=64", TRAIN, test=TEST, **options)
    x = ol.optim.scale_inputs(TEST[0]) if "agd" in options.values() else torch.tensor(TEST[0])
    assert_believable(result.model(x), TEST[1])
    loss = losses(result.model, x, TEST[1]).mean()
    assert result.summary["training"]["test_log_loss"] == pytest.approx(loss, rel=1e-5)


def body():
    return nn.Sequential(nn.Linear(12, 32), nn.ReLU())


class WideAndDeep(nn.Module):
    def __init__(self):
        super().__init__()
        self.wide, self.head, self.body = nn.Linear(12, 2), nn.Linear(32, 2), body()

    def forward(self, x):
        return self.wide(x) + self.head(self.body(x))


class BareParameters(nn.Module):
    def __init__(self):
        super().__init__()
        self.bias, self.weight = nn.Parameter(torch.zeros(2)), nn.Parameter(torch.zeros(32, 2))
        self.body = body()

    def forward(self, x):
        return self.body(x) @ self.weight + self.bias


ENDINGS = {
    "one output": lambda: [nn.Linear(32, 1)],
    "log-softmax": lambda: [nn.Linear(32, 2), nn.LogSoftmax(1)],
    "no bias": lambda: [nn.Linear(32, 2, bias=False)],
    "batch norm": lambda: [nn.Linear(32, 2), nn.BatchNorm1d(2)],
    "weight norm": lambda: [nn.utils.parametrizations.weight_norm(nn.Linear(32, 2))],
    "pooling": lambda: [nn.Unflatten(1, (16, 2)), nn.Conv1d(16, 2, 1), nn.AvgPool1d(2)],
}


@pytest.mark.parametrize("model", quick([*ENDINGS, WideAndDeep, BareParameters], WideAndDeep))
def test_the_weights_carry_the_calibration_however_the_model_ends(model):
    def build():
        return (
            nn.Sequential(body(), *ENDINGS[model](), nn.Flatten()) if model in ENDINGS else model()
        )

    result = ol.train(build, TRAIN, test=TEST, **{**QUICK, "lr": 0.2})
    assert_believable(result.model(torch.tensor(TEST[0])), TEST[1])
    plain = ol.train(build, TRAIN, test=TEST, **{**QUICK, "lr": 0.2}, calibrate=False)
    found = result.summary["calibration"]
    shift = torch.tensor(found["shift"] or 0.0)
    expected = losses(lambda x: found["scale"] * plain.model(x) + shift, *TEST)
    np.testing.assert_allclose(losses(result.model, *TEST), expected, atol=1e-4)


def test_scores_that_no_layer_scales_are_left_alone_and_said_to_be():
    def build():
        return nn.Sequential(body(), nn.Linear(32, 2), nn.Hardtanh(-5, 5))

    result, plain = (ol.train(build, TRAIN, steps=3, calibrate=each) for each in (True, False))
    torch.testing.assert_close(result.model.state_dict(), plain.model.state_dict())
    assert result.summary["calibration"] is None
    assert "not calibrated" in str(result)


def test_noise_with_a_rare_class_gives_the_classes_frequencies():
    train, test = (noisy(rows, seed, offset=-2.5, slope=0) for rows, seed in ((300, 0), (3000, 1)))
    model = ol.train("mlp:depth=1,width=32", train, test=test, **QUICK).model
    guessing = log_loss(test[1], np.full(3000, test[1].mean()))
    assert losses(model, *test).mean() < guessing + 0.03


@pytest.mark.slow
def test_copies_of_a_row_do_not_vouch_for_each_other():
    repeated = tuple(np.concatenate([part] * 3) for part in TRAIN)
    options = {**QUICK, "steps": 100}
    model = ol.train("mlp:depth=1,width=64", repeated, test=TEST, **options).model
    assert_believable(model(torch.tensor(TEST[0])), TEST[1])


def test_rows_that_the_start_has_seen_do_not_make_it_surer():
    first = ol.train("mlp:depth=1,width=64", TRAIN, test=TEST, **QUICK).model
    further = ol.train(first, TRAIN, test=TEST, optimizer="adam", lr=1e-5, steps=1).model
    assert_believable(further(torch.tensor(TEST[0])), TEST[1])


def test_a_very_short_run_is_chosen_from_the_lengths_that_it_has():
    effort = replace(EFFORTS["standard"], epochs=1, steps=4)
    result = ol.train("perceptron", TRAIN, effort=effort)
    assert result.summary["training"]["steps"] in (4, 1)


def test_test_rows_decide_nothing():
    one, other = (
        ol.train("mlp:depth=1,width=8", TRAIN, test=(TEST[0][:50], y), **QUICK).model
        for y in (TEST[1][:50], 1 - TEST[1][:50])
    )
    torch.testing.assert_close(one.state_dict(), other.state_dict(), rtol=0, atol=0)


@pytest.mark.slow
def test_a_slow_start_is_not_taken_for_overfitting():
    x = np.random.default_rng(0).choice([-1, 1], size=(500, 10)).astype(np.float32)
    data = x + np.random.default_rng(1).normal(0, 0.1, x.shape), x[:, :4].prod(1) > 0
    assert ol.train("mlp:depth=1,width=64", data).summary["training"]["test_error"] < 0.05


@pytest.mark.slow
def test_a_large_run_is_made_once_and_calibrated_on_rows_that_it_left_out():
    seen = []

    class Watched(nn.Linear):
        def forward(self, x):
            seen.extend(x[:, 0].tolist() if self.training and len(x) > 8 else [])
            return super().forward(x)

    options = {"optimizer": "adam", "lr": 3.0, "steps": 10, "batch_size": 5000}
    result = ol.train(lambda: Watched(12, 1), noisy(25_000, 0), test=TEST, **options)
    assert len(seen) == 2 * 24_500
    assert len(set(seen)) <= 24_500
    assert_believable(result.model(torch.tensor(TEST[0])), TEST[1])


@pytest.mark.parametrize(
    "labels", quick([[0, 1], [0, 1, 1], [0, 0, 1, 1, 2], [0, 1] * 5 + [2]], [0, 1])
)
def test_tiny_tables_claim_no_certainty_unless_they_say_so(labels):
    def build():
        return nn.Sequential(nn.Linear(12, 8), nn.BatchNorm1d(8), nn.Linear(8, 3))

    data = TRAIN[0][: len(labels)], np.array(labels)
    result = ol.train(build, data, test=data, **{**QUICK, "steps": 20})
    surest = result.model(torch.tensor(data[0])).softmax(1).max()
    assert (
        "too few training rows could be held out" in str(result)
        if len(labels) < 4
        else surest < 0.99
    )
