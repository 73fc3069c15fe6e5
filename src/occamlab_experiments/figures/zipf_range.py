"""Zipf's law across the whole range of ranks, for ordered and chaotic networks."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from occamlab import gp, zipf
from occamlab.gp import RankCurve, rank_curve
from occamlab.kernels import nngp
from occamlab.models import Gaussian
from occamlab_experiments.harness import Claim, Lab, Line, Outcome, Panel, judge, other_seed
from occamlab_experiments.setups.bounds import HE
from occamlab_experiments.setups.kernels import digit_samples
from occamlab_experiments.setups.zipf.ranks import DECADE, slope

_TANH = "mlp:depth=10,activation=tanh"
NETWORKS = {
    "ReLU": ("mlp:depth=3", HE),
    "tanh, σ_w = 1": (_TANH, Gaussian(1.0, 0.1)),
    "tanh, σ_w = 2": (_TANH, Gaussian(2.0, 0.1)),
    "tanh, σ_w = 4": (_TANH, Gaussian(4.0, 0.1)),
}
ORDERED, CHAOTIC = slice(0, 2), 3
REPEATS = 3
TRUSTED_DRAWS = 10  # the fewest effective draws behind a rank that is used


class CurveShape(NamedTuple):
    """Of a rank curve. The first two use only the points that rest on enough draws."""

    exponent: float
    miss: float  # RMS of ln P about the parameter-free line, 1 / (rank m ln 2)
    span: float  # of ln rank over the middle 90% of the draws, as a share of m ln 2
    chord: float  # the exponent from the two constant functions to the median draw


def run(lab: Lab) -> Outcome:
    m, draws = lab.choose(quick=(128, 1000), full=(512, 20_000), tiny=(24, 200))
    inputs = [x for x, _ in digit_samples(lab, m, REPEATS)]
    lab.note(
        "Infinitely wide: 3 ReLU layers at σ_w = √2, and 10 tanh layers, all with σ_b = "
        f"0.1. Each curve has {draws:,} draws."
    )
    shapes = np.empty((len(CurveShape._fields), len(NETWORKS), REPEATS))
    curves, products = [], []
    for case, (name, (model, init)) in enumerate(NETWORKS.items()):
        for repeat, x in enumerate(inputs):
            kernel = nngp(model, x, init=init).matrix
            curve = rank_curve(kernel, samples=draws, seed=other_seed(lab.seed, repeat))
            constant = gp.log_evidence(kernel, np.ones(m, int)).value
            shapes[:, case, repeat] = shape(curve, constant)
            if curve.warning:
                lab.note(f"{model}, {init}: {curve.warning}")
            if repeat == 0:
                rank, height = curve.log_rank / DECADE, curve.log_probability / DECADE
                band = curve.log_rank_low / DECADE + height, curve.log_rank_high / DECADE + height
                curves.append(Line(rank, height, name, case))
                curves.append(Line([math.log10(2)], [constant / DECADE], None, case, "o"))
                products.append(Line(rank, rank + height, None, case, band=band))
    ends, level = np.array([0, m * math.log10(2)]), zipf.PowerLaw(1, m).log_amplitude / DECADE
    curves.append(Line(ends, level - ends, "1 / (rank m ln 2)", 4, "--"))
    products.append(Line(ends, [level, level], None, 4, "--"))
    row = [
        Panel(f"m = {m}; dots: the constant functions", "log10 rank", "log10 P(f)", curves),
        Panel("With 95% bands", "log10 rank", "log10 (rank times P)", products, y_limits=(-4, 0)),
    ]
    return Outcome(_claims(*shapes), [row])


def shape(curve: RankCurve, constant: float) -> CurveShape:
    trusted = curve.effective_draws >= TRUSTED_DRAWS
    rank, height = curve.log_rank[trusted], curve.log_probability[trusted]
    exponent = miss = math.nan
    if len(np.unique(rank)) > 2:
        exponent = slope(rank, height)
        miss = math.sqrt(np.mean((height - zipf.PowerLaw(1, curve.m).log_probability(rank)) ** 2))
    first, middle, last = np.quantile(curve.log_rank, [0.05, 0.5, 0.95])
    fall, run = constant - np.median(curve.log_probability), middle - math.log(2)
    span = (last - first) / (curve.m * math.log(2))
    return CurveShape(exponent, miss, span, fall / run if run > 0 else math.nan)


def _claims(
    exponent: np.ndarray, miss: np.ndarray, span: np.ndarray, chord: np.ndarray
) -> list[Claim]:
    claim = partial(judge, missing="too few ranks rest on enough draws")
    one: dict[str, Any] = {"above": 0.9, "below": 1.1}
    share = "share of the range of ln rank that the middle 90% of the draws span"
    fall = "exponent from the constant functions to the median draw"
    return [
        claim(
            "Ordered networks have alpha = 1 where their mass is.",
            "alpha",
            exponent[ORDERED],
            **one,
        ),
        claim("That is over half of the range.", share, span[ORDERED], above=0.5),
        claim("They follow the parameter-free line.", "RMS miss in nats", miss[ORDERED], below=2),
        claim("The same exponent joins that range to rank 2.", fall, chord[ORDERED], **one),
        claim("A chaotic network has its mass in a narrow range.", share, span[CHAOTIC], below=0.2),
        claim(
            "Over the whole range it is flatter than Zipf's law.", fall, chord[CHAOTIC], below=0.8
        ),
        claim("The slope where its mass is shows that too.", "alpha", exponent[CHAOTIC], below=0.8),
    ]
