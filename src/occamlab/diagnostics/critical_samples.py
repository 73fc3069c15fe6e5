"""The critical sample ratio: how densely a module's decision boundaries lie among its inputs."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab._core.arguments import numeric_array, positive_number, seed_number, whole_number
from occamlab._core.errors import InputError
from occamlab._core.estimate import Estimate
from occamlab._core.seeds import generator
from occamlab.counts.running.progress import progress
from occamlab.models import Gaussian
from occamlab.models.reading.network import read
from occamlab.models.reading.probing import input_array, input_tensor
from occamlab.models.reading.specimen import read_held
from occamlab.models.running.copying import without_statistics
from occamlab.models.running.runner import Runner
from occamlab.models.running.threads import isolated

MAX_DRAWS, MAX_STEPS = 10**6, 10_000
_BATCH_ROWS = 256
_PATH = 2.5  # the steps add up to this many radii: enough to reach a corner and turn back


def critical_sample_ratio(
    model: nn.Module,
    x: Any,
    *,
    radius: float = 0.03,
    steps: int = 20,
    limits: tuple[float, float] | None = None,
) -> Estimate:
    """The share of inputs whose label changes somewhere in the box |x' - x|_inf <= radius.

    It measures the complexity of a function on real inputs (Arpit et al. 2017, A closer look at
    memorization in deep networks). The search takes `steps` sign-gradient steps down the margin
    between the input's label and the runner-up. It can miss a boundary, so the ratio is a lower
    bound. The error is binomial, over the inputs.

    Args:
        model: A module, with the weights to measure. A copy runs in eval mode on the CPU. A
            BatchNorm that keeps no statistics takes those of `x`.
        x: Real inputs.
        radius: In the units of `x`. The default suits pixels from 0 to 1.
        steps: The most steps for each input.
        limits: The lowest and highest valid entry of an input, such as (0, 1), to stay within.

    >>> line = nn.Linear(1, 1, bias=False)
    >>> critical_sample_ratio(line, [-1.0, -0.2, 0.1, 0.8], radius=0.3).value
    0.5
    """
    x = input_array(x)
    search = _BoundarySearch.checked(x, radius, steps, limits)
    if not isinstance(model, nn.Module):
        raise InputError(
            f"model must be an nn.Module that holds its weights, not a {type(model).__name__}. "
            "For freshly drawn weights, use prior_critical_ratios."
        )
    with isolated():
        held = read_held(model, x)
        inputs = input_tensor(x, held.runner.dtype)
        _pin_batch_statistics(held.module, held.runner, inputs)
        held.require_separate_inputs(
            "an input has no label of its own. Check batch_first in attention and recurrent layers."
        )
        ratio = search.ratio(held.module, held.runner, inputs)
    stderr = math.sqrt(max(ratio, 1 / len(x)) * max(1 - ratio, 1 / len(x)) / len(x))
    return Estimate(ratio, stderr, f"sign-gradient search on {len(x):,} inputs: a lower bound")


def prior_critical_ratios(
    model: Any,
    x: Any,
    draws: int,
    *,
    init: Gaussian | None = None,
    radius: float = 0.03,
    steps: int = 20,
    limits: tuple[float, float] | None = None,
    seed: int = 0,
) -> np.ndarray:
    """`critical_sample_ratio` for each of `draws` networks, drawn as for `sample_prior`.

    >>> prior_critical_ratios("perceptron:bias=false", [-1.0, 0.1], 2, radius=0.3)
    array([0.5, 0.5])
    """
    x, draws = input_array(x), whole_number("draws", draws, 1, MAX_DRAWS)
    search, rng = _BoundarySearch.checked(x, radius, steps, limits), generator(seed_number(seed))
    network, ratios = read(model, x, init=init), []
    with isolated(), progress("Critical samples", draws) as advance:
        inputs = network.inputs(x)
        for _ in range(draws):
            module = network.draw(int(rng.integers(2**63)))
            ratios.append(search.ratio(module, network.runner, inputs))
            advance(1)
    return np.array(ratios)


@dataclass(frozen=True)
class _BoundarySearch:
    radius: float
    steps: int
    lowest: float
    highest: float

    @classmethod
    def checked(cls, x: np.ndarray, radius: float, steps: int, limits: Any) -> "_BoundarySearch":
        radius = positive_number("radius", radius)
        lowest, highest = -math.inf, math.inf
        if limits is not None:
            if (pair := numeric_array("limits", limits)).shape != (2,):
                raise InputError(f"limits must be a pair such as (0, 1), not {limits!r}.")
            lowest, highest = pair.tolist()
            if x.min() < lowest or x.max() > highest:
                raise InputError(f"x runs from {x.min():g} to {x.max():g}, outside {limits}.")
        return cls(radius, whole_number("steps", steps, 1, MAX_STEPS), lowest, highest)

    def ratio(self, module: nn.Module, runner: Runner, x: torch.Tensor) -> float:
        if not x.is_floating_point():
            raise InputError("The model takes integer tokens, which have no box around them.")
        with torch.enable_grad():
            return sum(self._count(module, runner, part) for part in x.split(_BATCH_ROWS)) / len(x)

    def _count(self, module: nn.Module, runner: Runner, x: torch.Tensor) -> int:
        low, high = (x - self.radius).clamp(self.lowest), (x + self.radius).clamp(max=self.highest)
        point, flipped = x.clone(), torch.zeros(len(x), dtype=torch.bool)
        for step in range(self.steps + 1):
            scores = _scores(module, runner, point.requires_grad_())
            if step == 0:
                labels = scores.argmax(1, keepdim=True)
            flipped |= scores.argmax(1) != labels[:, 0]
            if step == self.steps or flipped.all():
                break
            margins = scores.gather(1, labels)[:, 0] - scores.scatter(1, labels, -math.inf).amax(1)
            move = _gradient(margins.sum(), point).sign() * (_PATH * self.radius / self.steps)
            point = (point.detach() - move).clamp(low, high)
        return int(flipped.sum())


def _pin_batch_statistics(module: nn.Module, runner: Runner, x: torch.Tensor) -> None:
    """Let a BatchNorm that keeps no statistics hold those of x, so that one input moves alone."""

    def pin(layer: nn.Module, inputs: tuple[torch.Tensor]) -> None:
        channels = inputs[0].transpose(0, 1).flatten(1)
        layer.running_var, layer.running_mean = torch.var_mean(channels, 1, correction=0)

    if hooks := [layer.register_forward_pre_hook(pin) for layer in without_statistics(module)]:
        runner.evaluate(module, [x])
    for hook in hooks:
        hook.remove()


def _scores(module: nn.Module, runner: Runner, x: torch.Tensor) -> torch.Tensor:
    """Logits whose argmax is the label, for one output too."""
    scores = runner.logits(module, x.clone())  # a model may work on its input in place
    if not scores.isfinite().all():
        raise InputError("The model's output is NaN or infinite near some of the inputs.")
    return torch.cat([torch.zeros_like(scores), scores], 1) if scores.shape[1] == 1 else scores


def _gradient(total: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    gradient = torch.autograd.grad(total, x, allow_unused=True)[0] if total.requires_grad else None
    if gradient is None:
        raise InputError("No gradient leads from the model's output to its input, to search along.")
    return gradient.nan_to_num()
