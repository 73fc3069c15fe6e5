import math

import numpy as np
import pytest
import torch
from scipy import integrate, optimize, stats
from torch import nn

from occamlab import InputError
from occamlab.diagnostics import critical_sigma_w, mean_field, phase_diagram


def erf_limit(sigma_w, sigma_b):
    """From the arcsine kernel (Williams 1997), by plain iteration."""

    def layer(covariance, q):
        return sigma_w**2 * 2 / math.pi * math.asin(2 * covariance / (1 + 2 * q)) + sigma_b**2

    def slope(covariance, q):
        return sigma_w**2 * 4 / math.pi / math.sqrt((1 + 2 * q) ** 2 - 4 * covariance**2)

    q, covariance = 1.0, 0.5
    for _ in range(2000):
        q, covariance = layer(q, q), layer(covariance, q)
    above, below = 1.0001 * q, 0.9999 * q
    settling = (layer(above, above) - layer(below, below)) / (above - below)
    depths = [1 / abs(math.log(x)) for x in (settling, slope(covariance, q), slope(q, q))]
    return q, covariance / q, slope(q, q), *depths


@pytest.mark.parametrize("scales", [(0.7, 0.3), (1.5, 0.2), (2, 0), (8, 0.8), (100, 10)])
def test_erf_matches_its_closed_form(scales):
    _, *numbers = vars(mean_field("erf", *scales)).values()
    assert numbers == pytest.approx(erf_limit(*scales), rel=1e-7, abs=1e-9)


@pytest.mark.parametrize(("sigma_b", "correlation"), [(0.8, 0.036), (1.6, 0.13)])
def test_tanh_is_accurate_deep_in_chaos(sigma_b, correlation):
    limit = mean_field("tanh", 8, sigma_b)

    def average(function):
        density = stats.norm(0, math.sqrt(limit.variance)).pdf
        return integrate.quad(lambda h: function(h) * density(h), -90, 90, points=[-5, 0, 5])[0]

    assert limit.variance == pytest.approx(64 * average(lambda h: np.tanh(h) ** 2) + sigma_b**2)
    assert limit.chi == pytest.approx(64 * average(lambda h: np.cosh(h) ** -4))
    assert limit.correlation == pytest.approx(correlation, abs=5e-4)


def test_kinks_and_oscillations_are_found():
    limit = mean_field(nn.Hardtanh(-0.7, 0.7, inplace=True), 3, 0.1)
    assert limit.chi == pytest.approx(9 * math.erf(0.7 / math.sqrt(2 * limit.variance)), rel=1e-8)
    q = optimize.brentq(lambda q: 32 * (1 - math.exp(-2 * q)) + 0.01 - q, 1, 40)
    limit = mean_field(torch.sin, 8, 0.1)
    assert (limit.variance, limit.chi) == pytest.approx((q, 32 * (1 + math.exp(-2 * q))))


@pytest.mark.parametrize(
    ("sigma_w", "sigma_b", "phase", "variance"),
    [
        (1, 0.5, "ordered", 0.5),
        (1, 1e-9, "ordered", 2e-18),
        (1, 0, "ordered", 0),
        (2**0.5, 0, "critical", 1),
        (2**0.5, 0.1, "critical", math.inf),
        (3, 0.1, "unbounded", math.inf),
    ],
)
def test_relu_is_never_chaotic(sigma_w, sigma_b, phase, variance):
    limit = mean_field("relu", sigma_w, sigma_b)
    assert (limit.phase, limit.correlation) == (phase, 1)
    assert (limit.variance, limit.chi) == pytest.approx((variance, sigma_w**2 / 2), rel=1e-6, abs=0)


def test_a_signal_that_dies_in_a_linear_region_has_no_one_correlation():
    limit = mean_field("tanh", 0.5)
    assert (limit.variance, limit.chi) == (0, pytest.approx(0.25))
    assert math.isnan(limit.correlation)


def test_gelu_keeps_the_fixed_point_that_iteration_reaches():
    z, weights = np.polynomial.hermite_e.hermegauss(80)
    q = 1.0
    for _ in range(300):
        h = math.sqrt(q) * z
        q = 1.45**2 * weights @ (h * stats.norm.cdf(h)) ** 2 / weights.sum() + 0.2**2
    assert mean_field("gelu", 1.45, 0.2).variance == pytest.approx(q)
    edge = critical_sigma_w("gelu", 0.2)
    assert mean_field("gelu", edge - 1e-3, 0.2).chi < 1 < mean_field("gelu", edge + 1e-3, 0.2).chi


def test_the_critical_line():
    for q in (0.1, 1, 30):  # erf's line is known as a curve in q
        gain = math.pi / 4 * math.sqrt(1 + 4 * q)
        sigma_b = math.sqrt(q - gain * 2 / math.pi * math.asin(2 * q / (1 + 2 * q)))
        assert critical_sigma_w("erf", sigma_b) == pytest.approx(math.sqrt(gain), rel=1e-8)
    assert critical_sigma_w("tanh") == pytest.approx(1)
    assert critical_sigma_w(nn.PReLU(init=0.5), 0.4) == pytest.approx(math.sqrt(2 / 1.25))
    assert mean_field("tanh", critical_sigma_w("tanh", 0.3), 0.3).phase == "critical"


def test_a_diagram_is_chaotic_exactly_beyond_its_line():
    diagram = phase_diagram("tanh", [0.5, 1.2, 1.6, 3], [0.05, 0.3, 1])
    beyond = diagram.sigma_w > diagram.critical_sigma_w[:, None]
    assert beyond.sum(axis=1).tolist() == [3, 2, 1]
    assert np.array_equal(diagram.phase == "chaotic", beyond)
    assert np.array_equal(diagram.correlation < 1, beyond)
    assert diagram.chi[1, 3] == mean_field("tanh", 3, 0.3).chi


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("swish", 1, 0), "relu, tanh"),
        ((nn.Tanh, 1, 0), "module such as"),
        ((np.tanh, 1, 0), "torch tensor"),
        ((torch.sign, 1, 0), "jumps at 0"),
        ((torch.log, 1, 0), "finite"),
        ((torch.exp, 1, 0), "grows too fast"),
        ((nn.Softmax(0), 1, 0), "each entry alone"),
        (("tanh", 0, 0), "sigma_w must lie between 0.001 and"),
        (("tanh", 1, 1e9), "between 0 and 1,000"),
        (("tanh", [[1, 2]], 0), "list of scales"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, cause):
    with pytest.raises(InputError, match=cause):
        phase_diagram(*arguments)
