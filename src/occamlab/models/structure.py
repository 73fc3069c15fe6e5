"""What a tape shows: a final softmax, a last linear layer, or nothing but an MLP."""

import math
from dataclasses import dataclass, replace
from typing import cast

import torch

from occamlab.models.laws import Activation, DenseLayer, Law
from occamlab.models.running import DROPOUTS, SQUASHES
from occamlab.models.tape import Step, Tape, Value

_RESHAPES = {"view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "squeeze_"}
_KEEPS_VALUES = _RESHAPES | DROPOUTS | {"contiguous", "clone", "float", "double", "detach", "cpu"}
_WIDE = (torch.float32, torch.float64)
_ACTIVATIONS = {"relu": "relu", "tanh": "tanh", "erf": "erf", "special_erf": "erf", "gelu": "gelu"}


@dataclass(frozen=True)
class Linear:
    """One use of a linear layer, by the names of its parameters."""

    weight: str
    bias: str | None
    fan_in: int
    fan_out: int

    def dense(self, laws: dict[str, Law | None]) -> DenseLayer | None:
        weight = laws[self.weight]
        bias = laws[self.bias] if self.bias else Law("constant", 0.0)
        if not (weight and bias):
            return None
        return DenseLayer(self.fan_in, self.fan_out, weight, bias, names=(self.weight, self.bias))


@dataclass(frozen=True)
class Ending:
    """`squash` counts back to the final softmax or sigmoid; `steps` lead from `logits` on."""

    logits: Value
    steps: frozenset[int]
    squash: int = 0
    squash_name: str = ""
    head: Linear | None = None


def read_ending(tape: Tape) -> Ending:
    rows = tape.output.shape[0]
    value, path = _skip_reshapes(tape, tape.output)
    ending = Ending(value, frozenset(path))
    if (step := _producer(tape, value)) and step.name in ("log", "exp"):  # log(softmax(x))
        path.add(int(value.key))
        value, more = _skip_reshapes(tape, step.values[0])
        path |= more
    if (step := _producer(tape, value)) and _squashes_classes(step):
        later = sum(other.name in SQUASHES for other in tape.steps[int(value.key) :])
        logits, more = _skip_reshapes(tape, step.values[0])
        name = step.name.removeprefix("special_").replace("expit", "sigmoid")
        name = name.rstrip("_").replace("_", "-")
        ending = Ending(logits, frozenset({*path, *more, int(value.key)}), later, name)
    step = _producer(tape, ending.logits)
    if step is None:
        return ending
    # A later step off the path might change the logits or the features in place.
    after = set(range(int(ending.logits.key) + 1, len(tape.steps)))
    return replace(ending, head=_linear(tape, step, rows)) if after <= ending.steps else ending


def read_mlp(
    tape: Tape, ending: Ending, laws: dict[str, Law | None]
) -> tuple[tuple[Linear, DenseLayer], ...] | None:
    """The layers from first to last, if the tape holds an MLP with known laws and nothing else."""
    if ending.head is None:
        return None
    rows = tape.output.shape[0]
    layers: list[tuple[Linear, DenseLayer]] = []
    value, visited = ending.logits, set(ending.steps)
    activation = "identity"
    while (step := _producer(tape, value)) is not None:
        visited.add(int(value.key))
        if (linear := _linear(tape, step, rows)) and (dense := linear.dense(laws)):
            layers.append((linear, replace(dense, activation=cast(Activation, activation))))
            activation = "identity"
        elif activation == "identity" and step.kwargs.get("approximate", "none") == "none":
            activation = _ACTIVATIONS.get(step.name.removesuffix("_"), "")
        else:
            return None
        if not activation:
            return None
        value, path = _skip_reshapes(tape, step.argument(0, "input"))
        visited |= path
    whole = value.origin == "input" and activation == "identity" and len(visited) == len(tape.steps)
    return tuple(reversed(layers)) if whole else None


def _producer(tape: Tape, value: Value) -> Step | None:
    return tape.steps[int(value.key)] if value.origin == "step" else None


def _skip_reshapes(tape: Tape, value: Value) -> tuple[Value, set[int]]:
    """Walk back over steps that keep the values and their order."""
    path = set()
    while (step := _producer(tape, value)) and _keeps_values(step, value):
        path.add(int(value.key))
        value = step.values[0]
    return value, path


def _keeps_values(step: Step, result: Value) -> bool:
    if step.name == "to":
        given = (*step.args[1:], *step.kwargs.values())
        narrows = any(isinstance(item, torch.dtype) and item not in _WIDE for item in given)
        return len(step.values) == 1 and not narrows
    if step.name == "__getitem__":  # such as [:, 0] of one column; lists and tensors may reorder
        source, index = step.args
        items = index if isinstance(index, tuple) else (index,)
        basic = all(item == "ellipsis" or isinstance(item, int | slice | None) for item in items)
        return basic and math.prod(source.shape) == math.prod(result.shape)
    return step.name in _KEEPS_VALUES


def _squashes_classes(step: Step) -> bool:
    if step.name not in SQUASHES:
        return False
    if "softmax" not in step.name:
        return True
    shape, dim = step.values[0].shape, step.argument(1, "dim")
    return len(shape) > 1 and (dim is None or (dim != 0 and shape[dim] == math.prod(shape[1:])))


def _linear(tape: Tape, step: Step, rows: int) -> Linear | None:
    """The step as a linear layer on one vector an input, with parameters used nowhere else."""
    if step.name != "linear":
        return None
    x, weight, bias = (step.argument(i, key) for i, key in enumerate(("input", "weight", "bias")))
    if len(weight.shape) != 2 or math.prod(x.shape) != rows * weight.shape[1]:
        return None
    if bias and bias.shape != weight.shape[:1]:
        return None
    for value in filter(None, (weight, bias)):
        if value.origin != "parameter" or tape.uses[value] != 1:
            return None
    return Linear(weight.key, bias.key if bias else None, weight.shape[1], weight.shape[0])
