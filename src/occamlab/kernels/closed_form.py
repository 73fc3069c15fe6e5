"""Goes once the workflows use `NetworkKernel`."""

from typing import Any

import numpy as np

from occamlab.kernels.kernel import Kernel
from occamlab.kernels.network_kernel import NetworkKernel
from occamlab.kernels.rules.signals import NoRuleError


def has_closed_form(layers: Any) -> bool:
    return layers is not None and all(a.weight.centered and a.bias.centered for a in layers)


def closed_form_kernel(network: Any, x: np.ndarray, *, max_work: float = np.inf) -> Kernel:
    kernel = NetworkKernel(network, exact_work=max_work)
    if reason := kernel.obstacle(x):
        raise NoRuleError(reason)
    return kernel.on(x)
