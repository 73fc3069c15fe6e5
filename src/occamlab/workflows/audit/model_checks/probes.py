"""What the model checks share: some training rows, fresh draws, and words for layers."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import nn

from occamlab.workflows.problem import Problem

_FEWEST_ROWS, _MOST_ROWS, _NUMBERS = 4, 64, 2**22  # a pass keeps a copy of every activation


def sample(problem: Problem) -> torch.Tensor:
    network = problem.full_network
    rows = int(np.clip(_NUMBERS // network.activations, _FEWEST_ROWS, _MOST_ROWS))
    return network.inputs(problem.split.train.x[:rows])


def draws(problem: Problem, most: int) -> Iterator[nn.Module]:
    for seed in problem.generator("model checks").integers(2**62, size=most).tolist():
        yield problem.full_network.draw(seed)


def named(layers: Sequence[str]) -> str:
    """For a title, which has room for two names.

    >>> named(["fc1"]), named(["a", "b", "c", "d"])
    ("layer 'fc1'", "layers 'a', 'b' and 2 more")
    """
    first = [repr(name) for name in layers[:2]]
    if len(layers) == 1:
        return f"layer {first[0]}" if layers[0] else "the model"
    if len(layers) == 2:
        return f"layers {' and '.join(first)}"
    return f"layers {', '.join(first)} and {len(layers) - 2} more"
