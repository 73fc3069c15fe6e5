"""What a learner returns."""

from dataclasses import dataclass, field

import numpy as np

from occamlab._core.arguments import whole_number
from occamlab.dfcn.moves import Records, recorded_tables
from occamlab.dfcn.network import DFCN
from occamlab.dfcn.split_table import Lesson


@dataclass(frozen=True, eq=False)
class Trace:
    """A walk after each of `steps`, from 0 to the last. `norm` counts the non-zero weights."""

    steps: np.ndarray
    train_accuracy: np.ndarray
    test_accuracy: np.ndarray
    norm: np.ndarray
    _records: Records = field(repr=False)

    def network(self, index: int) -> DFCN:
        """The network after `steps[index]` steps."""
        index = whole_number("index", index, -len(self.steps), len(self.steps) - 1)
        theta, beta = self._records.theta[index], int(self._records.beta[index])
        w1, connected = theta[:, :-1], theta[:, -1]
        if (connected & ~w1.any(axis=1)).any():
            # In a walk a connected row of zeros always fires; in a DFCN it never does.
            return DFCN(w1, np.zeros_like(connected), beta=-beta)
        return DFCN(w1, beta * connected, beta=beta)


@dataclass(frozen=True, eq=False)
class Fit:
    """A trained network. An accuracy over no inputs is NaN, and the oracle has no trace."""

    network: DFCN
    train_accuracy: float
    test_accuracy: float
    method: str
    trace: Trace | None = field(default=None, repr=False)


def fit_of_walk(lesson: Lesson, records: Records, method: str) -> Fit:
    train, test = lesson.accuracies(recorded_tables(records))
    norm = np.array([np.count_nonzero(theta) for theta in records.theta])
    trace = Trace(records.steps, train, test, norm, records)
    return Fit(trace.network(-1), float(train[-1]), float(test[-1]), method, trace)
