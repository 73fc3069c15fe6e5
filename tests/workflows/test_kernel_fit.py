import numpy as np
import pytest

import occamlab as ol
from occamlab.workflows.kernel_fit import kernel_fit
from occamlab.workflows.problem import Problem


def fitted(model, data):
    problem = Problem.prepare(model, ol.data.load(data).split(0), effort="quick")
    return kernel_fit(problem), problem.split


@pytest.mark.parametrize("model", ["mlp:depth=12", "cnn:width=4,hidden=512"])
def test_leaving_a_row_out_is_predicting_it_from_the_others(model):
    fit, (train, test) = fitted(model, ol.data.load("digits").select(np.arange(250)))
    assert bool(fit.kernel.draws) == model.startswith("cnn")
    others = fit.on(np.arange(1, fit.rows))  # whose centring and noise differ a little
    np.testing.assert_allclose(others.predict(train.x[:1]), fit.leave_one_out[:1], atol=0.02)
    assert fit.task.row_errors(fit.predict(test.x), test.y).mean() < 0.1
    few, more, every = fit.curve([20, 80, fit.rows])
    assert few > 2 * more > 2 * every == 2 * fit.error.value


def test_copies_do_not_flatter_it():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(100, 20)), rng.integers(2, size=100)
    fit, _ = fitted("mlp", (x.repeat(3, 0), y.repeat(3)))
    assert min(fit.curve([fit.rows // 2, fit.rows])) > 0.5 - 3 * 0.056


def test_a_model_that_has_lost_its_signal_has_a_reason():
    assert "same output" in fitted("mlp:depth=40,width=8", "boolean:n=5")[0]
