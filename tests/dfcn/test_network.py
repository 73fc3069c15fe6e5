import numpy as np
import pytest
import sympy
import torch

from occamlab import InputError
from occamlab.complexity import dnf
from occamlab.data import hypercube
from occamlab.dfcn import DFCN, Formula


@pytest.mark.parametrize("beta", [1, -1])
@pytest.mark.parametrize("n", [1, 2, 4])
def test_table_text_and_module_agree(n, beta):
    generator, x = np.random.default_rng(n), hypercube(n)
    variables, state = sympy.symbols(f"x1:{n + 1}"), torch.get_rng_state()
    for _ in range(20):
        w1, w2 = generator.integers(-1, 2, (3, n)), beta * generator.integers(2, size=3)
        network = DFCN(w1, w2, beta=beta)
        outputs = network.to_module()(torch.tensor(x))
        assert (outputs[:, 0] > 0).tolist() == network.table.tolist()
        read = sympy.lambdify(variables, sympy.sympify(str(network.formula)), "math")
        assert [bool(read(*row)) for row in x.astype(bool).tolist()] == network.table.tolist()
    assert torch.equal(state, torch.get_rng_state())


def test_every_function_of_three_variables_converts_each_way():
    for table in np.arange(256)[:, None] >> np.arange(8) & 1:
        assert np.array_equal(DFCN.from_table(table, width=4).table, table)
        found = dnf(table, measure="weights")
        network = DFCN.from_formula(found, width=6)
        assert (network.width, network.norm) == (6, found.cost)
        assert network.formula == Formula(3, found.clauses, found.beta)
        assert np.array_equal(network.table, table)


def test_a_network_keeps_its_own_weights():
    w1 = np.array([[1, -1]], np.int8)
    network = DFCN(w1, beta=-1)
    w1[:] = 0
    assert network.formula.text(names=["rain", "roof"]) == "~(rain & ~roof)"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: DFCN([[0.5, 1]]), "not 0.5"),
        (lambda: DFCN([1, 0]), r"shape \(width, n\)"),
        (lambda: DFCN([[1, 0]], [1], beta=-1), "With beta=-1, w2"),
        (lambda: DFCN([[1, 0]], [1, 1]), "to match w1"),
        (lambda: DFCN(np.ones((1, 21))), "limit of 20"),
        (lambda: DFCN.from_table("0110", width=1), "2 clauses, too many for width 1"),
        (lambda: DFCN.from_table("01-1"), "position 2 is '-'"),
        (lambda: DFCN.from_formula("0110"), "Give a Formula"),
        (lambda: Formula(3, ("1x0",)), "3 characters of 0, 1 and -"),
        (lambda: Formula(2, ("--",)), "at least one literal"),
        (lambda: Formula(2, ("1-",)).text(names=["a"]), "each of the 2 variables"),
    ],
)
def test_mistakes_name_their_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
