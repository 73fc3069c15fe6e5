"""Both ends of a call: a packed row in, as the dictionary that it was, and the scores out."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import nn
from torch.distributions import Distribution, Independent, TransformedDistribution

from occamlab._core.errors import InputError
from occamlab._core.messages import listing
from occamlab.models.running.copying import unwrapped, working_dtype

if TYPE_CHECKING:  # `data` loads pandas, which a worker that only draws models does not need
    from occamlab.data.packing import Layout

_SCORE_NAMES = ["logits", "logit", "scores", "log_probs", "out", "output", "outputs"]
_SCORE_NAMES += ["prediction", "predictions", "pred", "preds", "probs", "probabilities"]


def scores_of(result: Any) -> torch.Tensor:
    """The scores in whatever a model returned. Nothing else looks inside a model's result.

    A distribution gives its logits, or else its location. A Categorical's logits are normalised,
    so its model counts as one that ends in a log-softmax.
    """
    found = _carrier(result)
    return _parameter(found) if isinstance(found, Distribution) else found


def is_distribution(result: Any) -> bool:
    """Whether the scores in a model's result are a distribution's."""
    return isinstance(_carrier(result), Distribution)


class Unpacking(nn.Module):
    """Calls `model` with the entries as keywords, or as one dictionary if it takes one argument."""

    def __init__(self, model: nn.Module, layout: Layout) -> None:
        super().__init__()
        self.model, self.layout = unwrapped(model), layout
        self.keywords = _takes_keywords(self.model, [entry.key for entry in layout])
        real = any(entry.kind == "real" for entry in layout)
        self.input_dtype = torch.float64 if real else torch.int64  # holds every entry exactly

    def forward(self, x: torch.Tensor) -> Any:
        dtypes = {"boolean": torch.bool, "integer": torch.int64, "real": working_dtype(self.model)}
        parts = x.split([entry.size for entry in self.layout], dim=1)
        inputs = {
            entry.key: part.reshape(len(x), *entry.shape).to(dtypes[entry.kind]).contiguous()
            for entry, part in zip(self.layout, parts, strict=True)
        }
        return self.model(**inputs) if self.keywords else self.model(inputs)


def as_given(module: nn.Module) -> nn.Module:
    """The user's own module, which takes the dictionary."""
    return module.model if isinstance(module, Unpacking) else module


def _carrier(result: Any) -> torch.Tensor | Distribution:
    """The entry named as scores, or else a tuple's first or another record's only one."""
    if isinstance(result, torch.Tensor | Distribution):
        return result
    for name in _SCORE_NAMES:
        entry = result.get(name) if isinstance(result, Mapping) else getattr(result, name, None)
        if _may_hold_scores(entry) or (name == "logits" and entry is not None):
            return _carrier(entry)
    if isinstance(result, tuple | list):
        entries = dict(enumerate(result))
    else:
        entries = dict(result) if isinstance(result, Mapping) else _attributes(result)
    held = [key for key, entry in entries.items() if _may_hold_scores(entry)]
    if len(held) > 1 and not isinstance(result, tuple | list):
        raise InputError(
            f"The model returns {listing(list(map(str, held)))}, and any of them could be its "
            "scores. Call that entry `logits`, or return it alone."
        )
    if not held and isinstance(entries.get(0), torch.Tensor):  # a batch of one, squeezed
        return entries[0]
    if not held:
        raise InputError(
            "The model must return a tensor, a distribution, or a tuple, dictionary or object "
            f"that holds one, not {type(result).__name__}."
        )
    return _carrier(entries[held[0]])


def _attributes(record: Any) -> dict[Any, Any]:
    names = [*getattr(record, "__dict__", ()), *getattr(record, "__slots__", ())]
    return {name: getattr(record, name, None) for name in names}


def _may_hold_scores(entry: Any) -> bool:
    """Not a loss, which Hugging Face puts first, nor predicted labels."""
    if isinstance(entry, torch.Tensor):
        return entry.ndim > 0 and (entry.dtype.is_floating_point or entry.dtype.is_complex)
    if isinstance(entry, tuple | list | Mapping):
        return any(map(_may_hold_scores, entry.values() if isinstance(entry, Mapping) else entry))
    return isinstance(entry, Distribution) or is_dataclass(entry) or hasattr(entry, "logits")


def _parameter(distribution: Any) -> torch.Tensor:
    if isinstance(distribution, Independent):
        return _parameter(distribution.base_dist)
    if hasattr(distribution, "logits"):
        return distribution.logits
    if hasattr(distribution, "loc") and not isinstance(distribution, TransformedDistribution):
        return distribution.loc
    raise InputError(
        f"The model returns a {type(distribution).__name__} distribution, which has neither logits "
        "nor a location to take as its scores. Return the scores themselves."
    )


def _takes_keywords(model: nn.Module, keys: list[str]) -> bool:
    signature = inspect.signature(model.forward)
    try:
        signature.bind(**dict.fromkeys(keys))
    except TypeError as error:
        first = next(iter(signature.parameters), None)
        try:
            signature.bind({})
        except TypeError:
            first = None
        if first is None or first in keys:
            raise InputError(
                f"The inputs have the entries {listing(keys)}, but the model's forward takes "
                f"{listing(list(signature.parameters))}: {error}."
            ) from None
        return False
    return True
