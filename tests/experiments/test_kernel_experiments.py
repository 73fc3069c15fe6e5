import numpy as np
import pytest
from scipy.special import entr

from occamlab import gp
from occamlab_experiments.figures import fig_f_1
from occamlab_experiments.harness.lab import Lab
from occamlab_experiments.setups.kernels import digit_samples, one_layer_kernel
from tests.experiments.running import tiny


def claims_of(name):
    return tiny(name)["claims"]


@pytest.mark.slow
def test_least_squares_tells_the_two_risks_apart():
    right, printed, peak, *_ = claims_of("double-descent")
    assert (right["verdict"], printed["verdict"]) == ("holds", "fails")
    assert peak["value"] > 0


@pytest.mark.slow
def test_the_network_fits_its_points():
    underfit, _, _, network, _ = claims_of("fig-1.1")
    assert underfit["value"] > 0
    assert network["value"] < 0.1


@pytest.mark.slow
def test_the_posterior_becomes_overconfident():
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
