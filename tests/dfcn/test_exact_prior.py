import json
import math
from collections import Counter
from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from occamlab import InputError
from occamlab.counts.boolean.truth_tables import spell_table
from occamlab.dfcn import DFCN, exact_prior, probability, targets

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "dfcn_prior.json").read_text())
SIGNS = {"p": None, "p_given_beta_plus": 1}


def row_tables(n):
    """The truth table of each row of weights, as a number."""
    return [int(spell_table(DFCN([row]).table), 2) for row in product((-1, 0, 1), repeat=n)]


def by_adding_rows(table, width, rows):
    """P(f | beta = +1), by following the union of the rows drawn so far."""
    target, ways = int(spell_table(table), 2), Counter({0: 1})
    allowed = [row for row in rows if row & ~target == 0]
    for _ in range(width - 1):
        before, ways = ways, Counter()
        for (union, count), row in product(before.items(), allowed):
            ways[union | row] += count
    hits = sum(count for union, count in ways.items() for row in allowed if union | row == target)
    return Fraction(hits, len(rows) ** width)


@pytest.mark.parametrize("case", REFERENCE["full"], ids=lambda c: f"{c['n']}-{c['width']}")
@pytest.mark.parametrize("key", SIGNS)
def test_every_small_function_matches_the_reference(case, key):
    expected = {table: Fraction(p) for table, p in case[key].items()}
    assert exact_prior(case["n"], case["width"], beta=SIGNS[key]) == expected
    assert {f: probability(f, case["width"], beta=SIGNS[key]) for f in expected} == expected


@pytest.mark.parametrize("case", REFERENCE["n4"], ids=lambda case: case["width"])
def test_four_variables_match_the_reference(case):
    for key, beta in SIGNS.items():
        prior = exact_prior(4, case["width"], beta=beta)
        for function in case["functions"]:
            table, expected = function["table"], Fraction(function[key])
            assert prior[table] == probability(table, case["width"], beta=beta) == expected
    functions_with = Counter(exact_prior(4, case["width"]).values())
    assert sum(p * count for p, count in functions_with.items()) == 1
    assert len(functions_with) == case["distinct_probabilities"]
    p, count = np.array(list(functions_with.items()), float).T
    assert count[p < 1e-8].sum() == case["functions_below_1e_8"]
    assert -count @ (p * np.log2(p)) == pytest.approx(case["entropy_bits"], rel=1e-12)
    unseen = count @ np.exp(case["unseen"]["draws"] * np.log1p(-p))
    assert unseen == pytest.approx(case["unseen"]["mean"], rel=1e-9)


@pytest.mark.parametrize(("n", "width"), [(1, 3), (2, 1), (2, 3), (3, 2)])
@pytest.mark.parametrize("beta", [1, -1])
def test_the_prior_counts_the_networks(n, width, beta):
    layers = np.reshape(list(product((-1, 0, 1), repeat=n * width)), (-1, width, n))
    found = Counter(spell_table(DFCN(w1, beta=beta).table) for w1 in layers)
    prior = exact_prior(n, width, beta=beta)
    assert {table: p * len(layers) for table, p in prior.items() if p} == found


def test_five_variables_agree_with_adding_rows():
    rng, rows = np.random.default_rng(0), row_tables(5)
    layers = [rng.choice([-1, 0, 0, 1], (3, 5)) for _ in range(8)]
    for table in [np.ones(32, int), *(DFCN(w1).table for w1 in layers)]:
        assert probability(table, 3, beta=1) == by_adding_rows(table, 3, rows) > 0


def test_six_variables_agree_with_adding_rows():
    rng, rows = np.random.default_rng(0), row_tables(6)
    for _ in range(8):
        table = DFCN(rng.permuted(np.tile([1, -1, 1, 0, 0, 0], (3, 1)), axis=1)).table
        assert probability(table, 3, beta=1) == by_adding_rows(table, 3, rows) > 0


def test_a_random_function_of_six_variables_has_the_cubes_symmetries():
    table = targets.entropy(6, 32).reshape((2,) * 6)
    moved = np.flip(table.transpose(3, 0, 5, 1, 4, 2), (0, 3))
    assert probability(table.ravel(), 32) == probability(1 - moved.ravel(), 32) > 0


@pytest.mark.parametrize("n", [5, 7, 10])
def test_parity_needs_each_of_its_clauses(n):
    width, parity = 2 ** (n - 1), targets.parity(n)
    assert probability(parity, width) == Fraction(math.factorial(width), 3 ** (n * width))
    assert probability(parity, width - 1) == 0


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: probability("011", 2), "power of two"),
        (lambda: probability("01-1", 2), "position 2"),
        (lambda: probability("0110", 0), "width must be at least 1"),
        (lambda: probability("0110", 10**9), "past the limit"),
        (lambda: probability("0110", 2, beta=0), "beta must be"),
        (lambda: probability("0" * 2**11, 2), "n=10"),
        (lambda: probability("0" * 127 + "1", 64), "zeros form too large"),
        (lambda: exact_prior(5, 16), "past the limit of 4"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
