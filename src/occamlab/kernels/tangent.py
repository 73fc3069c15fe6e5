"""The tangent kernel of a finite network, and its average over draws."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab.errors import InputError
from occamlab.kernels.kernel import Kernel
from occamlab.kernels.monte_carlo import mean_and_stderr, monte_carlo_method
from occamlab.models.devices import CPU, Batches, allow_gradients, has_float64, moved
from occamlab.models.network import Network
from occamlab.models.probing import input_tensor
from occamlab.models.randomness import borrowed_generators, generator
from occamlab.models.running import Interceptor, require_finite
from occamlab.models.threads import single_threaded
from occamlab.runs.pool import AnyExecutor, ordered_map
from occamlab.runs.progress import progress

_NOTHING_TO_TRAIN = "The model has no trainable parameters, so it has no tangent kernel."
_FEWEST_DRAWS, _MOST_DRAWS = 8, 64
_CALL_OVERHEAD = 10_000_000  # a forward and a backward pass on one input, in multiply-adds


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
        weighted = isinstance(owner, nn.Linear | nn.modules.conv._ConvNd)
        if parameterization == "standard" or (law and law.kind == "constant" and not weighted):
            rates[name] = 1.0
        else:
            rates[name] = law.second_moment if law else parameter.detach().square().mean().item()
    if not rates:
        raise InputError(_NOTHING_TO_TRAIN)
    return rates


class Gradients:
    """The gradients of one output of a private module, one input at a time, on a device."""

    def __init__(
        self,
        module: nn.Module,
        rates: dict[str, float],
        output: int,
        device: torch.device,
        squash: int = 0,
    ) -> None:
        if device != CPU:
            allow_gradients(moved(module, device))
        self._device = device
        self._store = device if has_float64(device) else CPU
        self._module, self._output, self._squash = module, output, squash
        self._parameters = [p for name, p in module.named_parameters() if rates.get(name)]
        self._scales = [rates[n] ** 0.5 for n, _ in module.named_parameters() if rates.get(n)]
        self._sizes = [parameter.numel() for parameter in self._parameters]
        if not self._parameters:
            raise InputError(_NOTHING_TO_TRAIN)

    def products(self, x: torch.Tensor, x2: torch.Tensor | None, memory: int) -> np.ndarray:
        """Holds a chunk of rows and a smaller one of columns, which is computed again for each."""
        fitting = memory // (8 * sum(self._sizes))
        if fitting < 2:
            raise InputError(
                f"Two gradients take {16 * sum(self._sizes):,} bytes, past memory={memory:,}."
            )
        batches = Batches(self._device, 8 * sum(self._sizes), fitting, fewest=2)
        return batches.run(partial(self._products, x, x2))

    def _products(self, x: torch.Tensor, x2: torch.Tensor | None, fitting: int) -> np.ndarray:
        step = max(1, min(256, fitting // 4))
        height = fitting - step
        matrix = np.empty((len(x), len(x if x2 is None else x2)))
        for top in range(0, len(x), height):
            band = slice(top, top + height)
            rows = self._jacobian(x[band])
            if x2 is None:
                matrix[band, band] = (rows @ rows.T).cpu().numpy()
            for first in range(top + height if x2 is None else 0, matrix.shape[1], step):
                span = slice(first, first + step)
                inputs = (x if x2 is None else x2)[span]
                matrix[band, span] = (rows @ self._jacobian(inputs).T).cpu().numpy()
            del rows
        require_finite(torch.from_numpy(np.triu(matrix) if x2 is None else matrix))
        return np.triu(matrix) + np.triu(matrix, 1).T if x2 is None else matrix

    def _jacobian(self, x: torch.Tensor) -> torch.Tensor:
        jacobian = torch.zeros(len(x), sum(self._sizes), dtype=torch.float64, device=self._store)
        for row, gradients in zip(jacobian, self._each(x.to(self._device)), strict=True):
            pieces = zip(row.split(self._sizes), gradients, self._scales, strict=True)
            for piece, gradient, scale in pieces:
                if gradient is not None:
                    piece.copy_(gradient.to_dense().reshape(-1).to(self._store)).mul_(scale)
        return jacobian

    def _each(self, x: torch.Tensor) -> Iterator[Any]:
        for single in x.split(1):
            mode = Interceptor(self._squash)
            with torch.enable_grad():
                with mode:  # twice, as a model may squeeze away a batch of one
                    result = self._module(torch.cat([single, single]))
                value = mode.logits(result).reshape(2, -1)[0, self._output]
            if value.requires_grad:
                yield torch.autograd.grad(value, self._parameters, allow_unused=True)
            else:
                yield [None] * len(self._parameters)


def sampled_ntk(
    network: Network,
    x: np.ndarray,
    x2: np.ndarray | None,
    *,
    parameterization: str,
    seed: int,
    memory: int,
    max_work: float,
    executor: AnyExecutor | None = None,
) -> Kernel:
    """The mean of the tangent kernels of fresh draws, which take the outputs in turn."""
    rows = input_tensor(x, network.runner.dtype)
    columns = None if x2 is None else input_tensor(x2, network.runner.dtype)
    shape = len(x), len(x if x2 is None else x2)
    size = network.weights
    work = sum(shape) * (6 * network.cost + _CALL_OVERHEAD) + 2 * shape[0] * shape[1] * size
    draws = int(np.clip(max_work // work, _FEWEST_DRAWS, _MOST_DRAWS))
    seeds = np.random.SeedSequence(seed).generate_state(draws, np.uint64) >> 1

    def one(number: int) -> np.ndarray:
        with single_threaded(), torch.inference_mode(False):
            module = network.draw(int(seeds[number]))
            rates = gradient_rates(network, module, parameterization)
            output = number % network.outputs
            gradients = Gradients(module, rates, output, network.device, network.runner.squash)
            return gradients.products(rows, columns, memory)

    def alone(number: int) -> np.ndarray:
        with borrowed_generators(generator(0)):  # whose lock admits one draw in each process
            return one(number)

    # Draws share the cores only if each of them fits in a small share of the memory.
    small = 8 * size * sum(shape) * _MOST_DRAWS <= memory and not network.runner.uses_generators
    with progress("Tangent kernel (draws)", draws) as advance, single_threaded():
        estimates: Iterator[np.ndarray] = map(alone, range(draws))
        if small or executor is not None:
            estimates = ordered_map(one if small else alone, range(draws), executor)

        def counted(estimate: np.ndarray) -> np.ndarray:
            advance(1)
            return estimate

        mean, stderr = mean_and_stderr(map(counted, estimates))
    method = f"{monte_carlo_method(network)}, over the gradients of {draws} draws"
    return Kernel(mean, method, stderr)
