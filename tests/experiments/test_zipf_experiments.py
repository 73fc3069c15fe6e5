import json
import math

import numpy as np
import pytest

from occamlab import FunctionCounts, gp, rank_curve, zipf
from occamlab_experiments.figures import fig_5_2, fig_f_10, fig_f_11, fig_f_12, zipf_range
from occamlab_experiments.lab import Lab
from occamlab_experiments.reproduction import reproduce


def summary_of(name):
    result = reproduce(name, Lab())
    json.dumps(result.summary, allow_nan=False)
    assert all(axes.lines for axes in result.figure.axes)
    return result.summary


def claims_of(name):
    return {claim["statement"]: claim for claim in summary_of(name)["claims"]}


@pytest.mark.parametrize(("name", "wrong"), [("fig-f.8", [3]), ("fig-f.9", []), ("fig-f.13", [])])
def test_the_exact_figures_contradict_only_a_misprinted_caption(name, wrong):
    claims = summary_of(name)["claims"]
    assert [i for i, claim in enumerate(claims) if claim["verdict"] != "holds"] == wrong


def test_a_second_mode_smooths_the_staircase(monkeypatch):
    monkeypatch.setattr(fig_f_10, "QUICK_INPUTS", 12)
    monkeypatch.setattr(fig_f_10, "QUICK_SAMPLES", 2**15)
    assert claims_of("fig-f.10")["A second mostly washes it out."]["value"] < 1


def test_roughness_is_small_for_a_power_law_and_absent_for_thin_counts():
    ranks = np.arange(1, 200)
    labels = (np.repeat(ranks, 10_000 // ranks)[:, None] >> np.arange(8)) & 1
    assert fig_f_10.roughness(FunctionCounts.from_labels(labels)) < 0.005
    assert math.isnan(fig_f_10.roughness(FunctionCounts.from_labels(labels[:50])))


def test_a_boolean_kernel_has_more_than_a_bias_to_low_entropy(monkeypatch):
    monkeypatch.setattr(fig_f_11, "QUICK_SAMPLES", 2000)
    assert summary_of("fig-f.11")["claims"][2]["verdict"] == "holds"


def test_the_structured_prior_steepens_past_its_head(monkeypatch):
    monkeypatch.setattr(fig_f_12, "QUICK_SAMPLES", 2**16)
    monkeypatch.setattr(fig_f_12, "DECAYS", (0.3, 1.0))
    _, whole, _, tail = summary_of("fig-f.12")["claims"]
    assert tail["value"] > whole["value"]


def test_chaos_flattens_the_prior_and_ranks_are_recorded(monkeypatch):
    monkeypatch.setattr(fig_5_2, "QUICK", fig_5_2.Sizes(8, 2**14, 16, 100, (8,), 16))
    monkeypatch.setattr(fig_5_2, "SCALES", (1.0, 4.0))
    monkeypatch.setattr(fig_5_2, "REPEATS", 2)
    summary = summary_of("fig-5.2")
    assert summary["claims"][1]["value"] > 0.2
    ranked = [run for run in summary["runs"] if run["sweep"] == "Rank"]
    assert len(ranked) == 5
    assert all(0 < run["log_rank"] <= run["m"] * math.log(2) + 1e-9 for run in ranked)


def test_chaos_is_flatter_over_the_whole_range(monkeypatch):
    monkeypatch.setattr(zipf_range, "QUICK_INPUTS", 24)
    monkeypatch.setattr(zipf_range, "QUICK_DRAWS", 200)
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
