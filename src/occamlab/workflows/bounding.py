"""The audit's PAC-Bayes bound for the two-class task."""

from dataclasses import dataclass

from occamlab._core.estimate import Estimate
from occamlab.bounds import pac_bayes
from occamlab.kernels.closed_form import has_closed_form
from occamlab.kernels.evidence import ModelEvidence, model_evidence
from occamlab.workflows.rates import majority_error
from occamlab.workflows.task import Task

DELTA = 0.01
_CLOSED_FORM_ROWS = 2000
# (most multiply-adds for one input, rows): a Monte Carlo kernel's cost grows as the rows squared.
_MONTE_CARLO_ROWS = ((5e5, 1000), (2e7, 500))
_FEWEST_ROWS = 250


@dataclass(frozen=True)
class BoundResult:
    m: int
    evidence: ModelEvidence
    error: Estimate
    majority: Estimate

    @property
    def informative(self) -> bool:
        return self.error.value < self.majority.value


def bound_error(task: Task, seed: int, m: int | None = None, delta: float = DELTA) -> BoundResult:
    train, test = task.split
    m = m or bound_rows(task)
    x, y = task.shaped(train.x[:m]), task.binary(train.y[:m])
    evidence = model_evidence(task.network, x, y, seed=seed)
    majority = majority_error(task.binary(train.y), task.binary(test.y))
    return BoundResult(m, evidence, error_bound(evidence.log_evidence, m, delta), majority)


def error_bound(log_evidence: Estimate, m: int, delta: float = DELTA) -> Estimate:
    error = pac_bayes(log_evidence.value, m, delta=delta)
    # The slope of 1 - exp(-(c - ln P) / (m - 1)) in ln P.
    stderr = log_evidence.stderr and log_evidence.stderr * (1 - error) / (m - 1)
    return Estimate(error, stderr, "PAC-Bayes", log_evidence.warning)


def bound_rows(task: Task) -> int:
    return min(len(task.split.train), _row_limit(task))


def _row_limit(task: Task) -> int:
    """Set by the model's size, before any label is seen."""
    network = task.network
    if task.split.train.kind == "features":
        # With more rows than features a head cannot give every labelling, and ln P falls steeply.
        return min(_CLOSED_FORM_ROWS, max(_FEWEST_ROWS, task.input_shape[0]))
    if network.mlp is not None and has_closed_form(network.mlp):
        return _CLOSED_FORM_ROWS
    return next((rows for cost, rows in _MONTE_CARLO_ROWS if network.cost <= cost), _FEWEST_ROWS)
