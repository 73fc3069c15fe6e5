"""Learning the exact law of each parameter by watching the code that initialises it."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import nn

from occamlab.models import torch_private
from occamlab.models.drawing.laws import Law
from occamlab.models.torch_private import Watcher

_COPIES = {"clone", torch_private.COPY_OPERATION}
_ARITHMETIC = {"mul", "div", "add", "sub", "neg"}


@dataclass(frozen=True)
class _Draw:
    """centre + scale * (standard normal, or uniform on ±1). Copies share their `source`."""

    kind: Literal["normal", "uniform"]
    centre: float
    scale: float
    source: object


@dataclass(frozen=True)
class _Content:
    """A storage that depends on random numbers. Holding the tensor keeps its address unique."""

    tensor: torch.Tensor
    draw: _Draw | None
    checksum: float = 0.0


class LawRecorder(Watcher):
    """Follows random tensors through scaling and copying, and gives up on anything else.

    A law is reported only where it is certain that the entries are independent of each other and
    of all other parameters.
    """

    def __init__(self) -> None:
        super().__init__()
        self._contents: dict[int, _Content] = {}
        self._entangled: set[object] = set()
        self.reads_count = True  # not in a forward pass, whose use of the weights leaves them alone
        self._steered = False  # a random number reached Python, where it may have decided anything

    def is_random(self, tensor: torch.Tensor) -> bool:
        return _address(tensor) in self._contents

    def laws(self, module: nn.Module) -> dict[str, Law | None]:
        draws = {name: self._intact_draw(p) for name, p in module.named_parameters()}
        in_buffers = map(self._intact_draw, module.buffers())
        uses = Counter(draw.source for draw in (*draws.values(), *in_buffers) if draw)
        laws: dict[str, Law | None] = {}
        for name, parameter in module.named_parameters():
            draw = draws[name]
            if self._steered or not parameter.is_floating_point():
                laws[name] = None
            elif not self.is_random(parameter):
                laws[name] = constant_law(parameter)
            elif draw and uses[draw.source] == 1 and draw.source not in self._entangled:
                centred = abs(draw.centre) <= 1e-12 * draw.scale
                laws[name] = Law(draw.kind, draw.scale) if centred else None
            else:
                laws[name] = None
        return laws

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        name = func.overloadpacket.__name__
        if name == "detach" and self.is_random(args[0]) and not self.is_random(result):
            # A device's tensor subclass, whose aliases have addresses of their own.
            self._contents[_address(result)] = replace(
                self._contents[_address(args[0])], tensor=result
            )
        if func.is_view:
            return result
        schema = torch_private.declared_arguments(func)
        given = {a.name: a.default_value for a in schema}
        given |= dict(zip(given, args, strict=False)) | kwargs
        written = _tensors(
            [given[a.name] for a in schema if a.alias_info and a.alias_info.is_write]
        )
        overwrites = name in ("fill_", "zero_", "copy_", "uniform_", "normal_")
        ignores_first = name.endswith("_like") or name.startswith("new_")
        ignores_first |= overwrites and _is_whole(args[0])
        read = [t for t in _tensors([args[ignores_first:], kwargs]) if self.is_random(t)]
        draw = _fresh_draw(name, given) if not read else self._derived_draw(name, given, read)
        if draw and not (_is_whole(result) and result.is_floating_point()):
            draw = None
        if draw and read and read[0].numel() != result.numel():  # broadcast, so entries repeat
            draw = None
        if read and not draw and self.reads_count:
            self._entangled.update(d.source for d in map(self._draw, read) if d)
            self._steered |= name == torch_private.ITEM_OPERATION
        random = bool(read) or torch.Tag.nondeterministic_seeded in func.tags
        for tensor in written + _tensors(result):
            if random:
                checksum = _checksum(tensor) if draw else 0.0
                self._contents[_address(tensor)] = _Content(tensor, draw, checksum)
            else:
                self._contents.pop(_address(tensor), None)
        return result

    def _draw(self, tensor: torch.Tensor) -> _Draw | None:
        content = self._contents.get(_address(tensor))
        return content.draw if content else None

    def _intact_draw(self, tensor: torch.Tensor) -> _Draw | None:
        """The draw, unless it was edited out of torch's sight, through NumPy for instance."""
        content = self._contents.get(_address(tensor))
        if content and content.draw and _is_whole(tensor):
            return content.draw if _checksum(content.tensor) == content.checksum else None
        return None

    def _derived_draw(
        self, name: str, given: dict[str, Any], read: list[torch.Tensor]
    ) -> _Draw | None:
        draw = self._draw(read[0])
        if draw is None or len(read) > 1 or not _is_whole(read[0]):
            return None
        if name in _COPIES or (name == "copy_" and read[0] is given["src"]):
            return self._intact_draw(read[0])
        name = name.removesuffix("_")
        if name not in _ARITHMETIC or given.get("rounding_mode") or given.get("alpha", 1) != 1:
            return None
        first = read[0] is given["self"]
        other = _number(given.get("other", -1) if first else given["self"])
        if other is None or not (first or name in ("mul", "add")):
            return None
        if name in ("add", "sub"):
            return replace(draw, centre=draw.centre + (other if name == "add" else -other))
        if other == 0:
            return None
        factor = 1 / other if name == "div" else other
        return replace(draw, centre=draw.centre * factor, scale=draw.scale * abs(factor))


def constant_law(tensor: torch.Tensor) -> Law | None:
    values = tensor.detach().to_dense().reshape(-1)
    if len(values) == 0:
        return Law("constant", 0.0)
    level = values[0].real
    return Law("constant", float(level)) if (values == level).all() else None


def _fresh_draw(name: str, given: dict[str, Any]) -> _Draw | None:
    if name in ("uniform_", "rand", "rand_like"):
        low, high = given.get("from", 0.0), given.get("to", 1.0)
        return _Draw("uniform", (low + high) / 2, (high - low) / 2, object())
    if name in ("normal_", "normal", "randn", "randn_like"):
        mean, std = _number(given.get("mean", 0.0)), _number(given.get("std", 1.0))
        return None if mean is None or std is None else _Draw("normal", mean, std, object())
    return None


def _number(value: Any) -> float | None:
    if isinstance(value, torch.Tensor):
        value = value.item() if value.numel() == 1 and not value.is_meta else None
    return float(value) if isinstance(value, int | float) else None


def _tensors(tree: Any) -> list[torch.Tensor]:
    return list(filter(_address, torch_private.tensors_in(tree)))


def _address(tensor: torch.Tensor) -> int:
    """Shared by all views of a tensor; 0 for one without dense values."""
    if tensor.layout != torch.strided or tensor.is_meta or nn.parameter.is_lazy(tensor):
        return 0
    return torch_private.storage_id(tensor)


def _is_whole(tensor: torch.Tensor) -> bool:
    """Whether the tensor covers its storage, each entry once."""
    return bool(_address(tensor)) and tensor.nbytes == tensor.untyped_storage().nbytes()


def _checksum(tensor: torch.Tensor) -> float:
    return float(torch.linalg.vector_norm(tensor.detach().cpu(), 1, dtype=torch.float64))
