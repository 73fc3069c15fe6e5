"""A private module to train, from anything that names a model."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.fingerprints import fingerprint
from occamlab._core.seeds import generator
from occamlab.models import Gaussian
from occamlab.models.drawing.drawers import Overrides
from occamlab.models.drawing.randomness import awake_devices, borrowed_generators
from occamlab.models.reading import probing
from occamlab.models.reading.sources import Factory, resolve
from occamlab.models.reading.structure import read_ending
from occamlab.models.reading.tape import Tape, digest, record
from occamlab.models.running.copying import private_copy, unwrapped
from occamlab.models.running.devices import CPU, device_of
from occamlab.models.running.threads import single_threaded
from occamlab.optim import initialize
from occamlab.training.scoring import Scorer

_ON_TEXT = (
    "On text, a model takes integer tokens and returns scores for the next character at every "
    "position: (batch, length, characters)."
)


@dataclass(frozen=True)
class Learner:
    """A module on the CPU, ready to train. `home` is the device that it came on.

    `start` says where its weights came from. `fingerprints` tell it from other models.
    """

    module: nn.Module
    scorer: Scorer
    outputs: int
    description: str
    start: str
    home: torch.device
    fingerprints: dict[str, str]
    notes: tuple[str, ...]


def make_learner(
    model: Any,
    sample: np.ndarray,
    classes: int,
    *,
    init: Gaussian | str | None,
    fresh_init: str | None = None,
    per_position: bool = False,
    seed: int,
) -> Learner:
    """Build or copy the model and try it on `sample`. `fresh_init` is for one built here."""
    if not isinstance(init, Gaussian | None) and str(init) != "spectral":
        raise InputError(f"init must be None, 'spectral' or a Gaussian(...), not {init!r}.")
    rng = generator(seed, 0)
    with single_threaded(), borrowed_generators(rng):
        source = resolve(model, sample.shape[1:], classes)
        module, built, home = _private_module(source.model, seed)
        if next(module.parameters(), None) is None:
            raise InputError(f"{source.name} has no parameters to train.")
        # Before the first forward pass, so that lazy layers, which follow the seed, are left out.
        present = _weights_digest(module) if built and init is None else ""
        tape, scorer, outputs = _try_out(module.eval(), sample, per_position)
        init = init or (None if built else fresh_init)
        if isinstance(init, Gaussian):
            Overrides.of(init, module).apply(module, rng)
        elif init is not None:
            initialize(module, seed=seed)
    start = str(init or ("present weights" if built else "own initialisation"))
    size = sum(parameter.numel() for parameter in module.parameters())
    notes = ["The loss takes the scores before the final softmax or sigmoid."] * bool(scorer.squash)
    notes += source.notes
    fingerprints = {
        "operations in the forward pass": tape.signature,
        "starting weights (seed torch before building the module, or pass a function that builds "
        "it)": present,
    }
    description = f"{source.name} ({size:,} parameters)"
    return Learner(module, scorer, outputs, description, start, home, fingerprints, tuple(notes))


def _private_module(model: nn.Module | Factory, seed: int) -> tuple[nn.Module, bool, torch.device]:
    """The module on the CPU, whether it was built before this call, and the device it came on."""
    if not isinstance(model, nn.Module):
        awake, module = awake_devices(), unwrapped(model())
        if awake_devices() != awake:  # it started a device, whose generator had no seed yet
            with borrowed_generators(generator(seed, 0)):
                return _private_module(model, seed)
        home = device_of(module)
        if not set(module.parameters()) & set(model().parameters()):
            return module.cpu(), False, home
        model = module  # the function hands out layers that its caller still holds
    return private_copy(unwrapped(model), CPU), True, device_of(model)


def _weights_digest(module: nn.Module) -> str:
    tensors = (*module.parameters(), *module.buffers())
    return fingerprint(*(digest(t) for t in tensors if not nn.parameter.is_lazy(t)))


def _try_out(module: nn.Module, sample: np.ndarray, per_position: bool) -> tuple[Tape, Scorer, int]:
    if per_position:
        tape, scorer, outputs = _try_on_text(module, sample)
    else:
        probe = probing.Probe(sample)
        probe.run(module)
        tape = record(module, probe.tensor)
        scorer = Scorer(read_ending(tape).squash, dtype=probe.tensor.dtype)
        outputs = math.prod(tape.output.shape[1:])
        if sample.ndim == 4 and tape.calls("conv2d"):
            scorer = _channels_last_if_equal(scorer, module, sample)
    if tape.strays:
        raise InputError(
            "The forward pass uses weights that are not the module's own, so they would not be "
            "trained. Keep layers in an nn.ModuleList, not a list; if a lambda refers to them, "
            "pass a function that builds the model."
        )
    return tape, scorer, outputs


def _try_on_text(module: nn.Module, sample: np.ndarray) -> tuple[Tape, Scorer, int]:
    try:
        shape = tuple(Scorer()(module, sample, CPU).shape)
    except InputError:
        raise
    except Exception as error:
        failure = probing.forward_failure(module, sample.shape[1:], error)
        raise InputError(f"{failure} {_ON_TEXT}") from error
    if shape[:-1] != sample.shape:
        raise InputError(
            f"For tokens of shape {sample.shape} the model returns shape {shape}. {_ON_TEXT}"
        )
    tape = record(module, torch.as_tensor(sample))
    return tape, Scorer(squash=read_ending(tape, per_position=True).squash), shape[-1]


def _channels_last_if_equal(scorer: Scorer, module: nn.Module, sample: np.ndarray) -> Scorer:
    faster = replace(scorer, channels_last=True)
    try:
        with torch.no_grad():
            scores = [each(module, sample.copy(), CPU) for each in (faster, scorer)]
    except RuntimeError:
        return scorer
    return faster if probing.close(scores[0], scores[1]) else scorer
