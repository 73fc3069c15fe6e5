"""Which examples a run sees at each step, and when it has converged. Every path calls these."""

import math
from typing import NamedTuple

import numpy as np

from occamlab._simd.caching import cached_jit
from occamlab.training.ensembles.recipe import ADVSGD, Recipe

CHECK_INTERVAL = 20
_PATIENCE = 200
_LOSSES_KEPT, _FIRST_LOSS = 3, 0.5


class Schedule(NamedTuple):
    """One run's state. Examples are numbered by their place in its training set."""

    stream: np.ndarray
    order: np.ndarray
    recent_losses: np.ndarray
    best: np.ndarray  # the objective at the last real improvement, and its step


def new_schedule(rng: np.random.Generator, size: int) -> Schedule:
    return Schedule(
        stream=rng.integers(2**64, size=1, dtype=np.uint64),
        order=np.arange(size, dtype=np.int64),
        recent_losses=np.full((size, _LOSSES_KEPT), _FIRST_LOSS),
        best=np.array([np.inf, 0.0]),
    )


@cached_jit
def next_batch(schedule: Schedule, recipe: Recipe, step: int) -> np.ndarray:
    """A view of the examples for this step. Call it once for each step, in turn."""
    order, size = schedule.order, recipe.batch_size
    if size == len(order):
        return order[:]
    if recipe.optimizer == ADVSGD:
        _put_hard_examples_first(schedule, size)
        return order[:size]
    first = step % -(-len(order) // size) * size
    if first == 0:
        for i in range(len(order) - 1, 0, -1):
            j = min(i, int(_uniform(schedule.stream) * (i + 1)))
            order[i], order[j] = order[j], order[i]
    return order[first : first + size]


@cached_jit
def record_losses(schedule: Schedule, examples: np.ndarray, losses: np.ndarray) -> None:
    """Remember these examples' losses after an update, for advSGD."""
    recent = schedule.recent_losses
    for i, example in enumerate(examples):
        for age in range(_LOSSES_KEPT - 1, 0, -1):
            recent[example, age] = recent[example, age - 1]
        recent[example, 0] = losses[i]


@cached_jit
def has_converged(schedule: Schedule, recipe: Recipe, step: int, objective: float) -> bool:
    """Whether the objective is under the tolerance, or has stopped falling by that share."""
    best = schedule.best
    if objective < best[0] * (1 - recipe.tolerance):
        best[0], best[1] = objective, step
    return objective <= recipe.tolerance or step - best[1] >= max(_PATIENCE, step / 3)


@cached_jit
def _put_hard_examples_first(schedule: Schedule, count: int) -> None:
    """The largest scores after Gumbel noise are a softmax draw without replacement."""
    order = schedule.order
    keys = np.empty(len(order))
    for i, example in enumerate(order):
        keys[i] = -math.log(-math.log(_uniform(schedule.stream)))
        for age in range(_LOSSES_KEPT):
            keys[i] += schedule.recent_losses[example, age]
    for i in range(count):
        top = i
        for j in range(i + 1, len(order)):
            if keys[j] > keys[top]:
                top = j
        order[i], order[top], keys[top] = order[top], order[i], keys[i]


@cached_jit
def _uniform(stream: np.ndarray) -> float:
    """Strictly between 0 and 1, from SplitMix64 (Steele, Lea and Flood, 2014)."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = stream[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (((bits ^ (bits >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52
