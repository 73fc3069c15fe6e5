import json
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
from torch import nn

import occamlab as ol
from occamlab.data import Split
from occamlab.workflows import phase_survey, summary
from occamlab.workflows.phase_finding import phase_finding, scale_advice
from occamlab.workflows.rates import counted_rate
from occamlab.workflows.task import fit_task
from occamlab.workflows.trial import Trial

pytestmark = pytest.mark.usefixtures("small_effort")

TANH, CHAOTIC = "mlp:depth=10,width=40,activation=tanh", ol.Gaussian(4)


@pytest.fixture(scope="module")
def digits():
    return ol.data.load("digits").split(0)


def survey(model, split, init=None):
    return phase_survey.survey_phase(model, fit_task(model, split, init), 400, 0)


def test_a_chaotic_network_is_warned_and_the_advice_helps_on_the_test_rows():
    report = ol.audit(TANH, "digits", init=CHAOTIC)
    before = json.loads(json.dumps(report.summary, allow_nan=False))
    phase, check = before["phase"], before["phase"]["check"]
    assert (phase["name"], len(phase["layers"])) == ("chaotic", 11)
    (finding,) = (each for each in before["findings"] if "chaotic" in each["title"])
    assert finding["tone"] == "warning"
    for shown in (str(report), report._repr_html_()):
        assert shown.index("chaotic phase") < shown.index("approximate PAC-Bayes")
    assert f"--sigma-w {check['sigma_w']} --sigma-b 0" in finding["next_step"]

    advised = ol.Gaussian(check["sigma_w"], check["sigma_b"])
    after = ol.audit(TANH, "digits", init=advised).summary
    assert (after["phase"]["name"], after["phase"]["check"]) == ("critical", None)
    old, new = before["training"], after["training"]
    margin = 3 * np.hypot(old["test_error_stderr"], new["test_error_stderr"])
    assert new["test_error"] < old["test_error"] - margin
    assert after["bound"]["error"] < before["bound"]["error"]


@pytest.mark.parametrize(
    "model", [*(f"mlp:depth={depth}" for depth in range(2, 7)), "resnet:width=8"]
)
def test_stock_models_get_a_phase_and_no_warning(model, digits):
    result = survey(model, digits)
    assert result.signal.phase == ("ordered" if model.startswith("mlp") else "chaotic")
    assert phase_finding(result).tone == "neutral"
    assert "--sigma-w" not in phase_finding(result).next_step + scale_advice(result)


def test_a_deep_batch_norm_network_is_not_offered_a_scale_that_it_ignores(digits):
    blocks = ([nn.Linear(64, 64), nn.BatchNorm1d(64), nn.ReLU()] for _ in range(16))
    result = survey(nn.Sequential(*chain(*blocks), nn.Linear(64, 10)), digits)
    assert (result.signal.phase, result.check) == ("chaotic", None)
    assert "No Gaussian scale" in phase_finding(result).detail


def test_no_scale_is_advised_where_none_can_help_and_no_test_row_is_read(digits):
    coins = np.random.default_rng(0).integers(10, size=len(digits.train))
    train = replace(digits.train, y=coins)
    task = fit_task(TANH, Split(train, digits.test), CHAOTIC)
    result = phase_survey.survey_phase(TANH, replace(task, split=Split(train, None)), 400, 0)
    assert (result.signal.phase, result.check.helps) == ("chaotic", False)
    assert phase_finding(result).tone == "neutral"
    assert "--sigma-w" not in phase_finding(result).next_step + scale_advice(result)


def test_the_evidence_decides_where_the_model_cannot_be_trained(digits, monkeypatch):
    monkeypatch.setattr(phase_survey, "validate", lambda *_, **__: Trial(0, reason="Too costly."))
    check = survey(TANH.replace("tanh", "erf"), digits, CHAOTIC).check
    assert (check.method, check.helps) == ("evidence", True)
    x, y = digits.train.x[: check.rows], digits.train.y[: check.rows] >= 5
    kernel = ol.kernels.nngp(TANH.replace("tanh", "erf"), x, init=check.init)
    bound = ol.bounds.pac_bayes(ol.gp.log_evidence(kernel, y), check.rows)
    assert check.after.value == pytest.approx(bound, abs=1e-4)


def test_a_model_with_no_hidden_layer_has_no_phase_and_says_why(digits):
    section = summary.phase_section(survey("perceptron", digits))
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
    assert phase_survey._helps(*(counted_rate(each, rows, "") for each in (before, after))) == helps
