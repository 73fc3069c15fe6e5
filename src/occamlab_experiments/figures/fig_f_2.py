"""Fig. F.2: the effective prior of an NNGP with a Gaussian likelihood."""

import math

import numpy as np
from scipy.special import ndtr

from occamlab import FunctionCounts, gp
from occamlab_experiments.harness import (
    Claim,
    Lab,
    Line,
    Outcome,
    Panel,
    averaged,
    judge,
    judge_counted,
    other_seed,
)
from occamlab_experiments.setups.kernels import digit_samples, one_layer_kernel
from occamlab_experiments.setups.zipf.ranks import counted_exponent, process_counts, rank_line

VARIANCES = (100.0, 10.0, 1.0, 0.1, 0.01)
SCHEMES = ("ζ² = σ²", "σ² = 1")
WEAK, STRONG = 0, 3
_NEGLIGIBLE_ERROR = 0.02
_TARGETS, _ROUNDS = 500, 20


def run(lab: Lab) -> Outcome:
    samples = lab.choose(quick=2**16, full=10**7, tiny=1000)
    inputs = digit_samples(lab, lab.choose(quick=20, full=100), lab.repeats())
    shape = 2, len(VARIANCES), lab.repeats()
    steepening, gain, errors = np.empty(shape), np.empty(shape), np.empty(shape)
    curves: tuple[list[Line], list[Line]] = [], []
    for repeat, (x, _) in enumerate(inputs):
        kernel, seed = one_layer_kernel(x), other_seed(lab.seed, repeat)
        prior = process_counts(lab, kernel, samples, other_seed(seed, 0))
        for scheme, step in np.ndindex(shape[:2]):
            noise, at = VARIANCES[step], (scheme, step, repeat)
            scale = 1.0 if scheme else noise
            errors[at] = error = matching_error(kernel, scale, noise, seed)
            kappa = math.inf if error < _NEGLIGIBLE_ERROR else max(0, math.log(1 / error - 1))
            counts = gp.effective_prior(
                kernel,
                samples,
                noise_variance=noise,
                prior_variance=scale,
                kappa=kappa,
                seed=seed,
                executor=lab.executor,
            )
            steepening[at] = counted_exponent(counts) - counted_exponent(prior)
            gain[at] = _top_share(counts) / _top_share(prior)
            if repeat == 0:
                curves[scheme].append(rank_line(counts, f"{noise:g}", step))
        for lines in curves if repeat == 0 else ():
            lines.append(rank_line(prior, "Prior", 5, "--"))
    claims = [
        claim
        for scheme, fixed in enumerate(SCHEMES)
        for claim in _claims(fixed, steepening[scheme], gain[scheme], errors[scheme])
    ]
    figure = [
        [
            Panel(f"{fixed}, by {name}", "Rank", "Effective prior", lines, "xy"),
            Panel("", name, "Training error", [averaged(VARIANCES, error)], "x"),
        ]
        for fixed, name, lines, error in zip(SCHEMES, ("σ²", "ζ²"), curves, errors, strict=True)
    ]
    return Outcome(claims, figure)


def _claims(
    fixed: str, steepening: np.ndarray, gain: np.ndarray, errors: np.ndarray
) -> list[Claim]:
    weak = f"With {fixed} and a weak likelihood, the effective prior has the prior's exponent."
    strong = "By a variance of 0.1 it is super-Zipfian."
    quantity = "its exponent less the prior's"
    return [
        judge_counted(weak, quantity, steepening[WEAK], within=0.1),
        judge_counted(strong, quantity, steepening[STRONG], above=0.1),
        judge(
            "There it is more concentrated than the prior.",
            "mass of its ten commonest functions over the prior's",
            gain[STRONG],
            above=1.2,
        ),
        judge(
            "The training error approaches 0 as the likelihood sharpens.",
            "training error at a variance of 0.01",
            errors[-1],
            below=0.05,
        ),
    ]


def matching_error(kernel: np.ndarray, scale: float, noise: float, seed: int) -> float:
    """The rate of label noise that equals the learner's training error under that noise.

    A Bayesian learner with the likelihood exp(-kappa errors) has this property at the rate
    1 / (1 + exp(kappa)), so it gives the kappa that stands in for a Gaussian likelihood.
    """
    fit = gp.posterior(kernel, np.eye(len(kernel)), noise_variance=noise, prior_variance=scale)
    clean = np.sign(gp.prior(kernel).sample(_TARGETS, seed=seed))
    chances, error = np.random.default_rng(seed).random(clean.shape), 0.5
    for _ in range(_ROUNDS):
        targets = np.where(chances < error, -clean, clean)
        error = float(ndtr(-targets * (targets @ fit.mean.T) / np.sqrt(fit.variance)).mean())
    return error


def _top_share(counts: FunctionCounts) -> float:
    return sum(count for _, count in counts.most_common(10)) / counts.total
