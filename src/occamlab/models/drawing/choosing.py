"""How to draw a model again, learned from two watched builds of it.

A module that arrives already built takes the same path, with its layers' resets as the builder.
"""

import warnings
from contextlib import nullcontext
from functools import partial

import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.messages import listing
from occamlab._core.seeds import generator
from occamlab.models.drawing.drawers import DirectDrawer, Drawer, RebuildingDrawer
from occamlab.models.drawing.gaussian import Gaussian, gaussian_laws
from occamlab.models.drawing.laws import Law
from occamlab.models.drawing.mismatch import require_reset_weights
from occamlab.models.drawing.randomness import borrowed_generators, host_state
from occamlab.models.drawing.recording import LawRecorder, constant_law
from occamlab.models.drawing.resetting import Resetter, other_tensors
from occamlab.models.reading.probing import Probe, same_values
from occamlab.models.reading.sources import Factory
from occamlab.models.reading.tape import record
from occamlab.models.running.copying import is_lazy, private_copy, settle, unwrapped
from occamlab.models.running.failures import ShapeError

Builder = Factory | Resetter
Choice = tuple[Drawer, list[str]]


def choose_drawer(model: nn.Module | Factory, init: Gaussian | None, probe: Probe) -> Choice:
    """The drawer, and notes on whatever it does not repeat."""
    if not isinstance(model, nn.Module):
        return _choose(model, _Build(model, 1), init, probe, {})
    module = unwrapped(model)
    held = {name: p for name, p in module.named_parameters() if not nn.parameter.is_lazy(p)}
    reset = Resetter.of(module, held, probe)
    replaced = gaussian_laws(init, reset.template)
    own = [name for name in held if name not in replaced]
    kept, sample = reset.missed(own), _Build(reset, 1)
    drawer, notes = _choose(reset, sample, init, probe, kept)
    if kept:
        notes += [f"No reset draws {listing(kept)}: constant or frozen, these keep their values."]
    drawn = {name: drawer.laws[name] for name in own if name not in kept}
    notes += require_reset_weights(held, drawn, sample.module)
    return drawer, notes + reset.unrepeated(sample.module, [held[name] for name in own], probe)


class _Build:
    """One watched call of the builder."""

    def __init__(self, build: Builder, seed: int) -> None:
        self._rng = generator(seed)
        with borrowed_generators(self._rng), LawRecorder() as self.recorder:
            self.before = host_state()
            self.module = unwrapped(build())
            self.after = host_state()
        self.lazy, self._was_run = is_lazy(self.module), isinstance(build, Resetter)

    def finish(self, probe: Probe) -> dict[str, Law | None]:
        """Run the module, which is known by now to be ours, and give its laws."""
        if self._was_run:  # as its template
            return self.recorder.laws(self.module)
        with self.recorder:  # the laws must follow the weights back from a device
            self.module.cpu()
        self.recorder.reads_count = False
        with borrowed_generators(self._rng), self.recorder if self.lazy else nullcontext():
            probe.run(settle(self.module))
        return self.recorder.laws(self.module)


def _choose(
    build: Builder, first: _Build, init: Gaussian | None, probe: Probe, kept: dict[str, Law | None]
) -> Choice:
    """`kept` has the parameters that are meant to be the same in every draw."""
    second = _Build(build, 2)
    if set(first.module.parameters()) & set(second.module.parameters()):
        return _as_built(build.name, "the same layers", second.module, init, probe)
    laws, again = first.finish(probe), second.finish(probe)
    a, b = dict(first.module.named_parameters()), dict(second.module.named_parameters())
    if [(n, p.shape) for n, p in a.items()] != [(n, p.shape) for n, p in b.items()]:
        raise InputError(f"{build.name} builds a different architecture each time it is called.")
    # NumPy's and Python's random numbers cannot be followed, so they may have decided anything
    # in a factory; a reset sets only its own layer.
    # A generator that ends in the same state both times was only seeded.
    steered = not isinstance(build, Resetter) and any(
        end not in (start, other_end)
        for start, end, other_end in zip(second.before, second.after, first.after, strict=True)
    )
    replaced = gaussian_laws(init, first.module)
    laws = {name: law if law == again[name] and not steered else None for name, law in laws.items()}
    laws |= kept | replaced
    varied = [name for name in a if name not in replaced and not constant_law(a[name])]
    repeated = [name for name in varied if a[name].equal(b[name])]
    seeded = [name for name in repeated if first.recorder.is_random(a[name])]
    if all(laws.values()) and not steered and _only_parameters_vary(build, first, second, probe):
        notes = [f"{build.name} fixes its own random seed; that seed is ignored."]
        return DirectDrawer(first.module, laws), notes if seeded else []
    if seeded:
        raise InputError(
            f"{build.name} fixes its own random seed, so every draw of {listing(seeded)} would "
            "be the same. Remove the manual_seed call or the seeded generator from it."
        )
    if isinstance(build, Resetter):
        return _repeatable(build.name, RebuildingDrawer(build, init, laws), probe), []
    # An orthogonal parametrization starts at a fixed point, and has its randomness in a buffer.
    loaded = [name for name in repeated if "parametrizations." not in name]
    if loaded and loaded == varied and not replaced:
        return _as_built(build.name, "the same weights", first.module, init, probe)
    notes = []
    if loaded:
        notes.append(f"{build.name} gives {listing(loaded)} the same values in every draw.")
        warnings.warn(notes[0], stacklevel=5)
    rebuild = partial(_settled, build, probe.tensor if first.lazy else None)
    return _repeatable(build.name, RebuildingDrawer(rebuild, init, laws), probe), notes


def _settled(factory: Factory, lazy_input: torch.Tensor | None) -> nn.Module:
    module = settle(unwrapped(factory()))
    if lazy_input is not None:
        with torch.no_grad():
            module(lazy_input.clone())
    return module


def _as_built(
    name: str, what: str, module: nn.Module, init: Gaussian | None, probe: Probe
) -> Choice:
    cause = f"{name} returns {what} each time, so it is treated as a built module."
    try:
        drawer, notes = choose_drawer(module, init, probe)
    except ShapeError:
        raise
    except InputError as error:
        raise InputError(f"{cause} {error}") from error
    return drawer, [cause, *notes]


def _only_parameters_vary(build: Builder, first: _Build, second: _Build, probe: Probe) -> bool:
    """Whether a copy of one build, given another's parameters, would be that other build.

    Random buffers and attributes rule that out, as do closures over the original's layers.
    """
    if isinstance(build, Resetter):  # these are copies already
        return other_tensors(first.module) == other_tensors(second.module)
    try:
        twin = private_copy(first.module)
    except InputError:
        return False
    tape = record(second.module, probe.tensor)
    if tape.branches and any(map(second.recorder.is_random, second.module.buffers())):
        return False  # a branch that was not taken may read it
    return tape.signature == record(twin, probe.tensor).signature


def _repeatable(name: str, drawer: Drawer, probe: Probe) -> Drawer:
    one, other = drawer.draw(generator(0)), drawer.draw(generator(0))
    same = all(map(same_values, one.parameters(), other.parameters()))
    if not same or record(one, probe.tensor).signature != record(other, probe.tensor).signature:
        raise InputError(
            f"{name} draws from a generator of its own, so no seed can repeat a result. "
            "Use the global generator of torch, NumPy or Python."
        )
    return drawer
