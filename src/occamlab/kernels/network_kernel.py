"""The kernel of a network that has been read: its closed form, or else Monte Carlo."""

from dataclasses import replace
from typing import Any

import numpy as np

from occamlab._core.errors import InputError
from occamlab.gp.signs import binary_labels
from occamlab.kernels.evidence import ModelEvidence, exact_evidence, grown_evidence
from occamlab.kernels.kernel import Kernel, kernel_inputs
from occamlab.kernels.monte_carlo import KernelSampler, KernelSettings, sampled_ntk
from occamlab.kernels.rules.signals import NoRuleError
from occamlab.kernels.rules.tracing import trace
from occamlab.kernels.tiling import Recursion
from occamlab.models.drawing.laws import DenseLayer
from occamlab.models.reading.inspection import ONE_SIDED

_OFF_CENTRE = "The last layer starts at a constant other than 0, but is treated as zero-mean."


class NetworkKernel(KernelSettings):
    """The one place that chooses between the two. `dataclasses.replace` changes a setting."""

    @property
    def cheap(self) -> bool:
        """Whether this is an MLP with a closed form, which is used however many the rows."""
        layers = self.network.mlp
        return layers is not None and all(map(_centered, layers))

    def on(self, x: np.ndarray, x2: np.ndarray | None = None) -> Kernel:
        found = self.closed_form(x, len(x) + (0 if x2 is None else len(x2)))
        if isinstance(found, Recursion):
            return found.kernel(x, x2, self.memory, self.executor)
        if self.parameterization is None:
            kernel = KernelSampler(self, x, x2).kernel(self.executor)
        else:
            kernel = sampled_ntk(self, x, x2)
        return replace(kernel, method=_explained(kernel.method, found))

    def evidence(self, x: Any, y: Any) -> ModelEvidence:
        """Of labels 0 and 1 under the NNGP kernel. A sampled one is doubled until it is stable."""
        x, _ = kernel_inputs(x)
        labels = binary_labels(y, len(x))
        if self.network.runner.one_sided:
            raise InputError(f"The bound needs an output with mean 0. {ONE_SIDED}")
        found = replace(self, parameterization=None).closed_form(x, len(x))
        if isinstance(found, Recursion):
            return exact_evidence(found.kernel(x, None, self.memory, self.executor), labels)
        head = self.network.head
        caveat = _OFF_CENTRE if head and not _centered(head) else None
        grown = grown_evidence(KernelSampler(self, x, None), labels, self.executor, caveat)
        return replace(grown, kernel_method=_explained(grown.kernel_method, found))

    def closed_form(self, x: np.ndarray, inputs: int) -> Recursion | str:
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


def _centered(layer: DenseLayer) -> bool:
    return layer.weight.centered and layer.bias.centered


def _explained(method: str, reason: str) -> str:
    return f"{method} (no closed form: {reason})"
