from itertools import combinations, product

import numpy as np
import pytest

from occamlab import Estimate, FunctionCounts, InputError
from occamlab.complexity import distribution, lz
from occamlab.complexity.bias import Distribution
from occamlab.counts.space import as_labels
from occamlab.occam import extrapolate, neighbors

TARGET = as_labels("01101110")
FUNCTIONS = np.array(list(product((0, 1), repeat=8)), np.uint8)
WRONG = FUNCTIONS != TARGET


def prior(complexity, probability, draws=1e6):
    probability = np.array(probability)
    stderr = np.sqrt(probability / draws)
    return Distribution(np.array(complexity, float), probability, stderr, Estimate(0, None, ""))


@pytest.mark.parametrize("replacement", [False, True])
def test_the_likelihood_is_the_share_of_training_sets_fitted(replacement):
    sets = list(product(range(8), repeat=3) if replacement else combinations(range(8), 3))
    fitted = (~WRONG[:, sets].any(axis=2)).mean(axis=1)
    near = neighbors(TARGET, top=3)
    expected = [np.sort(fitted[lz(FUNCTIONS) == k])[-3:].sum() / 3 for k in near.complexity]
    assert near.complexity.tolist() == np.unique(lz(FUNCTIONS)).tolist()
    np.testing.assert_allclose(near.likelihood(3, replacement=replacement), expected)


def test_the_posterior_is_exact_where_decoupling_is():
    """With every function kept and equal mass on equal classes, only the class sizes remain."""
    complexity = lz(FUNCTIONS)
    levels, where = np.unique(complexity, return_inverse=True)
    weights = 2.0**-complexity
    fits = ~WRONG[:, list(combinations(range(8), 4))].any(axis=2)
    expected = np.bincount(where, weights * fits.mean(axis=1))
    per_function = prior(levels, 2.0**-levels, draws=1e12)
    found = neighbors(TARGET, top=256).posterior(per_function, 4)
    np.testing.assert_allclose(found, expected / expected.sum())


@pytest.mark.slow
def test_the_search_finds_all_that_three_flips_of_128_can():
    target = np.isin(np.arange(128), [3, 17, 40, 41, 90, 101, 126]).astype(np.uint8)
    flips = np.array(list(combinations(range(130), 3)))  # 128 and 129 flip nothing
    masks = np.zeros((len(flips) + 1, 130), np.uint8)
    masks[np.arange(len(flips))[:, None], flips] = 1
    complexity, errors = lz(masks[:, :128] ^ target), masks[:, :128].sum(axis=1)
    near = neighbors(target, top=1)
    least = dict(zip(near.complexity, near.errors[:, 0], strict=True))
    assert all(least[k] == errors[complexity == k].min() for k in np.unique(complexity))
    assert least[7] == 7


def test_extrapolation_continues_the_reliable_tail():
    known = np.array([30, 36, 39, 42, 48, 51, 54, 57])
    probability = np.append(1e-6, 2.0 ** (known[1:] / 2 - 33))  # the first was drawn once
    found = extrapolate(prior(known, probability), [3, 30, 45, 57, 60])
    np.testing.assert_allclose(np.log2(found[:4]), np.array([3, 30, 45, 57]) / 2 - 33)
    assert found[4] == 0
    assert extrapolate(prior([6, 9], [0.7, 0.3]), [3]) == pytest.approx(0.7)


def test_mistakes_are_named():
    near = neighbors(TARGET)
    with pytest.raises(InputError, match="limit of 8"):
        near.likelihood(9)
    with pytest.raises(InputError, match=r"complexity\.distribution"):
        near.posterior(FunctionCounts.from_labels(FUNCTIONS), 4)
    with pytest.raises(InputError, match="not over functions of 8"):
        near.posterior(distribution(FunctionCounts.from_labels(FUNCTIONS[:, :7])), 4)
    with pytest.raises(InputError, match="no function found can fit"):
        near.posterior(prior([3], [1.0]), 8)
    with pytest.raises(InputError, match="Draw more"):
        extrapolate(prior([3, 6], [0.5, 0.5], draws=2), [3])
