"""What the two samplers that run torch modules share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch

from occamlab._core.arguments import whole_number
from occamlab._core.seeds import generator
from occamlab.counts.space import MAX_CLASSES, Space
from occamlab.models.drawing.drawers import DirectDrawer
from occamlab.models.drawing.randomness import fill
from occamlab.models.reading.network import Network
from occamlab.models.running.runner import require_finite
from occamlab.models.running.threads import single_threaded

# Work is reckoned in multiply-adds, never timed, so that chunks are the same on every machine.
CHUNK_WORK = 1_200_000_000  # 40 to 200 ms on one core
CALL_WORK = 600_000  # calling one torch function from Python
WEIGHT_WORK = 150  # drawing one weight
ACTIVATION_WORK = 15  # writing one number and reading it back
REBUILD_WORK = 10_000_000  # constructing one layer
_MOST_HEAD_NUMBERS = 2**29


def arithmetic_work(network: Network, m: int) -> int:
    """The part of one body's work that stacking bodies cannot share."""
    work = m * (network.cost + ACTIVATION_WORK * network.activations)
    work += WEIGHT_WORK * network.weights
    if not isinstance(network.drawer, DirectDrawer):
        work += REBUILD_WORK * len(network.parameters)
    return work


def calling_work(network: Network) -> int:
    return CALL_WORK * (len(network.operations) + len(network.parameters) // 2 + 4)


def most_heads(network: Network, m: int) -> int:
    """One body's last layers, and their scores, are in memory together."""
    if network.head is None:
        return 1
    return max(1, _MOST_HEAD_NUMBERS // (network.outputs * max(m, network.head.fan_in)))


class TorchSampler(ABC):
    """Draws `heads` functions from each body, and `stack` bodies at a time."""

    method: str

    def __init__(self, network: Network, x: Any, heads: int) -> None:
        self.heads = heads
        whole_number("The number of outputs", network.outputs, 1, MAX_CLASSES)
        self.network = network
        # Copies, since a pickled view carries the whole array with it.
        self.pieces = [p if p is network.runner.batch else p.clone() for p in network.arrange(x)]
        m = sum(map(len, self.pieces))
        self.space = Space(m, max(2, network.outputs))
        body_work = arithmetic_work(network, m)
        if self.heads > 1 and network.head:
            scores = self.heads * network.outputs
            body_work += scores * (network.head.fan_in * (m + WEIGHT_WORK) + m * WEIGHT_WORK)
        self.stack = self._stack_size(body_work)
        stacks = max(1, CHUNK_WORK // (self.stack * body_work + calling_work(network)))
        self.chunk_size = stacks * self.stack * self.heads

    def draw(self, seed: int, chunk: int, count: int) -> np.ndarray:
        # Stacks are always computed whole, so `count` cannot change a draw or its rounding.
        stacks = -(-count // (self.stack * self.heads))
        rng = generator(seed, chunk)
        packed = [np.empty((0, self.space.words), np.uint64)]
        with single_threaded():
            for values in islice(self._stacks(rng), stacks):
                packed.append(self.space.pack(self.labels(values, self.draw_heads(rng))))
        return np.concatenate(packed)[:count]

    @abstractmethod
    def _stack_size(self, body_work: int) -> int: ...

    @abstractmethod
    def _stacks(self, rng: np.random.Generator) -> Iterator[torch.Tensor]:
        """Logits (stack, m, outputs) or, with several heads, features (stack, m, fan_in)."""

    def draw_heads(self, rng: np.random.Generator) -> list[torch.Tensor]:
        """The weights and biases of one stack's last layers; nothing with one head."""
        head = self.network.head
        if head is None or self.heads == 1:
            return []
        dtype = next(row.dtype for row in self.network.parameters if row.name == head.names[0])
        rows = (self.stack, self.heads * head.fan_out)
        return [
            fill(torch.empty(*rows, columns, dtype=dtype), law, rng)
            for columns, law in ((head.fan_in, head.weight), (1, head.bias))
        ]

    def labels(self, values: torch.Tensor, heads: list[torch.Tensor]) -> np.ndarray:
        """Labels of shape (draws, m), from what `_stacks` gives and its last layers."""
        scores = values.mT
        if heads:
            weight, bias = (each.to(values) for each in heads)
            scores = require_finite(torch.baddbmm(bias, weight, scores))
            scores = scores.view(-1, self.network.outputs, self.space.m)
        labels = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.max(dim=1).indices
        return labels.cpu().numpy()
