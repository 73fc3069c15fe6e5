import json
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
from torch import nn

import occamlab as ol
from occamlab.data import Split
from occamlab.data.tasks import counted_rate
from occamlab.workflows.audit import phase, scale_search
from occamlab.workflows.audit.model_checks import remedies
from occamlab.workflows.problem import Problem
from occamlab.workflows.trial import Trial

TANH, CHAOTIC = "mlp:depth=10,width=40,activation=tanh", ol.Gaussian(4)


@pytest.fixture(scope="module")
def digits():
    return ol.data.load("digits").split(0)


@pytest.fixture
def prepared(digits, small_effort):
    effort = replace(small_effort, bound_rows=400, work=1)
    return lambda model, init=None: Problem.prepare(model, digits, init=init, effort=effort)


def is_quiet(problem):
    (finding,) = phase.section(problem).findings
    advice = finding.next_step
    return (finding.key, finding.tone) == ("phase", "neutral") and "--sigma-w" not in advice


@pytest.mark.slow
def test_a_chaotic_network_is_warned_and_the_advice_helps_on_the_test_rows(theory_effort):
    report = ol.audit(TANH, "digits", init=CHAOTIC, effort=theory_effort)
    before = json.loads(json.dumps(report.summary, allow_nan=False))
    check = before["phase"]["check"]
    assert (before["phase"]["name"], len(before["phase"]["layers"])) == ("chaotic", 11)
    (finding,) = (each for each in before["findings"] if each["key"] == "chaotic-init")
    assert (finding["tone"], finding["gain"]) == ("warning", check["before"] - check["after"])
    assert f"--sigma-w {check['sigma_w']} --sigma-b 0" in finding["next_step"]

    advised = ol.Gaussian(check["sigma_w"], check["sigma_b"])
    after = ol.audit(TANH, "digits", init=advised, effort=theory_effort).summary
    assert (after["phase"]["name"], after["phase"]["check"]) == ("critical", None)
    old, new = before["training"], after["training"]
    margin = 3 * np.hypot(old["test_error_stderr"], new["test_error_stderr"])
    assert new["test_error"] < old["test_error"] - margin
    assert after["bound"]["error"] < before["bound"]["error"]


@pytest.mark.parametrize(
    "model",
    [
        *(f"mlp:depth={depth}" for depth in (2, 4, 6)),
        pytest.param("resnet:width=8", marks=pytest.mark.slow),
    ],
)
def test_stock_models_get_a_phase_and_no_warning(model, prepared):
    result = scale_search.survey_phase(problem := prepared(model))
    assert result.signal.phase == ("ordered" if model.startswith("mlp") else "chaotic")
    assert is_quiet(problem)


@pytest.mark.slow
def test_a_deep_batch_norm_network_is_not_offered_a_scale_that_it_ignores(prepared):
    blocks = ([nn.Linear(64, 64), nn.BatchNorm1d(64), nn.ReLU()] for _ in range(16))
    problem = prepared(nn.Sequential(*chain(*blocks), nn.Linear(64, 10)))
    result = scale_search.survey_phase(problem)
    assert (result.signal.phase, result.check) == ("chaotic", None)
    assert "of a usual size" in phase.section(problem).findings[0].detail


def test_no_scale_is_advised_where_none_can_help_and_no_test_row_is_read(digits, prepared):
    coins = np.random.default_rng(0).integers(10, size=len(digits.train))
    train = replace(digits.train, y=coins)
    problem = replace(prepared(TANH, CHAOTIC), split=Split(train, None))
    result = scale_search.survey_phase(problem)
    assert (result.signal.phase, result.check.gain) == ("chaotic", 0)
    assert is_quiet(problem)


def test_the_evidence_decides_where_the_model_cannot_be_trained(digits, prepared, monkeypatch):
    monkeypatch.setattr(remedies, "validate", lambda *_, **__: Trial(0, reason="Too costly."))
    check = scale_search.survey_phase(prepared(TANH.replace("tanh", "erf"), CHAOTIC)).check
    assert (check.method, check.gain > 0) == ("evidence", True)
    x, y = digits.train.x[: check.rows], digits.train.y[: check.rows]
    kernel = ol.kernels.nngp(TANH.replace("tanh", "erf"), x, init=check.init)
    bound = ol.bounds.pac_bayes(ol.gp.log_evidence(kernel, y), check.rows)
    assert check.after.value == pytest.approx(bound, abs=1e-4)


def test_a_model_with_no_hidden_layer_has_no_phase_and_says_why(prepared):
    section = phase.section(prepared("perceptron")).summary["phase"]
    assert (section["name"], section["chi"], section["layers"]) == (None, None, [])
    assert "no hidden layer" in section["name_reason"]


@pytest.mark.parametrize(
    ("before", "after", "rows", "helps"),
    [
        (0.075, 0.027, 480, True),
        (0.075, 0.027, 100, False),
        (0.30, 0.26, 10_000, False),
        (0.30, 0.24, 10_000, True),
        (0.015, 0.0, 10_000, False),
    ],
)
def test_a_gain_counts_if_it_is_sure_and_large_for_the_error(before, after, rows, helps):
    assert remedies.helps(*(counted_rate(each, rows, "") for each in (before, after))) == helps
