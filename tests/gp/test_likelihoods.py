import math

import numpy as np
import pytest
from scipy.special import logsumexp, ndtr
from scipy.stats import norm

import occamlab as ol
from occamlab.gp.likelihoods import Threshold


def shared_part_integral(m, zeros, rho, scale, likelihood, flip):
    """Given their shared part, equicorrelated outputs are independent."""
    u = np.linspace(-9, 9, 6001)
    own = scale * (1 - rho) + (likelihood == "probit")
    up, down = (flip + (1 - 2 * flip) * ndtr(s * u * math.sqrt(scale * rho / own)) for s in (1, -1))
    terms = zeros * np.log(down) + (m - zeros) * np.log(up) + norm.logpdf(u)
    return logsumexp(terms) + math.log(u[1] - u[0])


@pytest.mark.parametrize("zeros", [0, 2, 13, 64])
@pytest.mark.parametrize(
    ("likelihood", "scale", "flip", "rho", "allowed"),
    [
        ("probit", 1, 0, 0.9, 0.05),
        ("probit", 0.1, 0, 1.0, 0.05),
        ("probit", 30, 0, 0.5, 0.05),
        ("probit", 2, 0.1, 0.5, 0.2),
        ("heaviside", 1, 0.01, 0.5, 0.06),
        ("heaviside", 5, 0.1, 0.5, 0.2),
        ("heaviside", 1, 0.1, 0.9, 0.6),
    ],
)
def test_against_quadrature(zeros, likelihood, scale, flip, rho, allowed):
    kernel, y = scale * ol.gp.equicorrelated(128, rho), np.arange(128) >= zeros
    found = ol.gp.log_evidence(kernel, y, likelihood=likelihood, flip=flip)
    exact = shared_part_integral(128, zeros, rho, scale, likelihood, flip)
    assert found.warning is None
    assert -allowed < found.value - exact < 0.01
    assert likelihood in found.method.lower()
    assert ("flipped" in found.method) == bool(flip)


@pytest.mark.parametrize(("likelihood", "flip"), [("probit", 0), ("heaviside", 0.15)])
def test_equal_opposite_and_zero_inputs_against_sampling(likelihood, flip):
    x = np.array([[1, 0], [1, 0], [-2, 0], [0, 0], [0, 0], [0.5, 1]])
    f = np.random.default_rng(0).normal(size=(200_000, 2)) @ x.T
    one = flip + (1 - 2 * flip) * (ndtr(f) if likelihood == "probit" else f > 0)
    for y in ([1, 1, 0, 0, 0, 1], [1, 0, 1, 1, 0, 0]):
        exact = math.log(np.where(y, one, 1 - one).prod(axis=1).mean())
        found = ol.gp.log_evidence(x @ x.T, y, likelihood=likelihood, flip=flip)
        assert found.value == pytest.approx(exact, abs=0.03)


def test_label_noise_is_a_mean_over_the_true_labels():
    kernel = ol.gp.rbf(np.random.default_rng(0).normal(size=(6, 3)), length_scale=1.5)
    y, flip = np.array([1, 1, 0, 1, 0, 0]), 0.2
    true = np.random.default_rng(0).multivariate_normal(np.zeros(6), kernel, 200_000) > 0
    sampled = math.log(np.where(true == y, 1 - flip, flip).prod(axis=1).mean())  # ± 0.006
    assert ol.gp.log_evidence(kernel, y, flip=flip).value == pytest.approx(sampled, abs=0.03)


def test_the_evidence_finds_the_share_of_flipped_labels():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(300, 3))
    y, kernel = (x[:, 0] > 0) ^ (generator.random(300) < 0.1), ol.gp.rbf(x, length_scale=3)
    found = {flip: ol.gp.log_evidence(kernel, y, flip=flip) for flip in (0.02, 0.1, 0.3, 0.5)}
    assert max(found, key=lambda flip: found[flip].value) == 0.1
    assert found[0.1].warning is None
    assert found[0.5].value == pytest.approx(-300 * math.log(2))


@pytest.mark.parametrize("mean", [-40.0, -1.0, 0.3, 2.0, 40.0])
def test_flipped_moments_against_a_fine_grid(mean):
    f = round(mean) + (np.arange(-100_000, 100_000) + 0.5) * 1e-4
    weight = norm.pdf(f, mean, 0.8) * np.where(f > 0, 0.9**2 * 0.1, 0.1**2 * 0.9) * 1e-4
    center = weight @ f / weight.sum()
    spread = min(weight @ (f - center) ** 2 / weight.sum(), 0.64)
    found = Threshold(np.array([2]), np.array([1]), flip=0.1)(np.array([mean]), np.array([0.64]))
    np.testing.assert_allclose(np.ravel(found), [np.log(weight.sum()), center, spread], rtol=1e-6)


@pytest.mark.parametrize(
    ("kernel", "options", "cause"),
    [
        (np.eye(2), {"likelihood": "logit"}, "likelihood"),
        (np.eye(2), {"flip": 0.6}, "flip"),
        (np.eye(2), {"flip": -0.1}, "flip"),
        ([[0.1, 0.5], [0.5, 0.1]], {"likelihood": "probit"}, "semi-definite"),
    ],
)
def test_bad_input(kernel, options, cause):
    with pytest.raises(ol.InputError, match=cause):
        ol.gp.log_evidence(kernel, [0, 1], **options)
