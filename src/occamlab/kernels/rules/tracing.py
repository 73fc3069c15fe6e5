"""From the tape of a user's module to the recursion for its kernel."""

import math
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab._core.seeds import generator
from occamlab.kernels import nodes
from occamlab.kernels.empirical import gradient_rates
from occamlab.kernels.rules import layers, registry  # noqa: F401 (they enter their rules)
from occamlab.kernels.rules.calls import RULES, Call
from occamlab.kernels.rules.signals import Data, NoRuleError, Parameter, Signal
from occamlab.kernels.rules.tensors import COPIES, RESHAPES, elementwise, is_elementwise
from occamlab.kernels.tiling import Recursion
from occamlab.models.drawing.drawers import DirectDrawer
from occamlab.models.reading.network import Network
from occamlab.models.reading.probing import PROBE_ROWS
from occamlab.models.reading.structure import read_ending
from occamlab.models.reading.tape import Step, Tape, Value, record
from occamlab.models.running.runner import Runner
from occamlab.models.running.threads import isolated
from occamlab.models.torch_private import tree_map

_REFLECTED = {"radd": "add", "rmul": "mul", "rmatmul": "matmul"}
_IN_PLACE = {f"i{name}": name for name in ("add", "sub", "mul", "div", "truediv", "pow")}


def trace(network: Network, x: np.ndarray, inputs: int, parameterization: str | None) -> Recursion:
    """The recursion of the NNGP kernel, or of the NTK in a parameterisation.

    `inputs` is how many it will be run on. Raises `NoRuleError` naming the layer in the way.
    """
    probe = network.inputs(x[np.arange(PROBE_ROWS) % len(x)])
    with isolated():
        module = network.draw(0)
        rates = gradient_rates(network, module, parameterization) if parameterization else {}
        registry.seal(module)
        tape, owners = _record_with_layers(module, probe)
        tracer = _Tracer(network, tape, rates, bool(parameterization))
        output = tracer.output(owners)
        if tape.aliased:
            raise NoRuleError("a tensor is changed in place through another view of it")
        if not isinstance(network.drawer, DirectDrawer):
            twin = network.draw(1)
            registry.seal(twin)
            if record(twin, probe).signature != tape.signature:
                raise NoRuleError("the forward pass differs from draw to draw")
        if parameterization:
            _require_plain_gradients(module, probe, tape, rates)
    return Recursion(output, inputs, tracer.notes, tangent=bool(parameterization))


class _Tracer:
    def __init__(
        self, network: Network, tape: Tape, rates: dict[str, float], tangent: bool
    ) -> None:
        self._tape, self._rates, self._tangent = tape, rates, tangent
        self.notes: set[str] = set()
        self._laws = {row.name: row.law for row in network.parameters}
        self._results: dict[str | int, Any] = {}
        self._data = Data(lambda x: torch.from_numpy(np.require(x, None, "W")), network.input_shape)

    def output(self, owners: dict[int, str]) -> nodes.Node:
        tape, ending = self._tape, read_ending(self._tape)
        shapes = {v.key: v.shape for v in (*tape.uses, tape.output) if v.origin == "step"}
        for number, step in enumerate(tape.steps):
            name = step.name.strip("_")
            name = _REFLECTED.get(name) or _IN_PLACE.get(name, name)
            try:
                if number not in ending.steps:
                    self._results[number] = self._apply(name, step, shapes.get(number))
            except NoRuleError as error:
                layer = f"{owners[number]} ({name})" if number in owners else name
                raise NoRuleError(f"{layer} {error}") from None
        try:
            signal = self._operand(ending.logits)
            if not isinstance(signal, Signal):
                raise NoRuleError("is not a random function of the input")
            flat = Signal(signal.parts, signal.ids.reshape(-1))
            return nodes.Dense(flat.taps(0), (1 / flat.ids.size, 0.0), nodes.ABSENT)
        except NoRuleError as error:
            raise NoRuleError(f"the output {error}") from None

    def _apply(self, name: str, step: Step, shape: tuple[int, ...] | None) -> Any:
        known = name in RULES or is_elementwise(name)
        if not known and any(v.origin in ("parameter", "statistic") for v in step.values):
            raise NoRuleError("has no rule")
        if shape is None:  # nothing reads the result, so it matters only by its side effects
            if not known or "out" in step.kwargs:
                raise NoRuleError("has no rule")
            return None
        args, kwargs = tree_map(self._operand, (step.args, step.kwargs))
        call = Call(name, step.function, args, kwargs, shape, self._tangent, self.notes)
        if name not in COPIES and not call.operands(Signal | Parameter) and name != "registered":
            return _computed(call, self._data.shape)
        if not known:
            raise NoRuleError("has no rule")
        return RULES.get(name, elementwise)(call)

    def _operand(self, item: Any) -> Any:
        if not isinstance(item, Value):
            return item
        if item.origin == "input":
            return self._data
        if item.origin == "constant":
            constant = self._tape.constants[item].detach()
            return constant.double() if constant.is_floating_point() else constant
        result = self._results.get(item.key)
        if item.origin == "parameter":
            if (law := self._laws[str(item.key)]) is None:
                raise NoRuleError(f"has {item.key}, whose entries are not known to be independent")
            result = Parameter(item.shape, law, self._rates.get(str(item.key), 0.0))
        if result is None:
            raise NoRuleError("has no rule")
        if isinstance(result, Parameter) and self._tape.uses[item] > 1:
            raise NoRuleError("has a parameter that is used more than once")
        return result


def _computed(call: Call, input_shape: tuple[int, ...]) -> Data | torch.Tensor:
    """A step that no parameter reaches, such as scaling or pooling the input, is simply run."""
    sources: list[Data] = call.operands(Data)

    def run(values: dict[Data, torch.Tensor]) -> torch.Tensor:
        try:
            result = call.replay(lambda item: values[item] if isinstance(item, Data) else item)
        except (RuntimeError, IndexError):  # such as a look-up by tokens
            raise NoRuleError("cannot be run on real numbers in float64") from None
        if not isinstance(result, torch.Tensor):
            raise NoRuleError("has no rule")
        return result.double() if result.is_floating_point() else result

    if not sources:
        return run({})
    if call.shape[:1] != (PROBE_ROWS,):
        raise NoRuleError("moves the batch axis")
    if call.name in RESHAPES:
        return Data(
            lambda x: sources[0].compute(x).reshape(len(x), *call.shape[1:]), call.shape[1:]
        )
    if call.name in ("split", "chunk", "unbind", "max", "min", "sort", "topk", "var_mean"):
        raise NoRuleError("has no rule")
    x = generator(0).random((PROBE_ROWS, *input_shape))
    values = {source: source.compute(x) for source in sources}
    together = run(values)
    for row in (0, -1):
        alone = run({source: v[[row] * PROBE_ROWS] for source, v in values.items()})
        if not torch.allclose(alone[row], together[row], rtol=1e-9, equal_nan=True):
            raise NoRuleError("acts across the inputs")

    def compute(x: np.ndarray) -> torch.Tensor:
        """In batches of the traced size, which the tape may hold among its arguments."""
        order = torch.arange(math.ceil(len(x) / PROBE_ROWS) * PROBE_ROWS) % len(x)
        values = {source: source.compute(x) for source in sources}
        pieces = [run({s: v[rows] for s, v in values.items()}) for rows in order.split(PROBE_ROWS)]
        return torch.cat(pieces)[: len(x)]

    return Data(compute, call.shape[1:])


def _record_with_layers(module: nn.Module, probe: torch.Tensor) -> tuple[Tape, dict[int, str]]:
    """The tape, and the class of the innermost layer that made each step."""
    tape = Tape()
    starts: list[int] = []
    owners: dict[int, str] = {}

    def leave(layer: nn.Module, *_: Any) -> None:
        for number in range(starts.pop(), len(tape.steps)):
            owners.setdefault(number, type(layer).__name__)

    for layer in list(module.modules())[1:]:
        if not isinstance(layer, torch.jit.ScriptModule):
            layer.register_forward_pre_hook(lambda *_: starts.append(len(tape.steps)))
            layer.register_forward_hook(leave)
    return record(module, probe, tape), owners


def _require_plain_gradients(
    module: nn.Module, probe: torch.Tensor, tape: Tape, rates: dict[str, float]
) -> None:
    """The tape does not show a custom backward pass, or a part that runs under no_grad."""
    with torch.enable_grad():
        stack = [Runner().logits(module, probe.clone()).grad_fn]
    seen: set[Any] = {None}
    while stack:
        if (function := stack.pop()) not in seen:
            seen.add(function)
            if isinstance(function, torch.autograd.function.BackwardCFunction):
                raise NoRuleError(f"{type(function).__name__} is a custom gradient")
            stack += [following for following, _ in function.next_functions]  # type: ignore[union-attr]
    reached = {id(getattr(function, "variable", None)) for function in seen}
    used = {value.key for value in tape.uses if value.origin == "parameter"}
    for name, parameter in module.named_parameters():
        if rates.get(name) and name in used and id(parameter) not in reached:
            raise NoRuleError(f"no gradient reaches {name}")
