"""One compiled training run, from drawn weights to outputs.

It serves MLPs and convolutional networks alike, so that it is compiled only once.
"""

import math
from typing import NamedTuple

import numpy as np

from occamlab._simd.convnet import machine as convnet
from occamlab._simd.convnet.machine import MEASURING, Machine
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
    write_loss_slopes,
    zeros,
)
from occamlab.training.ensembles.fused_updates import Blocks, call_back, sum_of_squares, update
from occamlab.training.ensembles.recipe import (
    ADVSGD,
    AT_CONVERGENCE,
    AT_FIT,
    DIVERGED,
    FINISHED,
    MODULAR,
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
NO_STATISTICS, FIXED_STATISTICS, MOVING_STATISTICS = range(3)


class Net(NamedTuple):
    """An MLP has `layers`, and uses only the memory of `machine`. Other networks have none.

    The weights train from `first_trained` on, which in an MLP is the start of layer `first_layer`.
    BatchNorm's `statistics` move if anything before the last layer trains.
    """

    layers: np.ndarray
    work: Workspace
    machine: Machine
    outputs: int
    first_layer: int
    first_trained: int
    statistics: int


class Lessons(NamedTuple):
    """What the first layer that trains is given for each training example, flat and padded.

    Its targets are `labels`, or `numbers` with a column for each output. The other is empty.
    """

    inputs: np.ndarray
    everyone: np.ndarray
    labels: np.ndarray
    numbers: np.ndarray


@compiled
def run(
    net: Net,
    blocks: Blocks,
    x: np.ndarray,
    train: np.ndarray,
    labels: np.ndarray,
    numbers: np.ndarray,
    recipe: Recipe,
    schedule: Schedule,
    noise: np.ndarray,
    outputs: np.ndarray,
    callback: int,
) -> tuple[int, int]:
    """Train the network, fill `outputs`, and return the ending and the steps.

    `callback` is the address of Modular's step.
    """
    layers, first = net.layers, net.first_layer
    width = layers[first].stride if first else x.shape[1]
    data = Lessons(zeros(len(train) * width), np.arange(len(train)), labels, numbers)
    table = data.inputs.reshape(len(train), width)
    if first:
        frozen = Net(layers[:first], net.work, net.machine, layers[first].fan_in, 0, 0, 0)
        _evaluate(frozen, layers[first].inputs_at, x.ravel(), train, table)
    for row, example in enumerate(train):
        for column in range(0 if first else width):
            table[row, column] = x[example, column]
    part = Net(
        layers[first:], net.work, net.machine, net.outputs, 0, net.first_trained, net.statistics
    )
    result = _train(part, data, blocks, recipe, schedule, noise, callback)
    _calibrate(part, data)
    _evaluate(net, net.machine.outputs_at, x.ravel(), np.arange(len(x)), outputs)
    return result


@compiled
def _train(
    net: Net,
    data: Lessons,
    blocks: Blocks,
    recipe: Recipe,
    schedule: Schedule,
    noise: np.ndarray,
    callback: int,
) -> tuple[int, int]:
    machine, size, moving = net.machine, len(schedule.order), net.statistics == MOVING_STATISTICS
    theta, slope = machine.weights[net.first_trained :], machine.gradient[net.first_trained :]
    moments = zeros(len(theta)), zeros(len(theta) + BLOCK)
    suspects, losses = np.arange(size), np.empty(size)
    _refresh(net)
    if net.statistics == FIXED_STATISTICS:
        convnet.forward(machine, data.inputs, data.everyone, MEASURING)
    for step in range(recipe.max_steps + 1):
        batch = next_batch(schedule, recipe, step)
        if moving and len(batch) == 1:  # an epoch's last row has no variance
            batch = schedule.order[size - recipe.batch_size :]
        mistakes = _differentiate(net, data, batch, recipe.square)
        if mistakes < 0:
            return DIVERGED, step
        # A mistake in the batch proves that the network does not fit, unless statistics differ.
        may_stop = recipe.stop == AT_FIT and (mistakes == 0 or moving)
        is_due = recipe.stop == AT_CONVERGENCE and step % CHECK_INTERVAL == 0
        if may_stop or is_due:
            _calibrate(net, data)
        if is_due:
            _measure(net, data, suspects, recipe.square, losses)
            objective = losses.mean()
            if recipe.weight_decay and recipe.optimizer != MODULAR:
                objective += recipe.weight_decay / 2 * sum_of_squares(theta)
            may_stop = has_converged(schedule, recipe, step, objective)
        if may_stop and _fits(net, data, suspects):
            return FINISHED, step
        if step < recipe.max_steps:
            if recipe.optimizer != MODULAR:
                update(theta, slope, blocks, moments, noise, recipe, step + 1)
            elif call_back(callback):
                return DIVERGED, step + 1
            _refresh(net)
            if recipe.optimizer == ADVSGD:
                _calibrate(net, data)
                _measure(net, data, batch, recipe.square, losses)
                record_losses(schedule, batch, losses)
    return UNCONVERGED, recipe.max_steps


@in_place
def _differentiate(net: Net, data: Lessons, batch: np.ndarray, square: bool) -> int:
    """Write the mean loss's gradient. Return the mistakes, or -1 if an output is not finite."""
    machine, outputs, mistakes = net.machine, net.outputs, 0
    values, deltas = machine.values, machine.deltas
    at_once = len(batch) if net.statistics == MOVING_STATISTICS else LANES
    for i in range(0 if len(net.layers) else len(machine.gradient)):
        machine.gradient[i] = 0
    for first in range(0, len(batch), at_once):
        examples = batch[first : first + at_once]
        _forward(net, data.inputs, examples, _WITH_SLOPES)
        for i, example in enumerate(examples):
            at = machine.outputs_at + i // LANES * machine.panel_size + i % LANES
            for output in range(outputs):
                if not math.isfinite(values[at + output * LANES]):
                    return -1
            if len(data.numbers):
                for output in range(outputs):
                    miss = values[at + output * LANES] - data.numbers[example, output]
                    deltas[at + output * LANES] = miss / (outputs * len(batch))
                continue
            label = data.labels[example]
            mistakes += is_wrong(values, at, outputs, label)
            write_loss_slopes(values, deltas, at, outputs, label, square, 1 / len(batch))
        if len(net.layers):
            count = len(examples)
            backward(net.layers, machine.weights, net.work, count, machine.gradient, first > 0)
        else:
            convnet.backward(machine, len(examples))
    return mistakes


@in_place
def _forward(net: Net, inputs: np.ndarray, examples: np.ndarray, training: bool) -> None:
    if len(net.layers):
        forward(net.layers, net.machine.weights, net.work, inputs, examples, training)
    else:
        measures = training and net.statistics == MOVING_STATISTICS
        convnet.forward(net.machine, inputs, examples, measures)


@in_place
def _refresh(net: Net) -> None:
    if not len(net.layers):
        convnet.refresh(net.machine)


@in_place
def _calibrate(net: Net, data: Lessons) -> None:
    """BatchNorm is evaluated with the training set's statistics."""
    if net.statistics == MOVING_STATISTICS:
        convnet.forward(net.machine, data.inputs, data.everyone, MEASURING)


@in_place
def _fits(net: Net, data: Lessons, suspects: np.ndarray) -> bool:
    """Whether no example is wrong. Those found wrong move up, to be tried first next time."""
    values, start, found = net.machine.values, net.machine.outputs_at, 0
    if len(data.numbers):  # which are never wrong
        return True
    for first in range(0, len(suspects), LANES):
        _forward(net, data.inputs, suspects[first : first + LANES], _WITHOUT_SLOPES)
        for place in range(first, min(first + LANES, len(suspects))):
            example = suspects[place]
            if is_wrong(values, start + place - first, net.outputs, data.labels[example]):
                for later in range(place, 0, -1):
                    suspects[later] = suspects[later - 1]
                suspects[0], found = example, found + 1
        if found:
            return False
    return True


@in_place
def _measure(
    net: Net, data: Lessons, examples: np.ndarray, square: bool, losses: np.ndarray
) -> None:
    values, start, outputs = net.machine.values, net.machine.outputs_at, net.outputs
    for first in range(0, len(examples), LANES):
        panel = examples[first : first + LANES]
        _forward(net, data.inputs, panel, _WITHOUT_SLOPES)
        for lane, example in enumerate(panel):
            at, loss = start + lane, 0.0
            if len(data.numbers):
                for output in range(outputs):
                    miss = values[at + output * LANES] - data.numbers[example, output]
                    loss += miss**2 / (2 * outputs)
            else:
                loss = example_loss(values, at, outputs, data.labels[example], square)
            losses[first + lane] = loss


@in_place
def _evaluate(
    net: Net, start: int, inputs: np.ndarray, examples: np.ndarray, out: np.ndarray
) -> None:
    for first in range(0, len(examples), LANES):
        _forward(net, inputs, examples[first : first + LANES], _WITHOUT_SLOPES)
        for lane in range(min(LANES, len(examples) - first)):
            for unit in range(net.outputs):
                out[first + lane, unit] = net.machine.values[start + unit * LANES + lane]
