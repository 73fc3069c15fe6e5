"""Particles that are MLPs, moved in compiled code."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import erf

from occamlab._core.errors import InputError
from occamlab._simd.activations import CODES
from occamlab._simd.random import generator_state
from occamlab._simd.rows import SPAN
from occamlab.models.drawing.laws import DenseLayer
from occamlab.priors.subset.fused_kernel import LAYER, move_particles
from occamlab.priors.subset.particles import Goal, WeightPrior

_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "tanh": np.tanh,
    "erf": erf,
    "gelu": lambda z: z * (1 + erf(z / math.sqrt(2))) / 2,
}
_BLOCKS = 8  # about how many moves cover a layer when the layers after it set the cost
_EXTRA_TURNS = 0.5  # for each block of a hidden layer; they go mostly to the largest
# Costs, in multiply-adds.
_MOVE_WORK, _WEIGHT_WORK, _UNIT_WORK = 1_500, 60, 6
_VALUES_AT_ONCE = 2**18


class FusedMover:
    """Moves each hidden unit's weights together, and the last layer's a feature at a time."""

    method = "fused"

    def __init__(self, layers: Sequence[DenseLayer], x: np.ndarray) -> None:
        self._dense = layers
        self._inputs = _padded(np.reshape(x, (len(x), -1)).T)
        self._layers = np.zeros(len(layers), LAYER)
        self.step_count = len(layers)
        length = self._inputs.shape[1]
        costs = [layer.fan_out * (layer.fan_in + _UNIT_WORK) for layer in layers]
        self._work = sum(costs) * length
        which, weight, row = [], 0, 0
        for index, layer in enumerate(layers):
            depth, units = layer.fan_in + 1, layer.fan_out
            if index + 1 < len(layers):
                following, rest = layers[index + 1].fan_out, sum(costs[index + 2 :])
                block = min(units, max(1, rest // (_BLOCKS * (depth + following))))
                moves = int(-(-units // block) * (1 + _EXTRA_TURNS))
                moved = moves * block
                rows = moved * (layer.fan_in + _UNIT_WORK + following)
                rows += moves * (_UNIT_WORK * following + rest)
            else:
                block, moves, moved, rows = 1, depth, units, depth * units * _UNIT_WORK
            self._work += rows * length + moves * _MOVE_WORK + depth * moved * _WEIGHT_WORK
            row += depth
            self._layers[index] = depth, units, block, moves, CODES[layer.activation], weight, row
            weight += depth * units
            which.append(np.tile(2 * index + (np.arange(depth) == layer.fan_in), units))
        laws = [law for layer in layers for law in (layer.weight, layer.bias)]
        self.prior = WeightPrior.of(laws, np.concatenate(which))

    def work(self, particles: int) -> int:
        return particles * self._work

    def outputs(self, particles: np.ndarray, x: np.ndarray) -> np.ndarray:
        """In float64, so that rounding in the moves cannot pass for reaching a function."""
        widest = max(layer.fan_out for layer in self._dense)
        at_once = max(1, _VALUES_AT_ONCE // max(widest * len(x), particles.shape[1]))
        features = np.asarray(x, np.float32).reshape(len(x), -1).T.astype(float)
        parts = []
        for first in range(0, len(particles), at_once):
            values, rows = features, particles[first : first + at_once].astype(float)
            for layer, start in zip(self._dense, self._layers["first_weight"], strict=True):
                weights = rows[:, start : start + layer.fan_out * (layer.fan_in + 1)]
                weights = weights.reshape(len(rows), layer.fan_out, -1)
                sums = weights[..., :-1] @ values
                sums += weights[..., -1:]
                values = _ACTIVATIONS[layer.activation](sums)
            parts.append(values)
        return np.concatenate(parts)

    def move(
        self,
        particles: np.ndarray,
        goal: Goal,
        level: float,
        steps: np.ndarray,
        sweeps: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        scores, accepted = move_particles(
            generator_state(int(rng.integers(2**63))),
            particles,
            self.prior.kinds,
            self.prior.scales,
            self._layers,
            self._inputs,
            _padded(np.vstack([goal.weights, goal.labels, goal.leads])),
            float(level),
            steps,
            sweeps,
        )
        if not np.isfinite(scores).all():
            raise InputError(
                "The network's outputs are outside the range of float32. "
                "Change sigma_w or the depth, or scale the inputs."
            )
        return scores, accepted


def _padded(rows: np.ndarray) -> np.ndarray:
    padded = np.pad(rows, ((0, 0), (0, -rows.shape[1] % SPAN)))
    return np.ascontiguousarray(padded, np.float32)
