"""The compiled moves of an MLP's weights, a few units at a time.

Moving one unit changes one row of activations, so the next layer is updated and not recomputed.
With one hidden layer, moving every unit in turn costs about as much as a few forward passes.

A rare function is often carried by a few large units, which would never move at a step that suits
the rest. So a step is inversely proportional to the size of whatever multiplies the weights moved,
and large units get extra turns. A move leaves those sizes alone, so it needs no correction.

A network's state is rows of `length` values, one value for each input: the features, then each
layer's units. A row of ones follows each layer, so a bias is a unit's last weight.
"""

import math

import numpy as np
from numba import njit

from occamlab._simd.activations import activate
from occamlab._simd.caching import cached_jit
from occamlab._simd.lanes import LANES
from occamlab._simd.random import BLOCK, fill_normal, fill_uniform
from occamlab._simd.rows import add_rows, copy_rows, shortfall_and_square
from occamlab.priors.fused_kernel import NORMAL, UNIFORM, aligned

LAYER = np.dtype(
    [
        ("depth", np.int64),  # the weights of one unit
        ("units", np.int64),
        ("block", np.int64),  # the units in one move
        ("moves", np.int64),  # in a sweep: one for each block, and then the extra turns
        ("activation", np.int64),
        ("first_weight", np.int64),
        ("first_row", np.int64),
    ]
)
_TINY = 1e-30
_inline = njit(inline="always")


def new_buffers(layers: np.ndarray, inputs: np.ndarray, weights: int) -> tuple[np.ndarray, ...]:
    """Room for one thread to move particles of this many weights."""
    length, head, hidden = inputs.shape[1], layers[-1], layers[:-1]
    end = (head["first_row"] + head["units"]) * length
    # Each holds the current state, and then the proposed one.
    sums, values = aligned(2 * end), aligned(2 * end)
    sums[:], values[:] = 0, 1
    values[: inputs.size] = inputs.ravel()
    changes = aligned(layers["block"].max() * length)
    scratch = aligned(4 * length).reshape(4, length)  # two to work in, then ones and zeros
    scratch[2], scratch[3] = 1, 0
    # A move takes a normal value for its step, and one for each weight.
    draws = head["moves"] * (1 + head["units"])
    draws += hidden["moves"] @ (1 + hidden["block"] * hidden["depth"])
    most = layers["moves"].max()
    noise, picks, old, change = map(aligned, (draws + BLOCK, most + BLOCK, weights, 1))
    return sums, values, changes, scratch, noise, picks, old, change, *np.empty((2, most))


# Without Numba's runtime a function cannot allocate, and counts no references on inlined calls.
@cached_jit(error_model="numpy", _nrt=False)
def move_particles(
    state: np.ndarray,
    particles: np.ndarray,
    layers: np.ndarray,
    kinds: np.ndarray,
    scales: np.ndarray,
    goal: np.ndarray,
    level: float,
    steps: np.ndarray,
    sweeps: int,
    buffers: tuple[np.ndarray, ...],
    scores: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Write the `scores` after `sweeps` sweeps, and count each layer's moves accepted and tried.

    The rows of `goal` are the weights, the labels and the leads of a `Goal`.
    """
    sums, values, changes, scratch, noise, picks, old, change, squares, chances = buffers
    accepted, tried, zeros = counts[0], counts[1], scratch[3]
    length, last, end = len(zeros), len(layers) - 1, len(sums) // 2
    head, draws = layers[last], len(noise) - BLOCK
    outputs_at = head.first_row * length

    for particle in range(len(particles)):
        weights = particles[particle]
        for layer in layers:
            _run(layer, 0, layer.units, weights, sums, values, zeros, 0, 0)
        score = _score(sums, outputs_at, goal, scratch)
        for _ in range(sweeps):
            fill_normal(state, noise, draws, np.float32(1))
            used = 0

            for index in range(last):
                layer, following = layers[index], layers[index + 1]
                blocks = _size_blocks(layer, following, weights, squares, chances)
                fill_uniform(state, picks, layer.moves - blocks, np.float32(1))
                for turn in range(layer.moves):
                    block = turn if turn < blocks else _pick(chances, blocks, picks[turn - blocks])
                    unit = block * layer.block
                    count = min(layer.block, layer.units - unit)
                    first, moved = layer.first_weight + unit * layer.depth, count * layer.depth
                    step = _step(steps[index], squares[block], noise[used])
                    _propose(weights, old, kinds, scales, noise, used + 1, first, moved, 1, step)
                    used += 1 + moved
                    _run(layer, unit, count, weights, sums, values, zeros, 0, end)
                    at, span = (layer.first_row + unit) * length, count * length
                    for i in range(np.uint64(span)):
                        changes[i] = values[np.uint64(end + at) + i] - values[np.uint64(at) + i]
                    rest = following.first_row * length
                    for row in range(following.units):
                        to = rest + row * length
                        own = following.first_weight + row * following.depth + unit
                        add_rows(sums, end + to, sums, to, weights, own, changes, 0, count, length)
                    if index + 1 < last:
                        _activate(following, end + rest, following.units * length, sums, values)
                    for later in range(index + 2, last + 1):
                        whole = layers[later]
                        _run(whole, 0, whole.units, weights, sums, values, zeros, end, end)
                    proposed = _score(sums, end + outputs_at, goal, scratch)
                    tried[index] += 1
                    if proposed <= level:
                        score = proposed
                        accepted[index] += 1
                        copy_rows(sums, at, sums, end + at, span)
                        copy_rows(values, at, values, end + at, span)
                        copy_rows(sums, rest, sums, end + rest, end - rest)
                        copy_rows(values, rest, values, end + rest, outputs_at - rest)
                    else:
                        for i in range(np.uint64(first), np.uint64(first + moved)):
                            weights[i] = old[i]

            _size_features(head, scales, values, scratch, squares)
            for column in range(head.depth):
                first, source = head.first_weight + column, head.first_row - head.depth + column
                if kinds[first] != NORMAL and kinds[first] != UNIFORM:
                    continue
                step, count = _step(steps[last], squares[column], noise[used]), head.units
                _propose(
                    weights, old, kinds, scales, noise, used + 1, first, count, head.depth, step
                )
                used += 1 + count
                for row in range(head.units):
                    own, to = first + row * head.depth, outputs_at + row * length
                    change[0] = weights[own] - old[own]
                    add_rows(
                        sums, end + to, sums, to, change, 0, values, source * length, 1, length
                    )
                proposed = _score(sums, end + outputs_at, goal, scratch)
                tried[last] += 1
                if proposed <= level:
                    score = proposed
                    accepted[last] += 1
                    copy_rows(sums, outputs_at, sums, end + outputs_at, end - outputs_at)
                else:
                    for row in range(head.units):
                        weights[first + row * head.depth] = old[first + row * head.depth]
        scores[particle] = score


@_inline
def _size_blocks(
    layer: np.record,
    following: np.record,
    weights: np.ndarray,
    squares: np.ndarray,
    chances: np.ndarray,
) -> int:
    """Find each block's squared outgoing weights, and the running total of their squares."""
    blocks = -(-layer.units // layer.block)
    for block in range(blocks):
        first, square = block * layer.block, 0.0
        for row in range(following.units):
            own = following.first_weight + row * following.depth
            for unit in range(first, min(first + layer.block, layer.units)):
                square += weights[np.uint64(own + unit)] ** 2
        squares[block] = square
    _over_their_mean(squares, blocks)
    total = 0.0
    for block in range(blocks):
        total += squares[block] ** 2
        chances[block] = total
    return blocks


@_inline
def _size_features(
    head: np.record,
    scales: np.ndarray,
    values: np.ndarray,
    scratch: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Find the squared change in the outputs from a whole step of each feature's weights."""
    length = scratch.shape[1]
    for column in range(head.depth):
        at = (head.first_row - head.depth + column) * length
        square = shortfall_and_square(values, at, scratch[2], scratch[3], length)[1]
        squares[column] = square * np.float64(scales[head.first_weight + column]) ** 2
    _over_their_mean(squares, head.depth)


@_inline
def _over_their_mean(squares: np.ndarray, count: int) -> None:
    total = 0.0
    for i in range(count):
        total += squares[i]
    factor = count / total if 0 < total < math.inf else 0.0
    for i in range(count):
        squares[i] = squares[i] * factor if factor else 1.0


@_inline
def _pick(chances: np.ndarray, count: int, uniform: float) -> int:
    """The index that a uniform value on ±1 falls on, among running totals."""
    low, high, target = 0, count - 1, chances[count - 1] * (uniform + 1) / 2
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if chances[middle] < target else (low, middle)
    return low


@_inline
def _step(tuned: float, square: float, normal: float) -> float:
    """Size is only a guide to how far weights can move, so steps also vary at random."""
    return min(1.0, tuned * (0.25 + abs(normal)) / math.sqrt(square + _TINY))


@_inline
def _propose(
    weights: np.ndarray,
    old: np.ndarray,
    kinds: np.ndarray,
    scales: np.ndarray,
    noise: np.ndarray,
    noise_at: int,
    first: int,
    count: int,
    stride: int,
    step: float,
) -> None:
    """Crank-Nicolson for a normal weight, and a reflected walk for a uniform one."""
    kept = math.sqrt(1 - step * step)
    for k in range(count):
        i, normal = np.uint64(first + k * stride), noise[np.uint64(noise_at + k)]
        old[i] = weights[i]
        if kinds[i] == NORMAL:
            weights[i] = kept * weights[i] + step * scales[i] * normal
        elif kinds[i] == UNIFORM:
            turns = (weights[i] / scales[i] + step * normal - 1) / 4
            weights[i] = scales[i] * (4 * abs(turns - np.floor(turns) - 0.5) - 1)


@_inline
def _activate(layer: np.record, at: int, span: int, sums: np.ndarray, values: np.ndarray) -> None:
    copy_rows(values, at, sums, at, span)
    activate(values, at, span // LANES, layer.activation)


@_inline
def _run(
    layer: np.record,
    unit: int,
    count: int,
    weights: np.ndarray,
    sums: np.ndarray,
    values: np.ndarray,
    zeros: np.ndarray,
    source: int,
    target: int,
) -> None:
    """Compute `count` units from the state at `source`, into the state at `target`."""
    length = len(zeros)
    below = source + (layer.first_row - layer.depth) * length
    at = target + (layer.first_row + unit) * length
    for row in range(count):
        own = layer.first_weight + (unit + row) * layer.depth
        add_rows(
            sums, at + row * length, zeros, 0, weights, own, values, below, layer.depth, length
        )
    _activate(layer, at, count * length, sums, values)


@_inline
def _score(sums: np.ndarray, at: int, goal: np.ndarray, scratch: np.ndarray) -> float:
    """`Goal.scores` for the outputs at `at`. Padding has a margin of 0."""
    outputs, length = len(goal) - 2, np.uint64(goal.shape[1])
    if outputs == 1:
        shortfall, square = shortfall_and_square(sums, at, goal[0], goal[2], length)
    else:
        own, lead = scratch[0], scratch[1]
        for i in range(length):
            own[i], lead[i] = sums[np.uint64(at) + np.uint64(goal[1, i]) * length + i], 1e30
        for output in range(outputs):
            row = np.uint64(at) + np.uint64(output) * length
            for i in range(length):
                lead[i] = min(lead[i], goal[0, i] * (own[i] - sums[row + i]) + goal[2 + output, i])
        shortfall, square = shortfall_and_square(lead, 0, scratch[2], scratch[3], length)
    return shortfall / max(math.sqrt(square), _TINY)
