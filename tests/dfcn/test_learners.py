from collections import Counter
from itertools import combinations, pairwise, product

import numpy as np
import pytest
from scipy import stats

from occamlab import InputError, dfcn
from occamlab.counts.boolean.targets import entropy, parity
from tests.statistics import SIGNIFICANCE

SETTINGS = {"train_indices": [0, 1], "width": 2, "kappa": 1, "weight_decay": 0, "steps": 10}


def wrong(theta, beta, target):
    """Which inputs the ReLU network with these weights gets wrong."""
    w1 = theta[:, :-1]
    x = (np.arange(len(target))[:, None] >> np.arange(w1.shape[1])[::-1]) & 1
    hidden = np.maximum(x @ w1.T + 1 - (w1 == 1).sum(1), 0)
    return (beta * hidden @ theta[:, -1] + (1 - beta) / 2 > 0) != target


def neighbours(theta):
    for (unit, column), old in np.ndenumerate(theta):
        for value in {0, 1, -1 if column < theta.shape[1] - 1 else 0} - {old}:
            other = theta.copy()
            other[unit, column] = value
            yield other


def best_moves(theta, beta, target, batch, *, lightest):
    options = list(neighbours(theta))
    costs = [
        (wrong(other, beta, target)[batch].sum(), lightest * np.count_nonzero(other))
        for other in options
    ]
    least = min(costs)
    return [other.tobytes() for other, cost in zip(options, costs, strict=True) if cost == least]


def parity_accuracies(k, size, weight_decay):
    rng = np.random.default_rng(size)
    settings = {"width": 128, "kappa": 1000, "weight_decay": weight_decay, "steps": 500_000}
    fits = [
        dfcn.metropolis(parity(7, k), train_indices=rng.permutation(128)[:size], seed=s, **settings)
        for s in range(16)
    ]
    assert np.mean([fit.train_accuracy for fit in fits]) > 0.97
    return np.array([fit.test_accuracy for fit in fits])


def assert_near(values, reference):
    """The reference is the mean of six runs of another implementation, to two places."""
    error = values.std(ddof=1) * np.sqrt(1 / len(values) + 1 / 6)
    assert abs(values.mean() - reference) < 3.5 * error + 0.005


@pytest.mark.slow
@pytest.mark.parametrize(
    ("k", "size", "references"), [(3, 64, (0.71, 0.68, 0.94)), (4, 96, (0.76, 0.77, 0.97))]
)
def test_weight_decay_helps_parity_at_one_nat_and_not_at_a_hundredth(k, size, references):
    none, slight, strong = (parity_accuracies(k, size, decay) for decay in (0, 0.01, 1))
    for values, reference in zip((none, slight, strong), references, strict=True):
        assert_near(values, reference)
    for weaker in (none, slight):
        assert stats.ttest_1samp(strong - weaker, 0.05, alternative="greater").pvalue < 0.01


@pytest.mark.slow
def test_seven_parity_gets_worse_with_more_data():
    few, many = (parity_accuracies(7, size, 0) for size in (32, 96))
    assert_near(few, 0.42)
    assert_near(many, 0.12)
    assert many.max() < few.min()


@pytest.mark.parametrize("beta", [1, -1])
def test_a_cold_chain_never_adds_an_error_and_its_trace_is_true(beta):
    target, order = entropy(8, 100), np.random.default_rng(0).permutation(256)
    train, test = order[:150], order[150:]
    fit = dfcn.metropolis(
        target,
        train_indices=train,
        width=200,
        kappa=1e9,
        weight_decay=0.2,
        steps=1_000_000,
        beta=beta,
        record_at=range(0, 200_000, 500),
    )
    trace = fit.trace
    assert (np.diff(trace.train_accuracy) >= 0).all()
    assert trace.train_accuracy[0] < 0.7
    assert (trace.steps[-1], fit.train_accuracy) == (1_000_000, 1)
    assert fit.test_accuracy == (fit.network.table == target)[test].mean()
    for index in (0, 3, 100, -1):
        network = trace.network(index)
        assert (network.norm, network.beta) == (trace.norm[index], beta)
        assert trace.train_accuracy[index] == (network.table == target)[train].mean()
        assert trace.test_accuracy[index] == (network.table == target)[test].mean()


def test_every_recorded_network_computes_the_function_of_its_weights():
    target = np.array([0, 1, 1, 0])
    options = SETTINGS | {"steps": 600, "flip_beta": True, "record_at": range(600)}
    trace = dfcn.metropolis(target, **options).trace
    _, thetas, betas = trace._records
    assert (thetas == (0, 0, 1)).all(2).any()  # a connected row of zeros, which always fires
    for index, (theta, beta) in enumerate(zip(thetas, betas, strict=True)):
        assert ((trace.network(index).table != target) == wrong(theta, beta, target)).all()


@pytest.mark.parametrize(("beta", "probability"), [(1, 0), (-1, 0), (1, 1)])
def test_greedy_takes_a_best_neighbour_at_every_step(beta, probability):
    target, train = entropy(7, 40), np.random.default_rng(1).permutation(128)[:100]
    options = {"beta": beta, "decay_probability": probability, "record_at": range(60)}
    trace = dfcn.greedy(target, train_indices=train, width=8, steps=60, **options).trace
    for before, after in pairwise(trace._records.theta):
        assert after.tobytes() in best_moves(before, beta, target, train, lightest=probability)


def test_greedy_breaks_ties_and_draws_batches_with_the_stated_probabilities():
    target, train, probability = np.array([0, 1, 1, 0]), [0, 1, 2, 3], 0.3
    options = {"decay_probability": probability, "batch_size": 2, "record_at": range(20_000)}
    trace = dfcn.greedy(target, train_indices=train, width=1, steps=20_000, **options).trace
    moves = Counter(pairwise(theta.tobytes() for theta in trace._records.theta))
    visits = Counter(theta.tobytes() for theta in trace._records.theta[:-1])
    expected, batches = Counter(), list(map(list, combinations(train, 2)))
    for start, batch, lightest in product(visits, batches, (True, False)):
        theta = np.frombuffer(start, np.int8).reshape(1, 3)
        ends = best_moves(theta, 1, target, batch, lightest=lightest)
        share = (probability if lightest else 1 - probability) / len(batches) / len(ends)
        for end in ends:
            expected[start, end] += visits[start] * share
    assert moves.keys() <= expected.keys()
    test = stats.chisquare([moves[k] for k in expected], [*expected.values()], len(visits) - 1)
    assert test.pvalue > SIGNIFICANCE


def test_the_oracle_is_the_lightest_network_that_fits():
    rows = np.array([(*row, 1) for row in product((-1, 0, 1), repeat=3) if any(row)])
    zeros, lightest = np.zeros(8), {}
    for count, beta in product(range(4), (1, -1)):  # enough for six inputs, with either sign
        for chosen in combinations(range(len(rows)), count):
            theta = rows[list(chosen)]
            table, literals = tuple(wrong(theta, beta, zeros)), np.count_nonzero(theta[:, :3])
            lightest[table] = min(literals, lightest.get(table, literals))
    tables, costs, rng = (
        np.array([*lightest]),
        np.array([*lightest.values()]),
        np.random.default_rng(0),
    )
    for _ in range(40):
        target, order = rng.integers(2, size=8), rng.permutation(8)
        train, test = order[:5], order[5:]
        fit = dfcn.oracle(target, train_indices=train)
        assert fit.train_accuracy == 1
        assert np.count_nonzero(fit.network.w1) == costs[(tables == target)[:, train].all(1)].min()
        assert fit.test_accuracy == (fit.network.table == target)[test].mean()
        target[test] ^= 1
        assert dfcn.oracle(target, train_indices=train).network.formula == fit.network.formula


def test_unknown_inputs_are_not_tested_and_an_empty_set_has_no_accuracy():
    assert dfcn.oracle("0--0 1--1", train_indices=[0, 3, 7]).test_accuracy in (0, 1)
    assert np.isnan(dfcn.metropolis("01--", **SETTINGS).test_accuracy)
    untrained = dfcn.metropolis("0110", **SETTINGS | {"train_indices": [], "flip_beta": True})
    assert np.isnan(untrained.train_accuracy)
    assert dfcn.metropolis("0110", **SETTINGS | {"steps": 0}).trace.steps.tolist() == [0]


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("011", {}, "power of two"),
        ("01x0", {}, "position 2"),
        ("01" * 2**14, {}, "limit of n=14"),
        ("0-10", {}, "holds 1, where the target has no value"),
        ("0110", {"train_indices": [0, 4]}, "0 to 3, not 4"),
        ("0110", {"train_indices": [-1]}, "not -1"),
        ("0110", {"train_indices": [0.5]}, "not 0.5"),
        ("0110", {"train_indices": [2, 1, 2]}, "2 more than once"),
        ("0110", {"train_indices": [True, False]}, "not a mask"),
        ("0110", {"train_indices": 2}, "must be a list"),
        ("0110", {"width": 0}, "width must be at least 1"),
        ("0110", {"kappa": float("inf")}, "kappa must be a finite"),
        ("0110", {"weight_decay": -1}, "weight_decay must be at least 0"),
        ("0110", {"steps": -1}, "steps must be at least 0"),
        ("0110", {"beta": 0}, "beta must be 1 or -1"),
        ("0110", {"flip_beta": "no"}, "True or False"),
        ("0110", {"record_at": [11]}, "0 to 10, not 11"),
        ("0110", {"width": 2**16, "steps": 10**4, "record_at": range(10**4)}, "GiB"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_arguments_are_refused(target, options, message):
    with pytest.raises(InputError, match=message):
        dfcn.metropolis(target, **SETTINGS | options)


@pytest.mark.parametrize("option", [{"decay_probability": 1.5}, {"batch_size": 3}])
def test_greedy_refuses_what_cannot_be(option):
    with pytest.raises(InputError, match=next(iter(option))):
        dfcn.greedy("0110", train_indices=[0, 1], width=2, steps=1, **option)
