"""The steps of all weight matrices, found a stack at a time and shared out among ranks."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import distributed

from occamlab.optim import whitening
from occamlab.optim.base import Stepped, at_least_float32
from occamlab.optim.ranks import Team, like, own_part, whole

State = dict[str, Any]

_SKETCHES = "outputs", "inputs"
_MOST_ENTRIES = 2**22  # in a stack of several weights
_LONGEST_WAIT, _NEWEST_WEIGHT, _HIGHEST_POWER = 16, 0.1, 0.75


class Stack(NamedTuple):
    """Weights of one shape that take steps of one size."""

    entries: Sequence[Stepped]
    team: Team
    rate: float


def stacks(alike: Sequence[Stepped], team: Team, rate: float) -> list[Stack]:
    fair = math.ceil(len(alike) / (team.size() if team else 1))
    size = max(1, min(fair, _MOST_ENTRIES // alike[0].parameter.numel()))
    return [Stack(alike[at : at + size], team, rate) for at in range(0, len(alike), size)]


def new_state(parameter: torch.Tensor, blocks: int) -> State:
    """A convolution's inputs are its channels at every kernel position."""
    rows, columns = len(parameter) // blocks, math.prod(parameter.shape[1:])
    kind: State = {"dtype": at_least_float32(parameter), "device": parameter.device}
    shapes = zip(_SKETCHES, whitening.sketch_shapes(blocks, rows, columns), strict=True)
    return {"refreshes": 0} | {name: torch.zeros(shape, **kind) for name, shape in shapes}


def orthogonal_size(shape: torch.Size, blocks: int) -> float:
    """The Frobenius norm of an orthogonal matrix at each kernel position, over that of just one."""
    rows, positions = shape[0] // blocks, math.prod(shape[2:])
    return math.sqrt(positions * min(rows, shape[1]) / min(rows, shape[1] * positions))


class Whitener:
    """It keeps only what follows from the optimiser's state, so a new one carries on exactly."""

    def __init__(self) -> None:
        self._factors: dict[tuple[int, ...], whitening.Sides] = {}

    def steps(
        self,
        everything: Sequence[Stack],
        state: Mapping[torch.Tensor, State],
        directions: Callable[[Sequence[Stepped]], Sequence[torch.Tensor]],
        step: int,
    ) -> Iterator[tuple[Stack, list[torch.Tensor]]]:
        """Each stack, with this rank's parts of the steps of its weights."""
        # The covariances change fast at first: wait about a quarter of the steps so far.
        is_due = step % min(_LONGEST_WAIT, 2 ** (step // 8).bit_length()) == 0
        known, self._factors = self._factors, {}
        for team, turn in _turns(everything):
            shared = []
            for stack in turn:
                states = [state[entry.parameter] for entry in stack.entries]
                steps = _stacked(stack, directions(stack.entries), states[0])
                count = min(own["refreshes"] for own in states)
                shared.append((steps, _sketches(states) if is_due or not count else (), states))
            if (rank := team.rank() if team else 0) < len(turn):
                key = tuple(id(entry.parameter) for entry in turn[rank].entries)
                self._factors[key] = _whiten(*shared[rank], known.get(key))
            for owner, (steps, sketches, states) in enumerate(shared):
                for tensor in (steps, *sketches) if team else ():
                    distributed.broadcast(tensor, group=team, group_src=owner)
                if sketches:
                    _keep(states, sketches)
                weights = [entry.parameter for entry in turn[owner].entries]
                parts = steps.view(-1, *weights[0].shape).unbind()
                yield turn[owner], list(map(own_part, parts, weights))


def _whiten(
    steps: torch.Tensor,
    due: whitening.Sides,
    states: list[State],
    factors: whitening.Sides | None,
) -> whitening.Sides:
    """Changes the steps and any sketches that are due in place, and returns the factors."""
    whitening.rescale(steps)
    if due or factors is None:
        count = min(state["refreshes"] for state in states) + bool(due)
        if due:
            whitening.refresh(due, steps, max(_NEWEST_WEIGHT, 1 / count))
        # Power 1/2 levels a steady gradient, as orthogonalising does, and more would invert it.
        # Later the covariances are those of noise and oscillation, which follow the curvature.
        power = min(max(0.5, 0.2 + count / 40), _HIGHEST_POWER)
        factors = tuple(whitening.factor(sketch, power) for sketch in due or _sketches(states))
    whitening.whiten(steps, factors)
    return factors


def _turns(everything: Sequence[Stack]) -> Iterator[tuple[Team, list[Stack]]]:
    """A stack for each rank of a team at a time, of about one size, in an order that all share."""
    by_team = defaultdict(list)
    for stack in sorted(everything, key=lambda s: -len(s.entries) * s.entries[0].parameter.numel()):
        by_team[stack.team].append(stack)
    for team, found in by_team.items():
        size = team.size() if team else 1
        for start in range(0, len(found), size):
            yield team, found[start : start + size]


def _stacked(stack: Stack, parts: Sequence[torch.Tensor], state: State) -> torch.Tensor:
    wholes = [whole(like(part, e.parameter)) for part, e in zip(parts, stack.entries, strict=True)]
    stacked = torch.stack(wholes) if len(wholes) > 1 else wholes[0]
    return stacked.contiguous().view(-1, *(state[name].shape[2] for name in _SKETCHES))


def _sketches(states: list[State]) -> whitening.Sides:
    return tuple(torch.cat([state[name] for state in states]) for name in _SKETCHES)


def _keep(states: list[State], sketches: whitening.Sides) -> None:
    for state, *own in zip(states, *(each.chunk(len(states)) for each in sketches), strict=True):
        state.update(zip(_SKETCHES, own, strict=True))
        state["refreshes"] += 1
