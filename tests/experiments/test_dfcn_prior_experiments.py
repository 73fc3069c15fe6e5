import json

import numpy as np
import pytest

from occamlab_experiments import dfcn_priors
from occamlab_experiments.claims import judge_exact
from occamlab_experiments.dfcn_priors import Ranked, exact_ranked, repeated_priors
from occamlab_experiments.figures import best_width, fig_3_2, fig_c_2, fig_c_3
from occamlab_experiments.lab import Lab
from occamlab_experiments.reproduction import reproduce


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr(dfcn_priors, "QUICK_DRAWS", 100_000)


def verdicts(outcome):
    assert all(panel.lines for row in outcome.figure for panel in row)
    return [claim.verdict for claim in outcome.claims]


def test_the_exact_prior_favours_simple_functions(monkeypatch):
    monkeypatch.setattr(fig_3_2, "SIZES", (3, 4))
    outcome = fig_3_2.run(Lab())
    assert verdicts(outcome) == ["holds"] * 5
    assert "656.9" in outcome.claims[3].rule


def test_formulas_explain_the_prior_better_than_lempel_ziv(monkeypatch):
    monkeypatch.setattr(fig_c_2, "EXACT", (3,))
    monkeypatch.setattr(fig_c_2, "SAMPLED", (5,))
    assert verdicts(fig_c_2.run(Lab()))[:3] == ["holds"] * 3


def test_constants_gain_with_width(monkeypatch):
    monkeypatch.setattr(fig_c_3, "SIZES", (4,))
    assert verdicts(fig_c_3.run(Lab()))[0] == "holds"


def test_the_best_width_is_near_its_formula(monkeypatch):
    monkeypatch.setattr(best_width, "SIZES", (5,))
    assert verdicts(best_width.run(Lab()))[0] == "holds"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("fig-c.4", ["holds", "fails"]),
        ("table-3.2", ["fails", "holds", "holds", "holds", "fails", "holds"]),
    ],
)
def test_scaling_laws(name, expected):
    summary = reproduce(name, Lab()).summary
    json.dumps(summary, allow_nan=False)
    assert [claim["verdict"] for claim in summary["claims"]] == expected


def test_ranked_priors_pair_functions_with_their_probabilities():
    exact = exact_ranked(2, 2)
    assert exact.tables[0].tolist() == [0, 0, 1, 1]
    assert (exact.probability[0], exact.constants()) == pytest.approx((1 / 9, 5 / 162))
    constants = [prior.constants() for prior in repeated_priors(Lab(), 5, 16)]
    assert len(set(constants)) == 3
    assert constants == pytest.approx([0.05529] * 3, abs=4 * (0.11 / 100_000) ** 0.5 / 2)


def test_the_gap_is_in_decades():
    law = 1 / (16 * np.log(2) * np.arange(1, 1001))
    assert Ranked(np.zeros((1000, 16)), law / 100, 0).zipf_gap() == pytest.approx(2)


def test_exact_claims_have_no_error():
    claim = judge_exact("It is small.", "size", [0.5, 2.0], below=1)
    assert (claim.verdict, claim.measured.value, claim.measured.stderr) == ("fails", 2.0, None)
