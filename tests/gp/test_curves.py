import math

import numpy as np
import pytest

import occamlab as ol
from occamlab import gp


def test_parities_are_the_modes_on_the_hypercube():
    signs = 2.0 * ol.data.hypercube(5) - 1
    targets = 2 * signs[:, 0] + signs.prod(axis=1)
    modes = gp.spectrum(gp.rbf(signs, length_scale=2), targets)
    q = math.exp(-0.5)  # the kernel is a product over bits
    expected = [(1 + q) ** (5 - k) * (1 - q) ** k / 32 for k in range(6)]
    counts = [math.comb(5, k) for k in range(6)]
    np.testing.assert_allclose(modes.eigenvalues, np.repeat(expected, counts))
    np.testing.assert_allclose(modes.alignment[[0, 5, 30, 31]], [0, 0.8, 0.8, 1], atol=1e-12)


@pytest.mark.parametrize(("m", "ridge", "noise"), [(30, 0, 0), (60, 0.05, 0.3), (200, 0, 0.3)])
def test_the_spectral_curve_matches_simulated_regression(m, ridge, noise):
    generator = np.random.default_rng(0)
    values = 1 / np.arange(1.0, 101)
    weights = generator.normal(size=100) / 3
    errors = []
    for _ in range(300):
        x = generator.normal(size=(m, 100)) * values**0.5
        y = x @ weights + noise**0.5 * generator.normal(size=m)
        fitted = np.linalg.solve(x.T @ x + (ridge + 1e-9) * np.eye(100), x.T @ y)
        errors.append(values @ (fitted - weights) ** 2)
    modes = gp.spectrum(np.diag(100 * values), weights * (100 * values) ** 0.5)
    predicted = modes.learning_curve(m, ridge=ridge, noise_variance=noise)
    sampling = 4 * np.std(errors) / 300**0.5
    assert predicted == pytest.approx(np.mean(errors), abs=sampling + predicted / m)


def test_equal_eigenvalues_give_double_descent():
    modes = gp.spectrum(np.diag(np.arange(50) < 40), np.ones(50))
    found = modes.learning_curve([10, 40, 80], noise_variance=0.1)
    exact = [0.8 * (1 - 10 / 40) + 0.2 + 0.3 * 10 / 30, np.inf, 0.2 + 0.3 * 40 / 40]
    np.testing.assert_allclose(found, exact)
    assert gp.spectrum(np.eye(4), np.ones(4)).learning_curve([4, 9]).tolist() == [0, 0]


def test_the_bound_curve_of_a_constant_target():
    # At correlation 1/2, P(all ones) = 1 / (m + 1).
    sizes = np.array([16, 64, 256])
    curve = gp.bound_curve(gp.equicorrelated(256, 0.5), np.ones(256), sizes=sizes, delta=0.05)
    bounds = 1 - ((sizes + 1) * 2 * sizes / 0.05) ** (-1 / (sizes - 1))
    np.testing.assert_allclose(curve.bounds, bounds, rtol=0.005)
    assert curve.exponent.value == pytest.approx(math.log(bounds[0] / bounds[2], 16), abs=0.005)
    assert curve.evidence_exponent.value == pytest.approx(1 - math.log(math.log(257, 17), 16), 0.01)


def test_structure_gives_a_steeper_curve_than_random_labels():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(160, 6))
    kernel = gp.rbf(x, length_scale=2)
    easy, random = (gp.bound_curve(kernel, y) for y in (x[:, 0] > 0, generator.random(160) < 0.5))
    assert easy.sizes.tolist() == [10, 20, 40, 80, 160]
    assert easy.log_evidence[0, -1] == ol.gp.log_evidence(kernel, x[:, 0] > 0).value
    assert random.evidence_exponent.value < 0.05
    assert 0 < easy.exponent.stderr < 0.05
    assert easy.evidence_exponent.value > 0.2


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gp.spectrum(np.eye(3), [1, 1]), "all 3 rows"),
        (lambda: gp.spectrum(np.eye(2), [0, 0]), "all 0"),
        (lambda: gp.spectrum(np.eye(2), [1, 0]).learning_curve([0]), "sizes"),
        (lambda: gp.bound_curve(np.eye(4), "0110"), "16 rows"),
        (lambda: gp.bound_curve(np.eye(4), "0110", sizes=[2, 5]), "limit of 4"),
        (lambda: gp.bound_curve(np.eye(4), "0110", sizes=[3, 3]), "two different"),
        (lambda: gp.bound_curve(np.zeros((4, 4)), "0000", sizes=[2, 4]), "certain"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ol.InputError, match=cause):
        call()
