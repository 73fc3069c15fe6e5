"""What tells one starting model from another, where their layers print alike."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from occamlab._core.seeds import generator
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.reading.tape import record
from occamlab.models.running.devices import CPU, cpu_float64
from occamlab.models.running.runner import Runner

Sketch = dict[str, list[float]]

_TOLERANCE = 1e-4  # one seed's weights differ by rounding from one machine to another


def weight_sketch(module: nn.Module, twin: nn.Module) -> Sketch:
    """Each tensor's norm and one projection. Those that two builds disagree on follow no seed."""
    sketch, other = dict(_sketches(module)), dict(_sketches(twin))
    return {name: values for name, values in sketch.items() if values == other.get(name)}


def changed_tensors(before: Sketch, now: Sketch) -> list[str]:
    return [
        name
        for name, values in now.items()
        if name in before
        and not np.allclose(values, before[name], 0, _TOLERANCE * max(values[0], before[name][0]))
    ]


def training_signature(spare: nn.Module, runner: Runner, x: np.ndarray) -> str:
    """The operations of a pass in training mode, with the rates of any dropout or noise."""
    with borrowed_generators(generator(0)):
        return record(spare.train(), runner.inputs(spare, x.copy(), CPU)).signature


def _sketches(module: nn.Module) -> Iterator[tuple[str, list[float]]]:
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        if not nn.parameter.is_lazy(tensor):
            values = cpu_float64(tensor.to_dense()).flatten()
            direction = torch.arange(len(values), dtype=torch.float64).cos_()
            if math.isfinite(norm := values.norm().item()):
                yield name, [norm, (values @ direction).item()]
