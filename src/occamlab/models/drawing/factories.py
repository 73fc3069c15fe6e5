"""How to draw again a model that comes as a function or class that builds it."""

import warnings
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.messages import listing
from occamlab._core.seeds import generator
from occamlab.models.drawing.drawers import DirectDrawer, Drawer, Overrides, RebuildingDrawer
from occamlab.models.drawing.gaussian import Gaussian
from occamlab.models.drawing.instances import draw_instance
from occamlab.models.drawing.laws import Law
from occamlab.models.drawing.randomness import borrowed_generators, host_state
from occamlab.models.drawing.recording import LawRecorder, constant_law
from occamlab.models.reading.probing import Probe, same_values
from occamlab.models.reading.sources import Factory
from occamlab.models.reading.tape import record
from occamlab.models.running.copying import is_lazy, private_copy, settle, unwrapped
from occamlab.models.running.failures import ShapeError


@dataclass(frozen=True)
class _Build:
    factory: Factory
    lazy_input: torch.Tensor | None

    def __call__(self) -> nn.Module:
        module = settle(unwrapped(self.factory()))
        if self.lazy_input is not None:
            with torch.no_grad():
                module(self.lazy_input.clone())
        return module


class _Trial:
    """One watched call of the factory."""

    def __init__(self, factory: Factory, seed: int) -> None:
        self._rng = generator(seed)
        self.recorder = LawRecorder()
        with borrowed_generators(self._rng), self.recorder:
            self.before = host_state()
            self.module = unwrapped(factory())
            self.after = host_state()
        self.lazy = is_lazy(self.module)

    def finish(self, probe: Probe) -> dict[str, Law | None]:
        """Run the module, which is known by now to be ours, and give its laws."""
        with self.recorder:  # the laws must follow the weights back from a device
            self.module.cpu()
        watch = self.recorder if self.lazy else nullcontext()
        with borrowed_generators(self._rng), watch, self.recorder.ignoring_reads():
            probe.run(settle(self.module))
        return self.recorder.laws(self.module)


def draw_factory(factory: Factory, init: Gaussian | None, probe: Probe) -> tuple[Drawer, list[str]]:
    first, second = _Trial(factory, 1), _Trial(factory, 2)
    if set(first.module.parameters()) & set(second.module.parameters()):
        return _as_instance(factory, "the same layers", second.module, init, probe)
    laws, again = first.finish(probe), second.finish(probe)
    a, b = dict(first.module.named_parameters()), dict(second.module.named_parameters())
    if [(n, p.shape) for n, p in a.items()] != [(n, p.shape) for n, p in b.items()]:
        raise InputError(f"{factory.name} builds a different architecture each time it is called.")
    # NumPy's and Python's random numbers cannot be followed, so they may have decided anything.
    # A generator that ends in the same state both times was only seeded.
    steered = any(
        end not in (start, other_end)
        for start, end, other_end in zip(second.before, second.after, first.after, strict=True)
    )
    laws = {name: law if law == again[name] and not steered else None for name, law in laws.items()}
    overrides = Overrides.of(init, first.module)
    laws |= overrides.parameters
    varied = [name for name in a if name not in overrides.parameters and not constant_law(a[name])]
    repeated = [name for name in varied if a[name].equal(b[name])]
    seeded = [name for name in repeated if first.recorder.is_random(a[name])]
    # An orthogonal parametrization starts at a fixed point, and has its randomness in a buffer.
    repeated = [name for name in repeated if "parametrizations." not in name]

    if all(laws.values()) and not steered and _only_parameters_vary(first, second, probe):
        notes = [f"{factory.name} fixes its own random seed; that seed is ignored."]
        return DirectDrawer(first.module, laws), notes if seeded else []
    if seeded:
        raise InputError(
            f"{factory.name} fixes its own random seed, so every draw of {listing(seeded)} would "
            "be the same. Remove the manual_seed call or the seeded generator from it."
        )
    if repeated and repeated == varied and not overrides.parameters:
        return _as_instance(factory, "the same weights", first.module, init, probe)
    build = _Build(factory, probe.tensor if first.lazy else None)
    drawer = RebuildingDrawer(build, overrides, laws)
    _require_repeatable(factory, drawer, probe)
    notes = []
    if repeated:
        notes.append(f"{factory.name} gives {listing(repeated)} the same values in every draw.")
        warnings.warn(notes[0], stacklevel=4)
    return drawer, notes


def _as_instance(
    factory: Factory, what: str, module: nn.Module, init: Gaussian | None, probe: Probe
) -> tuple[Drawer, list[str]]:
    cause = f"{factory.name} returns {what} each time, so it is treated as a built module."
    try:
        drawer, notes = draw_instance(module, init, probe)
    except ShapeError:
        raise
    except InputError as error:
        raise InputError(f"{cause} {error}") from error
    return drawer, [cause, *notes]


def _only_parameters_vary(first: _Trial, second: _Trial, probe: Probe) -> bool:
    """Whether a copy of one build, given another's parameters, would be that other build.

    Random buffers and attributes rule that out, as do closures over the original's layers.
    """
    try:
        twin = private_copy(first.module)
    except InputError:
        return False
    return record(twin, probe.tensor).signature == record(second.module, probe.tensor).signature


def _require_repeatable(factory: Factory, drawer: Drawer, probe: Probe) -> None:
    one, other = drawer.draw(generator(0)), drawer.draw(generator(0))
    same = all(map(same_values, one.parameters(), other.parameters()))
    if not same or record(one, probe.tensor).signature != record(other, probe.tensor).signature:
        raise InputError(
            f"{factory.name} draws from a generator of its own, so no seed can repeat a result. "
            "Use the global generator of torch, NumPy or Python."
        )
