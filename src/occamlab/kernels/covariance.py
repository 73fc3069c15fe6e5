"""The neural-network Gaussian process (NNGP) kernel."""

from typing import TYPE_CHECKING, Any

import numpy as np

from occamlab.arguments import numeric_array, seed_number
from occamlab.errors import InputError
from occamlab.gp.problem import MAX_INPUTS
from occamlab.kernels.closed_form import has_closed_form, mlp_kernel
from occamlab.kernels.kernel import Kernel
from occamlab.kernels.monte_carlo import MAX_WORK, KernelSampler
from occamlab.models.network import read

if TYPE_CHECKING:
    from occamlab.models import Gaussian


def nngp(
    model: Any, x: Any, x2: Any = None, *, init: "Gaussian | None" = None, seed: int = 0
) -> Kernel:
    """The kernel K(x, x') = E[f(x) f(x')] of one output f of a freshly initialised model.

    For a ReLU or linear MLP it is the infinite-width limit. A layer whose weights have variance
    w / fan_in and whose biases have variance b maps K to wK + b, and a ReLU maps it to

        sqrt(K(x, x) K(x', x')) (sin t + (pi - t) cos t) / (2 pi),

    where cos t is the correlation (Cho and Saul, *Kernel methods for deep learning*, 2009).
    For any other model it is a Monte Carlo average at the model's own width, with `.stderr`.

    Args:
        model: An `nn.Module`, or a function that builds one. Its weights are drawn afresh.
        x: Inputs along the first axis, at most 10,000.
        x2: Inputs for the columns; `x` by default.
        init: A `Gaussian`, or None for the model's own initialisation.
        seed: Fixes the Monte Carlo draws.

    >>> from torch import nn
    >>> from occamlab import Gaussian
    >>> model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 1))
    >>> np.asarray(nngp(model, [[1.0, 0.0], [0.0, 1.0]], init=Gaussian(2.0))).round(3)
    array([[4.   , 1.273],
           [1.273, 4.   ]])
    """
    seed = seed_number(seed)
    x = kernel_inputs("x", x)
    if x2 is not None:
        x2 = kernel_inputs("x2", x2)
        if x2.shape[1:] != x.shape[1:]:
            raise InputError(f"An input of x has shape {x.shape[1:]}, but of x2 {x2.shape[1:]}.")
    network = read(model, x, init=init)
    if network.mlp is not None and has_closed_form(network.mlp):
        return mlp_kernel(network.mlp, x, x2)
    both, split = (x, 0) if x2 is None else (np.concatenate([x, x2]), len(x))
    return KernelSampler(network, both, seed=seed, max_work=MAX_WORK, split=split).kernel()


def kernel_inputs(name: str, x: Any) -> np.ndarray:
    inputs = numeric_array(name, x)
    if inputs.ndim == 0 or inputs.size == 0:
        raise InputError(f"{name} must hold one or more inputs, but its shape is {inputs.shape}.")
    if len(inputs) > MAX_INPUTS:
        raise InputError(f"{name} has {len(inputs):,} inputs, past the limit of {MAX_INPUTS:,}.")
    return inputs[:, None] if inputs.ndim == 1 else inputs
