"""One step of the forward pass, as a layer's rule sees it, and the table of rules."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from occamlab.kernels.nodes import Node
from occamlab.kernels.signals import Data, NoRuleError, Part, Signal
from occamlab.models.running.runner import argument
from occamlab.models.torch_private import tree_leaves, tree_map


@dataclass
class Context:
    """What holds for a whole model. `terms` gives a series' length for a number of positions."""

    tangent: bool
    rows: int  # in the traced batch
    terms: Callable[[int], int]
    notes: set[str] = field(default_factory=set)

    def part(self, node: Node, channels: int) -> Part:
        return Part(node, channels, self.terms(node.positions))


@dataclass(frozen=True)
class Call:
    """Tensors among the arguments have become `Data`, `Parameter`, `Signal` or constants.

    `shape` is that of the result, with the batch axis.
    """

    name: str
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    shape: tuple[int, ...]
    context: Context

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        value = argument(self.args, self.kwargs, position, name)
        return default if value is None else value

    def operands(self, kind: Any) -> list[Any]:
        return [leaf for leaf in tree_leaves((self.args, self.kwargs)) if isinstance(leaf, kind)]

    def signal(self, operand: Any, channel_axis: int) -> Signal:
        if isinstance(operand, Data) and operand.shape:
            return operand.signal(channel_axis, self.context.terms(1))
        if not isinstance(operand, Signal) or not operand.ids.ndim:
            raise NoRuleError("is not applied to a signal")
        return operand

    def replay(self, substitute: Callable[[Any], Any]) -> torch.Tensor:
        """Call the torch function again, on copies of what `substitute` gives for each argument."""

        def stand_in(item: Any) -> Any:
            if isinstance(item, str) and item == "ellipsis":
                return ...
            item = substitute(item)
            return item.clone() if isinstance(item, torch.Tensor) else item

        args, kwargs = tree_map(stand_in, (self.args, self.kwargs))
        return self.function(*args, **kwargs)


Rule = Callable[[Call], Any]
RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Enter a rule for the torch functions of these names, without their underscores."""

    def enter(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return enter
