"""One compiled training run, from drawn weights to outputs."""

import math
from typing import NamedTuple

import numpy as np

from occamlab._simd.lanes import LANES
from occamlab._simd.random import BLOCK
from occamlab.training.ensembles.fused_passes import (
    Workspace,
    backward,
    compiled,
    example_loss,
    forward,
    in_place,
    is_wrong,
    new_workspace,
    write_loss_slopes,
    zeros,
)
from occamlab.training.ensembles.fused_updates import sum_of_squares, update
from occamlab.training.ensembles.recipe import (
    ADVSGD,
    AT_CONVERGENCE,
    AT_FIT,
    DIVERGED,
    FINISHED,
    UNCONVERGED,
    Recipe,
)
from occamlab.training.ensembles.schedule import (
    CHECK_INTERVAL,
    Schedule,
    has_converged,
    next_batch,
    record_losses,
)

# Not literals, for each of which Numba would compile the forward pass again.
_WITH_SLOPES, _WITHOUT_SLOPES = np.bool_(True), np.bool_(False)


class TrainedPart(NamedTuple):
    """The layers that train, with what the first of them is given for each training example.

    Its targets are `labels`, or `numbers` with a column for each output. The other is empty.
    """

    layers: np.ndarray
    weights: np.ndarray
    work: Workspace
    inputs: np.ndarray
    labels: np.ndarray
    numbers: np.ndarray


@compiled
def run(
    layers: np.ndarray,
    first: int,
    weights: np.ndarray,
    x: np.ndarray,
    train: np.ndarray,
    labels: np.ndarray,
    numbers: np.ndarray,
    recipe: Recipe,
    schedule: Schedule,
    noise: np.ndarray,
    outputs: np.ndarray,
) -> tuple[int, int]:
    """Train the layers from `first` on, fill `outputs`, and return the ending and the steps."""
    work, entry = new_workspace(layers), layers[first]
    inputs = zeros(len(train) * entry.stride)
    table = inputs.reshape(len(train), entry.stride)
    if first:
        _evaluate(layers[:first], weights, work, x.ravel(), train, table)
    for row, example in enumerate(train):
        for column in range(0 if first else entry.fan_in):
            table[row, column] = x[example, column]
    result = _train(
        TrainedPart(layers[first:], weights, work, inputs, labels, numbers), recipe, schedule, noise
    )
    _evaluate(layers, weights, work, x.ravel(), np.arange(len(x)), outputs)
    return result


@compiled
def _train(
    part: TrainedPart, recipe: Recipe, schedule: Schedule, noise: np.ndarray
) -> tuple[int, int]:
    weights, size = part.weights, len(schedule.order)
    trained = weights[part.layers[0].at :]
    gradient, moments = zeros(len(weights)), (zeros(len(trained)), zeros(len(trained) + BLOCK))
    suspects, losses = np.arange(size), np.empty(size)
    for step in range(recipe.max_steps + 1):
        batch = next_batch(schedule, recipe, step)
        mistakes = _differentiate(part, batch, recipe.square, gradient)
        if mistakes < 0:
            return DIVERGED, step
        # A mistake in the batch proves that the network does not fit, at no cost.
        if recipe.stop == AT_FIT and mistakes == 0 and _fits(part, suspects):
            return FINISHED, step
        if recipe.stop == AT_CONVERGENCE and step % CHECK_INTERVAL == 0:
            _measure(part, suspects, recipe.square, losses)
            objective = losses.mean()
            if recipe.weight_decay:
                objective += recipe.weight_decay / 2 * sum_of_squares(trained)
            if has_converged(schedule, recipe, step, objective) and _fits(part, suspects):
                return FINISHED, step
        if step < recipe.max_steps:
            update(part.layers, weights, gradient, moments, noise, recipe, step + 1)
            if recipe.optimizer == ADVSGD:
                _measure(part, batch, recipe.square, losses)
                record_losses(schedule, batch, losses)
    return UNCONVERGED, recipe.max_steps


@in_place
def _differentiate(part: TrainedPart, batch: np.ndarray, square: bool, gradient: np.ndarray) -> int:
    """Write the mean loss's gradient. Return the mistakes, or -1 if an output is not finite."""
    layers, weights, work, inputs, labels, numbers = part
    start, outputs, mistakes = layers[-1].outputs_at, layers[-1].fan_out, 0
    for first in range(0, len(batch), LANES):
        examples = batch[first : first + LANES]
        forward(layers, weights, work, inputs, examples, _WITH_SLOPES)
        for lane, example in enumerate(examples):
            at = start + lane
            for output in range(outputs):
                if not math.isfinite(work.values[at + output * LANES]):
                    return -1
            if len(numbers):
                for output in range(outputs):
                    miss = work.values[at + output * LANES] - numbers[example, output]
                    work.deltas[at + output * LANES] = miss / (outputs * len(batch))
                continue
            label = labels[example]
            mistakes += is_wrong(work.values, at, outputs, label)
            write_loss_slopes(work.values, work.deltas, at, outputs, label, square, 1 / len(batch))
        backward(layers, weights, work, len(examples), gradient, first > 0)
    return mistakes


@in_place
def _fits(part: TrainedPart, suspects: np.ndarray) -> bool:
    """Whether no example is wrong. Those found wrong move up, to be tried first next time."""
    layers, weights, work, inputs, labels, numbers = part
    start, outputs, found = layers[-1].outputs_at, layers[-1].fan_out, 0
    if len(numbers):  # which are never wrong
        return True
    for first in range(0, len(suspects), LANES):
        forward(layers, weights, work, inputs, suspects[first : first + LANES], _WITHOUT_SLOPES)
        for place in range(first, min(first + LANES, len(suspects))):
            example = suspects[place]
            if is_wrong(work.values, start + place - first, outputs, labels[example]):
                for later in range(place, 0, -1):
                    suspects[later] = suspects[later - 1]
                suspects[0], found = example, found + 1
        if found:
            return False
    return True


@in_place
def _measure(part: TrainedPart, examples: np.ndarray, square: bool, losses: np.ndarray) -> None:
    layers, weights, work, inputs, labels, numbers = part
    start, outputs = layers[-1].outputs_at, layers[-1].fan_out
    for first in range(0, len(examples), LANES):
        panel = examples[first : first + LANES]
        forward(layers, weights, work, inputs, panel, _WITHOUT_SLOPES)
        for lane, example in enumerate(panel):
            at, loss = start + lane, 0.0
            if len(numbers):
                for output in range(outputs):
                    miss = work.values[at + output * LANES] - numbers[example, output]
                    loss += miss**2 / (2 * outputs)
            else:
                loss = example_loss(work.values, at, outputs, labels[example], square)
            losses[first + lane] = loss


@in_place
def _evaluate(
    layers: np.ndarray,
    weights: np.ndarray,
    work: Workspace,
    inputs: np.ndarray,
    examples: np.ndarray,
    out: np.ndarray,
) -> None:
    start = layers[-1].outputs_at
    for first in range(0, len(examples), LANES):
        forward(layers, weights, work, inputs, examples[first : first + LANES], _WITHOUT_SLOPES)
        for lane in range(min(LANES, len(examples) - first)):
            for unit in range(layers[-1].fan_out):
                out[first + lane, unit] = work.values[start + unit * LANES + lane]
