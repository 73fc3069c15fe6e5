import json
import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.kernels.network_kernel import NetworkKernel
from occamlab.workflows import trial
from occamlab.workflows.compare.gaps import GROUPS, Standing, gap, without_each_group

HE = ol.Gaussian(1.4, 0.1)
compare = partial(ol.compare, by="evidence")


def rows_by_name(result):
    return {row["name"]: row for row in result.summary["ranking"]}


def titles(result):
    return "\n".join(finding["title"] for finding in result.summary["findings"])


def pooled():
    return nn.Sequential(
        nn.Conv2d(1, 16, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(144, 10)
    )


@pytest.fixture(scope="module")
def trained(small_effort):
    def broken():
        raise KeyError("no such layer")

    models = {"relu": "mlp:depth=1,width=32", "broken": broken, "cnn": pooled(), "typo": "mpl"}
    return compare(models, "digits", init=HE, m=60, train=True, effort=small_effort, seed=1)


def test_evidence_and_bound_are_those_of_the_public_functions_at_a_shared_delta(trained):
    train, _ = ol.data.load("digits").split(1)
    kernel = ol.kernels.nngp("mlp:depth=1,width=32", train.x[:60], init=HE)
    evidence = ol.gp.log_evidence(kernel, train.y[:60], classes=10).value
    bound = rows_by_name(trained)["relu"]["bound"]
    assert bound["log_evidence"] == pytest.approx(evidence, abs=1e-3)
    exponent = (-evidence + math.log(2 * 60 * 4 / 0.01)) / 59  # the two that failed count too
    assert bound["error"] == pytest.approx(1 - math.exp(-exponent), abs=1e-4)


def test_failures_are_listed_beside_the_ranking(trained):
    summary = json.loads(json.dumps(trained.summary, allow_nan=False))
    assert summary == trained.summary
    assert (summary["kind"], summary["format"]) == ("comparison", 2)
    broken, typo = summary["failed"]
    assert (broken["name"], typo["name"]) == ("broken", "typo")
    assert "no such layer" in broken["reason"]
    assert "no model called 'mpl'" in str(trained)
    first, second = (row["bound"]["log_evidence"] for row in summary["ranking"])
    assert summary["ranking"][1]["behind_first"]["gap"] == first - second > 0


def test_a_sampled_kernel_is_named(trained):
    rows = rows_by_name(trained)
    assert [rows[name]["bound"]["monte_carlo"] for name in ("relu", "cnn")] == [False, True]
    assert f"The kernel of #{rows['cnn']['rank']} is a Monte Carlo" in titles(trained)


def test_training_sees_only_the_rows_of_the_evidence(small_effort):
    """Past row m the labels are reversed, so a run that read on would test badly."""
    x = np.random.default_rng(0).normal(size=(600, 2)).astype(np.float32)
    y = (x[:, 0] > 0).astype(int)
    late = np.random.default_rng(0).permutation(400)[40:]
    y[late] = 1 - y[late]
    models = ["mlp:depth=1,width=32", "mlp:depth=2,width=32"]
    result = compare(
        models, (x[:400], y[:400]), test=(x[400:], y[400:]), m=40, train=True, effort=small_effort
    )
    for row in result.summary["ranking"]:
        assert (row["training"]["m"], row["training"]["test_rows"]) == (40, 200)
        assert row["training"]["test_error"] < 0.2


def test_a_failed_training_run_keeps_the_evidence(monkeypatch):
    def out_of_memory(*_, **__):
        raise MemoryError

    monkeypatch.setattr(trial, "fit_draw", out_of_memory)
    result = compare(["mlp:depth=1", "mlp:depth=2"], "digits", m=20, train=True)
    assert len(result.summary["ranking"]) == 2
    assert "#2 was not trained: MemoryError" in str(result)


def test_scales_that_only_rescale_the_kernel_tie_and_nothing_is_trained(monkeypatch):
    monkeypatch.setattr(trial, "fit_draw", lambda *_, **__: pytest.fail("trained"))
    model = nn.Sequential(nn.Linear(64, 9), nn.ReLU(), nn.Linear(9, 10))
    weights, state = model[0].weight.clone(), torch.get_rng_state()
    result = compare(model, "digits", init=[ol.Gaussian(1), ol.Gaussian(3)], m=50)
    assert [row["tied_with"] for row in result.summary["ranking"]] == [[2], [1]]
    assert set(rows_by_name(result)) == {f"Sequential (model 1), sigma_w={s}" for s in (1, 3)}
    assert "cannot tell #1 from #2" in titles(result)
    assert "the same evidence" in titles(result)
    assert torch.equal(model[0].weight, weights)
    assert torch.equal(torch.get_rng_state(), state)


def test_an_ordered_network_is_told_from_a_chaotic_one_unless_it_is_unstable(monkeypatch):
    def compared():
        init = [ol.Gaussian(4, 0.1), ol.Gaussian(1, 0.1)]
        return compare("mlp:depth=8,activation=erf", "digits", init=init, m=120)

    result = compared()
    assert "sigma_w=1, sigma_b=0.1 has the highest evidence" in titles(result)
    assert result.summary["pairs"][0]["distinguishable"]
    assert "The one to train is #1" in titles(result)
    real = NetworkKernel.evidence
    monkeypatch.setattr(
        NetworkKernel, "evidence", lambda *a, **k: replace(real(*a, **k), stable=False)
    )
    result = compared()
    assert not result.summary["pairs"][0]["distinguishable"]
    assert "#1, #2 did not settle" in titles(result)


def test_noise_in_some_evidences_is_a_warning_and_in_all_a_remark():
    x = np.random.default_rng(0).normal(size=(80, 2))
    y = x[:, 0] * x[:, 1] > 0  # no line separates these
    mixed = compare(["perceptron", "mlp:depth=2"], (x, y))
    assert "A noise term makes #2 hard to compare" in titles(mixed)
    conflicting = compare(["mlp:depth=1", "mlp:depth=2"], (np.sign(x), y ^ (x[:, 0] > 1)))
    assert "Every evidence includes a noise term" in titles(conflicting)


def test_no_candidate_is_chosen_by_uninformative_bounds():
    rng = np.random.default_rng(0)
    result = compare(["mlp:depth=1", "mlp:depth=2"], (rng.normal(size=(40, 4)), np.arange(40) % 2))
    assert "--train" in result.summary["findings"][-1]["next_step"]
    assert "The one to train" not in titles(result)


@pytest.mark.slow
def test_the_error_of_a_gap_matches_its_spread_over_independent_samples():
    def weigh(kernel, y):
        return ol.gp.log_evidence(kernel, y).value

    rng, gaps = np.random.default_rng(0), []
    for _ in range(40):
        x = rng.normal(size=(40, 4))
        y, distances = (x[:, 0] > 0).astype(int), np.square(x[:, None] - x).sum(-1)
        kernels = np.exp(-distances / 20), np.exp(-distances / 2)
        pair = [Standing(weigh(k, y), 0.0, without_each_group(weigh, k, y), True) for k in kernels]
        gaps.append(gap(*pair))
    stated = math.sqrt(np.mean([found.stderr**2 for found in gaps]))
    # The spread of 40 values is known to 11%, and a jackknife errs on the high side.
    assert 0.7 < stated / np.std([found.value for found in gaps], ddof=1) < 1.6


def test_a_gap_must_clear_its_monte_carlo_error_and_that_of_ep():
    def apart(lead, stderr, *resolution):
        rest = np.zeros(GROUPS), True
        return gap(
            Standing(lead, stderr, *rest), Standing(0, 0, *rest, *resolution)
        ).distinguishable

    assert (apart(5, 2), apart(5, 2.5), apart(1.9, 0)) == (True, False, False)
    assert not apart(5, 2, 6)


def test_a_regression_is_ranked_by_its_gaussian_evidence_with_errors_in_its_unit(small_effort):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(160, 2)).astype(np.float32)
    y = 5000 + 100 * np.abs(x[:, 0]) + rng.normal(size=160) * 5
    twice, test = np.arange(80) % 60, (x[60:], y[60:])
    options = {"test": test, "init": HE, "train": True, "effort": small_effort, "m": 80}
    result = compare(["perceptron", "mlp:depth=1,width=32"], (x[twice], y[twice]), **options)
    summary = json.loads(json.dumps(result.summary, allow_nan=False))
    (best, line), baseline = summary["ranking"], summary["baseline"]
    assert (line["name"], line["tied_with"], best["bound"]["error"]) == ("perceptron", [], None)
    kernel = ol.kernels.nngp(best["name"], x[:60], init=HE)  # repeated rows count once
    exact = ol.gp.regression_evidence(kernel, y[:60]).log_evidence.value
    assert best["bound"]["log_evidence"] == pytest.approx(exact, abs=1e-3)
    assert baseline["mean_error"] == pytest.approx(np.mean((y[60:] - y[twice].mean()) ** 2) ** 0.5)
    assert 4 < best["training"]["test_error"] < baseline["linear_error"] < 1.2 * y.std()
    assert [each["key"] for each in summary["findings"]] == ["leader", "training-agrees", "choice"]
    assert "%" not in "".join(each["detail"] for each in summary["findings"])
    assert "A regression has no bound" in result._repr_html_()


def test_a_trainer_gets_the_compared_rows_of_an_honest_split():
    x, given = np.arange(100, dtype=np.float32)[:, None], []

    def trainer(module, x, y):
        given.append(x)
        for parameter in module.parameters():
            parameter.data += 1

    models, data = ["mlp:depth=1,width=8", "mlp:depth=2,width=8"], (x, np.arange(100) // 7 % 3)
    summary = compare(models, data, m=20, trainer=trainer, time=x[:, 0]).summary
    assert [row["training"]["trainer"] for row in summary["ranking"]] == ["trainer"] * 2
    assert [len(rows) for rows in given] == [20, 20]
    assert torch.equal(*given)
    assert given[0].max() < 80
