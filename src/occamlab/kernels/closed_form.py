"""The infinite-width kernel of a model, where every layer has a rule."""

import warnings
from collections.abc import Sequence

import numpy as np

from occamlab.counts.running.pool import AnyExecutor
from occamlab.kernels.hermite import HermiteSeries
from occamlab.kernels.kernel import Kernel
from occamlab.kernels.nodes import Activation
from occamlab.kernels.signals import NoRuleError
from occamlab.kernels.tiling import MEMORY
from occamlab.kernels.tracing import trace
from occamlab.models.drawing.laws import DenseLayer
from occamlab.models.reading.network import Network

_STATED_ERROR, _WARNED_ERROR = 1e-7, 1e-4


def has_closed_form(layers: Sequence[DenseLayer] | None) -> bool:
    """Whether these are the layers of an MLP whose closed form exists, and so is cheap."""
    return layers is not None and all(
        layer.weight.centered and layer.bias.centered for layer in layers
    )


def closed_form_kernel(
    network: Network,
    x: np.ndarray,
    x2: np.ndarray | None = None,
    *,
    parameterization: str | None = None,
    memory: int = MEMORY,
    max_work: float = np.inf,
    executor: AnyExecutor | None = None,
) -> Kernel:
    """The NNGP kernel, or the NTK in a parameterisation. Raises `NoRuleError` with the reason."""
    inputs = len(x) + (0 if x2 is None else len(x2))
    recursion, notes = trace(network, x, inputs, parameterization)
    if recursion.bytes_per_pair > memory:
        raise NoRuleError(
            f"one pair of inputs needs {recursion.bytes_per_pair:,} bytes, past memory={memory:,}"
        )
    if recursion.work(inputs) > max_work:
        raise NoRuleError(f"it would take too long for {inputs:,} inputs")
    matrix = recursion.matrix(x, x2, memory, executor)
    activations = [node for node in recursion.nodes if isinstance(node, Activation)]
    error = recursion.error
    if error > _STATED_ERROR:
        notes.add(f"activations by quadrature, each to {error:.0e} of the variance or better")
    elif any(isinstance(node.expectation, HermiteSeries) for node in activations):
        notes.add("activations by quadrature")
    if error > _WARNED_ERROR:
        warnings.warn(
            "An activation is sharp at this scale and some inputs are nearly parallel, so its "
            f"expectation may be off by {error:.0e} of the variance for those pairs.",
            stacklevel=5,
        )
    return Kernel(matrix, "; ".join(["closed form at infinite width", *sorted(notes)]))
