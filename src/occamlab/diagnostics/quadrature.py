"""Gaussian averages of an activation, by Gauss-Legendre rules on panels.

Gauss-Hermite nodes move apart as the variance grows, and then miss the function's bend. Here the
panels follow both scales, the Gaussian's and the function's own. The kernels' Hermite series would
not do: a fixed point needs 1 - c down to 1e-9, where that series converges too slowly.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab._core.arguments import one_of
from occamlab._core.errors import InputError
from occamlab._core.quadrature import normal_rule, panel_rule
from occamlab._core.seeds import generator
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.running.copying import private_copy
from occamlab.models.running.devices import CPU
from occamlab.models.running.failures import blamed_on_user
from occamlab.models.zoo.architectures import ACTIVATIONS

_ORDER = 10
_GAUSSIAN_EDGES = np.linspace(-9, 9, 13)
_FIRST_EDGES = 2.0 ** np.array([-4, -2, 0, 1, 2, 3, 4, 6])
_TOLERANCE, _NARROWEST, _MOST_EDGES = 1e-11, 1e-13, 300

# Where the variance map is tabulated, to bracket its fixed points.
VARIANCES = 2.0 ** (np.arange(-320, 273) / 8)


class Nonlinearity:
    """A continuous elementwise function, with its derivative and its Gaussian averages."""

    def __init__(self, activation: Any) -> None:
        if isinstance(activation, str):
            activation = ACTIVATIONS[one_of("activation", activation, ACTIVATIONS)]()
        if isinstance(activation, type) or not callable(activation):
            raise InputError(
                "activation must be a name, a torch function or a module such as nn.SiLU(), "
                f"not {activation!r}."
            )
        if isinstance(activation, nn.Module):
            activation = private_copy(activation, CPU).double().eval()
        self._function: Callable[[torch.Tensor], torch.Tensor] = activation
        self._require_elementwise()
        self._edges = self._find_edges()

    def value(self, h: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return self._function(torch.tensor(h.ravel())).numpy().reshape(h.shape)

    def slope(self, h: np.ndarray) -> np.ndarray:
        with torch.inference_mode(False), torch.enable_grad():
            inputs = torch.tensor(h.ravel(), requires_grad=True)
            (slopes,) = torch.autograd.grad(self._function(inputs.clone()).sum(), inputs)
        return slopes.numpy().reshape(h.shape)

    def average(self, integrand: Callable[[np.ndarray], np.ndarray], variance: float) -> float:
        """E integrand(h) for h ~ N(0, variance)."""
        h, weights = self._rule(np.zeros(1), math.sqrt(variance))
        return float(np.sum(weights * integrand(h)))

    def pair_average(
        self,
        integrand: Callable[[np.ndarray, np.ndarray], np.ndarray],
        variance: float,
        distance: float,
    ) -> float:
        """E integrand(u, v) for centred Gaussians of this variance, with c = 1 - distance."""
        u, outer = (part.ravel() for part in self._rule(np.zeros(1), math.sqrt(variance)))
        u, outer = u[outer > 0], outer[outer > 0]
        v, inner = self._rule((1 - distance) * u, math.sqrt(variance * distance * (2 - distance)))
        return float(outer @ np.sum(inner * integrand(u[:, None], v), axis=1))

    @cached_property
    def mean_squares(self) -> np.ndarray:
        """E φ(h)² at each of `VARIANCES`."""
        h, weights = self._rule(np.zeros(len(VARIANCES)), np.sqrt(VARIANCES)[:, None])
        with np.errstate(over="ignore", invalid="ignore"):
            return np.sum(weights * self.value(h) ** 2, axis=1)

    def _rule(self, means: np.ndarray, deviation: Any) -> tuple[np.ndarray, np.ndarray]:
        """A row of nodes and of weights for each mean."""
        own = np.clip((self._edges - means[:, None]) / deviation, *_GAUSSIAN_EDGES[[0, -1]])
        edges = np.sort(np.hstack([own, np.tile(_GAUSSIAN_EDGES, (len(means), 1))]))
        z, weights = normal_rule(edges, _ORDER)
        return means[:, None] + deviation * z, weights

    def _find_edges(self) -> np.ndarray:
        """Halve each panel on which the slope does not integrate to the function's rise."""
        edges = np.concatenate([-_FIRST_EDGES[::-1], [0], _FIRST_EDGES])
        while len(edges) <= _MOST_EDGES:
            h, weights = panel_rule(edges, _ORDER)
            values = self.value(edges)
            gaps = np.abs(np.sum(weights * self.slope(h), axis=1) - np.diff(values))
            if not np.isfinite(gaps).all():
                raise InputError("The activation must be finite between -64 and 64.")
            rough = gaps > _TOLERANCE * np.maximum(1, np.abs(values[1:]) + np.abs(values[:-1]))
            if not rough.any():
                return edges
            if (narrow := rough & (np.diff(edges) < _NARROWEST)).any():
                where = round(edges[narrow.argmax()], 6) + 0.0
                raise InputError(f"The activation jumps at {where:g}, so chi is infinite.")
            edges = np.union1d(edges, (edges[:-1] + edges[1:])[rough] / 2)
        raise InputError(
            f"The activation is too rough to integrate on {_MOST_EDGES} panels. It must be "
            "continuous, with few kinks, and computed in float64."
        )

    def _require_elementwise(self) -> None:
        h = np.linspace(-3, 3, 32)
        blame = blamed_on_user(
            "The activation must map a torch tensor to one of the same shape, in a way that torch "
            "can differentiate"
        )
        with blame, borrowed_generators(generator(0)):
            together, apart = self.value(h), [self.value(part) for part in np.split(h, 4)]
            self.slope(h)
        if not np.allclose(together, np.concatenate(apart), equal_nan=True):
            raise InputError("The activation must act on each entry alone, and not at random.")
