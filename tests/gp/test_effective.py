import math
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from scipy import stats

from occamlab import InputError, gp
from tests.statistics import SIGNIFICANCE, same_law_pvalue

X = np.random.default_rng(0).normal(size=(6, 8)) + 0.7
KERNEL = X @ X.T / 8


@pytest.fixture(scope="module")
def prior():
    return gp.prior(KERNEL).count(200_000, seed=1)


@pytest.mark.parametrize("kappa", [math.inf, 1.5])
def test_a_bayesian_learner_has_its_own_prior(prior, kappa):
    counts = gp.effective_prior(KERNEL, 20_000, likelihood="error", kappa=kappa)
    assert same_law_pvalue(counts, prior) > SIGNIFICANCE


def test_regression_on_the_labels_does_not(prior):
    assert same_law_pvalue(gp.effective_prior(KERNEL, 20_000), prior) < 1e-12


def test_a_learner_that_ignores_its_data_has_its_prior_at_kappa_zero(prior):
    counts = gp.effective_prior(KERNEL, 20_000, noise_variance=1e9, kappa=0)
    assert same_law_pvalue(counts, prior) > SIGNIFICANCE


def test_appending_follows_the_chain_rule():
    scale, noise, samples = 0.7, 0.3, 40_000
    kernel, expected = scale * KERNEL[:4, :4], {}
    for bits in product((0, 1), repeat=4):
        y, chance = 2.0 * np.array(bits) - 1, 0.5
        for k in range(1, 4):
            gain = np.linalg.solve(kernel[:k, :k] + noise * np.eye(k), kernel[:k, k])
            deviation = np.sqrt(kernel[k, k] - gain @ kernel[:k, k])
            chance *= stats.norm.cdf(y[k] * (gain @ y[:k]) / deviation)
        expected["".join(map(str, bits))] = chance * samples
    counts = gp.effective_prior(KERNEL[:4, :4], samples, noise_variance=noise, prior_variance=scale)
    drawn = dict(counts.most_common())
    observed = [drawn.get(f, 0) for f in expected]
    assert stats.chisquare(observed, list(expected.values())).pvalue > SIGNIFICANCE


def test_redrawing_without_noise_is_appending():
    appended = gp.effective_prior(KERNEL, 20_000, seed=1)
    assert same_law_pvalue(gp.effective_prior(KERNEL, 20_000, kappa=50), appended) > SIGNIFICANCE


def test_equal_inputs_get_equal_labels():
    rows = [0, 1, 0, 2]
    counts = gp.effective_prior(KERNEL[np.ix_(rows, rows)], 2000)
    assert all(f[0] == f[2] for f, _ in counts.most_common())


def test_one_seed_gives_one_result():
    with ThreadPoolExecutor(2) as pool:
        pooled = gp.effective_prior(KERNEL, 9000, kappa=2, executor=pool)
    assert pooled == gp.effective_prior(KERNEL, 9000, kappa=2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"likelihood": "probit"}, "one of gaussian, error"),
        ({"likelihood": "error", "noise_variance": 1}, "Use kappa"),
        ({"likelihood": "error", "kernel": np.eye(11)}, "limit of 10"),
        ({"kappa": -1}, "kappa must be at least 0"),
        ({"prior_variance": 0}, "above 0"),
    ],
)
def test_mistakes_name_their_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        gp.effective_prior(**{"kernel": KERNEL, "samples": 10, **options})
