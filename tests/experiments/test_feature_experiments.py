import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from occamlab.experiments import feature_data, feature_runs
from occamlab.experiments.feature_data import task
from occamlab.experiments.feature_networks import fcn, standard_resnet, standard_vgg
from occamlab.experiments.feature_runs import Trial, run_once
from occamlab.experiments.figures import fig_6_5, fig_g_4
from occamlab.experiments.lab import Lab
from occamlab.experiments.reproduction import reproduce
from occamlab.training.losses import mean_loss

FIGURES = "6.3b 6.4 6.5 6.6 6.7 6.8 6.9 6.10 6.11 g.1 g.2 g.3 g.4 g.6"
NAMES = [*FIGURES.split(), "feature-classes", "random-labels", "lazy-regime", "matthew-effect"]


@pytest.fixture
def few_steps(monkeypatch):
    """One real run of two steps on a few rows stands for all of a trial's repeats."""
    done = {}

    def once(lab, data, trial, repeat, **options):
        if repeat == 0:
            done["run"] = run_once(lab, data, replace(trial, quick_steps=2, rows=24), 0, **options)
        return done["run"]

    monkeypatch.setattr(feature_runs, "run_once", once)
    monkeypatch.setattr(feature_data, "QUICK_TEST_ROWS", 40)
    monkeypatch.setattr(fig_6_5, "QUICK_SIZES", (4, 8, 12, 16))
    monkeypatch.setattr(fig_g_4, "QUICK_SIZE", (100, 10))


@pytest.mark.parametrize("name", NAMES)
def test_each_runs_on_the_embedded_digits(name, few_steps):
    result = reproduce(name, Lab())
    summary = json.loads(json.dumps(result.summary, allow_nan=False))
    assert name in ("6.4", "g.4") or "digits stand in" in summary["notes"][0]
    assert all(claim["value"] is not None for claim in summary["claims"])
    assert all(axes.lines for axes in result.figure.axes)


def test_the_full_networks_have_the_thesiss_widths():
    widths = {standard_resnet: [65536, 32768, 16384, 8192, 512, 10]}
    widths[standard_vgg] = [16384, 8192, 4096, 2048, 512, 4096, 10]
    for network, expected in widths.items():
        with torch.device("meta"):
            x, parts = torch.zeros(1, 3, 32, 32), network(Lab("full"))((3, 32, 32), 10)
            assert [(x := part(x)).numel() for part in parts] == expected


@pytest.mark.parametrize("rows", [10, 100])
def test_the_frozen_head_is_where_sgd_would_stop(rows):
    lab, network = Lab(), partial(fcn, width=16)
    trial = Trial(name="", network=network, quick_steps=1, rows=rows, method="frozen")
    result = run_once(lab, task(lab, "mnist"), trial, 0, analyse=False)
    x, y = torch.tensor(result.train.x), torch.tensor(result.train.y)
    mean_loss("square", result.module(x), y).backward()
    for parameter in result.module.head.parameters():
        torch.testing.assert_close(parameter.grad, -1e-3 * parameter, atol=1e-6, rtol=0)


def test_a_run_that_diverges_is_redone_with_adam_and_says_so():
    lab = Lab()
    trial = Trial(name="Wild", network=partial(fcn, width=8), quick_steps=20, lr=1e9)
    result = run_once(lab, task(lab, "mnist"), trial, 0, analyse=False)
    assert np.isfinite(result.history[-1].test_loss)
    assert lab.runs[0]["optimizer"] == "adam"
    assert "SGD diverged" in lab.notes[-1]
