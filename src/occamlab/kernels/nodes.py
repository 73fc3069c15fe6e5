"""The steps of a kernel's recursion, each from the moments of its inputs to its own.

A node stands for infinitely many channels at a fixed number of positions. Its moments are averages
over the channels, for a tile of inputs a and b: at [p, a, b] for equal positions, or at
[p, a, q, b] for every pair of positions where pooling comes later.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from occamlab.kernels import loops

Array = np.ndarray
Summary = tuple[Array, Any]
ABSENT = 0.0, 0.0  # the weight or the bias of a `Dense` that has none
_WORK_PER_PASS = 25.0  # one pass over an entry, in multiply-adds of a matrix product
_MANY_CHANNELS = 64


class Moments(NamedTuple):
    nngp: Array
    ntk: Any  # an array like `nngp`, or None if only that is wanted

    def map(self, function: Callable[[Array], Array]) -> "Moments":
        return Moments(function(self.nngp), None if self.ntk is None else function(self.ntk))


@dataclass(frozen=True)
class Tile:
    """`left` and `right` are what the node's `summarize` kept of the rows and of the columns."""

    left: Any
    right: Any
    pairs: bool
    tangent: bool
    errors: set[float]  # a node that is not exact adds its relative error

    def outer(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Numbers at [position, input], shaped to broadcast over the moments."""
        if self.pairs:
            return rows[:, :, None, None], columns[None, None]
        return rows[:, :, None], columns[:, None]

    def product(self, rows: Array, columns: Array) -> Array:
        return np.multiply(*self.outer(rows, columns))


class Node:
    """`gaussian` means jointly Gaussian with mean 0. `alike` means that channels share one law.

    `sources` are the layers whose draws for a channel decide its value. Nodes with none in common
    are independent at infinite width.
    """

    gaussian = False
    work = _WORK_PER_PASS  # the time for one entry

    def __init__(self, *inputs: "Node") -> None:
        self.inputs = inputs
        self.positions: int = inputs[0].positions if inputs else 1
        self.sources: frozenset[Any] = frozenset().union(*(node.sources for node in inputs))
        self.alike: bool = all(node.alike for node in inputs)
        self.has_mean: bool = all(node.has_mean for node in inputs)

    def summarize(self, x: Array, means: list[Array], variances: list[Array]) -> Summary:
        """The node's mean at [position, input], and what `apply` needs of the inputs x.

        `means` and `variances` are the first and second moments of the nodes that it reads.
        """
        return means[0], None

    def apply(self, tile: Tile, *given: Moments) -> Moments:
        """The node's two kernels on a tile, from those of its inputs, which it must not change."""
        raise NotImplementedError


class Input(Node):
    """Fixed data. `arrange` gives a block's values at [position, input, channel]."""

    def __init__(self, arrange: Callable[[Array], torch.Tensor], channels: int, positions: int):
        super().__init__()
        self._arrange, self.positions, self.work = arrange, positions, _WORK_PER_PASS + channels
        self.sources, self.alike = frozenset(["input"]), False

    def summarize(self, x: Array, means: list[Array], variances: list[Array]) -> Summary:
        values = self._arrange(x).contiguous()
        return values.mean(dim=2).numpy(), values

    def rounded(self, values: torch.Tensor) -> torch.Tensor:
        """What `summarize` kept, in float32 where that saves time."""
        return values.float() if values.shape[2] >= _MANY_CHANNELS else values

    def apply(self, tile: Tile, *given: Moments) -> Moments:
        rows, columns = tile.left, tile.right
        channels = rows.shape[2]
        if channels == 1:
            k = tile.product(rows.numpy()[:, :, 0], columns.numpy()[:, :, 0])
        else:
            if tile.pairs:
                k = (rows.flatten(0, 1) @ columns.flatten(0, 1).T).double().numpy()
                k = k.reshape(*rows.shape[:2], *columns.shape[:2])
            else:
                k = (rows @ columns.mT).double().numpy()
            k /= channels
        return Moments(k, np.zeros(k.shape) if tile.tangent else None)


class Taps:
    """Reads position table[t, p] for position p, with weights[t]. Position -1 holds zeros."""

    def __init__(self, table: Array, weights: Array) -> None:
        self.table, self.weights = np.ascontiguousarray(table), weights.astype(np.float64)

    @cached_property
    def _runs(self) -> Array:
        """Stretches that a tap reads at one offset. They span padding, to keep the loops long."""
        tap, place = np.nonzero(self.table >= 0)
        read = self.table[tap, place]
        changes = np.diff([tap, read - place], prepend=-1, append=-1).any(axis=0)
        edges = np.flatnonzero(changes)
        first, last = edges[:-1], edges[1:] - 1
        lengths = place[last] - place[first] + 1
        return np.column_stack([tap[first], place[first], read[first], lengths])

    def sum(self, k: Array, scale: float = 1.0, start: float = 0.0) -> Array:
        k, positions = np.ascontiguousarray(k), self.table.shape[1]
        if k.ndim == 4:
            out = np.empty((positions, k.shape[1], positions, k.shape[3]))
            weights = np.repeat(scale * self.weights[:, None] * (self.table >= 0), k.shape[3], 1)
            loops.gather_pairs(k, self.table, self._runs, weights, start, out)
            return out
        out = np.empty((positions, math.prod(k.shape[1:])))
        loops.gather(k.reshape(len(k), -1), self.table, scale * self.weights, start, out)
        return out.reshape(positions, *k.shape[1:])


class Dense(Node):
    """A linear or convolutional layer: K -> wS(K) + b and T -> wS(T) + uS(K) + c.

    S sums over the fan-in. `weight` is (w, u) and `bias` is (b, c): a variance, and the weight of
    the gradient in the tangent kernel.
    """

    gaussian = True

    def __init__(
        self,
        inputs: list[tuple[Node, Taps]],
        weight: tuple[float, float],
        bias: tuple[float, float],
    ) -> None:
        super().__init__(*(node for node, _ in inputs))
        self._taps, self._weight, self._bias = [taps for _, taps in inputs], weight, bias
        self.positions = self._taps[0].table.shape[1]
        self.sources, self.alike, self.has_mean = frozenset([self]), True, True
        self.work = _WORK_PER_PASS / 2 * (1 + sum(len(taps.table) for taps in self._taps))

    def summarize(self, x: Array, means: list[Array], variances: list[Array]) -> Summary:
        return np.broadcast_to(0.0, (self.positions, len(x))), None

    def apply(self, tile: Tile, *given: Moments) -> Moments:
        (weight, weight_rate), (bias, bias_rate) = self._weight, self._bias
        nngp = self._sum([k for k, _ in given], weight, bias)
        if not tile.tangent:
            return Moments(nngp, None)
        mixed = [weight * t + weight_rate * k for k, t in given]
        return Moments(nngp, self._sum(mixed, 1.0, bias_rate))

    def _sum(self, arrays: list[Array], scale: float, start: float) -> Array:
        total = self._taps[0].sum(arrays[0], scale, start)
        for taps, array in zip(self._taps[1:], arrays[1:], strict=True):
            total += taps.sum(array, scale)
        return total


class Sum(Node):
    """Independent nodes, each read through one tap. Only their means meet."""

    work = 5 * _WORK_PER_PASS

    def __init__(self, inputs: list[tuple[Node, Taps]]) -> None:
        super().__init__(*(node for node, _ in inputs))
        self._taps = [taps for _, taps in inputs]
        self.positions = self._taps[0].table.shape[1]
        self.gaussian = all(node.gaussian for node in self.inputs)

    def summarize(self, x: Array, means: list[Array], variances: list[Array]) -> Summary:
        means = [taps.sum(mean) for taps, mean in zip(self._taps, means, strict=True)]
        return means[0] + means[1], None if any(n.gaussian for n in self.inputs) else means

    def apply(self, tile: Tile, *given: Moments) -> Moments:
        one, other = (m.map(taps.sum) for m, taps in zip(given, self._taps, strict=True))
        nngp = one.nngp + other.nngp
        if rows := tile.left:
            nngp += tile.product(rows[0], tile.right[1]) + tile.product(rows[1], tile.right[0])
        return Moments(nngp, one.ntk + other.ntk if tile.tangent else None)


class Pool(Node):
    """A fixed linear map M of the positions: K -> M K Mᵀ."""

    def __init__(self, node: Node, matrix: sparse.csr_array) -> None:
        super().__init__(node)
        self._matrix, self.positions, self.gaussian = matrix, matrix.shape[0], node.gaussian

    def summarize(self, x: Array, means: list[Array], variances: list[Array]) -> Summary:
        return self._matrix @ means[0], None

    def apply(self, tile: Tile, *given: Moments) -> Moments:
        return given[0].map(lambda k: self._half(self._half(k)))

    def _half(self, k: Array) -> Array:
        pooled = (self._matrix @ k.reshape(len(k), -1)).reshape(-1, *k.shape[1:])
        return np.ascontiguousarray(pooled.transpose(2, 3, 0, 1))


class Affine(Node):
    """scale * h + shift."""

    work = 3 * _WORK_PER_PASS

    def __init__(self, node: Node, scale: float = 1.0, shift: float = 0.0) -> None:
        super().__init__(node)
        self._scale, self._shift, self.gaussian = scale, shift, node.gaussian and not shift

    def coefficients(self, mean: Array, second: Array) -> tuple[Array, Array]:
        return np.broadcast_to(self._scale, mean.shape), np.broadcast_to(self._shift, mean.shape)

    def summarize(self, x: Array, means: list[Array], variances: list[Array]) -> Summary:
        scale, shift = self.coefficients(means[0], variances[0])
        mean = scale * means[0] + shift
        return mean, (scale, shift, mean)

    def apply(self, tile: Tile, *given: Moments) -> Moments:
        (scale, shift, mean), (scale2, shift2, mean2) = tile.left, tile.right
        factor = tile.product(scale, scale2)
        nngp, ntk = given[0].map(lambda k: k * factor)
        if shift.any() or shift2.any():
            nngp += tile.product(shift, mean2)
            nngp += tile.product(mean - shift, shift2)
        return Moments(nngp, ntk)


class Norm(Affine):
    """Normalisation over the channels, and if `whole` over the positions too."""

    def __init__(self, node: Node, eps: float, *, whole: bool, centers: bool) -> None:
        super().__init__(node)
        self._eps, self._whole, self._centers = eps, whole, centers

    def coefficients(self, mean: Array, second: Array) -> tuple[Array, Array]:
        if self._whole:
            mean, second = (np.broadcast_to(v.mean(axis=0), v.shape) for v in (mean, second))
        mean = mean if self._centers else np.zeros(mean.shape)
        scale = reciprocal(np.sqrt(np.maximum(second - mean**2, 0) + self._eps))
        return scale, -scale * mean


class Gradient(Node):
    """Adds the gradient of a parameter that each channel has to the tangent kernel.

    The derivative in it is the node `factor`, or 1. Unless `shared`, each position has its own.
    """

    def __init__(self, node: Node, factor: Node | None, *, shared: bool) -> None:
        super().__init__(*filter(None, [node, factor]))
        self._shared, self.gaussian = shared, node.gaussian and factor is None

    def apply(self, tile: Tile, *given: Moments) -> Moments:
        term = given[1].nngp if len(given) > 1 else 1.0
        if tile.pairs and not self._shared:
            term = term * np.eye(self.positions)[:, None, :, None]
        return Moments(given[0].nngp, given[0].ntk + term)


def reciprocal(values: Array) -> Array:
    """With 0 for 0."""
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > 0)
