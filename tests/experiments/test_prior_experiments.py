import json
import math

import numpy as np
import pytest

from occamlab import FunctionCounts, InputError
from occamlab.experiments import datasets, prior_runs
from occamlab.experiments.figures import fig_5_1, fig_f_4, fig_f_5, fig_f_6, fig_f_7
from occamlab.experiments.lab import Lab
from occamlab.experiments.reproduction import reproduce

STAND_INS = {
    "fig-5.1": ["RoBERTa", "cifar-10", "citeseer", "fashion-mnist", "imdb", "mnist"],
    "fig-f.4": ["cifar-10", "fashion-mnist", "imdb", "mnist"],
    "fig-f.5": ["cifar-10", "fashion-mnist"],
    "fig-f.6": ["cifar-10"],
    "fig-f.7": ["fashion-mnist"],
}


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(prior_runs, "QUICK_SAMPLES", 2**15)
    monkeypatch.setattr(prior_runs, "REPEATS", 2)
    monkeypatch.setattr(prior_runs, "SIZES", (8,))
    monkeypatch.setattr(datasets, "QUICK_TOKENS", 4)
    monkeypatch.setattr(datasets, "has_roberta", lambda lab: False)
    monkeypatch.setattr(prior_runs, "QUICK_RESNET_WIDTH", 2)
    for module in (fig_5_1, fig_f_4):
        monkeypatch.setattr(module, "COSTLY", 4)
    for module in (fig_5_1, fig_f_4, fig_f_6):
        monkeypatch.setattr(module, "MIDDLING", 4)
    monkeypatch.setattr(fig_f_6, "CHEAP", 16)
    monkeypatch.setattr(fig_5_1, "QUICK_RUNS", 50)
    monkeypatch.setattr(fig_f_4, "LSTM", "lstm:width=4")
    monkeypatch.setattr(fig_f_5, "SIZES", (10, 8, 12))
    monkeypatch.setattr(fig_f_6, "INPUTS", 8)
    monkeypatch.setattr(fig_f_7, "BITS", (5, 7, 8))


@pytest.mark.parametrize("name", STAND_INS)
def test_each_runs_on_the_stand_ins(name, small):
    result = reproduce(name, Lab())
    summary = json.loads(json.dumps(result.summary, allow_nan=False))
    assert "digits stand in" in summary["notes"][0]
    assert summary["stand_ins"] == STAND_INS[name]
    assert any(claim["value"] is not None for claim in summary["claims"])
    assert all(axes.lines for axes in result.figure.axes)


def counts_of(sizes, m):
    ranks = np.repeat(np.arange(len(sizes)), sizes.astype(int))
    return FunctionCounts.from_labels((ranks[:, None] >> np.arange(m)) & 1)


def test_the_exponent_ignores_the_shelf_and_needs_a_decade_past_it():
    ranks = np.arange(1, 1025)
    assert prior_runs.exponent(counts_of(3e4 / np.maximum(ranks, 10) ** 1.2, 10)) == pytest.approx(
        1.2, abs=0.01
    )
    assert math.isnan(prior_runs.exponent(counts_of(1900 / ranks, 10)))


def test_zipfs_law_lies_on_its_line_and_a_truncated_one_above_it():
    sizes = 2e4 / np.arange(1, 1025)
    assert abs(prior_runs.height(counts_of(sizes, 10))) < 0.1
    assert prior_runs.height(counts_of(sizes, 40)) == pytest.approx(math.log2(39 / 9), abs=0.1)


def test_thin_counts_have_a_height_only_if_far_below_the_line():
    # 20,000 functions drawn once each, where the line expects 20,000 / (39 ln 2 rank) draws.
    flat, line = counts_of(np.ones(20_000), 40), 20_000 / (39 * math.log(2))
    assert math.isnan(prior_runs.height(flat))  # under 20 at rank 40
    flat = counts_of(np.ones(40_000), 40)
    assert prior_runs.height(flat) == pytest.approx(
        math.log2((40 * 74) ** 0.5 / line / 2), abs=0.05
    )
    assert math.isnan(prior_runs.height(counts_of(1900 / np.arange(1, 1025), 10)))


def test_repeats_have_inputs_of_their_own():
    chosen = prior_runs.chosen_inputs(Lab(), np.arange(100), 30)
    assert len(np.unique(chosen)) == 90


def test_real_data_are_found_and_the_full_scale_insists_on_them(real_data, tmp_path):
    lab = Lab(data=real_data)
    assert (datasets.citeseer(lab).name, datasets.imdb(lab)[0]) == ("citeseer", "imdb")
    with pytest.raises(InputError, match="no citeseer files"):
        datasets.citeseer(Lab("full", tmp_path))
