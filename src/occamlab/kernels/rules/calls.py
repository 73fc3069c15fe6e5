"""One step of the forward pass, as a layer's rule sees it, and the table of rules."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from occamlab.kernels.rules.signals import Data, NoRuleError, Signal
from occamlab.models.running.runner import argument
from occamlab.models.torch_private import tree_leaves, tree_map


@dataclass(frozen=True)
class Call:
    """Tensors among the arguments have become `Data`, `Parameter`, `Signal` or constants.

    `shape` is that of the result, with the batch axis. `tangent` says whether the tangent kernel is
    wanted. A phrase added to `notes` ends up in the kernel's `.method`.
    """

    name: str
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    shape: tuple[int, ...]
    tangent: bool
    notes: set[str]

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        value = argument(self.args, self.kwargs, position, name)
        return default if value is None else value

    def operands(self, kind: Any) -> list[Any]:
        return [leaf for leaf in tree_leaves((self.args, self.kwargs)) if isinstance(leaf, kind)]

    def input(self, channel_axis: int) -> Signal:
        """The first argument. The model's own input is taken to have its channels on this axis."""
        return self.signal(self.argument(0, "input"), channel_axis)

    def signal(self, operand: Any, channel_axis: int) -> Signal:
        if isinstance(operand, Data) and operand.shape:
            return operand.signal(channel_axis)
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
