"""A trained ensemble and the network's two infinite-width limits, on the same test inputs."""

import math
import warnings
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from occamlab import gp, kernels
from occamlab._core.arguments import numeric_array, whole_number
from occamlab._core.errors import InputError
from occamlab._core.estimate import Estimate
from occamlab.counts.function_counts import FunctionCounts
from occamlab.counts.running.pool import AnyExecutor
from occamlab.models import Gaussian
from occamlab.training.ensembles import Ensemble, sample_trained

FEWEST_RUNS = 8


@dataclass(frozen=True, eq=False)
class Learned:
    """What one learner makes of the test inputs.

    Attributes:
        counts: Its labellings of them.
        wrong: For each, the chance of a wrong label.
        error: The mean of those chances.
        method: How the learner was computed.
        ensemble: For trained networks, the result of `sample_trained`.
    """

    counts: FunctionCounts
    wrong: np.ndarray
    error: Estimate
    method: str
    ensemble: Ensemble | None = None


@dataclass(frozen=True, eq=False)
class Posteriors:
    """Trained networks and their two infinite-width limits, on the same test inputs.

    Give each of the three a seed of its own, and their counts to `compare_counts`.

    Attributes:
        model: As in `sample_trained`, with one output.
        x, y: The inputs, and their labels of 0 or 1. The first m are for training.
        init, executor, device: As in `sample_trained`.
        seed: Fixes a Monte Carlo kernel's draws.

    >>> import occamlab as ol
    >>> x = ol.data.hypercube(4)[::-1]
    >>> learners = ol.Posteriors("mlp:depth=1", x, x[:, -1], 12, init=ol.Gaussian(1.0, 0.1))
    >>> learners.bayes(1000).counts.most_common(1)[0][0]
    '1010'
    """

    model: Any
    x: Any
    y: Any
    m: int
    _: KW_ONLY
    init: Gaussian | None = None
    seed: int = 0
    executor: AnyExecutor | None = None
    device: Any = "cpu"

    def __post_init__(self) -> None:
        y = numeric_array("y", self.y)
        if y.ndim != 1 or not np.isin(y, (0, 1)).all():
            raise InputError("y must hold a label of 0 or 1 for each input.")
        whole_number("m", self.m, 1, len(y) - 1)
        object.__setattr__(self, "y", y.astype(np.int64))

    @cached_property
    def nngp(self) -> kernels.Kernel:
        return kernels.nngp(self.model, self.x, seed=self.seed, **self._shared)

    @cached_property
    def ntk(self) -> kernels.Kernel:
        """In the module's own parameters, as its optimiser sees them."""
        options = {"parameterization": "standard", "seed": self.seed, **self._shared}
        return kernels.ntk(self.model, self.x, **options)

    def trained(self, runs: int, *, seed: int = 0, **options: Any) -> Learned:
        """The networks that fit the training inputs. `options` are those of `sample_trained`."""
        options |= {"train_indices": np.arange(self.m), "seed": seed, **self._shared}
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # `error` has it
            ensemble = sample_trained(self.model, self.x, self.y, runs, **options)
        if ensemble.counts.total < FEWEST_RUNS:
            cause = ensemble.warning or f"runs is {runs}"
            raise InputError(
                f"The comparison needs {FEWEST_RUNS} networks that fit the training rows, but "
                f"{cause}. Try another lr, a higher max_steps or a smaller m."
            )
        labels = ensemble.functions[:, self.m :]
        counts = FunctionCounts.from_labels(labels, classes=2)
        wrong = (labels != self.y[self.m :]).mean(axis=0)
        return Learned(counts, wrong, ensemble.mean_test_error(), ensemble.method, ensemble)

    def bayes(self, samples: int, *, seed: int = 0) -> Learned:
        """The NNGP, given targets of ±1 without noise."""
        fit = gp.posterior(self._checked(self.nngp), 2.0 * self.y[: self.m] - 1)
        return self._on_test_inputs(fit, samples, seed, self.nngp.method)

    def flow(self, samples: int, *, seed: int = 0) -> Learned:
        """Endless gradient flow on the square loss, over random initialisations."""
        flow = gp.dynamics(self._checked(self.ntk), self.nngp, 2.0 * self.y[: self.m] - 1)
        return self._on_test_inputs(flow.at(math.inf), samples, seed, self.ntk.method)

    @property
    def _shared(self) -> dict[str, Any]:
        return {"init": self.init, "executor": self.executor, "device": self.device}

    def _checked(self, kernel: kernels.Kernel) -> kernels.Kernel:
        if len(kernel.matrix) != len(self.y):
            raise InputError(f"x has {len(kernel.matrix):,} inputs, but y {len(self.y):,} labels.")
        return kernel

    def _on_test_inputs(self, fit: gp.Process, samples: int, seed: int, kernel: str) -> Learned:
        fit = fit.from_row(self.m)
        deviation = np.sqrt(fit.variance)
        ones = ndtr(fit.mean / np.where(deviation > 0, deviation, 1))
        wrong = abs(np.where(deviation > 0, ones, fit.mean > 0) - self.y[self.m :])
        error = Estimate(float(wrong.mean()), None, "exact, given the kernel")
        method = f"{fit.method}. Kernel: {kernel}"
        return Learned(fit.count(samples, seed=seed, executor=self.executor), wrong, error, method)
