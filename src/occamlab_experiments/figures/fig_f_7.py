"""Fig. F.7: a perceptron is flatter than Zipf's law on Boolean inputs, but not on all inputs."""

import math

import numpy as np

from occamlab.data import hypercube
from occamlab.kernels import nngp
from occamlab.models import Gaussian
from occamlab_experiments.data import sources
from occamlab_experiments.harness import (
    Claim,
    Lab,
    Line,
    Outcome,
    Panel,
    in_rows,
    judge_counted,
    judge_exact,
    other_seed,
)
from occamlab_experiments.setups.zipf import architectures
from occamlab_experiments.setups.zipf.architectures import (
    Architecture,
    Curves,
    exponents,
    rank_panel,
    zipf_claims,
)
from occamlab_experiments.setups.zipf.ranks import correlations, process_counts

FCN_BITS, COMPARED = (5, 7), 7
PUBLISHED = {7: 0.83, 8: 0.84}
DIMENSIONS = (2, 16)
_PROCESS_BIAS = 0.01
_CLOSE = 0.05


def run(lab: Lab) -> Outcome:
    fashion, m = sources.mnist_or_digits(lab, "fashion-mnist"), max(architectures.input_counts(lab))
    bits = lab.choose(quick=(4, 5, 6, 7, 8), tiny=(5, 7, 8))
    cubes = {n: _perceptron(f"Perceptron, n = {n}", hypercube(n)) for n in bits}
    fcns = {n: Architecture(f"FCN, n = {n}", "mlp", hypercube(n)) for n in FCN_BITS}
    on_images = _perceptron(f"Perceptron on {fashion.name}", fashion.x.reshape(len(fashion), -1))
    # Every repeat has the whole cube, so there the repeats differ only in their draws.
    linear, deep = (
        {f"n = {n}": prior.curves(lab, 2**n) for n, prior in priors.items()}
        for priors in (cubes, fcns)
    )
    process = {f"n = {n}": _process(lab, n) for n in FCN_BITS}
    pictured = on_images.by_size(lab)
    clouds = {
        f"d = {d}": _perceptron(f"Perceptron, d = {d}", sources.gaussian(lab, d)).curves(lab, m)
        for d in DIMENSIONS
    }
    kernels = {
        "Perceptron, Boolean": _correlations(cubes[COMPARED], cubes[COMPARED].pool),
        "FCN, Boolean": _correlations(fcns[COMPARED], fcns[COMPARED].pool),
        on_images.name: _correlations(
            on_images, architectures.chosen_inputs(lab, on_images.pool, m)[0]
        ),
    }
    key, low = f"n = {COMPARED}", [(values < 0.5).mean() for values in kernels.values()]
    claims = [
        *(claim for n in PUBLISHED for claim in _boolean_claims(n, exponents(linear[f"n = {n}"]))),
        *zipf_claims("FCN on Boolean inputs", deep),
        judge_counted(
            f"At {key} the perceptron is flatter than the FCN.",
            "its exponent less the FCN's",
            exponents(linear[key]) - exponents(deep[key]),
            below=0,
        ),
        judge_exact(
            "Many of the perceptron's correlations are below 1/2, unlike the FCN's.",
            "the share of its correlations that are, less the FCN's",
            low[0] - low[1],
            above=0.25,
        ),
        judge_counted(
            "A Gaussian process with a linear kernel has almost the perceptron's prior.",
            "its exponent less the perceptron's",
            np.array([exponents(process[size]) - exponents(linear[size]) for size in process]),
            within=_CLOSE,
        ),
        *zipf_claims(on_images.name, pictured),
        *zipf_claims("Perceptron on Gaussian inputs", clouds),
    ]
    panels = [
        rank_panel("Perceptron on Boolean inputs", linear),
        rank_panel("FCN on Boolean inputs", deep),
        _histograms(kernels),
        rank_panel("Linear kernel on Boolean inputs", process),
        rank_panel(on_images.name, pictured),
        rank_panel(f"Perceptron on {m} Gaussian inputs", clouds),
    ]
    return Outcome(claims, in_rows(panels, 2))


def _perceptron(name: str, pool: np.ndarray) -> Architecture:
    """Weights of variance 1, and a bias of variance 1 / d."""
    root = math.sqrt(pool.shape[1])
    return Architecture(name, "perceptron", pool, init=Gaussian(root, 1 / root))


def _process(lab: Lab, n: int) -> Curves:
    x = hypercube(n).astype(float)
    kernel, samples = x @ x.T + _PROCESS_BIAS**2, architectures.sample_count(lab, len(x))
    seeds = (other_seed(lab.seed, repeat) for repeat in range(lab.repeats()))
    made = (process_counts(lab, kernel, samples, seed) for seed in seeds)
    return [architectures.record(lab, f"Linear kernel, n = {n}", counts) for counts in made]


def _correlations(prior: Architecture, x: np.ndarray) -> np.ndarray:
    return correlations(nngp(prior.model, x, init=prior.init).matrix)


def _boolean_claims(n: int, alphas: np.ndarray) -> list[Claim]:
    flatter = f"On Boolean inputs, at n = {n}, a perceptron is flatter than Zipf's law."
    return [
        judge_counted(flatter, "exponent", alphas, below=0.9),
        judge_counted(
            f"Its exponent is {PUBLISHED[n]}.",
            "exponent less that",
            alphas - PUBLISHED[n],
            within=_CLOSE,
        ),
    ]


def _histograms(kernels: dict[str, np.ndarray]) -> Panel:
    edges = np.linspace(0, 1, 21)
    lines = [
        Line(
            edges.repeat(2)[1:-1],
            (np.histogram(values.clip(0, 1), edges)[0] / len(values)).repeat(2),
            name,
            color,
        )
        for color, (name, values) in enumerate(kernels.items())
    ]
    return Panel("The kernels", "Correlation of two inputs", "Share of pairs", lines)
