import json
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import comb, logsumexp, softmax

from occamlab import InputError, zipf

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/equicorrelated.json").read_text())


@pytest.mark.parametrize("crossover", [1, 1000])
@pytest.mark.parametrize("alpha", [0, 0.8, 1, 1 + 1e-12, 1.3])
def test_a_power_law_holds_the_mass_that_it_states(alpha, crossover):
    law = zipf.PowerLaw(alpha, 20, classes=3, crossover=crossover)
    for share in (0, 0.01, 0.5, 0.99, 1):
        end = law.log_mass_rank(share)
        bend = [min(math.log(crossover), end)]
        mass, _ = integrate.quad(lambda u: np.exp(law.log_probability(u) + u), 0, end, points=bend)
        assert mass == pytest.approx(share, abs=1e-8)
    slopes = -np.diff(law.log_probability([1, 2, 15, 16]))[::2]
    assert slopes == pytest.approx([alpha if crossover == 1 else 1, alpha])


def test_the_median_function_of_seven_variables():
    for alpha, probability in [(1, 6.1e-22), (1.1, 4.9e-5), (0.9, 1.5e-37)]:
        law = zipf.PowerLaw(alpha, 128)
        found = np.exp(law.log_probability(law.log_mass_rank(0.5)))
        assert found == pytest.approx(probability, rel=0.05, abs=0)


def test_ranks_too_large_for_a_float():
    last = 10**6 * math.log(2)
    assert last - zipf.PowerLaw(0.5, 10**6).log_mass_rank(0.5) == pytest.approx(math.log(4))
    assert zipf.PowerLaw(2, 10**6).log_mass_rank(0.5) == pytest.approx(math.log(2))


@pytest.mark.parametrize("m", [3, 13, 19])
def test_predictive_information_by_enumeration(m):
    for alpha, rate in [(0, 1), (0.6, 1), (1, 0.5), (1.0001, 0), (2, 0)]:
        entropy = stats.entropy(softmax(-alpha * np.log(np.arange(1, 2**m + 1))))
        expected = entropy - rate * m * math.log(2)
        assert zipf.predictive_information(alpha, m) == pytest.approx(expected, abs=1e-7)


def test_predictive_information_diverges_only_for_zipfs_law():
    growth = [
        zipf.predictive_information(alpha, 10**6) - zipf.predictive_information(alpha, 10**4)
        for alpha in (0.9, 1, 1.1)
    ]
    assert growth == pytest.approx([0, math.log(100), 0], abs=1e-3)


def test_equicorrelated_reference_values():
    settings = {(case["m"], case["rho"]) for case in REFERENCE["cases"]}
    found = {setting: zipf.equicorrelated(*setting).log_probability for setting in settings}
    for case in REFERENCE["cases"]:
        assert found[case["m"], case["rho"]][case["t"]] == pytest.approx(case["ln_p"], abs=1e-8)


@pytest.mark.parametrize("rho", [0, 1e-12, 0.02, 0.7, 0.999, 1 - 1e-6, 1 - 1e-12])
def test_equicorrelated_priors_sum_to_one_and_obey_sheppards_formula(rho):
    for m in (1, 7, 500):
        sizes = np.log(comb(m, np.arange(m + 1)))
        total = logsumexp(zipf.equicorrelated(m, rho).log_probability + sizes)
        assert total == pytest.approx(0, abs=1e-8)
    unequal = math.exp(zipf.equicorrelated(2, rho).log_probability[1])
    assert unequal == pytest.approx(math.acos(rho) / (2 * math.pi), rel=1e-8, abs=0)


@pytest.mark.parametrize(("m", "rho"), [(9, 0.3), (10, 0.8), (6, 0)])
def test_equicorrelated_ranks_by_enumeration(m, rho):
    stairs = zipf.equicorrelated(m, rho)
    every = stairs.log_probability[[f.bit_count() for f in range(2**m)]]
    ranks = (every >= stairs.log_probability[:, None]).sum(axis=1)
    assert np.exp(stairs.log_rank) == pytest.approx(ranks)


def test_the_structured_prior_matches_its_definition():
    x, decay, draws, rng = np.array([0.05, 0.2, 0.3, 0.8]), 0.4, 60_000, np.random.default_rng(0)
    k = np.arange(30)
    terms = rng.choice(k + 1, (draws, 1), p=softmax(-decay * k))
    sizes = rng.standard_normal((draws, 30)) * (k < terms)
    phases = rng.uniform(0, 2 * np.pi, (draws, 30))
    labels = [(sizes * np.cos(2 * np.pi * k * point + phases)).sum(axis=1) > 0 for point in x]
    plain = np.bincount([8, 4, 2, 1] @ np.array(labels))
    counts = dict(zipf.structured_prior(x, draws, decay=decay).most_common(16))
    assert stats.chi2_contingency([plain, [counts[f"{f:04b}"] for f in range(16)]]).pvalue > 1e-3


def test_structured_counts_follow_the_seed():
    a, b, c = (zipf.structured_prior([0, 0.3], 500, decay=1, seed=seed) for seed in (1, 1, 2))
    assert a.most_common(4) == b.most_common(4) != c.most_common(4)
    assert (a + c).total == 1000
    with ThreadPoolExecutor(2) as pool:
        assert zipf.structured_prior([0, 0.3], 500, decay=1, seed=1, executor=pool) == a


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: zipf.PowerLaw(-0.1, 10), "alpha"),
        (lambda: zipf.PowerLaw(1, 10, crossover=2000), "last rank"),
        (lambda: zipf.PowerLaw(1, 10).log_probability([1, 1000]), "logarithm of a rank"),
        (lambda: zipf.PowerLaw(1, 10).log_mass_rank(50), "share"),
        (lambda: zipf.predictive_information(1, 10, classes=1), "classes"),
        (lambda: zipf.equicorrelated(10, 1), "rho"),
        (lambda: zipf.equicorrelated(10**5, 0.5), "limit"),
        (lambda: zipf.structured_prior([[0.1]], 10, decay=1), "shape"),
        (lambda: zipf.structured_prior([0.1], 10, decay=0), "decay"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
