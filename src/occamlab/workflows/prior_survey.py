"""The audit's look at the prior: Zipf fits on several subsets of the inputs, and complexity."""

import math
from dataclasses import dataclass, replace

import numpy as np

from occamlab import complexity, zipf
from occamlab._core.estimate import Estimate
from occamlab.complexity.ordering import NEIGHBOR_ORDER, neighbor_order
from occamlab.counts.function_counts import FunctionCounts
from occamlab.models.reading.network import Network
from occamlab.models.running.devices import CPU
from occamlab.models.running.threads import single_threaded
from occamlab.priors.fused import FusedSampler
from occamlab.priors.sampling import choose_sampler, count_prior
from occamlab.report.results import ComplexityResult, KernelRanks, RankCurve, ZipfAtSize
from occamlab.workflows.rank_survey import survey_ranks
from occamlab.workflows.task import Task
from occamlab.workflows.trial import row_work
from occamlab.workflows.truth_order import LARGEST_WHOLE_CUBE, TRUTH_ORDER, truth_order

SIZES = (20, 100)
SUBSETS = 4
_POOL_ROWS = 4000
_RANDOM_LABELINGS = 10_000
_ORDERING_FEATURES, _MOST_ORDERING_DRAWS = 256, 64
_BY_FEATURES = (
    " Indices have no distances of their own, so these are between the features that a few other "
    "draws of the model give."
)

# The effort depends on sizes alone, never on timing, so that a seed fixes the report.
_SAMPLES = 2**21  # on each subset, where bodies are cheap enough
_HEADS = 1024
_MOST_HEADS = 4096
_FEWEST_BODIES = 32
_FUSED_WORK, _TORCH_WORK = 1.5e11, 4e10  # multiply-adds on each subset
_TORCH_OVERHEAD = 4e6  # of one forward pass, in the same unit
_DRAWING_COST = 40  # of one weight


@dataclass(frozen=True)
class PriorSurvey:
    sizes: tuple[ZipfAtSize, ...]
    complexity: ComplexityResult
    kernel_ranks: KernelRanks | str  # or why there are none


def survey_prior(task: Task, seed: int) -> PriorSurvey:
    rng = np.random.default_rng([seed, 1])
    x, y = _distinct_rows(task)
    # Subsets must leave some inputs out, or they could not differ.
    largest = max(1, min(SIZES[1], len(x) * 4 // 5))
    sizes = sorted({max(1, min(SIZES[0], largest // 2)), largest})
    results = []
    for m in sizes:
        subsets = [rows[_order(task, x[rows], seed)] for rows in _subsets(len(x), m, rng)]
        counts = [
            _sample(task.network, x[rows], rng, f"Prior, m = {m}, subset {number} of {SUBSETS}")
            for number, rows in enumerate(subsets, 1)
        ]
        results.append(_fit_subsets(counts))
    kernel_ranks = survey_ranks(task.network, x[subsets[0]], y[subsets[0]], seed)

    if task.split.train.kind == "hypercube" and len(x) <= LARGEST_WHOLE_CUBE:
        rows, order = truth_order(x), TRUTH_ORDER
        ordered = _sample(task.network, x[rows], rng, "Prior, whole hypercube")
    else:
        rows, ordered = subsets[0], counts[0]
        order = NEIGHBOR_ORDER + _BY_FEATURES * task.split.train.indexed
    simplicity = _measure_complexity(ordered, y[rows], order, rng)
    return PriorSurvey(tuple(results), simplicity, kernel_ranks)


def _distinct_rows(task: Task) -> tuple[np.ndarray, np.ndarray]:
    x = np.concatenate([part.x[:_POOL_ROWS] for part in task.split])[:_POOL_ROWS]
    y = np.concatenate([part.y[:_POOL_ROWS] for part in task.split])[:_POOL_ROWS]
    rows = sorted({row.tobytes(): index for index, row in enumerate(x)}.values())
    return task.shaped(x[rows]), task.binary(y[rows])


def _order(task: Task, x: np.ndarray, seed: int) -> np.ndarray:
    if not task.split.train.indexed:
        return neighbor_order(x)
    network = task.network
    read = network.features if network.head else network.forward
    width = network.head.fan_in if network.head else 1
    draws = min(_MOST_ORDERING_DRAWS, math.ceil(_ORDERING_FEATURES / width))
    seeds = np.random.default_rng([seed, 2]).integers(2**63, size=draws)
    with single_threaded():
        return neighbor_order(np.hstack([read(network.draw(int(each)), x) for each in seeds]))


def _subsets(rows: int, m: int, rng: np.random.Generator) -> list[np.ndarray]:
    if rows >= SUBSETS * m:
        return list(rng.permutation(rows)[: SUBSETS * m].reshape(SUBSETS, m))
    return [rng.permutation(rows)[:m] for _ in range(SUBSETS)]


def _sample(
    network: Network, x: np.ndarray, rng: np.random.Generator, label: str
) -> FunctionCounts:
    if network.mlp is not None:  # the fused path affords more draws than any device
        network = replace(network, device=CPU)
    single = choose_sampler(network, x, heads=1)
    if isinstance(single, FusedSampler):
        bodies = _FUSED_WORK / single.body_cost
    else:
        bodies = _TORCH_WORK / _body_work(network, len(x))
    bodies = max(_FEWEST_BODIES, int(bodies))
    heads = 1
    if network.head is not None:
        heads = _HEADS if bodies * _HEADS >= _SAMPLES else _MOST_HEADS
    sampler = choose_sampler(network, x, heads=heads)
    samples = min(_SAMPLES, bodies * heads)
    return count_prior(network, x, sampler, samples, seed=int(rng.integers(2**63)), label=label)


def _body_work(network: Network, rows: int) -> float:
    """Each draw of a model with BatchNorm first runs a reference batch, for its statistics."""
    reference = 0 if network.runner.batch is None else len(network.runner.batch)
    return (
        (rows + reference) * row_work(network) + _DRAWING_COST * network.weights + _TORCH_OVERHEAD
    )


def _fit_subsets(subsets: list[FunctionCounts]) -> ZipfAtSize:
    first = subsets[0]
    curves = tuple(
        RankCurve(*zipf.rank_probabilities(counts), zipf.fit(counts)) for counts in subsets
    )
    alphas = [curve.fit.alpha for curve in curves if curve.fit.alpha is not None]
    # A mean over only the subsets that happened to allow a fit would be biased.
    reason = next((curve.fit.reason for curve in curves if curve.fit.alpha is None), None)
    constants = [_constant_share(counts) for counts in subsets]
    return ZipfAtSize(
        m=first.m,
        samples=first.total,
        heads=first.heads,
        path=first.method,
        curves=curves,
        alpha=None if reason else _across_subsets(alphas),
        reason=reason,
        normalization=(
            _across_subsets([zipf.normalization(counts) for counts in subsets])
            if first.m > 1
            else None
        ),
        unseen_mass=_across_subsets([counts.unseen_mass() for counts in subsets]),
        constant_mass=_across_subsets(constants),
    )


def _constant_share(counts: FunctionCounts) -> Estimate:
    zeros, ones = (counts.probability(label * counts.m) for label in "01")
    stderr = math.hypot(zeros.stderr or 0.0, ones.stderr or 0.0)
    return Estimate(zeros.value + ones.value, stderr, "counted")


def _across_subsets(estimates: list[Estimate]) -> Estimate:
    """The mean. The spread between subsets holds the sampling noise too, so that is its floor."""
    values = np.array([estimate.value for estimate in estimates])
    sampling = np.mean([(estimate.stderr or 0.0) ** 2 for estimate in estimates])
    stderr = math.sqrt(max(values.var(ddof=1), sampling) / len(values))
    return Estimate(float(values.mean()), stderr, f"mean over {len(values)} subsets of the inputs")


def _measure_complexity(
    counts: FunctionCounts, labels: np.ndarray, order: str, rng: np.random.Generator
) -> ComplexityResult:
    coin_flips = rng.integers(2, size=(_RANDOM_LABELINGS, counts.m), dtype=np.uint8)
    return ComplexityResult(
        m=counts.m,
        order=order,
        prior=complexity.distribution(counts),
        random=complexity.distribution(FunctionCounts.from_labels(coin_flips)),
        true_labels=float(complexity.lz(labels)),
        envelope=complexity.envelope(counts),
    )
