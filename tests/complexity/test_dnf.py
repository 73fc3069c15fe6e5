import json
import math
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import Bounds, LinearConstraint, milp

from occamlab import FunctionCounts, InputError
from occamlab.complexity import dnf, dnf_costs, dnf_minimum

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/dnf.json").read_text())
MEASURES = ("literals", "weights", "clauses")
SIGNS = {"both": None, "beta_plus": 1, "beta_minus": -1}


def satisfied(clause, index):
    return all(c in ("-", bit) for c, bit in zip(clause, f"{index:0{len(clause)}b}", strict=True))


def price(clauses, measure):
    literals = sum(symbol != "-" for clause in clauses for symbol in clause)
    return {"literals": literals, "weights": literals + len(clauses), "clauses": 2 * len(clauses)}[
        measure
    ]


def assert_computes(found, table):
    for index, value in enumerate(table):
        output = any(satisfied(clause, index) for clause in found.clauses) == (found.beta > 0)
        assert value in ("-", str(int(output)))
    assert found.lower_bound <= found.cost == price(found.clauses, found.measure)


def random_tables(n, count, unknown, seed):
    shares = [(1 - unknown) / 2, (1 - unknown) / 2, unknown]
    symbols = np.random.default_rng(seed).choice(list("01-"), (count, 2**n), p=shares)
    return ["".join(row) for row in symbols]


@pytest.mark.parametrize("case", REFERENCE["functions"], ids=lambda case: case["name"])
def test_reference_costs(case):
    for sign, beta in SIGNS.items():
        for measure, expected in zip(MEASURES, case[sign], strict=True):
            found = dnf(case["table"], measure=measure, beta=beta)
            assert (found.cost, found.optimal) == (expected, True)
            assert beta in (None, found.beta)
            assert_computes(found, case["table"])


@pytest.mark.parametrize("n", [2, 3, pytest.param(4, marks=pytest.mark.slow)])
def test_histograms_over_all_functions(n):
    tables = np.arange(2**2**n)[:, None] >> np.arange(2**n) & 1
    for measure, expected in zip(MEASURES, REFERENCE["histograms"][str(n)], strict=True):
        found = dnf_costs(tables, measure=measure)
        assert found.optimal.all()
        assert np.bincount(found.cost).tolist() == expected


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.integers(1, 7).flatmap(lambda n: st.text("01-", min_size=2**n, max_size=2**n)),
    st.sampled_from(MEASURES),
    st.sampled_from([None, 1, -1]),
)
def test_every_formula_computes_its_table(table, measure, beta):
    assert_computes(dnf(table, measure=measure, beta=beta, time_limit=0), table)


@pytest.mark.slow
@pytest.mark.parametrize("unknown", [0, 0.5])
def test_costs_match_an_integer_program_over_all_implicants(unknown):
    clauses = np.array(["".join(symbols) for symbols in product("01-", repeat=7)][:-1])
    holds = np.array([[satisfied(clause, index) for clause in clauses] for index in range(128)])
    for table, measure in zip(random_tables(7, 12, unknown, 0), MEASURES * 4, strict=True):
        values = np.array(list(table))
        allowed = ~holds[values == "0"].any(axis=0)
        fit = milp(
            [price([clause], measure) for clause in clauses[allowed]],
            integrality=1,
            bounds=Bounds(0, 1),
            constraints=LinearConstraint(holds[values == "1"][:, allowed], lb=1),
            options={"mip_rel_gap": 0},
        )
        assert dnf(table, measure=measure, beta=1).cost == round(fit.fun)


def test_a_search_cut_short_brackets_the_minimum_and_highs_closes_the_gap(monkeypatch):
    tables = random_tables(8, 6, 0, 1) + random_tables(8, 6, 0.4, 2)
    exact = dnf_costs(tables, time_limit=0)
    assert exact.optimal.all()
    for work in (100_000, 0):
        monkeypatch.setattr(dnf_minimum, "WORK", work)
        rough = [dnf(table, time_limit=0) for table in tables]
        for table, found, least in zip(tables, rough, exact.cost, strict=True):
            assert_computes(found, table)
            assert 0.9 * least < found.lower_bound <= least <= found.cost
        proven = dnf_costs(tables, time_limit=0).optimal.tolist()
        assert proven == [found.optimal for found in rough]
        assert not all(proven)
    closed = dnf_costs(tables, time_limit=None)
    assert closed.cost.tolist() == closed.lower_bound.tolist() == exact.cost.tolist()
    assert_computes(dnf(tables[proven.index(False)]), tables[proven.index(False)])


@pytest.mark.slow
def test_past_the_time_limit_the_best_formula_comes_back():
    table = np.random.default_rng(0).integers(2, size=2**12)
    first, later = dnf(table, time_limit=0), dnf(table, time_limit=0.05)
    assert first.lower_bound <= later.lower_bound < later.cost <= first.cost
    assert not later.optimal
    assert np.array_equal(later.table, table)


def test_a_tie_goes_to_the_formula_without_a_negation():
    assert {dnf(table).beta for table in ("01", "10", "0110", "00010111", "--")} == {1}


def test_tables_come_in_many_forms():
    forms = [" 0001 0111\n", [0, 0, 0, 1, 0, 1, 1, 1], torch.tensor([0.0, 0, 0, 1, 0, 1, 1, 1])]
    assert {dnf(form) for form in forms} == {dnf("00010111")}
    masked = np.ma.array([[0, 1, 7, 1], [0, 1, 1, 0]], mask=[[0, 0, 1, 0], [0, 0, 0, 0]])
    assert dnf(masked[0]) == dnf("01-1")
    assert dnf_costs(masked).cost.tolist() == [1, 4]


def test_costs_of_counts_follow_most_common():
    counts = FunctionCounts.from_labels(np.random.default_rng(0).random((500, 16)) < 0.1)
    expected = [dnf(table).cost for table, _ in counts.most_common()]
    assert dnf_costs(counts).cost.tolist() == expected


def test_rescaling():
    expected = [12 * math.log(3) / 3, 16 * math.log(3) / 4, 8 * math.log(3)]
    for measure, value in zip(MEASURES, expected, strict=True):
        assert dnf("01101001", measure=measure).rescaled == pytest.approx(value)
        assert dnf_costs(["01101001"], measure=measure).rescaled == pytest.approx([value])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: dnf("011"), "power of two, such as 2 or 4; this one has 3"),
        (lambda: dnf(""), "at least 2 values"),
        (lambda: dnf("01x1"), "position 2 is 'x'"),
        (lambda: dnf("0" * 2**13), "n=13 .* limit of n=12"),
        (lambda: dnf([1, -1, -1, 1]), "position 1 is -1"),
        (lambda: dnf([[0, 1], [1, 0]]), "1-D array"),
        (lambda: dnf("01", measure="gates"), "literals, weights, clauses"),
        (lambda: dnf("01", beta=0), "1 or -1"),
        (lambda: dnf("01", time_limit=-1), "time_limit must be at least 0"),
        (lambda: dnf_costs("0110"), "list of truth tables"),
        (lambda: dnf_costs([]), "no truth tables"),
        (lambda: dnf_costs(["01", "0110"]), "one length"),
        (lambda: dnf_costs(np.array([[0, 1], [2, 0]])), "Function 1: .* position 0 is 2"),
        (lambda: dnf_costs(np.zeros((2, 6))), "power of two"),
        (lambda: dnf_costs(FunctionCounts.from_labels(["0120"])), "two classes"),
    ],
)
def test_mistakes_name_their_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
