"""The compiled optimisers. Padding has no gradient and gets no noise, so it stays at 0."""

import math
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import int64

from occamlab._simd.lanes import vector_code
from occamlab._simd.random import fill_normal
from occamlab.training.ensembles.fused_passes import compiled, in_place
from occamlab.training.ensembles.recipe import AGD, BETAS, EPSILON, SGD, SGLD, SMALLEST_NORM, Recipe


class Blocks(NamedTuple):
    """Where the trained weights are, less their padding. Only AGD and Langevin dynamics need it.

    `stretches` has rows of start, length and block. AGD gives each block a step in proportion to
    its entry of `scales`, and divides by `depth`.
    """

    stretches: np.ndarray
    scales: np.ndarray
    depth: int


@vector_code(int64(int64))
def call_back(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """What the C function at this address returns."""
    kind = ir.FunctionType(address.type, [])
    return builder.call(builder.inttoptr(address, kind.as_pointer()), [])


@compiled
def update(
    theta: np.ndarray,
    slope: np.ndarray,
    blocks: Blocks,
    moments: tuple[np.ndarray, np.ndarray],
    noise: np.ndarray,
    recipe: Recipe,
    step: int,
) -> None:
    """Make update number `step`, counted from 1, to the trained weights."""
    if recipe.weight_decay:
        decay = np.float32(recipe.weight_decay)
        for i in range(len(theta)):
            slope[i] += decay * theta[i]
    if recipe.optimizer == AGD:
        _agd(theta, slope, blocks)
    elif recipe.optimizer in (SGD, SGLD):
        _sgd(theta, slope, moments[0], recipe)
    else:
        _adam(theta, slope, moments[0], moments[1], recipe.lr, step)
    if recipe.optimizer == SGLD:
        _add_noise(theta, blocks.stretches, moments[1], noise, 2 * recipe.lr * recipe.temperature)


@in_place
def _sgd(theta: np.ndarray, slope: np.ndarray, velocity: np.ndarray, recipe: Recipe) -> None:
    lr, momentum = np.float32(recipe.lr), np.float32(recipe.momentum)
    for i in range(len(theta)):
        speed = momentum * velocity[i] + slope[i]
        velocity[i] = speed
        theta[i] -= lr * speed


@in_place
def _adam(
    theta: np.ndarray, slope: np.ndarray, mean: np.ndarray, square: np.ndarray, lr: float, step: int
) -> None:
    correction = math.sqrt(1 - BETAS[1] ** step)
    size = np.float32(lr * correction / (1 - BETAS[0] ** step))
    epsilon = np.float32(EPSILON * correction)
    for i in range(len(theta)):
        g = slope[i]
        first = mean[i] + np.float32(1 - BETAS[0]) * (g - mean[i])
        second = np.float32(BETAS[1]) * square[i] + np.float32(1 - BETAS[1]) * g * g
        mean[i], square[i] = first, second
        theta[i] -= size * first / (np.sqrt(second) + epsilon)


@in_place
def _add_noise(
    theta: np.ndarray, stretches: np.ndarray, draws: np.ndarray, noise: np.ndarray, variance: float
) -> None:
    count = 0
    for row in range(len(stretches)):
        count += stretches[row, 1]
    fill_normal(noise, draws, count, math.sqrt(variance))
    for row in range(len(stretches)):
        at, length = stretches[row, 0], stretches[row, 1]
        count -= length
        for i in range(length):
            theta[np.uint64(at + i)] += draws[np.uint64(count + i)]


@compiled
def _agd(theta: np.ndarray, slope: np.ndarray, blocks: Blocks) -> None:
    """As `optim.AGD`."""
    stretches, scales, depth = blocks
    factors, summary = np.zeros(len(scales)), 0.0
    for row in range(len(stretches)):
        at = stretches[row, 0]
        factors[stretches[row, 2]] += sum_of_squares(slope[at : at + stretches[row, 1]])
    for block in range(len(scales)):
        norm = math.sqrt(factors[block])
        summary += scales[block] * norm / depth
        factors[block] = scales[block] / max(norm, SMALLEST_NORM)
    rate = math.log1p(2 * summary / (1 + math.sqrt(1 + 4 * summary))) / depth
    for row in range(len(stretches)):
        at, size = stretches[row, 0], np.float32(rate * factors[stretches[row, 2]])
        for i in range(at, at + stretches[row, 1]):
            theta[np.uint64(i)] -= size * slope[np.uint64(i)]


@in_place
def sum_of_squares(values: np.ndarray) -> float:
    total = 0.0
    for i in range(len(values)):
        total += np.float64(values[i]) ** 2
    return total
