import subprocess
import sys

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch import nn

import occamlab as ol
from occamlab.kernels import KernelClassifier, KernelRegressor, estimators

INIT = ol.Gaussian(1.4, 0.2)
SMALL = "mlp:depth=1,width=4"  # the limit does not depend on the width


@parametrize_with_checks([KernelClassifier(SMALL, kernel="ntk"), KernelRegressor(SMALL)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_regressor_is_the_posterior(monkeypatch):
    monkeypatch.setattr(estimators, "_DIAGONAL_BATCH", 7)
    x = np.random.default_rng(0).normal(size=(50, 4))
    regressor = KernelRegressor(SMALL, init=INIT, ridge=0.1).fit(x[:30], np.sin(x[:30, :2]))
    kernel = ol.kernels.nngp(SMALL, x, init=INIT).matrix
    noise = 0.1 * kernel.diagonal()[:30].mean()
    fit = ol.gp.posterior(kernel, np.sin(x[:30, :2]), noise_variance=noise)
    mean, deviation = regressor.predict(x, return_std=True)
    np.testing.assert_allclose(mean, fit.mean, atol=1e-7)
    np.testing.assert_allclose(deviation**2, np.tile(fit.variance, (2, 1)).T, atol=1e-7)


def test_the_tangent_regressor_is_the_end_of_training():
    x = np.random.default_rng(0).normal(size=(30, 4))
    regressor = KernelRegressor(SMALL, kernel="ntk", init=INIT, ridge=0).fit(x[:20], x[:20, 0])
    tangent, initial = (f(SMALL, x, init=INIT) for f in (ol.kernels.ntk, ol.kernels.nngp))
    end = ol.gp.dynamics(tangent, initial, x[:20, 0]).at(np.inf)
    np.testing.assert_allclose(regressor.predict(x), end.mean, atol=1e-6)
    with pytest.raises(ol.InputError, match="dynamics"):
        regressor.predict(x, return_std=True)


def test_digits_with_repeated_and_blank_images():
    data = ol.data.load("digits")
    x = np.concatenate([data.x[:300], data.x[:20], 0 * data.x[:2]])
    y = np.concatenate([data.y[:300], data.y[1:21], [0, 1]])
    classifier = KernelClassifier(init=ol.Gaussian(1.4), ridge=0).fit(x, y)
    assert classifier.score(data.x[300:600], data.y[300:600]) > 0.75


def test_a_sampled_kernel_still_interpolates():
    model = nn.Sequential(nn.Conv1d(1, 16, 3), nn.MaxPool1d(2), nn.Flatten(), nn.Linear(48, 1))
    x = np.random.default_rng(0).normal(size=(20, 1, 8))
    regressor = KernelRegressor(model, ridge=0).fit(x, x[:, 0, 0])
    assert "Monte Carlo" in regressor.method_
    np.testing.assert_allclose(regressor.predict(x[:9]), x[:9, 0, 0], atol=1e-3)
    with pytest.raises(ol.InputError, match="shape"):
        regressor.predict(x[:, :, :5])


def test_kernels_load_without_scikit_learn():
    code = "import sys, occamlab.kernels; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
