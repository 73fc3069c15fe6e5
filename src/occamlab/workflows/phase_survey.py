"""The audit's look at order and chaos, and its trial of another initial scale.

Nothing here reads a test row. The scale to try is found without labels, and only one is tried, so
its figure is not the best of several.
"""

import math
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from occamlab._core.errors import InputError
from occamlab._core.estimate import Estimate
from occamlab.diagnostics.propagation import Propagation, propagate
from occamlab.kernels.evidence import model_evidence
from occamlab.models import Gaussian
from occamlab.models.reading.network import Network
from occamlab.report.results import PhaseResult, ScaleCheck
from occamlab.training.examples import Arrays
from occamlab.workflows.bounding import error_bound
from occamlab.workflows.graph_audit import NO_PHASE
from occamlab.workflows.rates import margin
from occamlab.workflows.task import Task, read_network
from occamlab.workflows.trial import validate

# Limits on ln(chi) times the depth. Optimisers rescale a small gradient, but cannot undo chaos.
_MILD_ORDER, _MILD_CHAOS, _BALANCED = -14.0, 3.0, 0.5
_FIRST_SCALES, _SCALE_LIMITS, _MOST_SCALES = (1.0, 1.4), (0.1, 16.0), 5
_FLAT = 0.1  # of ln(chi) against ln(sigma_w), which is 2 for a ReLU and 0 under BatchNorm
_LEAST_SHARE, _LEAST_GAIN = 1 / 3, (0.02, 0.05)  # a gain matters from this share, within limits
_FEWEST_ROWS, _ENOUGH_HELD_OUT, _EVIDENCE_ROWS = 24, 200, 250

# The effort depends on sizes alone, never on timing. Work is in multiply-adds, or their worth.
_ROWS, _FEWEST_INPUTS, _DRAWS, _FEWEST_DRAWS = 32, 8, 8, 2
_WORK, _EVIDENCE_WORK = 2e10, 1e11
_ACTIVATION_COST, _DRAWING_COST, _OPERATION_COST = 100, 100, 4e6

_NO_PHASE = {
    "tokens": "Padding, and pooling over a text, change the gradient's size from layer to layer "
    "whatever the weights are, so it would say little about order or chaos.",
    "dictionary": "The entries of a dictionary may enter at different layers, or be masks, so "
    "there is no one signal to follow.",
    "features": "Only the head is drawn, and one linear layer has no phase.",
}


@dataclass(frozen=True)
class _Candidate:
    init: Gaussian
    network: Network
    signal: Propagation


def survey_phase(model: Any, task: Task, m: int, seed: int) -> PhaseResult:
    """`m` is the number of rows that the audit's own training run has."""
    rows, draws = _effort(task.network)
    train = task.split.train
    x = task.shaped(train.x[:rows])
    result = partial(PhaseResult, len(x), draws)
    if train.kind == "graph":
        return result(reason=NO_PHASE)
    if train.kind in _NO_PHASE:
        return result(reason=_NO_PHASE[train.kind])
    try:
        signal = propagate(task.network, x, draws, seed)
    except InputError as error:
        return result(reason=str(error))
    if _MILD_ORDER <= _imbalance(signal) <= _MILD_CHAOS:
        return result(
            signal, reason="At this depth the effect is mild, so no other scale was tried."
        )
    if len(train) < _FEWEST_ROWS:
        return result(signal, reason="There are too few training rows to try another scale.")
    candidate = _most_balanced(model, task, x, draws, seed)
    if candidate is None or abs(_imbalance(candidate.signal)) > abs(_imbalance(signal)) / 2:
        reason = "No Gaussian scale was found that changes this much, so none was tried."
        return result(signal, reason=reason)
    pool = Arrays(task.shaped(train.x[: m * 3 // 2]), task.binary(train.y[: m * 3 // 2]))
    check = _by_training(task.network, candidate, pool, seed)
    # The evidence sees a loss of simplicity bias, but not a failure to train.
    if signal.phase == "chaotic" and (check is None or _is_undecided(check)):
        by_evidence = _by_evidence(task.network, candidate, pool, seed)
        if check is None or (by_evidence and by_evidence.helps):
            check = by_evidence
    if check is None:
        return result(signal, reason="Another scale could not be checked on this model.")
    return result(signal, check)


def _effort(network: Network) -> tuple[int, int]:
    row = 3 * network.cost + _ACTIVATION_COST * network.activations
    rows = int(np.clip(_WORK / (_FEWEST_DRAWS * row), _FEWEST_INPUTS, _ROWS))
    calibration = 0 if network.runner.batch is None else len(network.runner.batch) / 3
    weights = network.weights
    draw = (rows + calibration) * row + _DRAWING_COST * weights
    draw += _OPERATION_COST * len(network.operations)
    return rows, int(np.clip(_WORK / draw, _FEWEST_DRAWS, _DRAWS))


def _imbalance(signal: Propagation) -> float:
    return (len(signal.layers) - 1) * math.log(signal.chi.value)


def _most_balanced(
    model: Any, task: Task, x: np.ndarray, draws: int, seed: int
) -> _Candidate | None:
    """Solve chi = 1 for sigma_w at sigma_b = 0, by secants between logarithms."""
    tried: dict[float, _Candidate] = {}
    scale = _FIRST_SCALES[0]
    while scale not in tried and len(tried) < _MOST_SCALES:
        init = Gaussian(scale)
        try:
            with warnings.catch_warnings(action="ignore"):  # the first reading gave them
                network = read_network(
                    model, task.split, task.input_shape, init, 1, task.network.device
                )
            tried[scale] = _Candidate(init, network, propagate(network, x, draws, seed))
        except InputError:  # it has no layer that a Gaussian covers, or overflows at this scale
            break
        if abs(_imbalance(tried[scale].signal)) < _BALANCED:
            break
        if len(tried) < len(_FIRST_SCALES):
            scale = _FIRST_SCALES[len(tried)]
            continue
        previous = list(tried)[-2]
        old, new = (math.log(tried[each].signal.chi.value) for each in (previous, scale))
        slope = (new - old) / math.log(scale / previous)
        if slope < _FLAT:
            break
        scale = round(math.exp(np.clip(math.log(scale) - new / slope, *np.log(_SCALE_LIMITS))), 2)
    return min(tried.values(), key=lambda each: abs(_imbalance(each.signal)), default=None)


def _by_training(
    network: Network, candidate: _Candidate, pool: Arrays, seed: int
) -> ScaleCheck | None:
    folds = min(3, math.ceil(3 * _ENOUGH_HELD_OUT / len(pool)))
    run = partial(validate, train=pool, folds=folds, seed=seed)
    after = run(candidate.network, label=f"Phase, trying sigma_w = {candidate.init.sigma_w}")
    if after.test_error is None:
        return None
    before = run(network, label="Phase, the audited scale").test_error
    # A run that diverged is no better than always answering the commoner label.
    majority = Estimate(float(min(pool.y.mean(), 1 - pool.y.mean())), None, "counted")
    helps = _helps(before or majority, after.test_error)
    figures = after.test_rows, before, after.test_error, helps
    return ScaleCheck(candidate.init, candidate.signal, "training", *figures)


def _by_evidence(
    network: Network, candidate: _Candidate, pool: Arrays, seed: int
) -> ScaleCheck | None:
    x, y = pool.x[:_EVIDENCE_ROWS], pool.y[:_EVIDENCE_ROWS]
    bounds = []
    for each in (network, candidate.network):
        try:
            found = model_evidence(each, x, y, seed=seed, max_work=_EVIDENCE_WORK)
        except InputError:  # too costly for this budget
            return None
        if not found.converged:
            return None
        bounds.append(error_bound(found.log_evidence, len(y)))
    before, after = bounds
    helps = after.value < 0.5 and _helps(before, after)  # above a half, no better than a coin
    return ScaleCheck(candidate.init, candidate.signal, "evidence", len(y), before, after, helps)


def _least_gain(before: Estimate) -> float:
    return float(np.clip(_LEAST_SHARE * before.value, *_LEAST_GAIN))


def _helps(before: Estimate, after: Estimate) -> bool:
    return before.value - after.value > max(_least_gain(before), margin(before, after))


def _is_undecided(check: ScaleCheck) -> bool:
    """Whether training saw a gain, on too few rows to be sure of it or to rule it out."""
    if check.helps or check.before is None:
        return False
    gained = check.before.value > check.after.value
    return gained and margin(check.before, check.after) > _least_gain(check.before)
