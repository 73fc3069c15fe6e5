from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import occamlab as ol
from occamlab.data.tasks import Regression
from occamlab.models.zoo.tables import TableInputs, TableNetwork
from occamlab.training.checkpoints import Checkpoint
from occamlab.training.linear import LinearModel
from occamlab.training.tables.members import FOLDS, Members
from occamlab.training.tables.stacking import join, stacking_weights

NARROW = "table:width=16"
RNG = np.random.default_rng(0)
X = RNG.normal(size=(500, 4)).astype(np.float32)


@pytest.fixture
def brief(small_effort):
    return replace(small_effort, steps=12)


def test_the_joined_network_is_the_weighted_sum_of_its_members():
    x = np.column_stack([X[:50], X[:50, 0] > 0, np.ones(50)]).astype(np.float32)
    inputs, rng, weights = TableInputs.fit(x), np.random.default_rng(1), np.array([0.3, 0.5, 2.0])
    trained = [Members(inputs, 8, 2, rng).eval() for _ in range(2)]
    for parameter in (p for members in trained for p in members.parameters()):
        parameter.data += torch.tensor(rng.normal(size=parameter.shape) / 3).float()
    linear = [LinearModel(Regression.fit(("a", "b"), x[:, :2])) for _ in range(FOLDS)]
    standardized = inputs.standardized(rows := torch.tensor(x)).numpy()
    for fold, model in enumerate(linear):
        model.fit(standardized[fold:], x[fold:, :2], 1.0)
    join(network := TableNetwork(6, 2, 8), inputs, linear, trained, weights)
    kinds = [np.stack([model.scores(standardized) for model in linear])]
    kinds += [each(rows.repeat(FOLDS, 1)).view(FOLDS, 50, 2).detach().numpy() for each in trained]
    expected = np.tensordot(weights, np.mean(kinds, axis=1), 1)
    np.testing.assert_allclose(network(rows).detach(), expected, atol=1e-4)


def test_stacking_numbers_is_non_negative_least_squares():
    from scipy.optimize import nnls

    rng = np.random.default_rng(2)
    scores = rng.normal(size=(3, 5000))
    y = [0.7, 0.2, -0.5] @ scores + rng.normal(size=5000)
    found = stacking_weights(Regression(("y",), (0.0,), (1.0,)), scores[..., None], y)
    np.testing.assert_allclose(found, nnls(scores.T, y)[0], atol=2e-3)


def test_it_learns_a_threshold_in_unscaled_columns():
    y = 1000 * (X[:, 0] > 0.5) + 10 * RNG.normal(size=500)
    result = ol.train(NARROW, (X * [1e4, 1, 1e-3, 1] + 5, y), effort="quick")
    summary = result.summary
    assert summary["training"]["test_error"] < 0.4 * summary["baselines"]["linear"]["error"]


def test_a_linear_trend_is_extended_but_a_slip_is_not(brief):
    result = ol.train(NARROW, (X, 2 * X[:, 0] + 0.01 * RNG.normal(size=500)), effort=brief)
    with pytest.warns(UserWarning, match="new inputs reach"):
        beyond, slip = result.predict(np.array([[6.0, 0, 0, 0], [1e6, 0, 0, 0]]))
    assert beyond == pytest.approx(12, rel=0.05)
    assert slip < 30


def test_labels_that_are_noise_get_their_frequencies(brief):
    labels = np.random.default_rng(3).random(500) < 0.2
    chances = ol.train(NARROW, (X, labels), effort=brief).predict_proba(X)[:, 1]
    assert np.abs(chances - 0.2).mean() < 0.04  # the frequency of 400 rows has an error of 0.02


def test_test_rows_decide_nothing(brief):
    y = np.abs(X[:, 0])
    tests = (X[400:], y[400:]), (100 * X[400:], -y[400:])
    one, other = (ol.train(NARROW, (X[:400], y[:400]), test=t, effort=brief) for t in tests)
    assert np.array_equal(one.predict_interval(X), other.predict_interval(X))


def test_a_stopped_run_ends_as_an_unbroken_one(brief, tmp_path, monkeypatch):
    data, write = (X, X[:, :3].argmax(1)), Checkpoint.write
    options = {"effort": brief, "checkpoint": tmp_path / "checkpoint.pt"}
    whole = ol.train(NARROW, data, effort=brief)

    def stop_in_the_third(self, state):
        write(self, state)
        if self.phase == "variant 3":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Checkpoint, "write", stop_in_the_third)
        ol.train(NARROW, data, **options)
    for _ in range(2):  # the second finds it finished
        result = ol.train(NARROW, data, **options)
        assert result.history == whole.history
        result.save(tmp_path)
    with pytest.raises(ol.InputError, match="seed was 0 and is now 1"):
        ol.train(NARROW, data, seed=1, **options)
    with pytest.raises(ol.InputError, match="from another run"):
        ol.train("mlp", data, **options)


def test_it_is_the_default_for_a_table_unless_a_recipe_is_given(brief):
    frame = pd.DataFrame({"size": [1.0, 2, 3, 4, 5, 6], "label": list("aaabbc")})
    before = torch.get_rng_state()
    assert isinstance(ol.train(None, frame, effort=brief).model, TableNetwork)
    assert torch.equal(before, torch.get_rng_state())
    model = ol.train(None, frame, steps=2).summary["model"]
    assert model["description"].startswith("mlp")
    assert "With steps set" in model["notes"][0]
    with pytest.raises(ol.InputError, match="own recipe, so optimizer does not apply"):
        ol.train("table", frame, optimizer="adam")


def test_it_trains_where_float64_is_the_default(brief):
    data = X[:80], X[:80, 0] ** 2
    expected = ol.train(NARROW, data, effort=brief).summary["training"]["test_error"]
    torch.set_default_dtype(torch.float64)
    try:
        result = ol.train(NARROW, data, effort=brief)
    finally:
        torch.set_default_dtype(torch.float32)
    test = ol.data.load(data).split(0).test
    error = np.sqrt(np.mean((result.predict(test.x) - test.y) ** 2))
    assert error == pytest.approx(expected, rel=1e-3)
