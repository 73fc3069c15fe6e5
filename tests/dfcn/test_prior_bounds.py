import math
from functools import cache
from itertools import combinations, product

import numpy as np
import pytest

import occamlab as ol
from occamlab.counts.boolean.truth_tables import spell_table
from occamlab.dfcn import Formula, best_width, bounds, exact_prior, probability, targets

SIZES = [(n, w) for n in (1, 2, 3, 4) for w in sorted({1, 3, 2 ** (n - 1), 2**n, 2 ** (n + 2)})]
BETAS = (None, 1, -1)


def log(p):
    return math.log(p.numerator) - math.log(p.denominator) if p else -math.inf


@cache
def log_prior(n, width, beta):
    """Indexed by the truth table, read in binary."""
    return np.array([log(p) for p in exact_prior(n, width, beta=beta).values()])


def holds(bound, log_p):
    return np.all((bound.log_lower - 1e-9 <= log_p) & (log_p <= bound.log_upper + 1e-9))


def number(table):
    return int(spell_table(table), 2)


def literal_sets(n):
    """The values of k literals on every input, for every choice of them."""
    inputs = np.asarray(ol.data.hypercube(n)).astype(int)
    for k in range(1, n + 1):
        for chosen, negated in product(combinations(range(n), k), product((0, 1), repeat=k)):
            yield k, inputs[:, chosen] ^ negated


def one_of_each_shape(n):
    """The first function in each class under swapping and negating variables."""
    first = np.arange(2**2**n)
    bits = 1 << np.arange(2**n)
    cubes = (first[:, None] & bits > 0).reshape(-1, *(2,) * n)
    moved = [np.flip(cubes, 1), np.swapaxes(cubes, 1, n), np.moveaxis(cubes, 1, n)]
    images = [image.reshape(len(first), -1) @ bits for image in moved]
    while ((lower := np.min([first, *(first[i] for i in images)], axis=0)) < first).any():
        first = lower
    return np.unique(first)


@pytest.mark.parametrize(
    ("n", "width"), [pytest.param(n, w, marks=[pytest.mark.slow] * (n == 4)) for n, w in SIZES]
)
def test_class_bounds_hold_for_every_member(n, width):
    ones = np.bitwise_count(np.arange(2**2**n))
    assert holds(bounds.constant(n, width), log_prior(n, width, None)[[0, -1]])
    for beta in BETAS:
        prior = log_prior(n, width, beta)
        for t in range(2**n + 1):
            assert holds(bounds.entropy(n, t, width, beta=beta), prior[ones == t])
        for k, values in literal_sets(n):
            assert holds(bounds.parity(n, k, width), prior[number(values.sum(1) % 2)])
            assert holds(bounds.disjunction(n, k, width, beta=beta), prior[number(values.any(1))])


@pytest.mark.parametrize("n", [1, 2, 3, pytest.param(4, marks=pytest.mark.slow)])
def test_formula_bounds_hold_for_every_function_up_to_symmetry(n):
    examples = one_of_each_shape(n)
    assert len(examples) == {1: 3, 2: 6, 3: 22, 4: 402}[n]
    for f, sign in product(examples, (1, -1)):
        formula = ol.complexity.dnf(f"{f:0{2**n}b}", beta=sign)
        for width, beta in product((2 ** (n - 1), 2 ** (n + 2)), (None, sign)):
            lowers = []
            for method in ("inclusion-exclusion", "union", "copies"):
                bound = bounds.formula(formula, width, beta=beta, method=method)
                assert holds(bound, log_prior(n, width, beta)[f])
                lowers.append(bound.log_lower)
            assert lowers[0] >= max(lowers) - 1e-9
            assert math.isfinite(lowers[0]) or width < len(formula.clauses)


def test_bounds_have_their_stated_values():
    p, close = 15 / 81, lambda *values: pytest.approx(np.log(values))
    assert bounds.entropy(4, 1, 8, beta=-1) == close(3**-16 * (1 - p) ** 4, (1 - p) ** 8)
    assert bounds.entropy(4, 11, 8, beta=1)[1:] == close((1 - 4 / 9 + 1 / 81) ** 8)
    assert bounds.entropy(4, 16, 32, beta=1) == close(1 - 16 * (1 - p) ** 32, 1 - (1 - p) ** 32)
    assert bounds.parity(4, 2, 8) == close(3**-8 * 2 * (2 / 9) ** 6, (19 / 81) ** 8)
    assert bounds.disjunction(4, 2, 8, beta=1) == close(3**-8 * (46 / 81) ** 6, (46 / 81) ** 8)
    xor = Formula(4, ("10--", "01--"))
    union = (19 / 81) ** 64 * (1 - 2 * (18 / 19) ** 64)
    assert bounds.formula(xor, 64, beta=1, method="union") == close(union, (19 / 81) ** 64)
    assert bounds.formula(xor, 8, beta=1, method="copies") == pytest.approx(bounds.parity(4, 2, 8))


def test_one_clause_is_bounded_exactly():
    formula = Formula(5, ("1-0--",))
    exact = log(probability(formula.table, 200, beta=1))
    assert exact - 1e-3 < bounds.formula(formula, 200, beta=1).log_lower <= exact


@pytest.mark.parametrize(("n", "k"), [(5, 1), (6, 2), (7, 3), (7, 7), (9, 6)])
def test_parity_bounds_hold_for_more_variables(n, k):
    assert holds(bounds.parity(n, k, 2**n), log(probability(targets.parity(n, k), 2**n)))


def test_large_networks_keep_their_precision():
    n, width = 100, 2**99
    assert bounds.constant(n, width) == pytest.approx([-math.log(2)] * 2)
    assert bounds.entropy(n, 1, width) == pytest.approx([-0.5 * (4 / 3) ** n] * 2, rel=1e-6)
    leading = -width * (3 * math.log(1.5) + math.log(2))
    assert bounds.parity(n, 3, width) == pytest.approx([leading] * 2)


@pytest.mark.parametrize("n", [10, 20, 60])
def test_the_best_width_solves_its_equation(n):
    missed = math.exp(-best_width(n) * (2**n - 1) / 3**n)
    assert 2**n * missed == pytest.approx(n * math.log(2), rel=0.01)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: bounds.entropy(3, 9, 4), "t is 9"),
        (lambda: bounds.parity(3, 4, 4), "k is 4"),
        (lambda: bounds.disjunction(3, 2, 4, beta=2), "beta"),
        (lambda: bounds.formula("0110", 4), "Give a Formula"),
        (lambda: bounds.formula(Formula(2, ("1-",)), 4, method="tight"), "method"),
        (lambda: best_width(0), "at least 1"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(ol.InputError, match=cause):
        call()
