"""The one reading of a user's model, from which come networks to draw and modules to train."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.fingerprints import fingerprint
from occamlab._core.seeds import generator
from occamlab.models.drawing.gaussian import Gaussian, draw_gaussian
from occamlab.models.drawing.randomness import awake_devices, borrowed_generators
from occamlab.models.reading.network import Network, read
from occamlab.models.reading.probing import Probe, Shape, TextProbe, first_accepted
from occamlab.models.reading.sources import Factory, NamedModel, locate
from occamlab.models.reading.specimen import Specimen
from occamlab.models.reading.stand_ins import stand_ins
from occamlab.models.reading.tape import digest
from occamlab.models.running.copying import private_copy, unwrapped
from occamlab.models.running.devices import CPU, Device, device_of
from occamlab.models.running.failures import UndrawableError
from occamlab.models.running.runner import Runner
from occamlab.models.running.threads import isolated
from occamlab.models.scaling.spectral import initialize

# Stored runs have fingerprints of passes on these rows.
REFERENCE_ROWS, SAMPLE_ROWS = 128, 8


@dataclass(frozen=True)
class Trainee:
    """A private module on the CPU, ready to train. `home` is the device that it came on.

    `start` says where its weights came from. `fingerprints` tell it from other models.
    """

    module: nn.Module
    runner: Runner
    outputs: int
    description: str
    start: str
    home: torch.device
    fingerprints: dict[str, str]
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class ModelReading:
    """A model, and rows `x` in the shape that it takes. A function is asked for `outputs`.

    A `known` network, such as one with a remedy applied, takes the place of any reading.
    """

    model: NamedModel
    x: np.ndarray
    outputs: int
    per_position: bool
    known: Network | None = None

    @property
    def input_shape(self) -> Shape:
        return self.x.shape[1:]

    def network(
        self,
        *,
        outputs: int | None = None,
        init: Gaussian | None = None,
        device: Device = None,
        regression: bool = False,
    ) -> Network:
        """The distribution to draw from. With `outputs=1`, more are cut to one.

        A model that `read` refuses is replaced by a stand-in if one can be read, with a note.
        """
        if self.known:
            return self.known
        # The last rows, so that BatchNorm's statistics avoid the bound's sample where they can.
        rows = self.x[-REFERENCE_ROWS:]
        outputs = outputs or self.outputs
        attempt = partial(
            read, x=rows, init=init, outputs=outputs, device=device, regression=regression
        )
        try:
            return attempt(self.model)
        except UndrawableError:
            for stand_in in stand_ins(self.model):
                with suppress(InputError):
                    return attempt(stand_in)
            raise

    def trainee(
        self, seed: int, *, init: Gaussian | str | None = None, fresh_init: str | None = None
    ) -> Trainee:
        """A copy of a built module, or else a build from `seed`, which `fresh_init` is for."""
        if not isinstance(init, Gaussian | None) and str(init) != "spectral":
            raise InputError(f"init must be None, 'spectral' or a Gaussian(...), not {init!r}.")
        with isolated(rng := generator(seed, 0)):
            module, built, home = _private(self.model.at(self.input_shape, self.outputs), seed)
            if not (parameters := list(module.parameters())):
                raise InputError(f"{self.model.name} has no parameters to train.")
            # Before the first pass, so that lazy layers, which follow the seed, are left out.
            held = [t for t in (*parameters, *module.buffers()) if not nn.parameter.is_lazy(t)]
            present = fingerprint(*map(digest, held)) if built and init is None else ""
            specimen = Specimen.of(module.eval(), self._probe())
            specimen.require_own_weights("are not the module's own, so they would not be trained")
            faster = specimen.takes_channels_last()
            init = init or (None if built else fresh_init)
            if isinstance(init, Gaussian):
                draw_gaussian(init, module, rng)
            elif init is not None:
                initialize(module, seed=seed)
        squashed = ("The loss takes the scores before the final softmax or sigmoid.",)
        return Trainee(
            module=module,
            runner=replace(specimen.runner, outputs=0, channels_last=faster),
            outputs=specimen.runner.outputs,
            description=f"{self.model.name} ({sum(p.numel() for p in parameters):,} parameters)",
            start=str(init or ("present weights" if built else "own initialisation")),
            home=home,
            fingerprints={
                "operations in the forward pass": specimen.tape.signature,
                "starting weights (seed torch before building the module, or pass a function that "
                "builds it)": present,
            },
            notes=squashed * bool(specimen.runner.squash) + self.model.notes,
        )

    def _probe(self) -> Probe:
        return (TextProbe if self.per_position else Probe)(self.x[:SAMPLE_ROWS])


def read_model(
    model: Any,
    x: np.ndarray,
    outputs: int,
    *,
    shapes: Sequence[Shape] = (),
    per_position: bool = False,
) -> ModelReading:
    """Find the model, and the first of `shapes` in which it takes the training rows `x`.

    Where there is no choice of shape, nothing is built or run yet. `per_position` is for a language
    model. A model that must be adapted to its data comes from `adapting.adapt_split`.
    """
    named = locate(model)

    def attempt(count: int, shape: Shape) -> ModelReading:
        reading = ModelReading(named, x.reshape(len(x), *shape), outputs, per_position)
        if len(shapes) > 1:
            with isolated():
                reading._probe().run(_private(named.at(shape, count), 0)[0].eval())
        return reading

    try:
        return first_accepted(shapes or [x.shape[1:]], partial(attempt, outputs))
    except InputError:
        with suppress(InputError):  # a function may work with one output alone
            return first_accepted(shapes, partial(attempt, 1))
        raise


def _private(model: nn.Module | Factory, seed: int) -> tuple[nn.Module, bool, torch.device]:
    """The module on the CPU, whether it was built before this call, and the device it came on."""
    if not isinstance(model, nn.Module):
        awake, module = awake_devices(), unwrapped(model())
        if awake_devices() != awake:  # it started a device, whose generator had no seed yet
            with borrowed_generators(generator(seed, 0)):
                return _private(model, seed)
        home = device_of(module)
        if not set(module.parameters()) & set(model().parameters()):
            return module.cpu(), False, home
        model = module  # the function hands out layers that its caller still holds
    return private_copy(unwrapped(model), CPU), True, device_of(model)
