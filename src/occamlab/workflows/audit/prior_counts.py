"""The functions that the untrained model gives on subsets of the inputs, counted once."""

import math
from dataclasses import dataclass, replace

import numpy as np

from occamlab._core.fingerprints import first_equal_rows
from occamlab.complexity.ordering import neighbor_order
from occamlab.counts.function_counts import FunctionCounts
from occamlab.models.reading.network import Network
from occamlab.models.running.devices import CPU
from occamlab.models.running.threads import single_threaded
from occamlab.priors.fused import FusedSampler
from occamlab.priors.sampling import choose_sampler, sample_prior
from occamlab.workflows.problem import Problem, kept
from occamlab.workflows.trial import row_work

_SIZES, _SUBSETS, _POOL_ROWS = (20, 100), 4, 4000
_POOL_VALUES, _FEWEST_POOLED = 5_000_000, 32  # large images get a smaller pool
_ORDERING_FEATURES, _MOST_ORDERING_DRAWS = 256, 64
_HEADS, _MOST_HEADS, _FEWEST_BODIES = 1024, 4096, 32
_FUSED_WORK, _TORCH_WORK = 1.5e11, 4e10  # multiply-adds on each subset, at the standard effort
_TORCH_OVERHEAD = 4e6  # of one forward pass, in the same unit
_DRAWING_COST = 40  # of one weight


@dataclass(frozen=True)
class CountedRows:
    """Distinct inputs, their true two-class labels, and the functions drawn on them."""

    x: np.ndarray
    y: np.ndarray
    counts: FunctionCounts


@kept
def prior_counts(problem: Problem) -> list[list[CountedRows]]:
    """Several subsets at each size, the smaller first. In each, similar inputs are adjacent."""
    rng, (x, y) = problem.generator("prior"), distinct_rows(problem)
    # Subsets must leave some inputs out, or they could not differ.
    largest = max(1, min(_SIZES[1], len(x) * 4 // 5))
    sizes = []
    for m in sorted({max(1, min(_SIZES[0], largest // 2)), largest}):
        subsets = [rows[_order(problem, x[rows])] for rows in _subsets(len(x), m, rng)]
        sizes.append([counted(problem, x[rows], y[rows], rng) for rows in subsets])
    return sizes


def distinct_rows(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    most = np.clip(_POOL_VALUES // problem.split.train.x[0].size, _FEWEST_POOLED, _POOL_ROWS)
    x = np.concatenate([part.x[:most] for part in problem.binary])[:most]
    y = np.concatenate([part.y[:most] for part in problem.binary])[:most]
    rows = np.unique(first_equal_rows(x))
    return x[rows], y[rows]


def counted(
    problem: Problem, x: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> CountedRows:
    """With as many draws as the effort affords."""
    network, effort = problem.network, problem.effort
    if network.mlp is not None:  # the fused path affords more draws than any device
        network = replace(network, device=CPU)
    single = choose_sampler(network, x, heads=1)
    if isinstance(single, FusedSampler):
        share = _FUSED_WORK / single.body_cost
    else:
        share = _TORCH_WORK / body_work(network, len(x))
    bodies, heads = max(_FEWEST_BODIES, int(share * effort.work)), 1
    if network.head is not None:
        heads = _HEADS if bodies * _HEADS >= effort.prior_samples else _MOST_HEADS
    samples = min(effort.prior_samples, bodies * heads)
    seed = int(rng.integers(2**63))
    return CountedRows(x, y, sample_prior(network, x, samples, heads=heads, seed=seed))


def body_work(network: Network, rows: int) -> float:
    """Each draw of a model with BatchNorm first runs a reference batch, for its statistics."""
    reference = 0 if network.runner.batch is None else len(network.runner.batch)
    return (
        (rows + reference) * row_work(network) + _DRAWING_COST * network.weights + _TORCH_OVERHEAD
    )


def _order(problem: Problem, x: np.ndarray) -> np.ndarray:
    if not problem.split.train.indexed:
        return neighbor_order(x)
    network = problem.network
    read = network.features if network.head else network.forward
    width = network.head.fan_in if network.head else 1
    draws = min(_MOST_ORDERING_DRAWS, math.ceil(_ORDERING_FEATURES / width))
    seeds = problem.generator("order").integers(2**63, size=draws)
    with single_threaded():
        return neighbor_order(np.hstack([read(network.draw(int(each)), x) for each in seeds]))


def _subsets(rows: int, m: int, rng: np.random.Generator) -> list[np.ndarray]:
    if rows >= _SUBSETS * m:
        return list(rng.permutation(rows)[: _SUBSETS * m].reshape(_SUBSETS, m))
    return [rng.permutation(rows)[:m] for _ in range(_SUBSETS)]
