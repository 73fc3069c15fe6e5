import json

import numpy as np
import pytest
from scipy.special import entr

from occamlab import gp
from occamlab_experiments.figures import double_descent, fig_1_1, fig_f_1
from occamlab_experiments.kernel_tasks import digit_samples, one_layer_kernel
from occamlab_experiments.lab import Lab
from occamlab_experiments.reproduction import reproduce


def claims_of(name):
    result = reproduce(name, Lab())
    json.dumps(result.summary, allow_nan=False)
    assert all(axes.lines for axes in result.figure.axes)
    return result.summary["claims"]


def test_least_squares_tells_the_two_risks_apart(monkeypatch):
    monkeypatch.setattr(double_descent, "QUICK_ROWS", 200)
    right, printed, peak, *_ = claims_of("double-descent")
    assert (right["verdict"], printed["verdict"]) == ("holds", "fails")
    assert peak["value"] > 0


def test_the_network_fits_its_points(monkeypatch):
    monkeypatch.setattr(fig_1_1, "QUICK_STEPS", 150)
    monkeypatch.setattr(fig_1_1, "RUNS", 2)
    underfit, _, _, network, _ = claims_of("fig-1.1")
    assert underfit["value"] > 0
    assert network["value"] < 0.1


def test_the_posterior_becomes_overconfident(monkeypatch):
    monkeypatch.setattr(fig_f_1, "QUICK_ROWS", 200)
    _, falling, overconfident, stronger, _ = claims_of("fig-f.1")
    assert [c["verdict"] for c in (falling, overconfident, stronger)] == ["holds"] * 3


def test_scores_are_those_of_drawn_functions():
    ((x, y),) = digit_samples(Lab(), 60, 1)
    kernel, draws = one_layer_kernel(x), 20_000
    np.testing.assert_allclose(kernel.diagonal(), (x**2).mean(axis=1))
    variance = fig_f_1.VARIANCES[2]
    fit = gp.posterior(kernel, y[:30], prior_variance=variance, noise_variance=variance / 100)
    wrong = (np.sign(fit.sample(draws)) != y).mean(axis=0)
    bits = (entr(wrong) + entr(1 - wrong)) / np.log(2)
    sampled = [wrong[:30].mean(), wrong[30:].mean(), bits[30:].mean()]
    # One input's frequency has a standard error of at most 0.5 / sqrt(draws).
    assert fig_f_1._scores(kernel, y)[1, 2] == pytest.approx(sampled, abs=1.5 / draws**0.5)
