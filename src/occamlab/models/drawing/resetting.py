"""Drawing a module's weights again with its layers' own reset methods."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab.models.running.failures import explain
from occamlab.models.running.reparametrized import plain_weights


@dataclass(frozen=True)
class Resetter:
    """Resets children before parents, the order in which constructors run.

    `muted` names uses of tied weights that must not be reset, as another use sets their law.
    """

    muted: frozenset[str] = field(default_factory=frozenset)

    def __call__(self, module: nn.Module) -> nn.Module:
        with torch.no_grad(), ExitStack() as stack:
            for layer in module.modules():
                stack.enter_context(plain_weights(layer))
            for name, layer in _children_first(module, "", set()):
                try:
                    with self._muting(name, layer):
                        _reset(layer)
                except Exception as error:
                    raise InputError(
                        f"Resetting {name or 'the model'} failed: {explain(error)}. Pass a "
                        "function that builds the model."
                    ) from error
        return module

    @contextmanager
    def _muting(self, name: str, layer: nn.Module) -> Iterator[None]:
        hidden = {
            key: parameter
            for key, parameter in layer._parameters.items()
            if parameter is not None and f"{name}.{key}".lstrip(".") in self.muted
        }
        layer._parameters.update({k: nn.Parameter(torch.empty_like(p)) for k, p in hidden.items()})
        try:
            yield
        finally:
            layer._parameters.update(hidden)


def _children_first(
    module: nn.Module, name: str, seen: set[nn.Module]
) -> Iterator[tuple[str, nn.Module]]:
    seen.add(module)
    for key, child in module.named_children():
        if child not in seen:
            yield from _children_first(child, f"{name}.{key}".lstrip("."), seen)
    yield name, module


def is_hugging_face(layer: nn.Module) -> bool:
    return any(base.__name__ == "PreTrainedModel" for base in type(layer).__mro__)


def _reset(layer: Any) -> None:
    if is_hugging_face(layer):
        # Hugging Face skips whatever it has marked as done.
        for item in (*layer.modules(), *layer.parameters(), *layer.buffers()):
            vars(item).pop("_is_hf_initialized", None)
        layer.init_weights()
    elif hasattr(layer, "reset_parameters"):
        layer.reset_parameters()
    elif hasattr(layer, "_reset_parameters"):  # attention and nn.Transformer
        layer._reset_parameters()
