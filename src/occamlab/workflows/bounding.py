"""The PAC-Bayes bound on a problem's test error, with all its classes."""

from dataclasses import dataclass

from occamlab._core.estimate import Estimate
from occamlab.bounds import pac_bayes
from occamlab.kernels.network_kernel import ModelEvidence, NetworkKernel
from occamlab.report.section import Summary
from occamlab.workflows.problem import Problem, kept
from occamlab.workflows.summaries import measured

DELTA = 0.01
# A sampled kernel's cost grows as the rows squared, so the rows halve past each cost of one input.
_COSTS = (0, 5e5, 2e7)
_FEWEST_ROWS = 125


@dataclass(frozen=True)
class Bound:
    """`error` is the bound from m rows, and `majority` the error of always giving one answer."""

    m: int
    evidence: ModelEvidence
    error: Estimate
    majority: Estimate

    @property
    def informative(self) -> bool:
        return self.error.value < self.majority.value

    @property
    def settled(self) -> bool:
        return bool(self.evidence.converged and self.evidence.stable)

    @property
    def summary(self) -> Summary:
        error = measured("error", self.error)
        return {**evidence_summary(self.evidence), **error, "informative": self.informative}


def evidence_summary(evidence: ModelEvidence) -> Summary:
    return {
        **measured("log_evidence", evidence.log_evidence),
        "kernel": evidence.kernel_method,
        "method": evidence.log_evidence.method,
        "converged": bool(evidence.converged),
        "stable": bool(evidence.stable),
        "noise": float(evidence.noise),
        "conflicts": int(evidence.conflicts),
        "warning": evidence.log_evidence.warning,
        "history": [{"features": n, "log_evidence": value} for n, value in evidence.history],
    }


def evidence_facts(evidence: ModelEvidence, m: int) -> list[tuple[str, str | None]]:
    """The rows of a table."""
    growth = "; ".join(f"{value:.1f} at {size:,} features" for size, value in evidence.history)
    return [
        ("Training rows, m", f"{m:,}, fixed beforehand"),
        ("Evidence, ln P", str(evidence.log_evidence)),
        ("Kernel", evidence.kernel_method),
        ("Method", evidence.log_evidence.method),
        ("ln P as the kernel grew", growth or None),
        ("Warning", evidence.log_evidence.warning),
    ]


def bound_on(
    problem: Problem, m: int, delta: float = DELTA, kernel: NetworkKernel | None = None
) -> Bound:
    """From the first m training rows, and by default the problem's kernel."""
    (train, test), task = problem.split, problem.task
    evidence = (kernel or problem.kernel).evidence(train.x[:m], train.y[:m], task.outputs)
    error = bound_from(evidence.log_evidence, m, delta)
    return Bound(m, evidence, error, task.baseline(train.y, test.y))


def bound_from(log_evidence: Estimate, m: int, delta: float = DELTA) -> Estimate:
    error = pac_bayes(log_evidence.value, m, delta=delta)
    # The slope of 1 - exp(-(c - ln P) / (m - 1)) in ln P.
    stderr = log_evidence.stderr and log_evidence.stderr * (1 - error) / (m - 1)
    return Estimate(error, stderr, "PAC-Bayes", log_evidence.warning)


@kept
def audit_bound(problem: Problem) -> Bound:
    return bound_on(problem, bound_rows(problem))


def bound_rows(problem: Problem) -> int:
    """Set by the model's size, before any label is seen."""
    train, most = problem.split.train, problem.effort.bound_rows
    if train.kind == "features":
        # With more rows than features a head cannot give every labelling, and ln P falls steeply.
        most = min(most, max(2 * _FEWEST_ROWS, train.input_shape[0]))
    elif not problem.kernel.cheap:
        halvings = sum(problem.network.cost > cost for cost in _COSTS)
        most = max(most >> halvings, min(most, _FEWEST_ROWS))
    return min(len(train), most)
