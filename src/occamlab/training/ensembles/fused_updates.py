"""The compiled optimisers. Padding has no gradient and gets no noise, so it stays at 0."""

import math

import numpy as np

from occamlab._simd.random import fill_normal
from occamlab.training.ensembles.fused_passes import compiled, in_place
from occamlab.training.ensembles.recipe import AGD, BETAS, EPSILON, SGD, SGLD, SMALLEST_NORM, Recipe


@compiled
def update(
    layers: np.ndarray,
    weights: np.ndarray,
    gradient: np.ndarray,
    moments: tuple[np.ndarray, np.ndarray],
    noise: np.ndarray,
    recipe: Recipe,
    step: int,
) -> None:
    """Make update number `step`, counted from 1, to the weights of these layers."""
    start = layers[0].at
    theta, slope = weights[start:], gradient[start:]
    if recipe.weight_decay:
        decay = np.float32(recipe.weight_decay)
        for i in range(len(theta)):
            slope[i] += decay * theta[i]
    if recipe.optimizer == AGD:
        _agd(layers, weights, gradient)
    elif recipe.optimizer in (SGD, SGLD):
        _sgd(theta, slope, moments[0], recipe)
    else:
        _adam(theta, slope, moments[0], moments[1], recipe.lr, step)
    if recipe.optimizer == SGLD:
        _add_noise(layers, weights, moments[1], noise, 2 * recipe.lr * recipe.temperature)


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
    layers: np.ndarray, weights: np.ndarray, draws: np.ndarray, noise: np.ndarray, variance: float
) -> None:
    for layer in layers:
        columns = layer.fan_in + layer.has_bias
        fill_normal(noise, draws, layer.fan_out * columns, math.sqrt(variance))
        for row in range(layer.fan_out):
            at, drawn_at = layer.at + row * layer.stride, row * columns
            for column in range(columns):
                weights[np.uint64(at + column)] += draws[np.uint64(drawn_at + column)]


@compiled
def _agd(layers: np.ndarray, weights: np.ndarray, gradient: np.ndarray) -> None:
    """As `optim.AGD`: a weight matrix and its bias are two blocks, and only matrices add depth."""
    factors, summary = np.zeros((len(layers), 2)), 0.0
    for index, layer in enumerate(layers):
        for block, (first, columns) in enumerate(((0, layer.fan_in), (layer.fan_in, 1))):
            norm = 0.0
            for row in range(layer.fan_out):
                at = layer.at + row * layer.stride + first
                norm += sum_of_squares(gradient[at : at + columns])
            norm, scale = math.sqrt(norm), math.sqrt(layer.fan_out / columns)
            summary += scale * norm / len(layers)
            factors[index, block] = scale / max(norm, SMALLEST_NORM)
    rate = math.log1p(2 * summary / (1 + math.sqrt(1 + 4 * summary))) / len(layers)
    for index, layer in enumerate(layers):
        for block, (first, columns) in enumerate(((0, layer.fan_in), (layer.fan_in, 1))):
            size = np.float32(rate * factors[index, block])
            for row in range(layer.fan_out):
                at = layer.at + row * layer.stride + first
                for i in range(at, at + columns):
                    weights[np.uint64(i)] -= size * gradient[np.uint64(i)]


@in_place
def sum_of_squares(values: np.ndarray) -> float:
    total = 0.0
    for i in range(len(values)):
        total += np.float64(values[i]) ** 2
    return total
