import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from occamlab.training.losses import mean_loss
from occamlab_experiments import feature_data, feature_runs
from occamlab_experiments.feature_data import task
from occamlab_experiments.feature_networks import fcn, standard_resnet, standard_vgg
from occamlab_experiments.feature_runs import LAST, Trial, run_once
from occamlab_experiments.figures import fig_6_5, fig_g_4
from occamlab_experiments.lab import Lab
from occamlab_experiments.reproduction import reproduce


def error_falls(better, worse):
    return lambda runs, _: runs[worse]["test_error"] - runs[better]["test_error"]


def kappa(*places):
    return lambda runs, _: max(runs[place]["kappa_cka"] for place in places)


def quality_gain(later, earlier, features=slice(10)):
    """In the first run, between two layers or moments."""

    def gain(_, results):
        qualities = (results[0].spectra[key].quality[features] for key in (later, earlier))
        return sum(next(qualities)) - sum(next(qualities))

    return gain


def early_lead(runs, results):
    first, second = (quality_gain(0.1, 0, slice(k, k + 3))(runs, results) for k in (1, 4))
    return (first - second) / 3


# A few steps settle no claim, so claims, by their place, are worked out again from the runs.
WORKED_OUT = {
    "6.3b": {0: lambda runs, _: runs[0]["train_error"], 3: error_falls(3, 7)},
    "6.5": {1: kappa(0), 2: kappa(3)},
    "6.6": {0: kappa(0), 1: kappa(1, 2), 3: error_falls(1, 2), 6: kappa(3)},
    "6.7": {0: error_falls(0, 1), 3: error_falls(2, 3)},
    "6.8": {1: error_falls(0, 1)},
    "6.9": {3: error_falls(0, 1), 4: kappa(0, 1)},
    "6.10": {0: quality_gain(LAST, 0)},
    "6.11": {1: quality_gain(LAST, "block2")},
    "g.1": {2: lambda runs, _: min(error_falls(at, at - 1)(runs, _) for at in (3, 7))},
    "g.2": {3: error_falls(3, 2), 7: error_falls(7, 6)},
    "g.3": {2: error_falls(1, 0), 3: error_falls(3, 2)},
    "g.6": {2: lambda _, results: sum(results[0].spectra["block1"].quality)},
    "feature-classes": {0: kappa(0, 1, 2)},
    "random-labels": {0: lambda runs, _: runs[1]["train_error"], 2: kappa(1)},
    "lazy-regime": {0: kappa(0), 1: kappa(1)},
    "matthew-effect": {0: early_lead},
}


def shorten(monkeypatch, steps, rows):
    """One real, short run stands for all of a trial's repeats. Returns the list of those runs."""
    results = []

    def once(lab, data, trial, repeat, **options):
        if repeat == 0:
            short = replace(trial, quick_steps=steps, rows=min(trial.rows or rows, rows))
            results.append(run_once(lab, data, short, 0, **options))
        return results[-1]

    monkeypatch.setattr(feature_runs, "run_once", once)
    monkeypatch.setattr(feature_data, "QUICK_TEST_ROWS", 40)
    monkeypatch.setattr(fig_6_5, "QUICK_SIZES", (4, 8, 12, 16))
    return results


@pytest.mark.parametrize("name", WORKED_OUT)
def test_claims_follow_from_the_runs_on_the_embedded_digits(name, monkeypatch):
    results = shorten(monkeypatch, steps=10 if name == "matthew-effect" else 2, rows=24)
    result = reproduce(name, Lab())
    summary = json.loads(json.dumps(result.summary, allow_nan=False))
    assert "digits stand in" in summary["notes"][0]
    assert None not in [claim["value"] for claim in summary["claims"]]
    assert all(axes.lines for axes in result.figure.axes)
    for place, work_out in WORKED_OUT[name].items():
        expected = work_out(summary["runs"], results)
        assert summary["claims"][place]["value"] == pytest.approx(expected, abs=1e-6), place


def test_the_first_features_quality_is_its_squared_cosine_with_the_step(monkeypatch):
    results = shorten(monkeypatch, steps=100, rows=1000)
    quality, fall, *_ = reproduce("6.4", Lab()).summary["claims"]
    x = torch.linspace(-1, 1, 3001)[:, None]
    with torch.no_grad():
        features = results[0].module[:-2](x).double().numpy()
    first, step = np.linalg.svd(features, full_matrices=False)[0][:, 0], x[:, 0].numpy() > 0
    assert quality["value"] == pytest.approx((first @ step) ** 2 / step.sum(), abs=0.005)
    assert fall["verdict"] == "holds"


def test_estimated_eigenvalues_err_as_sample_variances_do(monkeypatch):
    errors = []
    for rows in (100, 1600):
        monkeypatch.setattr(fig_g_4, "QUICK_SIZE", (rows, 10))
        errors.append(reproduce("g.4", Lab()).summary["claims"][0]["value"])
    assert errors == pytest.approx(np.sqrt(2 / np.array([100, 1600])), rel=0.5)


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
