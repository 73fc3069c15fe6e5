"""A head's held-out outputs, against refits by scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegressionCV, Ridge, RidgeCV
from sklearn.preprocessing import scale
from torch import nn

import occamlab as ol
from occamlab.data.examples import Arrays, Split, Tag
from occamlab.workflows.compare.backbones import body_size, held_out_scores, is_backbone
from occamlab.workflows.problem import Problem


def prepared(x, y, features, **described):
    rows = Arrays(x.astype(np.float32), y, **described)
    body = nn.Sequential(nn.Linear(x.shape[1], features), nn.Tanh(), nn.Linear(features, 1))
    return Problem.prepare(ol.models.head_only(body), Split(rows, rows))


@pytest.mark.parametrize("features", [4, 50])
def test_outputs_are_those_of_a_ridge_fitted_without_the_group(features):
    rng = np.random.default_rng(0)
    x, groups = rng.normal(size=(30, 6)), np.repeat(np.arange(13), [1] * 8 + [2, 2, 3, 6, 9])
    y, groups = 100 + 5 * x[:, 0] + rng.normal(size=30), rng.permutation(groups)
    problem = prepared(x, y, features, targets=("y",), group=Tag(groups))
    scores, task = held_out_scores(problem, problem.split.train)
    x = scale(problem.split.train.x.astype(np.float64))

    def refitted(penalty):
        found = np.empty(30)
        for held in (groups == group for group in range(13)):
            found[held] = Ridge(penalty).fit(x[~held], y[~held]).predict(x[held])
        return found

    top = np.linalg.norm(x - x.mean(0), 2) ** 2
    best = min(map(refitted, top * np.logspace(0, -5, 11)), key=lambda p: ((p - y) ** 2).sum())
    np.testing.assert_allclose(task.predictions(scores), best, rtol=1e-5)


def test_copies_with_random_labels_are_no_better_than_guessing():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(150, 200)).repeat(2, 0), rng.integers(3, size=150).repeat(2)
    problem = prepared(x, y, 400, classes=("a", "b", "c"))
    scores, task = held_out_scores(problem, problem.split.train)
    assert task.row_errors(scores, y).mean() == pytest.approx(2 / 3, abs=3 * 0.039)
    assert task.log_losses(scores, y).mean() == pytest.approx(np.log(3), abs=0.04)


def test_a_backbone_is_known_with_its_size():
    x = np.random.default_rng(0).normal(size=(20, 6))
    problem = prepared(x, np.arange(20) % 2, 10, classes=("a", "b"))
    assert is_backbone(problem)
    assert body_size(problem) == (70, 60)
    features = Split(*(replace(part, kind="array") for part in problem.split))
    assert not is_backbone(Problem.prepare("mlp", features))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("has_classes", [True, False])
def test_train_matches_a_tuned_head_on_features_of_any_scale(has_classes, tmp_path):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(1200, 40))
    y = z[:, :5].sum(1) + rng.normal(size=1200)
    y = (y > 0).astype(int) if has_classes else 1000 + 50 * y
    x = np.column_stack([z * np.logspace(-1, 1, 40) + 30, np.full(1200, 0.1)]).astype(np.float32)
    model, rows = ol.models.head_only(nn.Sequential(nn.Linear(41, 2))), (x[:400], y[:400])
    runs = [ol.train(model, rows, test=(x[400:], y[400:]), checkpoint=tmp_path / "c") for _ in "ab"]
    tuned = LogisticRegressionCV(Cs=9, scoring="neg_log_loss") if has_classes else RidgeCV()
    wanted, found = tuned.fit(z[:400], y[:400]).predict(z[400:]), runs[1].predict(x[400:])
    if has_classes:
        assert np.mean(found.astype(int) != wanted) < 0.03
    else:
        assert np.abs(found - wanted).mean() < 5  # a tenth of the noise
    assert runs[0].summary["training"] == runs[1].summary["training"]
