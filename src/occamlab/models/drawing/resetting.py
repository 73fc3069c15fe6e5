"""Drawing a built module's weights again with its layers' own reset methods."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.messages import listing
from occamlab.models.drawing.laws import Law
from occamlab.models.drawing.mismatch import ASK_FOR_BUILDER, root_mean_square
from occamlab.models.drawing.recording import LawRecorder, constant_law
from occamlab.models.reading.probing import Probe
from occamlab.models.reading.roles import parameter_roles
from occamlab.models.reading.tape import digest, record
from occamlab.models.running.copying import private_copy, settle
from occamlab.models.running.devices import CPU
from occamlab.models.running.failures import UndrawableError, explain
from occamlab.models.running.reparametrized import plain_weights
from occamlab.models.torch_private import RunningNorm, reset_method


@dataclass(frozen=True)
class Resetter:
    """Builds a module as a copy of `template`, with every layer reset.

    `muted` names uses of tied weights that must not be reset, as another use sets their law.
    """

    template: nn.Module
    muted: frozenset[str]
    name = "A reset_parameters method"

    @classmethod
    def of(cls, module: nn.Module, held: dict[str, nn.Parameter], probe: Probe) -> "Resetter":
        """A tied weight is reset by that one of its layers whose scale it has in `held`."""
        template, muted = settle(private_copy(module, CPU)), frozenset[str]()
        probe.run(template)
        for row in parameter_roles(template):
            uses = {template.get_submodule(n.rpartition(".")[0]): n for n in (*row.tied, row.name)}
            if len(uses) < 2 or row.name not in held:
                continue
            names, size, gaps = frozenset(uses.values()), root_mean_square(held[row.name]), {}
            for name in sorted(names):
                values = cls(template, names - {name})().get_parameter(row.name)
                idle = values.equal(template.get_parameter(row.name)) and not constant_law(values)
                gaps[name] = torch.inf if idle else abs(root_mean_square(values) - size)
            muted |= names - {min(gaps, key=gaps.__getitem__)}
        return cls(template, muted)

    def __call__(self) -> nn.Module:
        return self._reset(private_copy(self.template))

    def missed(self, names: list[str]) -> dict[str, Law | None]:
        """Those parameters that no reset reaches. They must be frozen, or plainly not random."""
        marked = private_copy(self.template)
        for parameter in marked.parameters():
            if parameter.is_floating_point() or parameter.is_complex():
                parameter.detach().fill_(torch.nan)
        self._reset(marked)
        laws = {}
        for name in (name for name in names if marked.get_parameter(name).isnan().any()):
            parameter = self.template.get_parameter(name)
            law = constant_law(parameter)
            if law and parameter.numel() == 1:  # randn(1) is level too, but not a round number
                rounded = torch.tensor(float(f"{law.scale:.3g}"), dtype=parameter.dtype)
                law = law if rounded == parameter.detach() else None
            if law is None and parameter.requires_grad:
                raise UndrawableError(
                    f"No reset_parameters method draws {name!r} (a bare nn.Parameter), so its "
                    f"initialisation cannot be known from the built module. {ASK_FOR_BUILDER}."
                )
            laws[name] = law
        return laws

    def unrepeated(self, sample: nn.Module, held: list[nn.Parameter], probe: Probe) -> list[str]:
        """Notes on what the constructor may have drawn, but that `sample`'s reset did not."""
        notes = []
        digests = [digest(parameter) for parameter in held if not constant_law(parameter)]
        if len(set(digests)) < len(digests):
            notes.append(
                "Some layers of the model are copies of each other, as in nn.TransformerEncoder. "
                "They are drawn independently; pass a function that builds the model to keep them "
                "equal."
            )
        template, drawn = self.template, other_tensors(sample)
        fixed = {
            name: values
            for name, values in other_tensors(template).items()
            if values == drawn.get(name) and attrgetter(name)(template).is_floating_point()
        }
        buffers = fixed.keys() & dict(template.named_buffers(remove_duplicate=False))
        plain = [n for n in fixed.keys() - buffers if not constant_law(attrgetter(n)(template))]
        used = {value.key for value in record(template, probe.tensor).uses} if plain else set()
        read = {name for name in plain if fixed[name] in used}
        if buffers or read:
            notes.append(
                f"The tensors {listing(sorted(buffers | read))} are not drawn again. If they are "
                "random, or computed from the weights, pass a function that builds the model."
            )
        if read and any(name not in used for name, _ in template.named_parameters()):
            warnings.warn(notes[-1], stacklevel=5)  # they probably stand in for the unused weights
        return notes

    def _reset(self, module: nn.Module) -> nn.Module:
        with torch.no_grad(), ExitStack() as stack:
            for layer in module.modules():
                stack.enter_context(plain_weights(layer))
            for name, layer in _children_first(module, "", set()):
                own = layer.named_parameters(recurse=False, remove_duplicate=False)
                muted = {key: p for key, p in own if f"{name}.{key}".lstrip(".") in self.muted}
                for key, parameter in muted.items():
                    setattr(layer, key, nn.Parameter(torch.empty_like(parameter)))
                try:
                    _reset_layer(layer)
                except Exception as error:
                    raise InputError(
                        f"Resetting {name or 'the model'} failed: {explain(error)}. Pass a "
                        "function that builds the model."
                    ) from error
                for key, parameter in muted.items():
                    setattr(layer, key, parameter)
        return module


def is_hugging_face(layer: nn.Module) -> bool:
    return any(base.__name__ == "PreTrainedModel" for base in type(layer).__mro__)


def layer_laws(module: nn.Module, path: str) -> dict[str, Law | None]:
    """Those of one layer's reset, or of the initialiser of a Hugging Face model around it."""
    original = module.get_submodule(path)
    layer = _unmarked(private_copy(original))
    models: list[Any] = list(filter(is_hugging_face, module.modules()))
    with torch.no_grad(), LawRecorder() as recorder:
        _reset_layer(layer)
        if around := [model for model in models if original in model.modules()]:
            around[-1]._init_weights(layer)
    return recorder.laws(layer)


def _reset_layer(layer: nn.Module) -> None:
    if is_hugging_face(layer):
        _unmarked(layer).init_weights()
    elif reset := reset_method(layer):
        reset()


def _unmarked(module: nn.Module) -> Any:
    """Hugging Face skips whatever it has marked as done."""
    for item in (*module.modules(), *module.parameters(), *module.buffers()):
        vars(item).pop("_is_hf_initialized", None)
    return module


def _children_first(
    module: nn.Module, name: str, seen: set[nn.Module]
) -> Iterator[tuple[str, nn.Module]]:
    """The order in which constructors run."""
    seen.add(module)
    for key, child in module.named_children():
        if child not in seen:
            yield from _children_first(child, f"{name}.{key}".lstrip("."), seen)
    yield name, module


def other_tensors(module: nn.Module) -> dict[str, str]:
    """Digests of the buffers and plain tensor attributes, less the norms' running statistics."""
    return {
        f"{path}.{key}".lstrip("."): digest(value)
        for path, layer in module.named_modules()
        if not isinstance(layer, RunningNorm)
        for key, value in (*layer.named_buffers(recurse=False), *vars(layer).items())
        if isinstance(value, torch.Tensor)
    }
