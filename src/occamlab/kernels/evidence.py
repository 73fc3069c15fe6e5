"""The evidence for labels under a model, from a kernel that is grown until it is good enough."""

from dataclasses import dataclass, replace

import numpy as np

from occamlab._core.estimate import Estimate
from occamlab.bounds import pac_bayes
from occamlab.counts.replicates import jackknife_stderr
from occamlab.counts.running.pool import AnyExecutor
from occamlab.gp.evidence import Evidence, evidence
from occamlab.kernels.kernel import Kernel
from occamlab.kernels.monte_carlo import GROUPS, KernelSampler

# How far the bound may move, both in the last doubling and over two standard errors.
BOUND_TOLERANCE = 0.005


@dataclass(frozen=True)
class ModelEvidence:
    """ln P(labels = y) for one output of a model, and how far to trust it.

    Attributes:
        log_evidence: With the Monte Carlo error, if any; that leaves out EP's own error.
        kernel_method: How the kernel was obtained.
        features: The size of a Monte Carlo kernel, or None for a closed form.
        stable: False if the budget ran out while the evidence was still moving.
        converged: Whether EP converged on the final kernel.
        noise: The variance of the noise on the output as a share of its own, or 0.
        conflicts: The fewest labels to change so that equal inputs have equal labels.
        history: (features, ln P) at each size of a Monte Carlo kernel.
    """

    log_evidence: Estimate
    kernel_method: str
    features: int | None
    stable: bool
    converged: bool
    noise: float
    conflicts: int
    history: tuple[tuple[int, float], ...]


def exact_evidence(kernel: Kernel, labels: np.ndarray) -> ModelEvidence:
    fit = evidence(kernel, labels)
    diagnostics = fit.converged, fit.noise, fit.conflicts
    return ModelEvidence(fit.estimate, kernel.method, None, True, *diagnostics, ())


def grown_evidence(
    sampler: KernelSampler, labels: np.ndarray, executor: AnyExecutor | None, caveat: str | None
) -> ModelEvidence:
    """Double the sampler's kernel until the evidence is stable or its budget is spent."""
    sums = np.zeros((GROUPS, *sampler.shape))  # the evidence ignores scale, so sums will do
    history: list[tuple[int, float]] = []
    # A tight budget starts lower, so that there are always two sizes to compare.
    done, target = 0, min(sampler.wanted, sampler.allowed // 2)
    while True:
        for number, block in enumerate(sampler.blocks(done, target, executor), done):
            sums[number % GROUPS] += block
        fit = evidence(sums.sum(axis=0), labels)
        history.append((sampler.features(target), fit.value))
        done, target = target, 2 * target
        if len(history) == 1:
            continue
        change = fit.value - history[-2][1]
        settled = done >= sampler.wanted and _is_negligible(change, fit, len(labels))
        spent = target > sampler.allowed
        if settled or spent:
            stderr = _jackknife(sums, labels)
            stable = settled and _is_negligible(2 * stderr, fit, len(labels))
            if stable or spent:
                break
    features = sampler.features(done)
    moving = (
        f"The kernel's work budget ran out at {features:,} features, before the evidence was "
        f"stable: the last doubling moved ln P by {change:+.1f}, and its error is {stderr:.1f}."
    )
    warnings = filter(None, [fit.estimate.warning, None if stable else moving, caveat])
    estimate = replace(fit.estimate, stderr=stderr, warning=" ".join(warnings) or None)
    diagnostics = stable, fit.converged, fit.noise, fit.conflicts, tuple(history)
    return ModelEvidence(estimate, sampler.method(done), features, *diagnostics)


def _is_negligible(nats: float, fit: Evidence, m: int) -> bool:
    m = max(m, 2)
    return pac_bayes(fit.value - abs(nats), m) - pac_bayes(fit.value, m) <= BOUND_TOLERANCE


def _jackknife(sums: np.ndarray, labels: np.ndarray) -> float:
    total = sums.sum(axis=0)
    values = [evidence(total - group, labels).value for group in sums]
    return float(jackknife_stderr(np.array(values)))
