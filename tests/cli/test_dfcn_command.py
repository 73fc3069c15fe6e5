import json

import numpy as np
import pytest

from occamlab import dfcn


@pytest.mark.parametrize("learner", ["metropolis", "greedy", "oracle"])
def test_each_learner_prints_the_rule_behind_the_table(run, learner):
    status, out, _ = run(f"occamlab dfcn parity:n=6,k=2 --learner {learner} --train-size 56")
    rule = out.splitlines()[0]
    assert status == 0
    assert {word.strip("()~") for word in rule.split()} == {"Rule", "x1", "x2", "&", "|"}
    assert "4 literals in 2 clauses, minimal" in out
    assert "100.0% of 8" in out


def test_the_summary_is_consistent_and_repeatable(run):
    command = "occamlab dfcn entropy:n=5,t=12 --chains 3 --steps 300 --flip-beta --json"
    summary = json.loads(run(command)[1])
    assert summary == json.loads(run(command)[1]) != json.loads(run(f"{command} --seed 1")[1])
    table, target = (np.array(list(summary[key]), int) for key in ("table", "target"))
    for key in ("rule", "network"):
        formula = dfcn.Formula(5, summary[key]["clauses"], summary[key]["beta"])
        assert (formula.table == table).all()
    assert summary["test_accuracy"] == np.delete(table == target, summary["train_indices"]).mean()
    assert summary["train_accuracy"] == max(chain["train_accuracy"] for chain in summary["chains"])
    assert (len(summary["chains"]), target.sum(), summary["test_size"]) == (3, 12, 8)


def test_a_partial_table_is_learned_whole(run):
    summary = json.loads(run("occamlab dfcn -0-01-11 --learner oracle --json")[1])
    assert (summary["rule"]["formula"], summary["test_accuracy"]) == ("x1", None)
    assert "no inputs were held out" in run("occamlab dfcn -0-01-11")[1]


def test_the_defaults_do_not_saturate_on_a_larger_table(run):
    assert "4 literals in 2 clauses, minimal" in run("occamlab dfcn parity:n=10,k=2")[1]


def test_a_failure_to_fit_is_said(run):
    assert "was not fitted" in run("occamlab dfcn parity:n=5,k=5 --width 1")[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("011", "power of two"),
        ("01x1", "position 2"),
        ("----", "no 0 or 1"),
        ("majority:n=3", "parity:n=7,k=4"),
        ("parity:n=3", "takes n and k"),
        ("parity:n=30,k=2", "limit of 14"),
        ("0110 --train-size 5", "limit of 4"),
        ("0110 --learner sgd", "metropolis, greedy, oracle"),
        ("0110 --learner greedy --kappa 3", "--kappa does not apply"),
        ("0110 --weight-decay nan", "finite"),
    ],
)
def test_mistakes_are_named(run, words, message):
    status, out, error = run(f"occamlab dfcn {words}")
    assert (status, out) == (2, "")
    assert message in error
