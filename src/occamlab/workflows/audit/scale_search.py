"""Measuring order and chaos, and trying another initial scale.

Nothing here reads a test row. The scale to try is found without labels, and only one is tried, so
its figure is not the best of several.
"""

import math
import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from occamlab._core.errors import InputError
from occamlab.diagnostics.propagation import Propagation, signal_propagation
from occamlab.models import Gaussian
from occamlab.models.reading.edits import weight_scales
from occamlab.workflows.audit.model_checks import remedies
from occamlab.workflows.bounding import bound_from, bound_rows
from occamlab.workflows.margins import margin
from occamlab.workflows.problem import Problem, kept
from occamlab.workflows.trainer import TrainerError

# Limits on ln(chi) times the depth. Optimisers rescale a small gradient, but cannot undo chaos.
_MILD_ORDER, MILD_CHAOS, _BALANCED = -14.0, 1.5, 0.5
_LARGE = 1.8  # sigma_w; He's is 1.41, and torch's gain for tanh 1.67
_FIRST_SCALES, _SCALE_LIMITS, _MOST_SCALES = (1.0, 1.4), (0.1, 16.0), 5
_FLAT = 0.1  # of ln(chi) against ln(sigma_w), which is 2 for a ReLU and 0 under BatchNorm
_EVIDENCE_ROWS = 250

# Work is in multiply-adds, or their worth, at the standard effort.
_ROWS, _FEWEST_INPUTS, _DRAWS, _FEWEST_DRAWS = 32, 8, 8, 2
_WORK, _EVIDENCE_WORK = 2e10, 1e11
_ACTIVATION_COST, _DRAWING_COST, _OPERATION_COST = 100, 100, 4e6

_NO_PHASE = {
    "graph": "The phase is not measured on a graph. It follows each input from layer to layer, "
    "and a graph network mixes every node with its neighbours.",
    "tokens": "Padding, and pooling over a text, change the gradient's size from layer to layer "
    "whatever the weights are, so it would say little about order or chaos.",
    "dictionary": "The entries of a dictionary may enter at different layers, or be masks, so "
    "there is no one signal to follow.",
    "features": "Only the head is drawn, and one linear layer has no phase.",
}


@dataclass(frozen=True)
class ScaleCheck(remedies.Comparison):
    """The audited initialisation against `init`, by training or by the bound from `rows` rows."""

    init: Gaussian
    signal: Propagation
    method: Literal["training", "evidence"]

    @property
    def figure(self) -> str:
        by_evidence = self.method == "evidence"
        return f"the bound from {self.rows:,} training rows" if by_evidence else super().figure

    @property
    def flags(self) -> str:
        return f"--sigma-w {self.init.sigma_w:g} --sigma-b {self.init.sigma_b:g}"

    @property
    def advice(self) -> str:
        return (
            f"Start from {self.flags} (in Python, init=occamlab.Gaussian({self.init.sigma_w:g}))."
        )

    def __str__(self) -> str:
        return f"With {self.flags}, {super().__str__()}."


@dataclass(frozen=True)
class PhaseResult:
    """`reason` says why `check`, or `signal` too, is None."""

    rows: int
    draws: int
    signal: Propagation | None = None
    check: ScaleCheck | None = None
    reason: str | None = None


class _Rescaled(NamedTuple):
    init: Gaussian
    problem: Problem
    signal: Propagation


@kept
def large_weights(problem: Problem) -> dict[str, float]:
    """The weight matrices that start above every usual scale, each with its sigma_w."""
    scales = weight_scales(problem.full_network.draw(problem.seed))
    return {name: scale for name, scale in scales.items() if scale > _LARGE}


@kept
def survey_phase(problem: Problem) -> PhaseResult:
    (rows, draws), train = _sizes(problem), problem.split.train
    x = train.x[:rows]
    result = partial(PhaseResult, len(x), draws)
    if train.kind in _NO_PHASE:
        return result(reason=_NO_PHASE[train.kind])
    try:
        signal = signal_propagation(problem.network, x, draws=draws, seed=problem.seed)
    except InputError as error:
        return result(reason=str(error))
    if _MILD_ORDER <= imbalance(signal) <= MILD_CHAOS:
        return result(
            signal, reason="At this depth the effect is mild, so no other scale was tried."
        )
    if imbalance(signal) > 0 and not large_weights(problem):
        return result(signal, reason="The weights are of a usual size, so no other was tried.")
    if len(train) < remedies.FEWEST_ROWS:
        return result(signal, reason="There are too few training rows to try another scale.")
    candidate = _most_balanced(problem, x, draws)
    if candidate is None or abs(imbalance(candidate.signal)) > abs(imbalance(signal)) / 2:
        reason = "No Gaussian scale was found that changes this much, so none was tried."
        return result(signal, reason=reason)
    try:
        check = _by_training(problem, candidate)
    except TrainerError as error:
        return result(signal, reason=f"Another scale could not be checked. {error}")
    # The evidence sees a loss of simplicity bias, but not a failure to train, nor a user's recipe.
    has_bound = not (train.targets or problem.trainer)
    if signal.phase == "chaotic" and has_bound and (check is None or _is_undecided(check)):
        by_evidence = _by_evidence(problem, candidate)
        if check is None or (by_evidence and by_evidence.gain):
            check = by_evidence
    if check is None:
        return result(signal, reason="Another scale could not be checked on this model.")
    return result(signal, check)


def _sizes(problem: Problem) -> tuple[int, int]:
    """The rows and the draws that the effort affords."""
    network, work = problem.network, _WORK * problem.effort.work
    row = 3 * network.cost + _ACTIVATION_COST * network.activations
    rows = int(np.clip(work / (_FEWEST_DRAWS * row), _FEWEST_INPUTS, _ROWS))
    calibration = 0 if network.runner.batch is None else len(network.runner.batch) / 3
    draw = (rows + calibration) * row + _DRAWING_COST * network.weights
    draw += _OPERATION_COST * len(network.operations)
    return rows, int(np.clip(work / draw, _FEWEST_DRAWS, _DRAWS))


def imbalance(signal: Propagation) -> float:
    """The logarithm of the factor by which all layers together multiply the squared gradient."""
    return (len(signal.layers) - 1) * math.log(signal.chi.value)


def _most_balanced(problem: Problem, x: np.ndarray, draws: int) -> _Rescaled | None:
    """Solve chi = 1 for sigma_w at sigma_b = 0, by secants between logarithms."""
    tried: dict[float, _Rescaled] = {}
    scale = _FIRST_SCALES[0]
    while scale not in tried and len(tried) < _MOST_SCALES:
        other = replace(problem, init=(init := Gaussian(scale)))
        try:
            with warnings.catch_warnings(action="ignore"):  # the first reading gave them
                network = other.network
            signal = signal_propagation(network, x, draws=draws, seed=problem.seed)
            tried[scale] = _Rescaled(init, other, signal)
        except InputError:  # it has no layer that a Gaussian covers, or overflows at this scale
            break
        if abs(imbalance(tried[scale].signal)) < _BALANCED:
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
    return min(tried.values(), key=lambda each: abs(imbalance(each.signal)), default=None)


def _by_training(problem: Problem, candidate: _Rescaled) -> ScaleCheck | None:
    if (tried := remedies.compare(problem, candidate.problem)) is None:
        return None
    return ScaleCheck(
        **vars(tried), init=candidate.init, signal=candidate.signal, method="training"
    )


def _by_evidence(problem: Problem, candidate: _Rescaled) -> ScaleCheck | None:
    task, train = problem.task, problem.split.train
    rows = min(_EVIDENCE_ROWS, bound_rows(problem) * 3 // 2)
    x, y = train.x[:rows], train.y[:rows]
    bounds = []
    for each in (problem, candidate.problem):
        try:
            kernel = replace(each.kernel, max_work=_EVIDENCE_WORK * each.effort.work)
            found = kernel.evidence(x, y, task.outputs)
        except InputError:  # too costly for this budget
            return None
        if not found.converged:
            return None
        bounds.append(bound_from(found.log_evidence, len(y)))
    before, after = bounds
    helps = after.value < task.baseline(y, y).value and remedies.helps(before, after)
    figures = len(y), before, after, (before.value - after.value) * helps, task, None
    return ScaleCheck(*figures, candidate.init, candidate.signal, "evidence")


def _is_undecided(check: ScaleCheck) -> bool:
    """Whether training saw a gain, on too few rows to be sure of it or to rule it out."""
    if check.gain or check.before is None:
        return False
    gained = check.before.value > check.after.value
    return gained and margin(check.before, check.after) > remedies.least_gain(check.before)
