"""The priors of deep tanh and ReLU networks on Boolean inputs, for chapter 4 and appendix E."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from occamlab import FunctionCounts, sample_prior, zipf
from occamlab.complexity import Distribution, distribution, lz
from occamlab.data import hypercube
from occamlab.models import Gaussian
from occamlab.occam import ClassSizes, class_sizes, extrapolate
from occamlab_experiments.harness import Claim, Lab, Line, judge, scatter
from occamlab_experiments.setups.complexity import commonest
from occamlab_experiments.setups.dfcn.priors import REPEATS, zipf_law

N, INPUTS, DEPTH, WIDTH = 7, 128, 10, 64
ORDERED, CHAOTIC = 1.0, 8.0
COLORS = {ORDERED: 0, 1.5: 5, 2.0: 4, 4.0: 1, CHAOTIC: 3}
UNIFORM_COLOR = 2
MIN_COUNT = 2


@dataclass(frozen=True)
class Net:
    """The thesis's text gives a width of 40 and several σ_b. These settings fit its data."""

    sigma_w: float
    activation: str = "tanh"
    depth: int = DEPTH

    @property
    def label(self) -> str:
        return f"{'ReLU, ' * (self.activation == 'relu')}σ_w={self.sigma_w:.3g}"

    def draws(self, lab: Lab, x: np.ndarray, share: float = 1.0) -> Iterator[FunctionCounts]:
        """The counts of each repeat. At the quick scale it makes a `share` of the usual draws."""
        samples = lab.choose(
            quick=round(share * 200_000), full=33_333_334, tiny=round(share * 2000)
        )
        lab.note(
            f"Each prior has {REPEATS} repeats of {samples:,} draws, from networks of width "
            f"{WIDTH} whose biases have deviation c σ_w / fan_out; c is 0.2 at σ_w=1, else 0.1.",
        )
        return (self.sample(x, samples, seed, lab.executor) for seed in self.seeds(lab))

    def seeds(self, lab: Lab) -> list[int]:
        rng = lab.rng(round(100 * self.sigma_w), self.depth, *self.activation.encode())
        return rng.integers(2**62, size=REPEATS).tolist()

    def sample(
        self, x: np.ndarray, samples: int, seed: int, executor: Any = None
    ) -> FunctionCounts:
        bias = self.sigma_w * (0.2 if self.sigma_w == 1 else 0.1)
        init = Gaussian(self.sigma_w, [bias / WIDTH] * self.depth + [bias])
        model = f"mlp:depth={self.depth},width={WIDTH},activation={self.activation}"
        return sample_prior(model, x, samples, init=init, seed=seed, executor=executor)


@dataclass(frozen=True)
class Prior:
    """What the figures need of a prior, so that its counts can be freed. Sequences are by repeat.

    `cloud` is K and P(f) for the functions that repeat, and `alphas` is NaN where none was fitted.
    """

    net: Net
    laws: Sequence[Distribution]
    alphas: Sequence[float]
    distinct: Sequence[int]
    draws: int
    law: Distribution
    ranks: tuple[np.ndarray, np.ndarray]
    cloud: tuple[np.ndarray, np.ndarray]

    @classmethod
    def of(cls, lab: Lab, net: Net, n: int = N, share: float = 1.0) -> "Prior":
        repeats = list(net.draws(lab, hypercube(n), share))
        pooled = reduce(add, repeats)
        tables, drawn = commonest(pooled, MIN_COUNT)
        complexity = np.asarray(lz(tables)) if len(tables) else np.empty(0)
        return cls(
            net,
            [distribution(counts) for counts in repeats],
            [float(zipf.fit(counts).alpha or np.nan) for counts in repeats],
            [counts.distinct for counts in repeats],
            repeats[0].total,
            distribution(pooled),
            zipf.rank_probabilities(pooled),
            (complexity, drawn / pooled.total),
        )

    @property
    def color(self) -> int:
        return UNIFORM_COLOR if self.net.activation == "relu" else COLORS[self.net.sigma_w]

    @property
    def means(self) -> np.ndarray:
        return np.array([law.mean.value for law in self.laws])

    def rank_line(self, style: str = "-", *, legend: bool = True) -> Line:
        return Line(*self.ranks, self.net.label if legend else None, self.color, style)

    def cloud_line(self, *, legend: bool = False) -> Line:
        return scatter(*self.cloud, self.net.label if legend else None, self.color)

    def law_line(self, *, legend: bool = True) -> Line:
        label = self.net.label if legend else None
        return Line(self.law.complexity, self.law.probability, label, self.color, ".-")

    def tail_line(self, levels: np.ndarray) -> Line:
        levels = levels[levels <= self.law.mean.value]
        return Line(levels, extrapolate(self.law, levels), None, self.color, "-.")


def uniform(lab: Lab, n: int = N, repeat: int = 0) -> ClassSizes:
    limit, particles = lab.choose(quick=(2**16, 400), full=(2**32, 10_000), tiny=(2**16, 10))
    sizes = class_sizes(2**n, limit=limit, particles=particles, seed=lab.seed_for(repeat))
    lab.note(f"At n={n}, the number of functions of each complexity is {sizes.method}.")
    return sizes


def uniform_line(sizes: ClassSizes, *, legend: bool = True) -> Line:
    label, known = "Uniform" if legend else None, sizes.stderr < 0.75 * sizes.size
    shares = sizes.size[known] / sizes.size.sum()
    return Line(sizes.complexity[known], shares, label, UNIFORM_COLOR, ".-")


def zipf_line(last_rank: float) -> Line:
    ranks = np.array([1, last_rank])
    return Line(ranks, zipf_law(INPUTS, ranks), "Zipf's law", 0, ":")


def mean_probability(law: Distribution, sizes: ClassSizes, levels: np.ndarray) -> np.ndarray:
    """P(K) over the number of functions of complexity K."""
    return extrapolate(law, levels) / sizes.size[np.searchsorted(sizes.complexity, levels)]


def is_flat(ordered: Prior) -> Claim:
    levels = np.arange(24.5, 106, 3.5)
    return judge(
        "At σ_w=1, P(K) is nearly flat.",
        "largest over smallest P(K), from K=24.5 to 105",
        [np.exp(np.ptp(np.log(extrapolate(law, levels)))) for law in ordered.laws],
        below=10,
    )


def is_complex(chaotic: Prior) -> Claim:
    return judge(
        "At σ_w=8, P(K) is dominated by complex functions.",
        f"share of draws with K above {INPUTS}",
        [law.probability[law.complexity > INPUTS].sum() for law in chaotic.laws],
        above=0.9,
    )


def grows_more_complex(statement: str, *series: Sequence[Prior]) -> Claim:
    steps = [np.diff([prior.means for prior in priors], axis=0) for priors in series]
    return judge(statement, "rise in mean K at each step", np.concatenate(steps), above=0)


def follows_zipf(statement: str, prior: Prior) -> Claim:
    return judge(statement, "Zipf exponent", prior.alphas, above=0.8, below=1.2)
