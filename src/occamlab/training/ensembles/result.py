"""What an ensemble of training runs learned."""

import math
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from occamlab._core.errors import InputError
from occamlab._core.estimate import Estimate
from occamlab.counts.function_counts import FunctionCounts
from occamlab.counts.space import Space
from occamlab.training.ensembles.recipe import DIVERGED, OUTCOMES, UNCONVERGED, UNFITTED

MAX_RESULT_BYTES = 10**11


@dataclass(frozen=True, eq=False, repr=False)
class Runs:
    """Every run in order, whether it is counted or not. Each array has a row for each run.

    Attributes:
        steps: The updates that it made.
        train_errors: Its share of wrong labels on its training set; NaN if it diverged.
        test_errors: The same on the rest of x; NaN too if there is no rest.
        train_indices: Its training set, as rows of x.
        outputs: Its real outputs (m, outputs), if `keep_outputs` was set.
    """

    space: Space
    words: np.ndarray
    codes: np.ndarray
    steps: np.ndarray
    train_errors: np.ndarray
    test_errors: np.ndarray
    train_indices: np.ndarray
    outputs: np.ndarray | None = None

    @staticmethod
    def joined(parts: Iterable["Runs"], count: int) -> "Runs":
        """`count` runs, filled in as the parts come, so that none is held twice."""
        whole, done = None, 0
        for part in parts:
            whole = whole or part._with_room_for(count)
            for name, rows in part._columns.items():
                getattr(whole, name)[done : done + len(part)] = rows
            done += len(part)
        assert whole is not None
        return whole

    @property
    def nbytes(self) -> int:
        return sum(rows.nbytes for rows in self._columns.values())

    @property
    def functions(self) -> np.ndarray:
        """Its labels for all of x when it ended. They mean nothing if it diverged."""
        return self.space.unpack(self.words)

    @property
    def outcomes(self) -> np.ndarray:
        """One of "finished", "unconverged", "unfitted" and "diverged"."""
        return np.array(OUTCOMES)[self.codes]

    @property
    def counted(self) -> np.ndarray:
        """Whether it is in the ensemble's counts."""
        return self.codes < UNFITTED

    @property
    def _columns(self) -> dict[str, Any]:
        return {name: rows for name, rows in vars(self).items() if isinstance(rows, np.ndarray)}

    def _with_room_for(self, count: int) -> "Runs":
        size, columns = count * self.nbytes // len(self), self._columns.items()
        with suppress(MemoryError):
            if size <= MAX_RESULT_BYTES:
                room: Any = {name: np.empty((count, *v.shape[1:]), v.dtype) for name, v in columns}
                return replace(self, **room)
        limit = f"the limit of {MAX_RESULT_BYTES / 1e9:.0f} GB"
        raise InputError(
            f"The results of {count:,} runs would take {size / 1e9:,.1f} GB, past "
            f"{limit if size > MAX_RESULT_BYTES else 'the memory of this computer'}. Ask for fewer "
            f"runs{'' if self.outputs is None else ', or leave out keep_outputs'}."
        )

    def __len__(self) -> int:
        return len(self.codes)

    def __repr__(self) -> str:
        return f"<Runs: {len(self):,}>"


@dataclass(frozen=True, eq=False, repr=False)
class Ensemble:
    """The result of `sample_trained`.

    `counts` and the arrays cover the runs that fitted, in run order, and `counts.total + unfitted`
    is the number of runs. `runs` has the same arrays for all of them.
    """

    counts: FunctionCounts
    runs: Runs

    @property
    def method(self) -> str:
        """The path that trained the networks."""
        return self.counts.method

    @property
    def unfitted(self) -> int:
        """The runs left out: those that ended with a training error, and those that diverged."""
        return int(np.count_nonzero(~self.runs.counted))

    @property
    def diverged(self) -> int:
        """Of the unfitted runs, those whose outputs became NaN or infinite."""
        return int(np.count_nonzero(self.runs.codes == DIVERGED))

    @property
    def unconverged(self) -> int:
        """With stop="converged", the counted runs that fitted but were still improving."""
        return int(np.count_nonzero(self.runs.codes == UNCONVERGED))

    @cached_property
    def test_errors(self) -> np.ndarray:
        """Each run's share of wrong labels outside its training set."""
        return self.runs.test_errors[self.runs.counted]

    @cached_property
    def steps(self) -> np.ndarray:
        """The updates that each run made."""
        return self.runs.steps[self.runs.counted]

    @cached_property
    def functions(self) -> np.ndarray:
        """Each run's labels for all of x."""
        return self.runs.space.unpack(self.runs.words[self.runs.counted])

    @cached_property
    def train_indices(self) -> np.ndarray:
        """Each run's training set, as rows of x."""
        return self.runs.train_indices[self.runs.counted]

    @cached_property
    def outputs(self) -> np.ndarray | None:
        """Each run's real outputs (m, outputs), if `keep_outputs` was set."""
        return None if self.runs.outputs is None else self.runs.outputs[self.runs.counted]

    @property
    def warning(self) -> str | None:
        """Which runs did not end as asked, or None if all did."""
        parts = [
            f"{count:,} of {len(self.runs):,} runs {what}"
            for count, what in (
                (self.diverged, "diverged and are left out"),
                (self.unfitted - self.diverged, "did not fit within max_steps and are left out"),
                (self.unconverged, "fitted, and are counted, but had not converged at max_steps"),
            )
            if count
        ]
        return "; ".join(parts) or None

    def mean_test_error(self) -> Estimate:
        errors = self.test_errors
        mean = float(errors.mean()) if len(errors) else math.nan
        stderr = float(errors.std(ddof=1)) / math.sqrt(len(errors)) if len(errors) > 1 else None
        return Estimate(mean, stderr, f"mean of {len(errors):,} training runs", self.warning)

    def __repr__(self) -> str:
        mean = self.mean_test_error()
        error = "" if math.isnan(mean.value) else f"test error {mean}; "
        return (
            f"<Ensemble: {len(self.runs):,} runs, {self.unfitted:,} unfitted ({self.diverged:,} "
            f"diverged); {error}{self.method}>"
        )


def with_warning(ensemble: Ensemble) -> Ensemble:
    """For a public function to call: the warning points at that function's caller."""
    if ensemble.warning:
        warnings.warn(f"{ensemble.warning}.", RuntimeWarning, stacklevel=3)
    return ensemble
