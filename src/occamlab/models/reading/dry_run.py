"""Following a forward pass without an input, to see which weights it applies last.

The input is a `_Blank`: a tensor of no particular shape, and every torch function of it is another.
Where Python needs a real answer from one (a branch, a length), the answers are tried in turn until
the pass runs through. torch.fx cannot do that, and it patches nn.Module for every thread.
"""

import copy
import inspect
import re
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from occamlab._core.seeds import generator
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.torch_private import forward_hooks

_MOST_PASSES, _MOST_ASKING = 200, 3_000
_LENGTHS = (2, 3, 4, 1, 5)
_PRODUCTS = re.compile("linear|conv|mm|mv|mul|dot|einsum|attention|cdist|cosine")
_FIXED_ANSWERS = {
    "dtype": torch.float32,
    "device": torch.device("cpu"),
    "layout": torch.strided,
    "requires_grad": True,
    "__float__": 1.0,
    "__repr__": "tensor",
    "__format__": "tensor",
}
_ABOUT_SHAPE = {"shape", "size", "dim", "ndim", "numel"}


class Applied(NamedTuple):
    """The layers whose weights a pass applied, and those of them that fed no other."""

    ever: list[nn.Module]
    last: list[nn.Module]


def dry_run(model: nn.Module, layers: Sequence[nn.Module]) -> Applied:
    """Follow the weights of `layers` through a copy of the model, in training mode.

    If no pass runs through, the error of the one that came furthest is raised.
    """
    answers, errors = _Answers(), {}
    with borrowed_generators(generator(0)):
        twin, twins = _twin(model, layers)
        for _ in range(_MOST_PASSES):
            flow = _Pass(twin, twins, answers)
            try:
                with torch.no_grad(), flow:
                    ever, last = flow.run()
                return Applied([layers[i] for i in ever], [layers[i] for i in last])
            except Exception as error:  # whatever the user's code raises
                errors[flow.operations] = error
                if not answers.revise(error):
                    break
    raise errors[max(errors)]


def _twin(model: nn.Module, layers: Sequence[Any]) -> tuple[nn.Module, list[Any]]:
    """A copy with no hooks, which shares the weights' memory, for the forward pass to write on."""
    memo: dict[int, Any] = {id(parameter): parameter for parameter in model.parameters()}
    for module in model.modules():
        for hooks in forward_hooks(module):
            memo[id(hooks)] = {}
    twin, twins = copy.deepcopy((model, list(layers)), memo)
    for layer in twins:  # so that the uses of a tied weight can be told apart
        layer.weight = nn.Parameter(layer.weight.detach(), requires_grad=False)
    return twin.train(), twins


class _Answers:
    """One answer for each call stack that asks, searched depth first."""

    def __init__(self) -> None:
        self._left: dict[object, list[Any]] = {}
        self._asked: Counter[object] = Counter()
        self._useless: dict[object, set[object]] = defaultdict(set)

    def give(self, options: Sequence[Any]) -> Any:
        place = _place(traceback.walk_stack(inspect.currentframe()))
        self._asked[place] += 1
        if self._asked[place] > _MOST_ASKING:
            raise RuntimeError("a loop does not end")
        return self._left.setdefault(place, list(options))[0]

    def revise(self, error: Exception) -> bool:
        """Change the latest answer that has an alternative, unless none cured this error before."""
        useless = self._useless[_place(traceback.walk_tb(error.__traceback__))]
        self._asked.clear()
        while self._left:
            place, left = self._left.popitem()
            if left[1:] and place not in useless:
                self._left[place] = left[1:]
                return True
            useless.add(place)
        return False


def _place(frames: Iterable[tuple[FrameType, int]]) -> object:
    return tuple((frame.f_code, frame.f_lasti) for frame, _ in frames)


def _or_shapes(operator: Callable[[Any, Any], Any]) -> Any:
    """Shapes are joined to tuples and compared with them, which tensors are not."""
    return lambda self, other: self if isinstance(other, tuple | list) else operator(self, other)


class _Blank(torch.Tensor):
    """Stands for any tensor, size or batch."""

    answers: _Answers

    def __bool__(self) -> bool:
        return self.answers.give((False, True))

    def __index__(self) -> int:
        return self.answers.give((2, 1, 0))

    def __len__(self) -> int:
        return self.answers.give(_LENGTHS)

    def __iter__(self) -> Iterator[torch.Tensor]:
        return iter([self[i] for i in range(self.answers.give(_LENGTHS))])

    def __getattr__(self, name: str) -> "_Blank":  # a field of a batch
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    def _itself(self, *_: Any, **__: Any) -> Any:
        return self

    __int__, __hash__ = __index__, torch.Tensor.__hash__
    __add__ = __radd__ = __iadd__ = _or_shapes(torch.Tensor.__add__)
    __eq__ = __ne__ = _or_shapes(torch.Tensor.__eq__)
    __call__ = __array_function__ = __array_ufunc__ = _itself
    values = indices = property(_itself)


class _Lineage(NamedTuple):
    """Where a tensor came from. Sets are bit masks."""

    signal: bool = True  # False if it is made of the model's own tensors alone
    layers: int = 0  # whose weights it is made of, in that case
    products: int = 0  # that a signal has passed through
    inner: int = 0  # those of them that fed another


class _Pass(TorchFunctionMode):
    def __init__(self, model: nn.Module, layers: Sequence[Any], answers: _Answers) -> None:
        super().__init__()
        self._model, self._answers, self.operations = model, answers, 0
        self._products: list[int] = []  # the layers of each
        self._known: dict[int, tuple[_Lineage, torch.Tensor]] = {}  # held, so that ids stay unique
        for tensor in (*model.parameters(), *model.buffers()):
            self._note(tensor, _Lineage(signal=False))
        for i, layer in enumerate(layers):
            self._note(layer.weight, _Lineage(signal=False, layers=1 << i))

    def run(self) -> tuple[list[int], list[int]]:
        listed = list(inspect.signature(self._model.forward).parameters.values())
        needed = [p for p in listed if p.default is p.empty and p.kind != p.VAR_KEYWORD]
        needed = needed or listed[:1]
        args = [self._blank(_Lineage()) for p in needed if p.kind != p.KEYWORD_ONLY]
        kwargs = {p.name: self._blank(_Lineage()) for p in needed if p.kind == p.KEYWORD_ONLY}
        origin = self._joined(list(_tensors(self._model(*args, **kwargs), objects=2)))
        if not origin.products:
            raise ValueError("its result comes from none of the layers")
        return self._layers(~0), self._layers(origin.products & ~origin.inner)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.operations += 1
        name = getattr(func, "__name__", "")
        name = func.__self__.__name__ if name == "__get__" else name
        given = list(_tensors((args, kwargs)))
        origin = _Lineage() if name in _ABOUT_SHAPE else self._joined(given)
        if origin.signal and origin.layers:
            origin = self._multiplied(origin) if _PRODUCTS.search(name) else origin
            origin = origin._replace(layers=0)
        if not any(isinstance(tensor, _Blank) for tensor in given):
            result = func(*args, **(kwargs or {}))
            for tensor in _tensors(result) if given else ():
                if not any(tensor is other for other in given):
                    self._note(tensor, origin)
            return result
        if name == "__setitem__" or re.fullmatch("[a-z].*_", name):  # in place
            self._note(given[0], origin)
        if name == "tolist":
            return [0]
        return _FIXED_ANSWERS[name] if name in _FIXED_ANSWERS else self._blank(origin)

    def _multiplied(self, origin: _Lineage) -> _Lineage:
        newest = 1 << len(self._products)
        self._products.append(origin.layers)
        return _Lineage(products=origin.products | newest, inner=origin.products)

    def _joined(self, tensors: list[torch.Tensor]) -> _Lineage:
        joined = _Lineage(signal=False)
        for tensor in tensors:
            known = self._known.get(id(tensor))
            origin = known[0] if known else _Lineage(signal=tensor.ndim > 0)
            joined = _Lineage._make(a | b for a, b in zip(joined, origin, strict=True))
        return joined

    def _layers(self, products: int) -> list[int]:
        masks = [mask for i, mask in enumerate(self._products) if products >> i & 1]
        return sorted({i for mask in masks for i in range(mask.bit_length()) if mask >> i & 1})

    def _blank(self, origin: _Lineage) -> _Blank:
        # torch accepts an integer with no axes wherever it expects a size or a number.
        blank = torch.tensor(1, device="cpu").as_subclass(_Blank)
        blank.answers = self._answers
        self._note(blank, origin)
        return blank

    def _note(self, tensor: torch.Tensor, origin: _Lineage) -> None:
        self._known[id(tensor)] = origin, tensor


def _tensors(value: Any, objects: int = 0) -> Iterator[torch.Tensor]:
    """Those in nested containers, and in the attributes of objects to a depth of `objects`."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(item, objects)
    elif objects and hasattr(value, "__dict__"):
        yield from _tensors(vars(value), objects - 1)
