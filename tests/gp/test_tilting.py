import itertools
import json
import math
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad
from scipy.special import ndtr

import occamlab as ol
from occamlab.gp import tilting
from occamlab.gp.evidence import NOISE_LEVELS, evidence
from tests.statistics import SIGNIFICANCE

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/equicorrelated.json").read_text())
CASES = [c for c in REFERENCE["cases"] if c["m"] <= 128 or (c["rho"], c["t"]) == (0.9, 100)]


def tilted(kernel, y, **options):
    return ol.gp.log_evidence(kernel, y, method="tilting", **options)


def score(case, seed):
    m = case["m"]
    found = tilted(ol.gp.equicorrelated(m, case["rho"]), np.arange(m) >= case["t"], seed=seed)
    assert found.stderr < 0.1
    assert found.warning is None
    return (found.value - case["ln_p"]) / found.stderr


def assert_like_students_t(scores):
    law = stats.t(tilting.REPEATS - 1)
    assert np.abs(scores).max() < law.isf(SIGNIFICANCE / 2 / len(scores))
    assert stats.kstest(scores, law.cdf).pvalue > SIGNIFICANCE
    covered = int((np.abs(scores) < law.isf(0.16)).sum())
    assert stats.binomtest(covered, len(scores), 0.68).pvalue > SIGNIFICANCE


@pytest.mark.slow
def test_exact_values_are_met_within_their_errors():
    assert_like_students_t([score(case, seed) for seed, case in enumerate(CASES)])


@pytest.mark.slow
def test_errors_cover_at_their_nominal_rate_where_ep_is_biased():
    case = next(c for c in CASES if (c["m"], c["rho"], c["t"]) == (20, 0.99, 0))
    assert_like_students_t([score(case, seed) for seed in range(100)])


def test_a_singular_kernel_gives_the_angle_of_its_cone():
    angles = np.linspace(0, 2, 40)
    kernel, y = np.cos(angles[:, None] - angles), angles > 0.7
    found = tilted(kernel, y)
    assert found.value == pytest.approx(math.log(angles[1] / math.tau), abs=4 * found.stderr)


def test_an_uneven_kernel_agrees_with_counting():
    cube = np.array(list(itertools.product([0.0, 1.0], repeat=4)))
    kernel = ol.gp.rbf(cube * [1, 0.3, 0.5, 0.8], length_scale=1.5)
    counted = ol.gp.prior(kernel).count(1_000_000).probability(cube[:, 0].astype(int))
    found = tilted(kernel, cube[:, 0])
    error = math.hypot(found.stderr, counted.stderr / counted.value)
    assert found.value == pytest.approx(math.log(counted.value), abs=4 * error)


def test_resampling_leaves_the_estimate_unbiased():
    """With no tilt at all the weights spread, so that the particles are often resampled."""
    root, zeros = np.linalg.cholesky(ol.gp.equicorrelated(60, 0.5)), np.zeros(60)
    tilt = tilting._Tilt(zeros, root, zeros, zeros, 0.0)
    ratios = 61 * np.exp(tilting._run(tilt, 4000, 4, np.random.default_rng(0)))  # P = 1 / (m + 1)
    assert ratios.mean() == pytest.approx(1, abs=4 * stats.sem(ratios))


def test_equal_opposite_and_silent_rows_change_nothing():
    rows = np.array([[1, 0], [0.5, 0.75**0.5], [2, 0], [-1, 0], [0, 0]])
    found = tilted(rows @ rows.T, "11100")
    assert found.value == pytest.approx(math.log(1 / 3), abs=4 * found.stderr)
    assert tilted(np.zeros((2, 2)), "00").value == 0


def test_conflicting_labels_get_the_noise_that_ep_chose():
    kernel, y = np.ones((9, 9)), np.arange(9) > 0
    blur = math.sqrt(evidence(kernel, y).noise)
    exact = quad(lambda f: stats.norm.pdf(f) * ndtr(f / blur) ** 8 * ndtr(-f / blur), -9, 9)[0]
    found = tilted(kernel, y)
    assert "1 label in conflict" in found.method
    assert found.value == pytest.approx(math.log(exact / len(NOISE_LEVELS)), abs=4 * found.stderr)


def test_probit_halves_the_correlation_of_unit_outputs():
    found = tilted(np.ones((30, 30)), np.ones(30), likelihood="probit")
    assert found.value == pytest.approx(-math.log(31), abs=4 * found.stderr)


def test_repeats_that_disagree_are_reported(monkeypatch):
    starved = partial(tilting.log_orthant, particles=1)
    monkeypatch.setattr("occamlab.gp.evidence.log_orthant", starved)
    x = np.random.default_rng(0).normal(size=(200, 20))
    assert "repeats carry the estimate" in tilted(x @ x.T, x[:, 0] > 0).warning


def test_the_seed_fixes_the_result():
    first, again, other = (tilted(ol.gp.equicorrelated(9, 0.7), "1" * 9, seed=s) for s in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(("options", "cause"), [({"flip": 0.1}, "flip"), ({"seed": -1}, "seed")])
def test_bad_options_are_refused(options, cause):
    with pytest.raises(ol.InputError, match=cause):
        tilted(np.eye(2), "01", **options)
