"""The tangent kernel of one network, at the weights that it holds."""

from typing import Any

import torch
from torch import nn

from occamlab.arguments import whole_number
from occamlab.errors import InputError
from occamlab.kernels.covariance import kernel_lists
from occamlab.kernels.kernel import Kernel
from occamlab.kernels.tangent import Gradients
from occamlab.kernels.tiling import MEMORY
from occamlab.models.copying import private_copy, settle, unwrapped
from occamlab.models.devices import Device, checked_device, named_method
from occamlab.models.probing import Probe, input_tensor
from occamlab.models.randomness import borrowed_generators, generator
from occamlab.models.running import Interceptor
from occamlab.models.structure import read_ending
from occamlab.models.tape import record
from occamlab.models.unpacking import is_distribution, scores_of


def empirical_ntk(
    model: nn.Module,
    x: Any,
    x2: Any = None,
    *,
    output: int | None = None,
    memory: int = MEMORY,
    device: Device = "cpu",
) -> Kernel:
    """The tangent kernel of a finite network: the sum over trainable parameters w of

        df(x)/dw df(x')/dw

    (Jacot, Gabriel and Hongler, *Neural tangent kernel*, 2018). It uses the weights that the model
    holds now, on a copy in eval mode with dropout off. Gradients have the model's precision, and
    their products are taken in float64.

    Args:
        model: An `nn.Module`. f is what it returns.
        x: Inputs along the first axis, at most 10,000.
        x2: Inputs for the columns; `x` by default.
        output: Which output f is. By default the kernel is the mean over all of them.
        memory: Bytes for the gradients that are held at once.
        device: Where the copy runs, such as "cuda".

    >>> empirical_ntk(nn.Linear(2, 1), [[1.0, 2.0], [0.0, 1.0]]).matrix
    array([[6., 3.],
           [3., 2.]])
    """
    if not isinstance(model, nn.Module):
        raise InputError(f"empirical_ntk needs a built nn.Module, not {type(model).__name__}.")
    x, x2 = kernel_lists(x, x2)
    memory, device = whole_number("memory", memory, 1), checked_device(device)
    with borrowed_generators(generator(0)), torch.inference_mode(False):
        module, probe = settle(private_copy(unwrapped(model))), Probe(x)
        probe.run(module)
        with torch.no_grad(), Interceptor():
            result = module(probe.tensor.clone())
        outputs = scores_of(result)[0].numel()
        squash = read_ending(record(module, probe.tensor)).squash * is_distribution(result)
        chosen = range(outputs)
        if output is not None:
            first = whole_number("output", output, 0, outputs - 1)
            chosen = range(first, first + 1)
        rows = input_tensor(x, probe.tensor.dtype)
        columns = None if x2 is None else input_tensor(x2, probe.tensor.dtype)
        rates = {name: 1.0 for name, p in module.named_parameters() if p.requires_grad}
        total = Gradients(module, rates, chosen[0], device, squash).products(rows, columns, memory)
        for index in chosen[1:]:
            total += Gradients(module, rates, index, device, squash).products(rows, columns, memory)
    which = f"output {chosen[0]}" if len(chosen) == 1 else f"the mean over {outputs} outputs"
    method = named_method("gradients", device)
    return Kernel(total / len(chosen), f"{method} at the model's own weights, for {which}")
