"""What the experiments on the discrete network's prior share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from occamlab import complexity, dfcn
from occamlab_experiments.harness import Lab, Line
from occamlab_experiments.setups.complexity import commonest

REPEATS = 3
MIN_COUNT, MOST_FUNCTIONS = 5, 65_536
ZIPF_RANKS = np.geomspace(1, 1000, 31).round().astype(int)
MEASURES = {"K_DNF": "literals", "K_θ": "weights", "K_C": "clauses", "K_LZ": None}


@dataclass(frozen=True)
class Ranked:
    """The commonest functions in order. Any other has a probability of about `floor` at most."""

    tables: np.ndarray
    probability: np.ndarray
    floor: float

    def costs(self, name: str) -> np.ndarray:
        if (measure := MEASURES[name]) is None:
            return np.asarray(complexity.lz(self.tables))
        return complexity.dnf_costs(self.tables, measure=measure).cost

    def constants(self) -> float:
        """The mean probability of the two constant functions."""
        return float(self.probability[np.ptp(self.tables, axis=1) == 0].sum() / 2)

    def zipf_gap(self) -> float:
        """The root mean square of log10(P / Zipf's law), over ranks 1 to 1,000 on a log scale."""
        padded = np.append(self.probability, np.full(ZIPF_RANKS[-1], self.floor))
        ratios = padded[ZIPF_RANKS - 1] / zipf_law(self.tables.shape[1], ZIPF_RANKS)
        return math.sqrt(np.mean(np.log10(ratios) ** 2))

    def rank_lines(self, *, legend: bool) -> list[Line]:
        ranks = np.unique(np.geomspace(1, len(self.probability), 300).round().astype(int))
        law = zipf_law(self.tables.shape[1], ranks)
        return [
            Line(ranks, self.probability[ranks - 1]),
            Line(ranks, law, "Zipf's law" if legend else None, 1, ":"),
        ]


def exact_ranked(n: int, width: int) -> Ranked:
    probability = np.array(list(dfcn.exact_prior(n, width).values()), float)
    order = np.argsort(-probability, kind="stable")[: np.count_nonzero(probability)]
    tables = order[:, None] >> np.arange(2**n)[::-1] & 1
    return Ranked(tables.astype(np.uint8), probability[order], 0.0)


def repeated_priors(lab: Lab, n: int, width: int) -> list[Ranked]:
    """The prior for each repeat: sampled, or for n <= 4 exact and the same each time."""
    return [exact_ranked(n, width)] * REPEATS if n <= 4 else list(_sampled(lab, n, width))


def _sampled(lab: Lab, n: int, width: int) -> Iterator[Ranked]:
    draws = lab.choose(quick=10**6, full=10**8, tiny=10**5)
    lab.note(
        f"The prior is exact for n <= 4. Above, each of {REPEATS} repeats has {draws:,} draws and "
        f"keeps up to {MOST_FUNCTIONS:,} functions drawn {MIN_COUNT} times or more."
    )
    for seed in np.random.default_rng([lab.seed, n, width]).integers(2**63, size=REPEATS):
        counts = dfcn.sample_prior(n, width, draws, seed=seed, executor=lab.executor)
        tables, drawn = commonest(counts, MIN_COUNT, MOST_FUNCTIONS)
        yield Ranked(tables, drawn / draws, MIN_COUNT / draws)


def zipf_law(inputs: int, ranks: np.ndarray) -> np.ndarray:
    return 1 / (inputs * math.log(2) * ranks)


def extremes(costs: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The costs that occur, with the least and the greatest value at each."""
    levels = np.unique(costs)
    groups = [values[costs == level] for level in levels]
    return levels, np.array([g.min() for g in groups]), np.array([g.max() for g in groups])
