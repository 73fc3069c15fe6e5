"""The evidence of three or more classes, against routes that share no code with it."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp, ndtr, roots_hermitenorm
from sklearn.datasets import load_digits

import occamlab as ol
from occamlab.gp import bound_curve, log_evidence
from occamlab.gp.argmax import Argmax
from occamlab.gp.ep import Patience, expectation_propagation
from occamlab.gp.evidence import NOISE_LEVELS, evidence
from occamlab.gp.likelihoods import Threshold
from occamlab.gp.margins import fit_margins, margin_covariance

DRAWS = 200_000
X = np.random.default_rng(0).normal(size=(400, 2))
THIRDS = np.digitize(X[:, 0], [-0.4, 0.4])


def smooth(x):
    return np.exp(-((x[:, None] - x) ** 2).sum(axis=-1) / 4)


def counted(kernel, y, classes):
    """ln of the share of draws with these labels, and its standard error."""
    values, vectors = np.linalg.eigh(kernel)
    draws = np.random.default_rng(1).normal(size=(DRAWS, classes, len(y)))
    outputs = draws @ (vectors * np.sqrt(values.clip(min=0))).T
    hits = (outputs.argmax(axis=1) == y).all(axis=1).sum()
    return math.log(hits / DRAWS), hits**-0.5


@pytest.mark.parametrize("classes", [3, 10, 100, 1000])
def test_independent_outputs_guess(classes):
    found = log_evidence(np.eye(7), np.arange(7) % 3, classes=classes)
    assert found.value == pytest.approx(-7 * math.log(classes), rel=1e-4)
    assert found.warning is None


@pytest.mark.parametrize(
    ("y", "classes"), [([0, 1, 2, 0], 3), ([2, 2, 2, 2], 3), ([1, 1, 0, 1], 5)]
)
@pytest.mark.parametrize("likelihood", ["heaviside", "probit"])
def test_against_counting(y, classes, likelihood):
    kernel = 3 * smooth(2 * X[:4]) * np.outer([1, 2, 1, 3], [1, 2, 1, 3]) + 0.3 * np.eye(4)
    truth, stderr = counted(kernel + np.eye(4) * (likelihood == "probit"), y, classes)
    options = {"classes": classes, "likelihood": likelihood}
    sampled = log_evidence(kernel, y, method="tilting", **options)
    assert abs(sampled.value - truth) < 4 * math.hypot(stderr, sampled.stderr)
    assert log_evidence(kernel, y, **options).value == pytest.approx(truth, abs=0.1 + 4 * stderr)


@pytest.mark.parametrize(("rho", "counts"), [(0.2, (20, 20, 20)), (0.7, (40, 15, 5))])
def test_equicorrelated_against_quadrature(rho, counts):
    # Given the part that all rows share, which has two contrasts, the rows are independent.
    grid = np.linspace(-5, 5, 151)
    a, b = (axis.ravel() for axis in np.meshgrid(grid, grid))
    shared = np.stack([a / 2**0.5 + b / 6**0.5, -a / 2**0.5 + b / 6**0.5, -2 * b / 6**0.5])
    shared *= math.sqrt(rho / (1 - rho))
    logs = -(a**2 + b**2) / 2 + math.log((grid[1] - grid[0]) ** 2 / (2 * math.pi))
    t, weights = roots_hermitenorm(30)
    for own, count in enumerate(counts):
        leads = shared[own] - np.delete(shared, own, axis=0)
        logs += count * np.log(ndtr(leads[..., None] + t).prod(axis=0) @ weights / weights.sum())
    found = log_evidence(rho + (1 - rho) * np.eye(60), np.repeat(range(3), counts))
    assert found.value == pytest.approx(logsumexp(logs), rel=0.005)


@pytest.mark.parametrize(("rows", "route"), [(30, "second order"), (0, "margins")])
def test_each_route_against_tilting(rows, route):
    x, y = load_digits(return_X_y=True)
    kernel, y = (smooth(x[:rows] / 20), y[:rows]) if rows else (smooth(X[:60]), THIRDS[:60])
    found, truth = log_evidence(kernel, y), log_evidence(kernel, y, method="tilting")
    assert route in found.method
    assert 1 < found.value / truth.value < (1.02 if rows else 1.06)


def test_a_correction_that_would_overshoot_is_not_taken():
    kernel, y = 0.5 + 0.5 * np.eye(16), np.arange(16) % 2
    truth = log_evidence(kernel, y, classes=20, method="tilting").value
    assert evidence(kernel, y, classes=20, rough=True).value > truth + 1
    assert 1.02 * truth < log_evidence(kernel, y, classes=20).value < truth


def test_margins_match_the_same_ep_on_their_full_covariance():
    kernel, labels = smooth(X[:30]) + 0.01 * np.eye(30), Argmax(THIRDS[:30], 4)
    failed = replace(expectation_propagation(kernel, labels), converged=False)
    found = fit_margins(kernel, labels, failed, lambda sweeps: None, Patience())
    full = margin_covariance(kernel, labels)
    plain = expectation_propagation(full, Threshold(np.ones(90), np.zeros(90)))
    assert found.log_evidence == pytest.approx(plain.log_evidence, abs=1e-3)


def test_margins_lose_nothing_within_a_row():
    kernel, labels = np.eye(5), Argmax(np.arange(5), 30)
    shared = expectation_propagation(kernel, labels)
    found = fit_margins(kernel, labels, shared, lambda sweeps: None, Patience())
    assert found.log_evidence == pytest.approx(-5 * math.log(30), abs=1e-3)


def test_shared_variances_are_the_usual_ep_for_two_classes():
    kernel, y = smooth(X) + 0.1 * np.eye(400), (X[:, 1] > 0).astype(int)
    found = expectation_propagation(kernel, Argmax(y, 2))
    assert found.log_evidence == pytest.approx(log_evidence(kernel, y).value, abs=0.01)


def test_shared_variances_converge_with_most_classes_absent():
    x, y = load_digits(return_X_y=True)
    kernel, labels = smooth(x[:60] / 40), Argmax(y[:60], 100)
    assert expectation_propagation(kernel, labels, patience=Patience(sweeps=25)).converged


def test_names_of_classes_and_repeated_rows_change_nothing():
    kernel, y, rows = smooth(X[:20]), THIRDS[:20], np.arange(30) % 20
    plain = log_evidence(kernel, y).value
    assert log_evidence(kernel, (y + 1) % 3).value == pytest.approx(plain, abs=1e-3)
    assert log_evidence(kernel[np.ix_(rows, rows)], y[rows]).value == pytest.approx(plain)


def test_conflicts_and_silent_inputs_are_left_to_noise():
    kernel, y = smooth(X[[0, 0, 0, 1]]), [0, 1, 1, 2]
    found = evidence(np.pad(kernel, (0, 1)), [*y, 2])
    assert found.conflicts == 2
    assert found.estimate.warning is None
    truth, stderr = counted(kernel + found.noise * np.eye(4), y, 3)
    price = math.log(3 * len(NOISE_LEVELS))
    assert found.value == pytest.approx(truth - price, abs=0.05 + 4 * stderr)
    assert log_evidence(np.zeros((2, 2)), [0, 0], classes=3).value == 0


def test_a_singular_kernel_needs_noise_only_for_impossible_labels():
    x = np.array([[1.0, 0], [-1, 0], [1, 1], [0, -1]])
    possible, (truth, stderr) = evidence(x @ x.T, [0, 1, 0, 2]), counted(x @ x.T, [0, 1, 0, 2], 3)
    assert not possible.noise
    assert possible.value == pytest.approx(truth, abs=0.15 + 4 * stderr)
    impossible = evidence(x @ x.T, [0, 0, 1, 2])  # no class is largest at both x and -x
    assert impossible.noise
    assert "impossible" in impossible.estimate.warning


def test_absent_classes_count():
    kernel, y = smooth(X[:10]), THIRDS[:10]
    assert log_evidence(kernel, y, classes=6).value < log_evidence(kernel, y).value - 1
    assert "class 0 has no rows" in log_evidence(kernel, y + 1).warning
    curve = bound_curve(np.eye(16), [2] + [0] * 15, classes=4, repeats=2)
    assert curve.log_evidence == pytest.approx(np.tile([-8, -16], (2, 1)) * math.log(4), rel=1e-4)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0, 3], {"classes": 3}, "from 0 to 2, not 3"),
        ([0, 0.5], {}, "regression_evidence"),
        ([0, 1], {"classes": 1}, "at least 2"),
        ([0, 2], {"flip": 0.1}, "flip is for two classes"),
        ([0] * 11, {"classes": 1000, "method": "tilting"}, "past the limit"),
    ],
)
def test_refusals(y, options, message):
    with pytest.raises(ol.InputError, match=message):
        log_evidence(np.eye(len(y)), y, **options)


def test_against_counting_networks():
    x, y, rng = X[:4], [0, 1, 0, 1], np.random.default_rng(2)
    hidden = np.maximum(rng.normal(size=(DRAWS // 10, 64, 2)) @ x.T, 0)
    hits = ((rng.normal(size=(len(hidden), 3, 64)) @ hidden).argmax(axis=1) == y).all(axis=1).sum()
    init = ol.Gaussian(sigma_b=0)
    found = ol.kernels.model_evidence("mlp:depth=1", x, y, classes=3, init=init).log_evidence
    assert found.value == pytest.approx(math.log(hits / len(hidden)), abs=0.1 + 4 * hits**-0.5)
