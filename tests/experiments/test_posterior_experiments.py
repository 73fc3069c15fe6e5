import numpy as np
import pytest

from occamlab import Estimate
from occamlab_experiments.figures import fig_f_2
from occamlab_experiments.harness.claims import judge_estimate
from tests.experiments.running import tiny


def claims_of(name):
    return {each["statement"]: each for each in tiny(name)["claims"]}


@pytest.mark.slow
def test_errors_cost_posterior_probability():
    claims = claims_of("fig-6.1")
    assert claims["Functions with more errors have a lower posterior probability."]["value"] < 0


@pytest.mark.slow
def test_a_chaotic_posterior_is_worse_than_its_mean():
    assert claims_of("fig-6.2")["At σ_w = 5, so does the posterior's mean."]["value"] > 0


@pytest.mark.slow
def test_a_sharp_likelihood_fits_its_labels():
    claim = claims_of("fig-f.2")["The training error approaches 0 as the likelihood sharpens."]
    assert claim["verdict"] == "holds"


@pytest.mark.slow
def test_a_high_rate_sharpens_the_prior():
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
