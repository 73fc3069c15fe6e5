import json

import numpy as np
import pytest

from occamlab import Estimate
from occamlab_experiments.claims import judge_estimate
from occamlab_experiments.figures import fig_6_1, fig_6_2, fig_f_2, fig_f_3
from occamlab_experiments.lab import Lab
from occamlab_experiments.reproduction import reproduce


def claims_of(name):
    result = reproduce(name, Lab())
    json.dumps(result.summary, allow_nan=False)
    assert all(axes.lines for axes in result.figure.axes)
    return {claim["statement"]: claim for claim in result.summary["claims"]}


def test_errors_cost_posterior_probability(monkeypatch):
    monkeypatch.setattr(fig_6_1, "QUICK", fig_6_1.Sizes(24, 6, 16, 8, 40, 2000, "mlp", 8, 3, 10))
    claims = claims_of("fig-6.1")
    assert claims["Functions with more errors have a lower posterior probability."]["value"] < 0


def test_a_chaotic_posterior_is_worse_than_its_mean(monkeypatch):
    monkeypatch.setattr(fig_6_2, "QUICK", fig_6_2.Sizes("mlp", 8, 4, 10, 64, 32, 32, 8, 1000))
    assert claims_of("fig-6.2")["At σ_w = 5, so does the posterior's mean."]["value"] > 0


def test_a_sharp_likelihood_fits_its_labels(monkeypatch):
    monkeypatch.setattr(fig_f_2, "QUICK_SAMPLES", 1000)
    monkeypatch.setattr(fig_f_2, "REPEATS", 2)
    claim = claims_of("fig-f.2")["The training error approaches 0 as the likelihood sharpens."]
    assert claim["verdict"] == "holds"


def test_a_high_rate_sharpens_the_prior(monkeypatch):
    monkeypatch.setattr(fig_f_3, "QUICK_RUNS", 150)
    monkeypatch.setattr(fig_f_3, "RATES", {"adam": (0.003, 0.1)})
    assert claims_of("fig-f.3")["A higher rate sharpens the prior's bias more."]["value"] > 0


def test_the_matching_error_of_independent_outputs():
    # Each output is N(y / 2, 1 / 2), whatever the labels.
    assert fig_f_2.matching_error(np.eye(5), 1, 1, 0) == pytest.approx(0.23975, abs=1e-5)


def test_an_estimate_is_judged_by_its_own_error():
    verdicts = [
        judge_estimate("", "", found, above=0).verdict
        for found in (Estimate(1, 0.5, ""), Estimate(1, 0.7, ""), Estimate(-1, 0.5, ""), None)
    ]
    assert verdicts == ["holds", "inconclusive", "fails", "inconclusive"]
