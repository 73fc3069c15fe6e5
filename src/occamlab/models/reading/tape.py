"""A record of the torch functions that one forward pass called, and of their arithmetic."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from occamlab._core.fingerprints import fingerprint
from occamlab.models import torch_private
from occamlab.models.running.runner import Interceptor, argument
from occamlab.models.running.unpacking import scores_of
from occamlab.models.torch_private import tensors_in, tree_leaves, tree_map, write_count

_QUERIES = {"__get__", "__len__", "dim", "ndimension", "size", "numel", "nelement", "stride"}
_QUERIES |= {"is_contiguous", "is_floating_point", torch_private.ARGUMENT_CHECK}
_READS = ("__bool__", "__int__", "__float__", "__contains__", "item", "tolist", "numpy", "equal")


@dataclass(frozen=True)
class Value:
    """A tensor on the tape. `key` is a parameter's name, a step's number or a constant's digest."""

    origin: str  # input, parameter, step, statistic or constant
    key: str | int
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Step:
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    function: Any = field(default=None, repr=False, compare=False)

    def argument(self, position: int, name: str) -> Any:
        return argument(self.args, self.kwargs, position, name)

    @property
    def values(self) -> list[Value]:
        return [v for v in tree_leaves((self.args, self.kwargs)) if isinstance(v, Value)]


@dataclass
class Tape:
    """`strays` counts uses of parameters that the module has not registered.

    `widest` is the size of the largest tensor that a step gave, `elements` that of all of them.
    `aliased` says that a tensor was read after a change through another view, which no step shows.
    `effects` numbers the steps that write to a tensor, or read one into Python.
    """

    steps: list[Step] = field(default_factory=list)
    output: Value = Value("input", "x", ())
    strays: int = 0
    multiply_adds: int = 0
    widest: int = 1
    elements: int = 0
    aliased: bool = False
    effects: set[int] = field(default_factory=set)
    constants: dict[Value, torch.Tensor] = field(default_factory=dict)

    @property
    def signature(self) -> str:
        """Equal for two passes that differ in nothing but their parameters' values."""
        return fingerprint(*map(repr, self.steps), repr(self.output))

    @property
    def branches(self) -> bool:
        """Whether the pass read values into Python, so that another may take another path."""
        return bool(self.calls(*_READS))

    @cached_property
    def uses(self) -> Counter[Value]:
        return Counter(value for step in self.steps for value in step.values)

    def calls(self, *names: str) -> list[Step]:
        return [step for step in self.steps if step.name in names]


def record(module: nn.Module, x: torch.Tensor, tape: Tape | None = None) -> Tape:
    """Pass an empty `tape` to watch it grow from the module's hooks."""
    x = x.clone()
    recorder = _Recorder(module, x, tape or Tape())
    counter = _ArithmeticCounter(recorder.tape)
    with torch.no_grad(), torch_private.without_checkpoints(), counter, Interceptor(), recorder:
        scores = scores_of(module(x))  # in here, since a distribution may compute them now
    recorder.tape.output = recorder.value(scores)
    return recorder.tape


@contextmanager
def arithmetic() -> Iterator[Tape]:
    """A tape without steps, which only counts this thread's arithmetic."""
    with _ArithmeticCounter(tape := Tape()):
        yield tape


def digest(tensor: torch.Tensor) -> str:
    tensor = tensor.detach().cpu().to_dense().reshape(-1).contiguous()
    return fingerprint(str(tensor.dtype), tensor.resolve_conj().view(torch.uint8).numpy())


class _Recorder(TorchFunctionMode):
    def __init__(self, module: nn.Module, x: torch.Tensor, tape: Tape) -> None:
        super().__init__()
        self.tape = tape
        self._versions: dict[int, int] = {}
        self._known: dict[int, tuple[Value, torch.Tensor]] = {}  # held, so that ids stay unique
        self._add(x, "input", "x")
        for name, parameter in module.named_parameters():
            self._add(parameter, "parameter", name)
        for name, layer in module.named_modules():
            if isinstance(layer, torch_private.BatchNorm):
                for buffer in layer.buffers():
                    self._add(buffer, "statistic", name)

    def _add(self, tensor: torch.Tensor, origin: str, key: str | int) -> None:
        self._known[id(tensor)] = Value(origin, key, tuple(tensor.shape)), tensor
        self._versions[id(tensor)] = write_count(tensor)

    def value(self, item: Any) -> Any:
        if not isinstance(item, torch.Tensor):
            item = item.item() if isinstance(item, np.number | np.bool_) else item
            plain = bool | int | float | str | slice | torch.dtype | torch.device | None
            return item if isinstance(item, plain) else type(item).__name__
        if id(item) not in self._known:
            self.tape.strays += isinstance(item, nn.Parameter)
            self._add(item, "constant", digest(item))
            self.tape.constants[self._known[id(item)][0]] = item
        self.tape.aliased |= self._versions[id(item)] != write_count(item)
        return self._known[id(item)][0]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", type(func).__name__)
        step = None
        if name not in _QUERIES:  # before the call, which may change its arguments
            step = Step(name, tree_map(self.value, args), tree_map(self.value, kwargs), func)
        given = tensors_in((args, kwargs))
        versions = list(map(write_count, given))
        result = func(*args, **kwargs)
        tensors = tensors_in(result)
        if step is None and tensors:  # a property such as .T or .data
            step = Step(func.__self__.__name__, tree_map(self.value, args), {}, func)
        if step is not None and (tensors or step.values):
            if not tensors or versions != list(map(write_count, given)):
                self.tape.effects.add(len(self.tape.steps))
            for tensor in tensors:
                if name != "broadcast_tensors" or not any(tensor is each for each in given):
                    self._add(tensor, "step", len(self.tape.steps))
            self.tape.steps.append(step)
        return result


class _ArithmeticCounter(torch_private.Watcher):
    """Counts at the level of kernels, where attention and recurrence have become products."""

    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self._tape = tape

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        first = result[0] if isinstance(result, tuple | list) and result else result
        if isinstance(first, torch.Tensor) and not func.is_view:
            self._tape.multiply_adds += _multiply_adds(func.overloadpacket.__name__, args, first)
            self._tape.widest = max(self._tape.widest, first.numel())
            self._tape.elements += first.numel()
        return result


def _multiply_adds(name: str, args: Any, result: torch.Tensor) -> int:
    if name in ("mm", "bmm", "mv", "dot", "linear", "matmul"):
        return result.numel() * args[0].shape[-1]
    if name in ("addmm", "baddbmm", "addmv"):
        return result.numel() * args[1].shape[-1]
    if name == "convolution":
        transposed = args[6]
        return (args[0] if transposed else result).numel() * math.prod(args[1].shape[1:])
    if name == "mkldnn_rnn_layer":
        return math.prod(args[0].shape[:2]) * (args[1].numel() + args[2].numel())
    if "scaled_dot_product" in name:
        return (args[0].numel() + result.numel()) * args[1].shape[-2]
    return 0
