"""The kernel of a network that has been read: its closed form, or else Monte Carlo."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from occamlab._core.errors import InputError
from occamlab.counts.running.pool import AnyExecutor
from occamlab.gp.signs import binary_labels
from occamlab.kernels.evidence import ModelEvidence, exact_evidence, grown_evidence
from occamlab.kernels.kernel import MEMORY, Kernel, kernel_inputs
from occamlab.kernels.monte_carlo import MAX_WORK, KernelSampler, sampled_ntk
from occamlab.kernels.rules.signals import NoRuleError
from occamlab.kernels.rules.tracing import trace
from occamlab.kernels.tiling import Recursion
from occamlab.models.drawing.laws import DenseLayer
from occamlab.models.reading.inspection import ONE_SIDED
from occamlab.models.reading.network import Network

_OFF_CENTRE = "The last layer starts at a constant other than 0, but is treated as zero-mean."


@dataclass(frozen=True, eq=False)
class NetworkKernel:
    """The one place that chooses between the two. `dataclasses.replace` changes a setting.

    Attributes:
        parameterization: None for the NNGP kernel; "ntk" or "standard" for the tangent kernel.
        max_work: Multiply-adds for Monte Carlo draws.
        exact_work: The most for a closed form that is not `cheap`; by default half of `max_work`.
    """

    network: Network
    _: KW_ONLY
    parameterization: str | None = None
    seed: int = 0
    max_work: float = MAX_WORK
    exact_work: float | None = None
    memory: int = MEMORY
    executor: AnyExecutor | None = None

    @property
    def cheap(self) -> bool:
        """Whether this is an MLP with a closed form, which is used however many the rows."""
        layers = self.network.mlp
        return layers is not None and all(map(_centered, layers))

    def obstacle(self, x: np.ndarray) -> str | None:
        """Why the kernel on these rows would be sampled, or None if it is exact."""
        found = self._recursion(x, len(x))
        return found if isinstance(found, str) else None

    def on(self, x: np.ndarray, x2: np.ndarray | None = None) -> Kernel:
        found = self._recursion(x, len(x) + (0 if x2 is None else len(x2)))
        if isinstance(found, Recursion):
            return found.kernel(x, x2, self.memory, self.executor)
        if self.parameterization is None:
            kernel = self._sampler(x, x2).kernel(self.executor)
        else:
            kernel = sampled_ntk(
                self.network,
                x,
                x2,
                self.parameterization,
                seed=self.seed,
                memory=self.memory,
                max_work=self.max_work,
                executor=self.executor,
            )
        return replace(kernel, method=_explained(kernel.method, found))

    def evidence(self, x: Any, y: Any) -> ModelEvidence:
        """Of labels 0 and 1 under the NNGP kernel. A sampled one is doubled until it is stable."""
        x, _ = kernel_inputs(x)
        labels = binary_labels(y, len(x))
        if self.network.runner.one_sided:
            raise InputError(f"The bound needs an output with mean 0. {ONE_SIDED}")
        found = replace(self, parameterization=None)._recursion(x, len(x))
        if isinstance(found, Recursion):
            return exact_evidence(found.kernel(x, None, self.memory, self.executor), labels)
        head = self.network.head
        caveat = _OFF_CENTRE if head and not _centered(head) else None
        grown = grown_evidence(self._sampler(x), labels, self.executor, caveat)
        return replace(grown, kernel_method=_explained(grown.kernel_method, found))

    def _recursion(self, x: np.ndarray, inputs: int) -> Recursion | str:
        """The closed form for this many inputs, or why there is none."""
        try:
            recursion = trace(self.network, x, inputs, self.parameterization)
        except NoRuleError as error:
            return str(error)
        if (needed := recursion.bytes_per_pair) > self.memory:
            return f"one pair of inputs needs {needed:,} bytes, past memory={self.memory:,}"
        affordable = self.max_work / 2 if self.exact_work is None else self.exact_work
        if not self.cheap and recursion.work > affordable:
            return f"it would take too long for {inputs:,} inputs"
        return recursion

    def _sampler(self, x: np.ndarray, x2: np.ndarray | None = None) -> KernelSampler:
        return KernelSampler(self.network, x, x2, seed=self.seed, max_work=self.max_work)


def _centered(layer: DenseLayer) -> bool:
    return layer.weight.centered and layer.bias.centered


def _explained(method: str, reason: str) -> str:
    return f"{method} (no closed form: {reason})"
