import math

import numpy as np
import pytest

from occamlab import FunctionCounts, gp, rank_curve, zipf
from occamlab_experiments.figures import fig_f_10, zipf_range
from tests.experiments.running import tiny


def claims_of(name):
    return {claim["statement"]: claim for claim in tiny(name)["claims"]}


@pytest.mark.parametrize(("name", "wrong"), [("fig-f.8", [3]), ("fig-f.9", []), ("fig-f.13", [])])
def test_the_exact_figures_contradict_only_a_misprinted_caption(name, wrong):
    claims = tiny(name)["claims"]
    assert [i for i, claim in enumerate(claims) if claim["verdict"] != "holds"] == wrong


@pytest.mark.slow
def test_a_second_mode_smooths_the_staircase():
    assert claims_of("fig-f.10")["A second mostly washes it out."]["value"] < 1


def test_roughness_is_small_for_a_power_law_and_absent_for_thin_counts():
    ranks = np.arange(1, 200)
    labels = (np.repeat(ranks, 10_000 // ranks)[:, None] >> np.arange(8)) & 1
    assert fig_f_10.roughness(FunctionCounts.from_labels(labels)) < 0.005
    assert math.isnan(fig_f_10.roughness(FunctionCounts.from_labels(labels[:50])))


@pytest.mark.slow
def test_a_boolean_kernel_has_more_than_a_bias_to_low_entropy():
    assert tiny("fig-f.11")["claims"][2]["verdict"] == "holds"


@pytest.mark.slow
def test_the_structured_prior_steepens_past_its_head():
    _, whole, _, tail = tiny("fig-f.12")["claims"]
    assert tail["value"] > whole["value"]


@pytest.mark.slow
def test_chaos_flattens_the_prior_and_ranks_are_recorded():
    summary = tiny("fig-5.2")
    assert summary["claims"][1]["value"] > 0.2
    ranked = [run for run in summary["runs"] if run["sweep"] == "Rank"]
    assert len(ranked) == 5
    assert all(0 < run["log_rank"] <= run["m"] * math.log(2) + 1e-9 for run in ranked)


@pytest.mark.slow
def test_chaos_is_flatter_over_the_whole_range():
    claims = claims_of("zipf-range")
    ordered = claims["The same exponent joins that range to rank 2."]
    chaotic = claims["Over the whole range it is flatter than Zipf's law."]
    assert ordered["value"] > chaotic["value"] + 0.3


def test_the_shape_of_a_known_staircase():
    # At rho = 1/2 the number of zeros is uniform, so the median draw has about m / 4.
    stairs, curve = zipf.equicorrelated(32, 0.5), rank_curve(gp.equicorrelated(32, 0.5))
    fall = stairs.log_probability[0] - stairs.log_probability[8]
    found = zipf_range.shape(curve, stairs.log_probability[0])
    assert found.chord == pytest.approx(fall / (stairs.log_rank[8] - math.log(2)), abs=0.03)
