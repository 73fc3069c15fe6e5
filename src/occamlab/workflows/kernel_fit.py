"""Kernel regression with the model's NNGP kernel: what its prior makes of the training rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from occamlab._core.errors import InputError
from occamlab._core.estimate import Estimate
from occamlab._core.seeds import generator
from occamlab.data.tasks import Regression, Task
from occamlab.gp.fitting import likeliest_ridges
from occamlab.gp.sequential import SequentialFit
from occamlab.kernels.affordable import AffordableKernel
from occamlab.kernels.network_kernel import distinct_rows
from occamlab.workflows.problem import Problem, kept

_ROWS, _KERNEL_WORK = 2500, 8e10  # at the standard effort; work is in multiply-adds
_NOISE_ROWS, _LEAST_NOISE = 700, 1e-5
_CONSTANT = 1e-13  # a kernel that varies less than this share of itself is mostly rounding
_ROUNDING = 5e-14  # of a matrix's eigenvalues, as a share of its diagonal
_CURVE_WORK, _FEWEST_ORDERS, _MOST_ORDERS = 4e9, 2, 16
_BATCH = 2000


@dataclass(frozen=True, eq=False)
class Centring:
    """Centres a kernel on some rows, scales their variance to 1, and adds 1 for the targets' mean.

    A deep network's kernel is nearly constant, so its own size says nothing of the noise to add.
    """

    means: np.ndarray
    variance: float
    least_noise: float

    @classmethod
    def of(cls, matrix: np.ndarray, rows: int) -> "Centring":
        """On the first `rows` alone."""
        means, level = matrix[:, :rows].mean(1), matrix.diagonal()[:rows].mean()
        if not (variance := level - means[:rows].mean()) > _CONSTANT * level:
            raise InputError("The untrained model gives every row the same output, to rounding.")
        return cls(means[:rows], float(variance), max(_LEAST_NOISE, _ROUNDING * level / variance))

    def __call__(self, cross: np.ndarray, own: np.ndarray) -> np.ndarray:
        """`cross` has any rows, and the columns of the whole matrix `own`."""
        rows = len(self.means)
        centred = cross - cross[:, :rows].mean(1, keepdims=True)
        centred -= own[:, :rows].mean(1) - self.means.mean() - self.variance
        centred /= self.variance
        return centred


@dataclass(frozen=True, eq=False)
class KernelFit:
    """On the first `rows` training rows. Scores are those that `task` reads.

    Attributes:
        points, raw: Those rows as `kernel` takes them, and its matrix on them.
        groups: Copies of a row, and rows of one group or time, share a number.
        noise: The likeliest variance of the noise, as a share of the kernel's.
    """

    task: Task
    kernel: AffordableKernel
    points: np.ndarray
    raw: np.ndarray
    centring: Centring
    y: np.ndarray
    groups: np.ndarray
    noise: float
    seed: int

    @property
    def rows(self) -> int:
        return len(self.y)

    @cached_property
    def leave_one_out(self) -> np.ndarray:
        """Each row's scores from the rows outside its group."""
        return self._fit.left_out()

    @cached_property
    def error(self) -> Estimate:
        errors = self.task.row_errors(self.leave_one_out, self.y)
        return self.task.error(errors, "training rows, each left out in turn")

    def predict(self, x: np.ndarray) -> np.ndarray:
        """The scores of any inputs."""
        parts = (self.kernel.points(x[i : i + _BATCH]) for i in range(0, len(x), _BATCH))
        crosses = (self.kernel.between(part, self.points) for part in parts)
        weights = self._fit.weights()
        return np.concatenate([self.centring(cross, self.raw) @ weights for cross in crosses])

    def curve(self, sizes: Sequence[int] | np.ndarray) -> np.ndarray:
        """The error from each number of rows up to `rows`, averaged over orders of the groups.

        A prefix's own rows are left out in turn, and it predicts the later ones as well.
        """
        errors = np.full(len(sizes), self.error.value)
        if not (short := [(i, int(m)) for i, m in enumerate(sizes) if m < self.rows]):
            return errors
        longest, rng = max(m for _, m in short), generator(self.seed)
        orders = int(np.clip(3 * _CURVE_WORK / self.rows**3, _FEWEST_ORDERS, _MOST_ORDERS))
        matrix, targets = self.centring(self.raw, self.raw), regressed(self.task, self.y)
        group = np.unique(self.groups, return_inverse=True)[1]
        found: dict[int, list[np.ndarray]] = {i: [] for i, _ in short}
        for _ in range(orders):
            order = np.argsort(rng.permutation(group.max() + 1)[group], kind="stable")
            first = order[:longest]
            columns = matrix[first].T
            fit = SequentialFit(columns[first], targets[first], self.noise, group[first])
            for i, m in short:
                later = order[m:][group[order[m:]] != group[order[m - 1]]]
                scores = [fit.left_out(m), (columns[:, :m] @ fit.weights(m))[later]]
                y = self.y[np.concatenate([order[:m], later])]
                found[i].append(self.task.row_errors(np.concatenate(scores), y))
        for i, each in found.items():
            errors[i] = self.task.error(np.concatenate(each)).value
        return errors

    def on(self, rows: np.ndarray) -> "KernelFit":
        """The fit on some of its rows, with a noise of its own."""
        points, raw, y = self.points[rows], self.raw[np.ix_(rows, rows)], self.y[rows]
        centring = Centring.of(raw, len(raw))
        noise = likeliest_noise(raw, centring, points, regressed(self.task, y))
        parts = points, raw, centring, y, self.groups[rows]
        return KernelFit(self.task, self.kernel, *parts, noise, self.seed)

    @cached_property
    def _fit(self) -> SequentialFit:
        matrix, targets = self.centring(self.raw, self.raw), regressed(self.task, self.y)
        return SequentialFit(matrix, targets, self.noise, self.groups)


@kept
def kernel_fit(problem: Problem) -> KernelFit | str:
    """The fit, or a sentence on why there is none."""
    train = problem.split.train
    try:
        kernel = affordable_kernel(problem, most_rows(problem))
        x, y = train.x[: kernel.rows], train.y[: kernel.rows]
        raw = kernel.between(points := kernel.points(x))
        centring = Centring.of(raw, len(raw))
    except InputError as error:
        return str(error)
    groups = train.select(slice(kernel.rows)).groups()[0]
    noise = likeliest_noise(raw, centring, x, regressed(problem.task, y))
    return KernelFit(problem.task, kernel, points, raw, centring, y, groups, noise, problem.seed)


def most_rows(problem: Problem) -> int:
    """How many training rows a cheap kernel gets."""
    return min(len(problem.split.train), round(_ROWS * problem.effort.work**0.25))


def affordable_kernel(problem: Problem, rows: int, share: float = 1) -> AffordableKernel:
    """For up to this many rows, in a `share` of the usual work. Their values have no part in it."""
    settings = replace(problem.kernel, exact_work=math.inf)
    work = share * _KERNEL_WORK * problem.effort.work ** (2 / 3)
    return AffordableKernel.within(settings, problem.split.train.x, rows, work)


def regressed(task: Task, y: np.ndarray) -> np.ndarray:
    """What the kernel is fitted to: standard scores, or one-hot rows less their mean."""
    if isinstance(task, Regression):
        return task.standard_scores(y)
    return (y[:, None] == np.arange(task.outputs)) - 1 / task.outputs


def likeliest_noise(
    raw: np.ndarray, centring: Centring, x: np.ndarray, targets: np.ndarray
) -> float:
    """By the evidence of the first rows. A copy would pass for proof that there is no noise."""
    rows = distinct_rows(x[:_NOISE_ROWS], targets[:_NOISE_ROWS])
    matrix = centring(raw[:_NOISE_ROWS], raw)[:, :_NOISE_ROWS]
    ridges = likeliest_ridges(matrix, targets[:_NOISE_ROWS], rows, shared=True, seed=0)
    return float(max(ridges[0], centring.least_noise))
