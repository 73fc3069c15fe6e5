"""Neurons drawn along a chain, and what is measured from them."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from occamlab._core.errors import InputError
from occamlab._core.estimate import Estimate
from occamlab.two_layer.network import (
    Network,
    activate,
    checked_inputs,
    checked_targets,
    require_room,
)

BATCHES = 10
DRIFT_LEVEL = 0.01


@dataclass(frozen=True, eq=False)
class Draws:
    """Successive, and so correlated, states of a chain.

    Attributes:
        a: Output weights, of shape (draws, neurons). The theory has more neurons than the width.
        w: Hidden weights, of shape (draws, neurons, d).
        step_size: The last and smallest step taken.
    """

    network: Network
    a: np.ndarray = field(repr=False)
    w: np.ndarray = field(repr=False)
    method: str
    step_size: float
    steps: int

    @property
    def relevance(self) -> np.ndarray:
        """Each input's mean square weight, over the plain prior's sigma_w²/d."""
        squares = np.square(self.w).mean(axis=(0, 1), dtype=float)
        return squares * len(squares) / self.network.sigma_w**2

    def outputs(self, x: ArrayLike) -> np.ndarray:
        """f(x) for each draw, of shape (draws, rows). The theory's rows estimate the mean of f."""
        columns = self._columns(x)
        network, states = self.network, zip(self.a, self.w, strict=True)
        means = np.array([a @ activate(network, w @ columns) / len(a) for a, w in states], float)
        return means * float(network.width) ** (1 - network.gamma)

    def predict(self, x: ArrayLike) -> np.ndarray:
        """The posterior mean of f(x)."""
        return self.outputs(x).mean(axis=0)

    def kernel(self, x: ArrayLike) -> np.ndarray:
        """The learned kernel: the mean of φ(w·x) φ(w·x') over neurons and draws."""
        columns = self._columns(x)
        rows = columns.shape[1]
        require_room(rows**2, f"The pairs of {rows:,} rows")
        total = np.zeros((rows, rows))
        for w in self.w:
            hidden = activate(self.network, w @ columns)
            total += hidden.T @ hidden
        return total / self.a.size

    def overlap(self, x: ArrayLike, y: ArrayLike) -> Estimate:
        """The order parameter Σ y f(x) / Σ y², which is 1 for a perfect fit.

        Its error is the chain's, from ten batches of draws, and not that of the choice of rows.
        """
        outputs = self.outputs(x)
        y = checked_targets(y, outputs.shape[1])
        if not y.any():
            raise InputError("y is all zeros, so there is nothing to overlap with.")
        series = outputs @ y / (y @ y)
        means = np.array([batch.mean() for batch in np.array_split(series, BATCHES)])
        drifts = stats.linregress(np.arange(BATCHES), means).pvalue < DRIFT_LEVEL
        return Estimate(
            float(series.mean()),
            float(means.std(ddof=1)) / math.sqrt(BATCHES),
            self.method,
            "It drifts along the chain: raise burn_in and duration." if drifts else None,
        )

    def _columns(self, x: ArrayLike) -> np.ndarray:
        (draws, neurons, d) = self.w.shape
        x = checked_inputs(x, d)
        require_room(
            len(x) * max(draws, neurons),
            f"{len(x):,} rows with {neurons:,} neurons and {draws:,} draws",
        )
        return np.ascontiguousarray(x.T, np.float32)
