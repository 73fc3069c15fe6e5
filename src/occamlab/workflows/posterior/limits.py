"""A trained ensemble and the network's two infinite-width limits, on the same test inputs."""

import math
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from occamlab import gp
from occamlab._core.errors import InputError
from occamlab._core.estimate import Estimate
from occamlab._core.fingerprints import fingerprint
from occamlab.counts.function_counts import FunctionCounts
from occamlab.counts.running.pool import AnyExecutor
from occamlab.kernels import Kernel
from occamlab.kernels.network_kernel import NetworkKernel
from occamlab.models.reading.network import Network
from occamlab.training.ensembles import Ensemble
from occamlab.training.ensembles.jobs import TrainingSets, make_recipe
from occamlab.training.ensembles.recipe import Recipe
from occamlab.training.ensembles.samplers import TrainedSampler

FEWEST_RUNS = 8


@dataclass(frozen=True)
class Training:
    """The options of `sample_trained` that these comparisons vary."""

    optimizer: str = "adam"
    lr: float = 1e-3
    batch_size: int | None = 32
    loss: str = "mse"
    stop: str = "fit"
    max_steps: int = 4000

    def recipe(self, m: int) -> Recipe:
        return make_recipe(
            m, momentum=0.0, weight_decay=0.0, temperature=None, tolerance=1e-4, **asdict(self)
        )


class Learned(NamedTuple):
    """Labellings of the test inputs, each input's chance of a wrong label, and their mean."""

    counts: FunctionCounts
    wrong: np.ndarray
    error: Estimate
    method: str


@dataclass(frozen=True)
class Problem:
    """A network with one output. The first m inputs are for training, and the rest for testing."""

    network: Network
    x: np.ndarray
    y: np.ndarray
    m: int
    executor: AnyExecutor | None = None

    def train(self, training: Training, runs: int, seed: int) -> tuple[Learned, Ensemble]:
        recipe, m = training.recipe(self.m), self.m
        sets = TrainingSets(self.y, len(self.x), runs, indices=np.arange(m))
        ensemble = TrainedSampler(self.network, self.x, sets, recipe).ensemble(
            runs, seed, self.executor
        )
        if ensemble.counts.total < FEWEST_RUNS:
            raise InputError(
                f"The comparison needs {FEWEST_RUNS} networks that fit the training rows, but "
                f"{ensemble.warning}. Try another lr, a higher max_steps or a smaller m."
            )
        labels = ensemble.functions[:, m:]
        on_test = FunctionCounts.from_labels(labels, classes=2)
        wrong = (labels != self.y[m:]).mean(axis=0)
        return Learned(on_test, wrong, ensemble.mean_test_error(), ensemble.method), ensemble

    def kernel(self, seed: int, *, tangent: bool = False) -> Kernel:
        """The tangent kernel is in the module's own parameters, as its optimiser sees them."""
        kind = "standard" if tangent else None
        return NetworkKernel(
            self.network,
            parameterization=kind,
            seed=seed,
            exact_work=math.inf,
            executor=self.executor,
        ).on(self.x)

    def bayes(self, nngp: Kernel, samples: int, seed: int) -> Learned:
        """The NNGP, given targets of ±1 without noise."""
        fit = gp.posterior(nngp, 2.0 * self.y[: self.m] - 1)
        return self._on_test_inputs(fit, samples, seed, nngp.method)

    def flow(self, ntk: Kernel, nngp: Kernel, samples: int, seed: int) -> Learned:
        """Endless gradient flow on the square loss, over random initialisations."""
        fit = gp.dynamics(ntk, nngp, 2.0 * self.y[: self.m] - 1).at(math.inf)
        return self._on_test_inputs(fit, samples, seed, ntk.method)

    def _on_test_inputs(self, fit: gp.Process, samples: int, seed: int, kernel: str) -> Learned:
        fit = fit.from_row(self.m)
        deviation = np.sqrt(fit.variance)
        ones = ndtr(fit.mean / np.where(deviation > 0, deviation, 1))
        wrong = abs(np.where(deviation > 0, ones, fit.mean > 0) - self.y[self.m :])
        error = Estimate(float(wrong.mean()), None, "exact, given the kernel")
        method = f"{fit.method}. Kernel: {kernel}"
        return Learned(fit.count(samples, seed=seed, executor=self.executor), wrong, error, method)


def other_seed(seed: int, number: int) -> int:
    """Samplers that are compared must not share their random numbers."""
    return int(fingerprint(f"{seed} {number}")[:15], 16)
