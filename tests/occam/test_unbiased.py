import math
from itertools import product

import numpy as np
import pytest

from occamlab import InputError
from occamlab.complexity import lz
from occamlab.counts.space import as_labels
from occamlab.occam import class_sizes, unbiased_learner

TARGET, TRAIN = "0100111100011011", [0, 2, 3, 5, 8, 9, 11, 14, 15]


@pytest.fixture(scope="module")
def everything():
    functions = np.array(list(product((0, 1), repeat=16)), np.uint8)
    return functions, lz(functions)


def test_enumerated_class_sizes_are_exact(everything):
    found = class_sizes(16)
    levels, sizes = np.unique(everything[1], return_counts=True)
    assert (found.complexity.tolist(), found.size.tolist()) == (levels.tolist(), sizes.tolist())
    assert found.method == "enumerated"
    assert not found.stderr.any()


@pytest.mark.slow
def test_sampled_class_sizes_are_unbiased_and_their_errors_honest():
    exact = class_sizes(18)
    runs = [class_sizes(18, limit=1, particles=30, seed=seed) for seed in range(30)]
    common = exact.size > 1000
    picks = [np.isin(run.complexity, exact.complexity[common]) for run in runs]
    sizes = np.array([run.size[pick] for run, pick in zip(runs, picks, strict=True)])
    errors = np.array([run.stderr[pick] for run, pick in zip(runs, picks, strict=True)])
    spread = sizes.std(axis=0, ddof=1)
    assert (np.abs(sizes.mean(axis=0) - exact.size[common]) < 4 * spread / math.sqrt(30)).all()
    np.testing.assert_allclose(np.sqrt((errors**2).mean(axis=0)), spread, rtol=0.5)


@pytest.mark.slow
def test_class_sizes_of_128_inputs_reach_from_the_constants_to_random_strings():
    found = class_sizes(128, particles=100)
    assert (found.complexity[0], found.size[0]) == (7, 2)
    share = found.size / 2.0**128
    assert share.sum() == pytest.approx(1, abs=0.01)
    drawn = lz(np.random.default_rng(0).integers(2, size=(20_000, 128)))
    # K has a deviation of 6.5, and about 800 independent prefixes stand behind the mean.
    assert share @ found.complexity / share.sum() == pytest.approx(drawn.mean(), abs=1)


def test_the_exact_learner_is_the_definition(everything):
    functions, complexity = everything
    wrong, m = functions != as_labels(TARGET), len(TRAIN)
    train, test = wrong[:, TRAIN].mean(axis=1), np.delete(wrong, TRAIN, axis=1).mean(axis=1)
    learner = unbiased_learner(TARGET, train_indices=TRAIN, delta=0.05)
    assert learner.cap.tolist() == np.unique(complexity).tolist()
    for row, cap in enumerate(learner.cap):
        allowed = complexity <= cap
        best = allowed & (train == train[allowed].min())
        expected = [train[best][0], test[best].mean(), test[best].std(), np.nan, np.nan]
        if train[best][0] == 0:
            expected[3] = 1 - (0.05 / allowed.sum()) ** (1 / m)
            expected[4] = 1 - (best.sum() / allowed.sum() * 0.05 / (2 * m)) ** (1 / (m - 1))
        names = "train_error", "test_error", "deviation", "pac_bound", "pac_bayes_bound"
        np.testing.assert_allclose([getattr(learner, name)[row] for name in names], expected)
    assert learner.train_error[0] > 0
    assert set(learner.method) == {"enumerated"}


@pytest.mark.parametrize(("limit", "method"), [(2**12, "enumerated"), (1, "sampled")])
def test_search_and_sampling_agree_with_enumeration(limit, method):
    target, train = TARGET + "0010", [*TRAIN[1:], 17]
    exact = unbiased_learner(target, train_indices=train)
    found = unbiased_learner(target, train_indices=train, limit=limit, particles=100)
    assert found.cap.tolist() == exact.cap.tolist()
    assert found.train_error.tolist() == exact.train_error.tolist()
    fits = exact.train_error == 0
    assert found.method.tolist() == np.where(fits, method, "searched").tolist()
    assert np.isnan(found.stderr[~fits]).all()
    gaps = np.abs(found.test_error - exact.test_error)[fits]
    assert (gaps <= 5.4 * found.stderr[fits] + 1e-12).all()  # Student's 0.1%, 7 degrees of freedom
    np.testing.assert_allclose(found.pac_bound, exact.pac_bound, atol=0.01)
    np.testing.assert_allclose(found.pac_bayes_bound, exact.pac_bayes_bound, atol=0.01)


def test_without_a_cap_128_inputs_are_guessed_by_a_fair_coin():
    train = np.random.default_rng(0).permutation(128)[:110]
    learner = unbiased_learner("1001" * 32, train_indices=train, particles=20)
    assert learner.test_error[-1] == 0.5
    assert learner.deviation[-1] == pytest.approx(0.5 / math.sqrt(18))
    assert learner.train_error[learner.cap >= lz("1001" * 32)].max() == 0
    assert learner.pac_bayes_bound[-1] == pytest.approx(
        1 - (2.0**-110 * 0.01 / 220) ** (1 / 109), abs=1e-3
    )


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("0120", {}, "only 0 and 1"),
        (["0110"], {}, "one function"),
        ("01" * 200, {}, "limit of 256"),
        ("0110", {"train_indices": [0, 1, 2, 3]}, "left to test"),
        ("0110", {"train_indices": [1, 1]}, "more than once"),
        ("0110", {"train_indices": [1, 4]}, "from 0 to 3"),
        ("0110", {"train_indices": [True, False]}, "not a mask"),
        ("0110", {"delta": 1}, "delta"),
        ("0110", {"particles": 0}, "particles"),
    ],
)
def test_mistakes_are_named(target, options, message):
    with pytest.raises(InputError, match=message):
        unbiased_learner(target, **{"train_indices": [0, 1], **options})
