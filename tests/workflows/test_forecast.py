"""Forecasts of the trained error, and learning curves."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.data.examples import Split
from occamlab.data.tasks import Classification, Regression, counted_rate
from occamlab.workflows.audit import forecast, more_data
from occamlab.workflows.forecasting.measuring import Measurements, Point
from occamlab.workflows.problem import Problem
from occamlab.workflows.trial import forecast_trial, full_trial

X = np.random.default_rng(0).normal(size=(200, 8)).astype("f4")
LABELS = (X.sum(1) > 0).astype(int)


def curve_of(law, rows=4000, tested=20_000, constant=0.9, task=None):
    """As if the trained model and the kernel had both been measured to follow `law`."""

    def point(m):
        error = ol.Estimate(law(m), law(m) / math.sqrt(2 * tested), "")
        return Point(m, m, error if task else counted_rate(law(m), tested, ""), tested)

    kernel, constant = tuple((m, law(m)) for m in (rows, rows // 4)), ol.Estimate(constant, 0, "")
    found = Measurements(task or Classification(), constant, point(rows), point(rows // 4), kernel)
    return ol.LearningCurve(rows, "a model", found)


def falling(rows):
    return 0.01 + 1.5 * rows**-0.4


def test_a_falling_curve_is_extended_and_read_backwards():
    curve = curve_of(falling)
    now, later = curve.at(4000), curve.at(40_000)
    assert now.value == pytest.approx(falling(4000), abs=1e-4)
    assert later.value == pytest.approx(falling(40_000), rel=0.15)
    assert later.low < falling(40_000) < later.high < now.low
    assert later.high / later.low > now.high / now.low
    needed = curve.rows_for(later.value)
    assert needed.value == pytest.approx(40_000, rel=0.01)
    assert needed.low < 40_000 < needed.high
    assert curve.rows_for(0.001) is None
    assert "still falling" in str(curve)
    assert (now.warning, "100 times" in curve.at(10**6).warning) == (None, True)


@pytest.mark.parametrize("task", [None, Regression(("y",), (0.0,), (1.0,))])
def test_a_flat_curve_promises_nothing_lower(task):
    curve = curve_of(lambda rows: 0.2 + 2 / rows, task=task)
    assert (curve.state, curve.rows_for(0.19)) == ("flat", None)
    assert curve.at(40_000).value == pytest.approx(0.2, rel=0.05)
    assert "flattened" in str(curve)


@pytest.mark.parametrize("retrained", [True, False])
def test_a_model_that_cannot_fit_gains_nothing_from_its_kernels_curve(retrained):
    stuck = curve_of(lambda rows: 0.4, tested=1000).found
    stuck = replace(stuck, kernel=curve_of(falling).found.kernel, train_error=0.39)
    curve = ol.LearningCurve(4000, "", stuck if retrained else replace(stuck, smaller=None))
    assert curve.at(40_000).value > 0.35


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_a_curve_does_not_depend_on_the_targets_unit(unit):
    task = Regression(("y",), (0.0,), (1.0,))
    scaled = curve_of(lambda rows: unit * falling(rows), constant=0.9 * unit, task=task)
    assert scaled.at(9000).high / unit == pytest.approx(curve_of(falling, task=task).at(9000).high)


def test_few_rows_cannot_show_that_a_curve_is_flat():
    states = [curve_of(lambda _: 0.3, n, tested=n, constant=0.5).state for n in (60, 2000)]
    assert states == ["unknown", "flat"]


def test_a_model_that_only_guesses_has_no_curve_to_extend():
    curve = curve_of(lambda rows: 0.5, constant=0.5)
    assert (curve.state, curve.rows_for(0.4)) == ("unknown", None)
    assert "constant answer" in curve.at(8000).warning
    assert "8,000" not in str(curve)


def test_no_mistakes_on_few_rows_is_no_promise_of_none():
    curve = curve_of(lambda rows: 0.0, tested=100)
    at = curve.at(4000)
    assert at.value == at.low == curve.at(8000).value == 0 < curve.at(10).value
    assert 0.015 < at.high < 0.03  # the rule of three gives 0.03


def test_one_test_row_gives_a_regression_a_wide_interval():
    found = curve_of(falling, task=Regression(("y",), (0.0,), (1.0,))).found
    anchor = Point(5, 5, ol.Estimate(0.1, 0.0, ""), tested=1)
    at = ol.LearningCurve(5, "", replace(found, anchor=anchor, smaller=None)).tested_on(1)
    assert at.high > 10 * at.low


def test_the_interval_covers_the_count_on_other_test_rows():
    rng, runs = np.random.default_rng(0), 2000
    first, second = rng.binomial(100, 0.06, (2, runs)) / 100
    ends = {e: curve_of(lambda _, e=e: e, tested=100).tested_on(100) for e in np.unique(first)}
    covered = np.mean(
        [ends[a].low <= b <= ends[a].high for a, b in zip(first, second, strict=True)]
    )
    assert 0.9 - 3 * math.sqrt(0.09 / runs) < covered < 0.98  # whole counts add a little


@pytest.mark.parametrize(("method", "value"), [("at", 0), ("at", "9"), ("rows_for", 5)])
def test_senseless_questions_are_refused(method, value):
    with pytest.raises(ol.InputError, match="must be"):
        getattr(curve_of(falling), method)(value)


def prepare(model, effort, y=LABELS, **options):
    return Problem.prepare(model, ol.data.load((X, y)).split(0), effort=effort, **options)


def test_with_no_model_a_table_gets_the_table_models_forecast(small_effort):
    problem = prepare(None, small_effort)
    summary = forecast.section(problem).summary
    assert summary["forecast"]["model"] == "the table model"
    assert summary["forecast"]["low"] <= summary["training"]["test_error"] < 0.2
    assert isinstance(full_trial(problem).learned[1], nn.Sequential)


def test_a_sample_is_carried_to_the_size_of_its_source(small_effort):
    problem = prepare("mlp:depth=2,width=16", small_effort)
    train, test = problem.split
    larger = replace(problem, split=Split(replace(train, source_size=16_000), test))
    own, whole = (forecast.section(each).summary["forecast"] for each in (problem, larger))
    assert (own["rows"], whole["rows"]) == (160, 16_000)
    assert whole["error"] < own["error"]
    sizes = more_data.section(larger).summary["learning_curve"]["more_rows"]
    assert [each["rows"] for each in sizes] == [32_000, 80_000, 160_000]
    assert full_trial(problem) is forecast_trial(problem)


def test_every_row_is_held_out_once_and_groups_stay_whole(small_effort):
    def trainer(module, x, y):
        seen.append(set(x[:, 0].tolist()))
        module[-1].weight.data[:] = module[-1].weight.new_tensor([[-1.0], [1.0]])

    seen, groups = [], np.arange(200) // 4
    data = ol.data.load((X, LABELS), group=groups)
    model = nn.Sequential(nn.Linear(8, 2, bias=False))
    curve = ol.learning_curve(model, data, trainer=trainer, effort=small_effort)
    held = np.array([[value not in rows for value in X[:, 0].tolist()] for rows in seen[:5]])
    assert (held.sum(0) == 1).all()
    assert not np.ptp(held.reshape(5, 50, 4).astype(int), axis=2).any()
    assert (curve.rows, curve.at(200).value) == (200, 0)


def test_least_squares_falls_towards_its_noise(small_effort):
    def trainer(module, x, y):
        module.weight.data = torch.linalg.lstsq(x, y).solution.T

    y = 10 * (X.sum(1) + np.random.default_rng(1).normal(size=200))
    model = nn.Linear(8, 1, bias=False)
    curve = ol.learning_curve(model, (X, y), trainer=trainer, effort=small_effort)
    later = curve.at(2000)
    assert later.low < 10 < later.high
    assert later.value < curve.at(200).value == pytest.approx(10, rel=0.15)  # 3 standard errors
    (axes,) = curve.plot().axes
    assert axes.lines[0].get_ydata()[-1] == pytest.approx(later.value)


def test_a_model_that_cannot_learn_has_no_curve(small_effort):
    with pytest.raises(ol.InputError, match="could not be trained"):
        ol.learning_curve(nn.Linear(8, 2).requires_grad_(False), (X, LABELS), effort=small_effort)
