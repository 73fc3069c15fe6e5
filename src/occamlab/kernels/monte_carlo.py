"""The kernel of any module, averaged over independent draws of its parameters."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from occamlab._core.seeds import child_seeds, generator
from occamlab.counts.running.pool import AnyExecutor, ordered_map
from occamlab.counts.running.progress import progress
from occamlab.kernels.kernel import Kernel
from occamlab.models.reading.network import Network
from occamlab.models.running.devices import CPU, named_method
from occamlab.models.running.threads import single_threaded

MAX_WORK = 8e11  # multiply-adds
FEATURES_PER_INPUT = 16  # with fewer, the evidence is biased
GROUPS = 8  # every plan has a multiple of this many blocks
_FEWEST_DRAWS = 32  # the features of one draw are correlated, however many they are
_BLOCK_FEATURES = 256  # enough for an efficient matrix product
_DRAW_OVERHEAD = 40_000_000  # making and calling a module, in multiply-adds
_WORK_PER_ACTIVATION = 50  # pooling and elementwise layers, which wait on memory
_WORK_PER_PARAMETER = 100  # drawing a random number, likewise


@dataclass(frozen=True)
class Blocks:
    """Draws come in blocks. `wanted` blocks give enough features; the budget allows `allowed`."""

    block_draws: int
    wanted: int
    allowed: int


class KernelSampler:
    """Independent estimates of the kernel between x and x2, or of x with itself."""

    def __init__(
        self,
        network: Network,
        x: np.ndarray,
        x2: np.ndarray | None = None,
        *,
        seed: int,
        max_work: float,
    ) -> None:
        self.shape = len(x), len(x if x2 is None else x2)
        x = x if x2 is None else np.concatenate([x, x2])
        self._network, self._seed = network, seed
        self._inputs, self._pieces = len(x), network.arrange(x)
        self._placement = None if network.device == CPU else network.place(x)
        head = network.head
        self._head = head if head is not None and head.weight.centered else None
        self.draw_features = network.outputs if self._head is None else self._head.fan_in
        # Rounding differs along a batch, and the evidence must see that equal inputs are equal.
        _, first, copies = np.unique(x.reshape(len(x), -1), True, True, axis=0)
        self._first_equal = torch.from_numpy(first[copies.ravel()])
        self.plan = self._plan(max_work)

    def features(self, blocks: int) -> int:
        return blocks * self.plan.block_draws * self.draw_features

    def method(self, blocks: int) -> str:
        kind = "outputs" if self._head is None else "last-layer features"
        return (
            f"{monte_carlo_method(self._network)}, over {self.features(blocks):,} {kind} "
            f"from {blocks * self.plan.block_draws:,} draws"
        )

    def blocks(
        self, start: int, stop: int, executor: AnyExecutor | None = None
    ) -> Iterator[np.ndarray]:
        draws = self.plan.block_draws
        with single_threaded(), progress("Kernel (draws)", (stop - start) * draws) as advance:
            for estimate in ordered_map(self._block, range(start, stop), executor):
                advance(draws)
                yield estimate

    def kernel(self, executor: AnyExecutor | None = None) -> Kernel:
        blocks = min(self.plan.wanted, self.plan.allowed)
        mean, stderr = mean_and_stderr(self.blocks(0, blocks, executor))
        return Kernel(mean, self.method(blocks), stderr, _features=self.features(blocks))

    def _plan(self, max_work: float) -> Blocks:
        network = self._network
        work = self._inputs * (network.cost + _WORK_PER_ACTIVATION * network.activations)
        work += _WORK_PER_PARAMETER * network.weights + _DRAW_OVERHEAD
        work += 2 * self.shape[0] * self.shape[1] * self.draw_features  # in double precision
        allowed = max(GROUPS, int(max_work // work))
        wanted = max(_FEWEST_DRAWS, -(-FEATURES_PER_INPUT * max(self.shape) // self.draw_features))
        block = max(1, min(_BLOCK_FEATURES // self.draw_features, min(wanted, allowed) // 32))
        round_draws = GROUPS * block
        return Blocks(block, -(-wanted // round_draws) * GROUPS, allowed // round_draws * GROUPS)

    def _block(self, number: int) -> np.ndarray:
        draws, head = self.plan.block_draws, self._head
        with single_threaded():
            columns = [self._draw_features(seed) for seed in child_seeds(draws, self._seed, number)]
            features = torch.cat(columns, dim=1)[self._first_equal].double()
            products = (features[: self.shape[0]] @ features[-self.shape[1] :].T).numpy()
        if head is None:
            return products / features.shape[1]
        # The head is averaged over exactly, so that each feature counts as a sample.
        return products * (head.weight.second_moment / draws) + head.bias.second_moment

    def _draw_features(self, seed: int) -> torch.Tensor:
        network, features = self._network, self._head is not None
        if self._placement is None:
            return network.evaluate(network.draw(seed), self._pieces, features=features)
        return self._placement.evaluate(network.drawer.draw(generator(seed)), features=features)


def monte_carlo_method(network: Network) -> str:
    return f"{named_method('Monte Carlo', network.device)} at the model's own width"


def mean_and_stderr(estimates: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Of independent estimates, which are overwritten, by Welford's update."""
    mean: Any = 0.0
    squares: Any = 0.0
    for count, deviation in enumerate(estimates, 1):
        deviation -= mean
        mean += deviation / count
        squares += deviation**2 * (1 - 1 / count)
    return mean, np.sqrt(squares / (count * (count - 1)))
