import json
import math

import numpy as np
import pytest

from occamlab.complexity import dnf_minimum


def test_it_shows_the_formula_and_the_parse(run):
    status, out, _ = run("occamlab complexity 00010111")
    assert status == 0
    assert "(x1 & x2) | (x1 & x3) | (x2 & x3)" in out
    assert "0|001|011|1" in out
    assert "9 (literals + clauses, minimal)" in out


@pytest.mark.parametrize("table", ["-1-0", "--01"])
def test_a_table_may_start_with_a_dont_care(run, table):
    summary = json.loads(run(f"occamlab complexity {table} --json")[1])
    assert (summary["table"], summary["n"], summary["lz"]) == (table, 2, None)
    assert [found["cost"] for found in summary["dnf"].values()] == [1, 2, 2]


def test_the_phrases_shown_are_those_that_are_counted(run):
    generator = np.random.default_rng(0)
    for length in generator.integers(20, 300, 30):
        bits = "".join(generator.choice(["0", "1"], length, p=[0.7, 0.3]))
        parse = json.loads(run(f"occamlab complexity {bits} --bits --json")[1])["lz"]
        assert "".join(parse["forwards"]) == "".join(parse["backwards"])[::-1] == bits
        phrases = len(parse["forwards"] + parse["backwards"])
        assert parse["value"] == pytest.approx(math.log2(length) * phrases / 2)


def test_an_unproven_formula_is_not_called_minimal(run, monkeypatch):
    monkeypatch.setattr(dnf_minimum, "WORK", 0)
    table = "".join(np.random.default_rng(0).choice(["0", "1"], 1024))
    _, out, _ = run(f"occamlab complexity {table} --time-limit 0")
    assert out.startswith("Best so far")
    assert "at least" in out
    assert "minimal" not in out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("011", "add --bits"),
        ("01x1", "position 2 is 'x'"),
        ("01-1 --bits", "position 2 is '-'"),
        ("'' --bits", "empty"),
        ("01 --measure gates", "--measure must be one of"),
        ("01 --time-limit -1", "at least 0"),
        pytest.param("01" * 4096, "limit of n=12", id="long"),
    ],
)
def test_mistakes_name_their_cause(run, words, cause):
    status, out, err = run(f"occamlab complexity {words}")
    assert (status, out) == (2, "")
    assert cause in err
