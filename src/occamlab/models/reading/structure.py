"""What a tape shows: a final softmax, a last linear layer, or nothing but an MLP."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import torch

from occamlab.models.drawing.laws import Activation, DenseLayer, Law
from occamlab.models.reading.tape import Step, Tape, Value
from occamlab.models.running.runner import DROPOUTS, NORMALIZERS, SQUASHES

_RESHAPES = {"view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "squeeze_"}
_KEEPS_VALUES = _RESHAPES | DROPOUTS | {"contiguous", "clone", "float", "double", "detach", "cpu"}
_WIDE = (torch.float32, torch.float64)
_GUARD = 0.01  # a clamp this near 0 and 1 only keeps a logarithm finite
ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "identity": lambda h: h,
    "relu": torch.relu,
    "tanh": torch.tanh,
    "erf": torch.erf,
    "gelu": torch.nn.functional.gelu,
}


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
    """`squash` counts back to the final softmax or sigmoid; `steps` come after `logits`."""

    logits: Value
    steps: frozenset[int]
    squash: int = 0
    squash_name: str = ""
    head: Linear | None = None


def read_ending(tape: Tape, classes: int | None = None) -> Ending:
    """`classes` is how many scores a softmax would span: by default, all those of one input."""
    classes = classes or math.prod(tape.output.shape[1:])
    value, path = _skip_reshapes(tape, tape.output)
    ending = Ending(value, frozenset(path))
    if total := _divisor(tape, value, "sub", "logsumexp", classes):
        ending = _before(tape, total, "log-softmax")
        value = ending.logits
    if squash := _squash_behind(tape, value, classes):
        name = tape.steps[int(squash.key)].name.removeprefix("special_").replace("expit", "sigmoid")
        # What a Categorical normalises is its logits, unless that was normalised already.
        if not total or name.endswith("log_softmax") or (name == "softmax" and squash != value):
            ending = _before(tape, squash, name.rstrip("_").replace("_", "-"))
    step = _producer(tape, ending.logits)
    if step is None:
        return ending
    # A later step off the path might change the logits or the features, or choose between results.
    after = set(range(int(ending.logits.key) + 1, len(tape.steps)))
    if (after & tape.effects) - ending.steps:
        return ending
    return replace(ending, steps=frozenset(after), head=_linear(tape, step, tape.output.shape[0]))


def _before(tape: Tape, squash: Value, name: str) -> Ending:
    """The ending whose logits are the input of the step that gave `squash`."""
    number = int(squash.key)
    logits, _ = _skip_reshapes(tape, tape.steps[number].values[0])
    value, path = tape.output, {number}
    while value != logits and (step := _producer(tape, value)):
        path.add(int(value.key))
        value = step.values[0]
    later = sum(step.name in NORMALIZERS for step in tape.steps[number:])
    return Ending(logits, frozenset(path), later, name)


def _squash_behind(tape: Tape, value: Value, classes: int) -> Value | None:
    """The softmax or sigmoid that gave these probabilities, their logarithms or their log-odds."""
    wanted = ""
    if (step := _producer(tape, value)) and _is_log_odds(tape, step):
        value, wanted = step.values[0], "sigmoid"
    if (step := _producer(tape, value)) and step.name in ("log", "exp"):
        value, _ = _skip_reshapes(tape, step.values[0])
        if step.name == "log" and (clamp := _producer(tape, value)) and _is_guard(clamp):
            value, _ = _skip_reshapes(tape, clamp.values[0])
    if total := _divisor(tape, value, "div", "sum", classes):
        value, wanted = tape.steps[int(total.key)].values[0], "softmax"
        value, _ = _skip_reshapes(tape, value)
        if (step := _producer(tape, value)) and step.name == "exp":
            value, _ = _skip_reshapes(tape, step.values[0])
    step = _producer(tape, value)
    return value if step and _squashes_classes(step, classes) and wanted in step.name else None


def _divisor(
    tape: Tape, value: Value, operation: str, reduction: str, classes: int
) -> Value | None:
    """The total, if the value is `operation(z, reduction(z))` over the classes of each input."""
    step = _producer(tape, value)
    if not step or step.name != operation or len(step.values) != 2 or step.kwargs:
        return None
    z, total = step.values
    inner = _producer(tape, total)
    if not inner or inner.name != reduction or inner.values != [z] or len(z.shape) < 2:
        return None
    summed = [size for size, left in zip(z.shape, total.shape, strict=False) if size != left]
    kept = len(total.shape) == len(z.shape) and total.shape[0] == z.shape[0]
    return total if kept and (summed or [1]) == [classes] else None


def _is_log_odds(tape: Tape, step: Step) -> bool:
    """log(p) - log1p(-p), as a Bernoulli has it."""
    if step.name != "sub" or len(step.values) != 2:
        return False
    first, second = (_producer(tape, value) for value in step.values)
    if not (first and second and (first.name, second.name) == ("log", "log1p")):
        return False
    negated = _producer(tape, second.values[0])
    return negated is not None and negated.name == "neg" and negated.values == first.values


def _is_guard(step: Step) -> bool:
    if step.name != "clamp" or len(step.values) != 1:
        return False
    low, high = step.argument(1, "min") or 0, step.argument(2, "max") or 1
    return low <= _GUARD and high >= 1 - _GUARD


def read_mlp(tape: Tape, ending: Ending, laws: dict[str, Law | None]) -> list[DenseLayer]:
    """The layers from first to last, if the tape holds an MLP with known laws and nothing else."""
    if ending.head is None:
        return []
    rows, layers = tape.output.shape[0], []
    value, visited = ending.logits, set(ending.steps)
    activation = "identity"
    while (step := _producer(tape, value)) is not None:
        visited.add(int(value.key))
        if (linear := _linear(tape, step, rows)) and (dense := linear.dense(laws)):
            layers.append(replace(dense, activation=cast(Activation, activation)))
            activation = "identity"
        elif activation == "identity" and step.kwargs.get("approximate", "none") == "none":
            activation = step.name.removesuffix("_").removeprefix("special_")
            if activation == "identity" or activation not in ACTIVATIONS:
                return []
        else:
            return []
        value, path = _skip_reshapes(tape, step.argument(0, "input"))
        visited |= path
    whole = value.origin == "input" and activation == "identity" and len(visited) == len(tape.steps)
    return layers[::-1] if whole else []


def _producer(tape: Tape, value: Value) -> Step | None:
    return tape.steps[int(value.key)] if value.origin == "step" else None


def _skip_reshapes(tape: Tape, value: Value) -> tuple[Value, set[int]]:
    """Walk back over steps that keep the values and their order."""
    path = set()
    while (step := _producer(tape, value)) and keeps_values(step, value):
        path.add(int(value.key))
        value = step.values[0]
    return value, path


def keeps_values(step: Step, result: Value) -> bool:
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


def _squashes_classes(step: Step, classes: int) -> bool:
    if step.name not in SQUASHES:
        return False
    if "softmax" not in step.name:
        return True
    shape, dim = step.values[0].shape, step.argument(1, "dim")
    across_inputs = dim == 0 or len(shape) < 2
    return not across_inputs and (dim is None or shape[dim] == classes)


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
