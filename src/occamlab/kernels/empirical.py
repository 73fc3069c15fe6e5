"""The tangent kernel of one finite network: the products of its gradients."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab._core.arguments import whole_number
from occamlab._core.errors import InputError
from occamlab._core.seeds import generator
from occamlab.kernels.kernel import MEMORY, Kernel, kernel_inputs
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.reading.network import Network
from occamlab.models.reading.probing import input_tensor
from occamlab.models.reading.specimen import read_untouched
from occamlab.models.running.copying import private_copy
from occamlab.models.running.devices import (
    CPU,
    Batches,
    Device,
    allow_gradients,
    checked_device,
    has_float64,
    moved,
    named_method,
    real_parts,
)
from occamlab.models.running.failures import explain
from occamlab.models.running.runner import Runner, require_finite
from occamlab.models.torch_private import Convolution

_NOTHING_TO_TRAIN = "The model has no trainable parameters, so it has no tangent kernel."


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

    (Jacot, Gabriel and Hongler, *Neural tangent kernel*, 2018). It uses the weights and the state
    that the model holds now, on a copy in eval mode with dropout off. If an output depends on the
    rest of its batch, `x` is one batch and `x2` another. Gradients have the model's precision, and
    their products are taken in float64.

    Args:
        model: An `nn.Module`. f is what it returns, or the logits of a distribution.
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
    x, x2 = kernel_inputs(x, x2)
    memory, device = whole_number("memory", memory, 1), checked_device(device)
    with borrowed_generators(generator(0)), torch.inference_mode(False):
        module, runner = read_untouched(model, x if x2 is None else np.concatenate([x, x2]))
        chosen: Sequence[int] = range(runner.outputs)
        if output is not None:
            chosen = [whole_number("output", output, 0, runner.outputs - 1)]
        rates = {name: 1.0 for name, p in module.named_parameters() if p.requires_grad}
        total = np.zeros((len(x), len(x if x2 is None else x2)))
        for index in chosen:
            total += Gradients(module, runner, rates, index, device).products(x, x2, memory)
    which = f"output {chosen[0]}" if len(chosen) == 1 else f"the mean over {len(chosen)} outputs"
    method = f"{named_method('gradients', device)} at the model's own weights, for {which}"
    method += "; each list of inputs is one batch" * runner.mixes_inputs
    return Kernel(total / len(chosen), method)


def gradient_rates(network: Network, module: nn.Module, parameterization: str) -> dict[str, float]:
    """The weight of each trainable parameter's gradient in the tangent kernel.

    In the "ntk" parameterisation a random parameter is its initial deviation times the variable
    that is trained. So are biases of linear and convolutional layers that start at 0.
    """
    rates = {}
    rows = {row.name: row for row in network.parameters}
    for name, parameter in module.named_parameters():
        if not parameter.requires_grad:
            continue
        law, owner = rows[name].law, module.get_submodule(name.rpartition(".")[0])
        weighted = isinstance(owner, nn.Linear | Convolution)
        if parameterization == "standard" or (law and law.kind == "constant" and not weighted):
            rates[name] = 1.0
        else:
            values = real_parts(parameter.detach())
            rates[name] = law.second_moment if law else values.square().mean().item()
    if not rates:
        raise InputError(_NOTHING_TO_TRAIN)
    return rates


class Gradients:
    """The gradients of one output of a private module, one input at a time, on a device.

    If the runner mixes inputs, a list of them is one batch, and each pass starts from the module's
    present state. A complex parameter counts as two real ones.
    """

    def __init__(
        self,
        module: nn.Module,
        runner: Runner,
        rates: dict[str, float],
        output: int,
        device: torch.device,
    ) -> None:
        self._runner, self._output, self._device = runner, output, device
        self._together = runner.mixes_inputs
        self._module = module if self._together else moved(module, device)
        self._store = device if has_float64(device) else CPU
        self._names = [name for name, rate in rates.items() if rate]
        self._scales = [rates[name] ** 0.5 for name in self._names]
        self._sizes = [real_parts(module.get_parameter(name)).numel() for name in self._names]
        if not self._names:
            raise InputError(_NOTHING_TO_TRAIN)

    def products(self, x: np.ndarray, x2: np.ndarray | None, memory: int) -> np.ndarray:
        """Holds a chunk of rows and a smaller one of columns, which is computed again for each."""
        fitting = memory // (8 * sum(self._sizes))
        if fitting < 2:
            raise InputError(
                f"Two gradients take {16 * sum(self._sizes):,} bytes, past memory={memory:,}."
            )
        batches = Batches(self._device, 8 * sum(self._sizes), fitting, fewest=2)
        rows = input_tensor(x, self._runner.dtype)
        columns = None if x2 is None else input_tensor(x2, self._runner.dtype)
        return batches.run(partial(self._products, rows, columns))

    def _products(self, x: torch.Tensor, x2: torch.Tensor | None, fitting: int) -> np.ndarray:
        step = max(1, min(256, fitting // 4))
        height = fitting - step
        matrix = np.empty((len(x), len(x if x2 is None else x2)))
        for top in range(0, len(x), height):
            band = slice(top, top + height)
            rows = self._jacobian(x, band)
            if x2 is None:
                matrix[band, band] = (rows @ rows.T).cpu().numpy()
            for first in range(top + height if x2 is None else 0, matrix.shape[1], step):
                span = slice(first, first + step)
                columns = self._jacobian(x if x2 is None else x2, span)
                matrix[band, span] = (rows @ columns.T).cpu().numpy()
                del columns
            del rows
        require_finite(torch.from_numpy(np.triu(matrix) if x2 is None else matrix))
        return np.triu(matrix) + np.triu(matrix, 1).T if x2 is None else matrix

    def _jacobian(self, x: torch.Tensor, rows: slice) -> torch.Tensor:
        module = private_copy(self._module, self._device) if self._together else self._module
        if self._device != CPU:
            allow_gradients(module)
        parameters = [module.get_parameter(name) for name in self._names]
        shape = len(x[rows]), sum(self._sizes)
        jacobian = torch.zeros(shape, dtype=torch.float64, device=self._store)
        for row, value in zip(jacobian, self._values(module, x, rows), strict=True):
            module.zero_grad()
            if value.requires_grad:  # not autograd.grad, which a nested backward pass never reaches
                value.backward(inputs=parameters, retain_graph=self._together)
            pieces = zip(row.split(self._sizes), parameters, self._scales, strict=True)
            for piece, parameter, scale in pieces:
                if parameter.grad is not None:
                    gradient = real_parts(parameter.grad.to_dense()).reshape(-1)
                    piece.copy_(gradient.to(self._store)).mul_(scale)
        module.zero_grad()
        return jacobian

    def _values(self, module: nn.Module, x: torch.Tensor, rows: slice) -> Iterator[torch.Tensor]:
        if self._together:
            with borrowed_generators(generator(0)):
                values = self._forward(module, x.to(self._device, copy=True), rows)
            yield from values
        else:
            for single in x[rows].to(self._device).split(1):
                twice = torch.cat([single, single])  # a model may squeeze away a batch of one
                yield self._forward(module, twice, slice(1))[0]

    def _forward(self, module: nn.Module, x: torch.Tensor, rows: slice) -> tuple[torch.Tensor, ...]:
        try:
            with torch.enable_grad():
                return self._runner.logits(module, x)[rows, self._output].unbind()
        except (ValueError, RuntimeError, IndexError) as error:
            raise InputError(
                f"The model failed on a batch of shape {tuple(x.shape)}: {explain(error)}."
            ) from error
