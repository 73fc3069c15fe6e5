"""Reading a user's model, once, into a distribution over networks."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab._core.arguments import whole_number
from occamlab._core.errors import InputError
from occamlab._core.seeds import generator
from occamlab.models.drawing.choosing import choose_drawer
from occamlab.models.drawing.drawers import Drawer
from occamlab.models.drawing.gaussian import Gaussian
from occamlab.models.drawing.laws import DenseLayer, Law
from occamlab.models.reading import inspection, probing
from occamlab.models.reading.roles import ParameterRole, parameter_roles
from occamlab.models.reading.sources import locate
from occamlab.models.running.devices import CPU, Device, checked_device
from occamlab.models.running.failures import ShapeError, UndrawableError
from occamlab.models.running.placement import DeviceInputs
from occamlab.models.running.runner import Runner, require_finite
from occamlab.models.running.threads import isolated, single_threaded


@dataclass(frozen=True)
class ParameterInfo(ParameterRole):
    """A parameter's role, and its law if that is exactly known."""

    law: Law | None
    dtype: torch.dtype


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A model with its initialisation.

    `mlp` lists the layers if the model is exactly an MLP on flattened inputs, and `head` is the
    last linear layer if the output is exactly its output; both need known laws. For one input, a
    forward pass makes `cost` multiply-adds and `activations` numbers, in the named `operations`.
    `place` runs draws on `device`; the other methods stay on the CPU.
    """

    drawer: Drawer
    runner: Runner
    input_shape: tuple[int, ...]
    outputs: int
    own_outputs: int
    description: str
    parameters: tuple[ParameterInfo, ...]
    notes: tuple[str, ...]
    fingerprint: str
    cost: int
    activations: int
    operations: tuple[str, ...]
    mlp: tuple[DenseLayer, ...] | None
    head: DenseLayer | None
    device: torch.device

    def __repr__(self) -> str:
        return f"<Network {self.description}>"

    @property
    def weights(self) -> int:
        return sum(math.prod(row.shape) for row in self.parameters)

    def draw(self, seed: int) -> nn.Module:
        """A private module with fresh weights, in eval mode. Threads may call this at once."""
        rng = generator(whole_number("seed", seed, 0))
        with single_threaded():
            module = self.drawer.draw(rng)
            self.runner.calibrate(module)
        return module

    def forward(self, module: nn.Module, x: Any) -> np.ndarray:
        """A drawn module's logits, of shape (m, outputs)."""
        return as_numpy(self.evaluate(module, self.arrange(x)))

    def features(self, module: nn.Module, x: Any) -> np.ndarray:
        """What a drawn module's last linear layer is given, of shape (m, head.fan_in)."""
        if self.runner.head is None:
            raise InputError(f"{self.description} does not end in a linear layer of its own.")
        return as_numpy(self.evaluate(module, self.arrange(x), features=True))

    def arrange(self, x: Any) -> list[torch.Tensor]:
        """Checked inputs as `evaluate` takes them, to be used for many draws."""
        return self.runner.arrange(self.inputs(x))

    def place(self, x: Any, *, networks: int = 1) -> DeviceInputs:
        """Checked inputs on an accelerator, for passes of up to this many networks."""
        return DeviceInputs(self.runner, self.inputs(x), self.device, self.activations, networks)

    def inputs(self, x: Any) -> torch.Tensor:
        """Checked inputs, in the dtype that the model takes."""
        array = probing.input_array(x)
        if array.shape[1:] != self.input_shape:
            raise ShapeError(
                f"The model was read for inputs of shape {self.input_shape}, not {array.shape[1:]}."
            )
        return probing.input_tensor(array, self.runner.dtype)

    def evaluate(
        self,
        module: nn.Module,
        pieces: list[torch.Tensor],
        *,
        features: bool = False,
        calibrate: bool = False,
    ) -> torch.Tensor:
        """Finite logits or features. A module straight from `drawer` needs `calibrate`."""
        with probing.explaining_failures(module, self.input_shape):
            values = self.runner.evaluate(module, pieces, features=features, calibrate=calibrate)
        return require_finite(values)


def as_numpy(values: torch.Tensor) -> np.ndarray:
    return (values if values.dtype == torch.float64 else values.float()).contiguous().numpy()


def read(
    model: Any,
    x: Any,
    *,
    init: Gaussian | None = None,
    outputs: int | None = None,
    device: Device = None,
    regression: bool = False,
) -> Network:
    """Learn how to draw and run `model` on inputs like `x`, leaving the model as it was.

    `model` is a module, a function or class that builds one, a built-in name such as
    "mlp:depth=2", or "file.py:function". `outputs` is passed to a function that takes it; if it is
    1, a model with more outputs is given a one-output head. A `Network` has been read already: it
    keeps its initialisation and outputs, and its device unless an accelerator is named.
    For a `regression`, nothing is said of how outputs become labels.
    """
    if init is not None and not isinstance(init, Gaussian):
        raise InputError(f"init must be None or a Gaussian(...), not {init!r}.")
    if outputs is not None:
        outputs = whole_number("outputs", outputs, 1)
    x, device = probing.input_array(x), checked_device(device)
    if isinstance(model, Network):
        if init is not None:
            raise InputError("A Network has its initialisation already. Give init to `read`.")
        model.inputs(x[:1])
        return model if device == CPU else replace(model, device=device)
    with isolated():
        named, probe = locate(model), probing.Probe(x)
        source = named.at(x.shape[1:], outputs)
        drawer, notes = choose_drawer(source, init, probe)
        if not drawer.laws:
            raise UndrawableError(f"{named.name} has no parameters to draw.")
        specimen = inspection.first_draw(drawer, probe)
        own_outputs = specimen.runner.outputs
        if outputs == 1 and own_outputs > 1:
            drawer, specimen, note = inspection.with_one_output(drawer, specimen, probe)
            notes.append(note)
        runner, running_notes = inspection.make_runner(drawer, specimen, x, regression=regression)
        mlp = inspection.as_mlp(drawer, specimen, x)
        module, tape = specimen.module, specimen.tape
        activations = max(1, tape.elements // probing.PROBE_ROWS)
        if device != CPU:  # so that a model which cannot run there is refused before any work
            there = DeviceInputs(runner, specimen.x, device, activations)
            there.evaluate(drawer.draw(generator(0)))

    parameters = tuple(
        ParameterInfo(**vars(row), law=drawer.laws[row.name], dtype=parameter.dtype)
        for row, parameter in zip(parameter_roles(module), module.parameters(), strict=True)
    )
    head = specimen.ending.head.dense(drawer.laws) if specimen.ending.head else None
    redrawing = _redrawing_note(init, isinstance(source, nn.Module))
    return Network(
        drawer=drawer,
        runner=runner,
        input_shape=x.shape[1:],
        outputs=runner.outputs,
        own_outputs=own_outputs,
        description=f"{named.name} ({sum(p.numel() for p in module.parameters()):,} parameters)",
        parameters=parameters,
        notes=(redrawing, *named.notes, *notes, *running_notes),
        fingerprint=inspection.model_fingerprint(drawer, specimen, runner),
        cost=max(1, tape.multiply_adds // probing.PROBE_ROWS),
        activations=activations,
        operations=tuple(step.name for step in tape.steps),
        mlp=mlp,
        head=replace(head, fan_out=runner.outputs) if head else None,
        device=device,
    )


def _redrawing_note(init: Gaussian | None, built: bool) -> str:
    own = "each layer's reset_parameters" if built else "the model's own initialisation"
    how = own
    if init is not None:
        how = f"{init} in linear and convolutional layers, and {own} in any others"
    unused = " The weights that the module holds now are not used." if built else ""
    return f"The weights are drawn afresh for every sample, from {how}.{unused}"
