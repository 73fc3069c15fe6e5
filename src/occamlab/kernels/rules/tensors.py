"""The rules of operations without parameters: moving entries, elementwise functions and sums."""

import math
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch

from occamlab.kernels import nodes
from occamlab.kernels.expectations import Function
from occamlab.kernels.nodes import Taps
from occamlab.kernels.rules.calls import Call, rule
from occamlab.kernels.rules.signals import (
    Data,
    NoRuleError,
    Parameter,
    Signal,
    SignalPart,
    require_means,
)
from occamlab.models.reading.probing import PROBE_ROWS
from occamlab.models.running.runner import DROPOUTS

RESHAPES = {"view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze"}
COPIES = {*DROPOUTS, "contiguous", "clone", "float", "double", "to", "type_as", "cpu", "detach"}
# Elementwise, though torch has no operator of the name or, as of 2.7, does not tag it as pointwise.
_UNTAGGED = {"log_sigmoid", "softsign", "tanhshrink", "hardswish", "prelu", "leaky_relu", "rdiv"}
_UNTAGGED |= {"rpow", "truediv", "rtruediv", "special_erf", "special_expit", "special_ndtr"}
_SIGNS = {"add": (1, 1), "sub": (1, -1), "subtract": (1, -1), "rsub": (-1, 1)}


@rule(*COPIES)
def unchanged(call: Call) -> Any:
    if call.name == "detach" and call.tangent:
        raise NoRuleError("stops the gradient")
    if any(dtype not in (torch.float32, torch.float64) for dtype in call.operands(torch.dtype)):
        raise NoRuleError("rounds its input")
    source = call.argument(0, "input")
    if call.name in DROPOUTS:
        call.notes.add("dropout off")
    like = call.name == "to" and len(call.operands(Signal | Data | Parameter | torch.Tensor)) > 1
    casts = like or call.name in ("float", "double", "type_as") or call.operands(torch.dtype)
    return _as_real(source) if casts else source


def _as_real(source: Any) -> Any:
    """A cast makes numbers of a comparison's truth values, which would add up as `or`."""

    def cast(part: SignalPart) -> SignalPart:
        function = part.function
        if function is None or function(torch.ones(1, dtype=torch.float64)).is_floating_point():
            return part
        return replace(part, function=lambda u, *_: function(u).double())

    if isinstance(source, Signal):
        return Signal(tuple(map(cast, source.parts)), source.ids)
    if isinstance(source, Data):
        return Data(lambda x: source.compute(x).double(), source.shape)
    return source.double() if isinstance(source, torch.Tensor) else source


@rule("view_as", "reshape_as")
def shaped_like(call: Call) -> Signal | Parameter:
    args = call.argument(0, "input"), call.shape
    return rearranged(replace(call, name="reshape", function=torch.reshape, args=args, kwargs={}))


@rule(*RESHAPES, "permute", "transpose", "swapaxes", "movedim", "moveaxis", "mT", "T", "t")
@rule("getitem", "narrow", "select", "flip", "roll", "pad", "expand", "repeat")
def rearranged(call: Call) -> Signal | Parameter:
    source = call.argument(0, "input")
    if isinstance(source, Parameter) and call.name in (*RESHAPES, "T", "t", "mT", "transpose"):
        return replace(source, shape=call.shape)  # its entries are exchangeable
    if not isinstance(source, Signal) or len(call.operands(Signal | Data | Parameter)) > 1:
        raise NoRuleError("is not a fixed rearrangement of a signal")
    if call.name == "pad" and call.argument(3, "value"):
        raise NoRuleError("pads with a value other than 0")
    # Numbering each input's entries apart shows whether they stay in their own row.
    span, rows = int(source.ids.max()) + 2, PROBE_ROWS
    ids = source.ids + 1.0 + span * np.arange(rows).reshape(-1, *[1] * source.ids.ndim)
    ids[:, source.ids < 0] = 0
    moved = call.replay(lambda item: torch.from_numpy(ids) if item is source else item).numpy()
    if moved.shape[:1] != (rows,) or any(
        not np.array_equal(moved[row], moved[0] + row * span * (moved[0] > 0))
        for row in range(rows)
    ):
        raise NoRuleError("moves the batch axis")
    return Signal(source.parts, np.asarray(moved[0] - 1, np.int64))


@rule("cat", "concat", "concatenate")
def concatenation(call: Call) -> Signal:
    axis = call.argument(1, "dim", call.kwargs.get("axis", 0)) % len(call.shape) - 1
    if axis < 0:
        raise NoRuleError("acts across the inputs")
    starts: dict[SignalPart, int] = {}
    pieces = []
    for signal in (call.signal(item, axis) for item in call.argument(0, "tensors")):
        for part in signal.parts:
            starts.setdefault(part, sum(known.size for known in starts))
        renumbered = np.concatenate([starts[p] + np.arange(p.size) for p in signal.parts] + [[-1]])
        pieces.append(renumbered[signal.ids])
    return Signal(tuple(starts), np.concatenate(pieces, axis))


@cache
def is_elementwise(name: str) -> bool:
    names = (name, f"special_{name}", f"{name}_")
    packets: list[Any] = [getattr(torch.ops.aten, other, None) for other in names]
    return name in _UNTAGGED or any(
        torch.Tag.pointwise in getattr(packet, overload).tags
        for packet in packets
        if hasattr(packet, "overloads")
        for overload in packet.overloads()
    )


def elementwise(call: Call) -> Signal | Parameter:
    """Functions of one signal are composed, and their expectation is taken when it is needed."""
    signals: list[Signal] = call.operands(Signal)
    parameters: list[Parameter] = call.operands(Parameter)
    if call.name == "prelu" and not call.tangent and parameters[0].law.kind == "constant":
        slope = parameters[0].law.scale
        call = replace(call, function=torch.nn.functional.leaky_relu, args=(signals[0], slope))
    elif parameters or call.operands(Data) or any(not _same_base(s, signals[0]) for s in signals):
        return _combined(call)
    constants = call.operands(torch.Tensor)
    if any((constant != constant.flatten()[0]).any() for constant in constants):
        raise NoRuleError("uses a tensor of constants")
    if signals[0].ids.shape != call.shape[1:]:
        raise NoRuleError("broadcasts its input")
    if (signals[0].ids < 0).any():
        alone = _Composition(call, dict.fromkeys(signals))
        if alone(torch.zeros(1, dtype=torch.float64)).any():
            raise NoRuleError("makes padding other than 0")

    def composed(part: SignalPart) -> Function:
        index = signals[0].parts.index(part)
        return _Composition(call, {signal: signal.parts[index].function for signal in signals})

    return signals[0].with_function(composed, call.name)


class _Composition:
    """A call on earlier functions of one variable. Those that it shares are evaluated once."""

    def __init__(self, call: Call, inner: dict[Signal, Any]) -> None:
        self._call, self._inner = call, inner

    def __call__(self, u: torch.Tensor, known: dict[Any, Any] | None = None) -> torch.Tensor:
        known = {None: u} if known is None else known

        def substitute(item: Any) -> Any:
            if isinstance(item, Signal):
                inner = self._inner[item]
                return known[inner] if inner in known else inner(u, known)
            if isinstance(item, torch.Tensor):
                return item.flatten()[0].double() if item.is_floating_point() else item.flatten()[0]
            return item

        known[self] = self._call.replay(substitute)
        return known[self]


def _same_base(one: Signal, other: Signal) -> bool:
    bases = [[(part.base, part.gain) for part in signal.parts] for signal in (one, other)]
    return bases[0] == bases[1] and np.array_equal(one.ids, other.ids)


def _combined(call: Call) -> Signal | Parameter:
    first, second = call.argument(0, "input"), call.argument(1, "other")
    scales = call.name in ("mul", "div", "truediv") and not call.kwargs.get("rounding_mode")
    if scales and isinstance(first, Parameter) and isinstance(second, int | float):
        factor = second if call.name == "mul" else 1 / second
        return replace(first, factor=first.factor * factor)
    if call.name not in _SIGNS or len(call.args) > 2:
        raise NoRuleError("combines different signals or parameters")
    signs = list(_SIGNS[call.name])
    signs[call.name != "rsub"] *= call.kwargs.get("alpha", 1)
    terms = sorted(zip((first, second), signs, strict=True), key=lambda t: type(t[0]) is not Signal)
    (signal, sign), (other, other_sign) = terms
    if not isinstance(signal, Signal):
        raise NoRuleError("adds a parameter to something other than a signal")
    if isinstance(other, Parameter):
        other = _bias(call, other, signal)
    elif isinstance(other, Data):
        other = _aligned(call, other, signal)
    return _sum(call, _scaled(signal, sign), _scaled(other, other_sign))


def _scaled(signal: Signal, factor: float) -> Signal:
    def scaled(part: SignalPart) -> Function:
        return lambda u: factor * (part.function(u) if part.function else u)

    return signal if factor == 1 else signal.with_function(scaled, signal.parts[0].label)


def _bias(call: Call, bias: Parameter, signal: Signal) -> Signal:
    """One number for each channel, shared by the positions."""
    part = signal.only_part()
    ids = np.arange(math.prod(bias.shape)).reshape(bias.shape)
    ids = np.broadcast_to(ids, (1, *call.shape[1:]))[0]
    silent = Taps(np.full((1, 1), -1), np.ones(1))
    node = nodes.Dense([(part.base, silent)], nodes.ABSENT, bias.moments)
    if bias.law.kind == "uniform":
        call.notes.add("uniform parameters taken as Gaussian")
    return Signal((SignalPart(node, math.prod(bias.shape)),), ids)


def _aligned(call: Call, data: Data, signal: Signal) -> Signal:
    """The data, with its channels on the same axis as the signal's."""
    channels = signal.ids // signal.only_part().base.positions
    for axis in range(len(data.shape) if data.shape == channels.shape else 0):
        if (np.moveaxis(channels, axis, -1) == np.arange(data.shape[axis])).all():
            return call.signal(data, axis)
    raise NoRuleError("adds the input to a signal of another layout")


def _sum(call: Call, one: Signal, other: Signal) -> Signal:
    parts = one.only_part(), other.only_part()
    left, right = (part.node for part in parts)
    if left.sources & right.sources:
        raise NoRuleError("joins branches that are correlated")
    if not (left.gaussian or right.gaussian):
        require_means(left, right)
    if one.ids.ndim != other.ids.ndim:
        raise NoRuleError("moves the batch axis")
    ids = np.stack(np.broadcast_arrays(one.ids, other.ids)).reshape(2, -1)
    channel, position = np.divmod(ids, [[left.positions], [right.positions]])
    position[ids < 0] = -1
    if (
        parts[0].channels != parts[1].channels
        or ((channel[0] != channel[1]) & (ids >= 0).all(0)).any()
    ):
        raise NoRuleError("joins branches whose channels do not match")
    if (ids < 0).all(axis=0).any():
        raise NoRuleError("joins two padded branches")
    # Each pair of positions that meets somewhere is a position of the sum.
    keys, place = np.unique(
        (position[0] + 1) * (right.positions + 1) + position[1] + 1, return_inverse=True
    )
    tables = np.array(np.divmod(keys, right.positions + 1))[:, None] - 1
    node = nodes.Sum([(left, Taps(tables[0], np.ones(1))), (right, Taps(tables[1], np.ones(1)))])
    ids = (channel.max(axis=0) * len(keys) + place).reshape(call.shape[1:])
    return Signal((SignalPart(node, parts[0].channels),), ids)
