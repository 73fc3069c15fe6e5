"""The tangent kernel of one network, at the weights that it holds."""

import math
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab._core.arguments import whole_number
from occamlab._core.errors import InputError
from occamlab._core.seeds import generator
from occamlab.kernels.gradients import Gradients
from occamlab.kernels.kernel import Kernel, kernel_inputs
from occamlab.kernels.tiling import MEMORY
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.reading import probing
from occamlab.models.reading.structure import read_ending
from occamlab.models.reading.tape import record
from occamlab.models.running.checkpointing import without_checkpoints
from occamlab.models.running.copying import is_lazy, private_copy, unwrapped, without_statistics
from occamlab.models.running.devices import CPU, Device, checked_device, named_method
from occamlab.models.running.runner import Interceptor, Runner
from occamlab.models.running.unpacking import is_distribution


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
        module = private_copy(unwrapped(model), CPU).eval()
        probe = probing.Probe(x if x2 is None else np.concatenate([x, x2]))
        runner = _read(module, probe, model)
        together = _needs_whole_batches(runner, module, probe.tensor)
        chosen = range(runner.outputs)
        if output is not None:
            first = whole_number("output", output, 0, runner.outputs - 1)
            chosen = range(first, first + 1)
        rows = probing.input_tensor(x, runner.dtype)
        columns = None if x2 is None else probing.input_tensor(x2, runner.dtype)
        rates = {name: 1.0 for name, p in module.named_parameters() if p.requires_grad}
        total = np.zeros((len(x), len(x if x2 is None else x2)))
        for index in chosen:
            gradients = Gradients(module, rates, index, device, runner.squash, together)
            total += gradients.products(rows, columns, memory)
    which = f"output {chosen[0]}" if len(chosen) == 1 else f"the mean over {len(chosen)} outputs"
    method = f"{named_method('gradients', device)} at the model's own weights, for {which}"
    return Kernel(total / len(chosen), method + "; each list of inputs is one batch" * together)


def _read(module: nn.Module, probe: probing.Probe, original: nn.Module) -> Runner:
    """How to run the module. It is tried on a copy, since a forward pass may change its state."""
    if is_lazy(module):
        probe.run(module)
    trial = private_copy(module)
    probe.run(trial)
    tape = record(trial, probe.tensor)
    if set(tape.constants.values()) & {*original.parameters()}:
        raise InputError(
            "The forward pass reaches the model's layers through a lambda or a closure, which a "
            "copy cannot follow. Call them as attributes of the module."
        )
    with torch.no_grad(), without_checkpoints(), Interceptor():
        squash = read_ending(tape).squash if is_distribution(trial(probe.tensor.clone())) else 0
    return Runner(probe.tensor.dtype, math.prod(tape.output.shape[1:]), squash)


def _needs_whole_batches(runner: Runner, module: nn.Module, x: torch.Tensor) -> bool:
    """Whether the inputs of a batch act on each other, directly or through the module's state."""
    trial, outputs = private_copy(module), []
    for _ in range(2):  # state outside the buffers shows only in the outputs
        with borrowed_generators(generator(0)):
            outputs.append(runner.evaluate(trial, [x]))
    trial = private_copy(module)
    if not probing.same_values(*outputs) or probing.changes_itself(runner, trial, x):
        return True
    probing.consumes_randomness(runner, trial, x)
    return bool(without_statistics(module)) or probing.mixes_inputs(runner, trial, x)
