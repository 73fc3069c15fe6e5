"""The parameters that a calibration can be written into, so that the weights alone carry it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab._core.seeds import generator
from occamlab.data.tasks import Calibration
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.reading.tape import record
from occamlab.models.running.devices import CPU, cpu_float64
from occamlab.models.running.runner import Runner

_LAYERS_TRIED = 16
_SMALL, _LARGE = 32, 1024  # far enough out to meet any tanh or clamp
_TOLERANCE = 1e-4


@dataclass(frozen=True)
class OutputLayer:
    """Scaling the parameters `scaled` scales the scores. Adding to `bias` adds to them.

    With `each_output`, scaling their i-th rows scales the i-th score alone.
    """

    scaled: tuple[str, ...]
    bias: str | None
    each_output: bool = False

    @torch.no_grad()
    def calibrate(
        self, module: nn.Module, calibration: Calibration
    ) -> dict[nn.Parameter, torch.Tensor]:
        """Returns what each changed parameter held before."""
        before = {p: p.to(CPU, copy=True) for p in map(module.get_parameter, self.scaled)}
        for parameter in before:
            _scale(parameter, calibration.scale if self.each_output else np.max(calibration.scale))
        if self.bias and calibration.shift:
            bias = module.get_parameter(self.bias)
            bias.add_(bias.new_tensor(calibration.shift).view_as(bias))
        return before


@torch.no_grad()
def find_output_layer(spare: nn.Module, runner: Runner, x: np.ndarray) -> OutputLayer | None:
    """Try the layers that learn, from the last called. None if the scores cannot be scaled.

    `spare` is a copy of the model on the CPU, and is of no use afterwards.
    """
    if runner.dtype in (torch.float16, torch.bfloat16):
        runner = replace(runner, dtype=torch.float32)
    parameters = {name: p for name, p in spare.named_parameters() if p.requires_grad}
    for tensor in (*spare.parameters(), *spare.buffers()):
        if tensor.dtype in (torch.float16, torch.bfloat16):
            tensor.data = tensor.data.float()

    def scores(names: Sequence[str], change: Callable[[torch.Tensor], object]) -> torch.Tensor:
        kept = {name: parameters[name].clone() for name in names}
        for name in names:
            change(parameters[name])
        with borrowed_generators(generator(0)):
            result = cpu_float64(runner(spare, x.copy(), CPU))
        for name, value in kept.items():
            parameters[name].copy_(value)
        return result

    with borrowed_generators(generator(0)):
        for parameter in parameters.values():
            if not parameter.any():  # zeros would pass every test below
                parameter.normal_(std=0.1)
        layers = list(_last_first(spare.eval(), runner.inputs(spare, x.copy(), CPU)))
    plain, scaled = scores([], id), list[str]()
    for layer in layers[:_LAYERS_TRIED]:
        names = list(dict.fromkeys([*scaled, *layer]))
        small = scores(names, lambda p: p.mul_(_SMALL))
        large = scores(names, lambda p: p.mul_(_LARGE))
        if _close(large / _LARGE, plain) and _close(small / _SMALL, plain):
            break
        # A layer that gives one term of the scores, such as the wide half of a wide-and-deep model.
        term = (large - plain) / (_LARGE - 1)
        if term.any() and _close(term, (small - plain) / (_SMALL - 1)):
            scaled = names
    else:
        return None
    factors = np.arange(2.0, 2 + plain[0].numel())
    each_output = all(parameters[name].shape[:1] == factors.shape for name in names) and _close(
        scores(names, partial(_scale, factors=factors)).reshape(len(plain), -1),
        plain.reshape(len(plain), -1) * torch.tensor(factors),
    )
    for name in names:
        bias = parameters[name]
        if bias.numel() in (plain.shape[-1], plain[0].numel()):
            shift = _LARGE * torch.linspace(-1, 2, bias.numel())
            moved = scores([name], partial(torch.Tensor.add_, other=shift.view_as(bias)))
            if _close((moved - plain).reshape(-1, len(shift)), shift):
                return OutputLayer(tuple(names), name, each_output)
    return OutputLayer(tuple(names), None, each_output)


@torch.no_grad()
def last_linear_layer(spare: nn.Module, runner: Runner, x: np.ndarray) -> OutputLayer | None:
    """The last weights that learn, if a row of them leads to each score. Anything may follow."""
    with borrowed_generators(generator(0)):
        outputs = runner(spare.eval(), x.copy(), CPU)[0].numel()
        names = next(_last_first(spare, runner.inputs(spare, x.copy(), CPU)), [])
    shapes = {name: spare.get_parameter(name).shape for name in names}
    if not names or any(shape[:1] != (outputs,) for shape in shapes.values()):
        return None
    return OutputLayer(tuple(names), next((n for n in names if len(shapes[n]) == 1), None), True)


def _scale(parameter: torch.Tensor, factors: Any) -> None:
    """By one number, or by one for each row."""
    if np.ndim(factors):
        parameter.movedim(0, -1).mul_(parameter.new_tensor(factors))
    else:
        parameter.mul_(float(factors))


def _last_first(module: nn.Module, x: torch.Tensor) -> Iterator[list[str]]:
    """The names of the parameters that each operation reads and that learn."""
    for step in reversed(record(module, x).steps):
        names = [str(value.key) for value in step.values if value.origin == "parameter"]
        if learning := [name for name in names if module.get_parameter(name).requires_grad]:
            yield learning


def _close(one: torch.Tensor, other: torch.Tensor) -> bool:
    return bool((one - other).abs().max() < _TOLERANCE * other.abs().max())
