"""The evidence for labels under a model, from a kernel that is grown until it is good enough."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from occamlab._core.arguments import real_number, seed_number
from occamlab._core.errors import InputError
from occamlab._core.estimate import Estimate
from occamlab.bounds import pac_bayes
from occamlab.counts.replicates import jackknife_stderr
from occamlab.gp.evidence import Evidence, evidence
from occamlab.gp.problem import binary_labels
from occamlab.kernels.closed_form import closed_form_kernel, has_closed_form
from occamlab.kernels.covariance import explained, kernel_inputs
from occamlab.kernels.monte_carlo import GROUPS, MAX_WORK, KernelSampler
from occamlab.kernels.signals import NoRuleError
from occamlab.models.reading.inspection import ONE_SIDED
from occamlab.models.reading.network import Network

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


def model_evidence(
    network: Network, x: Any, y: Any, *, seed: int, max_work: float = MAX_WORK
) -> ModelEvidence:
    """Use the closed form, or double a Monte Carlo kernel within `max_work` multiply-adds.

    Except for an MLP, the closed form is used only if its estimated cost is under half of that.
    """
    x = kernel_inputs("x", x)
    labels = binary_labels(y, len(x))
    seed, max_work = seed_number(seed), real_number("max_work", max_work, 0)
    if network.runner.one_sided:
        raise InputError(f"The bound needs an output with mean 0. {ONE_SIDED}")
    try:
        affordable = np.inf if has_closed_form(network.mlp) else max_work / 2
        kernel = closed_form_kernel(network, x, max_work=affordable)
    except NoRuleError as error:
        reason = str(error)
    else:
        fit = evidence(kernel, labels)
        return ModelEvidence(
            fit.estimate, kernel.method, None, True, fit.converged, fit.noise, fit.conflicts, ()
        )
    found = _grow(KernelSampler(network, x, seed=seed, max_work=max_work), labels)
    found = replace(found, kernel_method=explained(found.kernel_method, reason))
    head = network.head
    if head is not None and not (head.weight.centered and head.bias.centered):
        warning = "The last layer starts at a constant other than 0, but is treated as zero-mean."
        return replace(found, log_evidence=_warned(found.log_evidence, warning))
    return found


def _grow(sampler: KernelSampler, labels: np.ndarray) -> ModelEvidence:
    plan = sampler.plan
    sums = np.zeros((GROUPS, *sampler.shape))  # the evidence ignores scale, so sums will do
    history: list[tuple[int, float]] = []
    # A tight budget starts lower, so that there are always two sizes to compare.
    done, target = 0, min(plan.wanted, plan.allowed // 2)
    while True:
        for number, block in enumerate(sampler.blocks(done, target), done):
            sums[number % GROUPS] += block
        fit = evidence(sums.sum(axis=0), labels)
        history.append((sampler.features(target), fit.value))
        done, target = target, 2 * target
        if len(history) == 1:
            continue
        change = fit.value - history[-2][1]
        settled = done >= plan.wanted and _is_negligible(change, fit, len(labels))
        spent = target > plan.allowed
        if settled or spent:
            stderr = _jackknife(sums, labels)
            stable = settled and _is_negligible(2 * stderr, fit, len(labels))
            if stable or spent:
                break
    features, estimate = sampler.features(done), replace(fit.estimate, stderr=stderr)
    if not stable:
        warning = (
            f"The kernel's work budget ran out at {features:,} features, before the evidence was "
            f"stable: the last doubling moved ln P by {change:+.1f}, and its error is {stderr:.1f}."
        )
        estimate = _warned(estimate, warning)
    diagnostics = stable, fit.converged, fit.noise, fit.conflicts, tuple(history)
    return ModelEvidence(estimate, sampler.method(done), features, *diagnostics)


def _is_negligible(nats: float, fit: Evidence, m: int) -> bool:
    m = max(m, 2)
    return pac_bayes(fit.value - abs(nats), m) - pac_bayes(fit.value, m) <= BOUND_TOLERANCE


def _jackknife(sums: np.ndarray, labels: np.ndarray) -> float:
    total = sums.sum(axis=0)
    values = [evidence(total - group, labels).value for group in sums]
    return float(jackknife_stderr(np.array(values)))


def _warned(estimate: Estimate, warning: str) -> Estimate:
    return replace(estimate, warning=" ".join(filter(None, [estimate.warning, warning])))
