"""The fit of a closed form whose matrix is too large: conjugate gradients on its `Complement`."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from occamlab._core.errors import InputError
from occamlab._core.estimate import Estimate
from occamlab._core.fingerprints import first_equal_rows
from occamlab._core.messages import counted
from occamlab._core.seeds import generator
from occamlab.counts.running.pool import map_with_progress
from occamlab.counts.running.progress import Meter, expect_memory
from occamlab.gp.fitting import LEAST_RIDGE, likeliest_ridges, log_density
from occamlab.gp.neighborhoods import neighborhoods
from occamlab.kernels.expectations import OVERFLOW
from occamlab.kernels.network_kernel import NetworkKernel
from occamlab.kernels.ridge.base import RidgeFit, worst_share
from occamlab.kernels.ridge.complement import Complement, Landmarks
from occamlab.kernels.ridge.solving import PROBES, solution
from occamlab.kernels.tiling import Prepared, Recursion
from occamlab.models.running.devices import named_method
from occamlab.models.running.threads import single_threaded

_LANDMARKS, _FEWEST_LANDMARKS = 1024, 32  # a block has half as many rows
_BYTES_A_LANDMARK = 24  # for each row: the factors take 12, and may have half of the memory
_SEARCH_ROWS, _SEARCHED_BLOCKS, _CHECKED_ROWS = 1000, 16, 256
_WARNED_RESIDUAL = 0.05


class IteratedFit(RidgeFit):
    """Equal inputs are fitted as one, with their mean target and a ridge divided by their number.

    Inside, the kernel is in units of its `_level`, and the targets in their `_units`.
    """

    def solve(self, kernel: NetworkKernel, memory: int) -> None:
        rng, rows = generator(kernel.seed), len(self.x)
        first, y = first_equal_rows(self.x), self._targets / self._units
        self._counts, means = np.bincount(first, minlength=rows), np.zeros(y.shape)
        np.add.at(means, first, y / self._counts[first, None])
        self._parts = _parted(self.x, rng.permutation(np.flatnonzero(self._counts)), memory)
        recursion, order = self._recursion(kernel), np.concatenate(self._parts)
        prepared = self._prepared(kernel, recursion)
        variances = np.concatenate([part.variances for part in prepared])
        self._level = float(variances @ self._counts[order]) / rows or 1.0
        self._constant = float(self._ridge is None)
        self._shares = shares = self._chosen_ridges(kernel, recursion, rng)

        self._weights, misfits = np.zeros(y.shape), ((y - means[first]) ** 2).sum(axis=0) / shares
        log_determinants, solutions = np.empty((PROBES, len(shares))), []
        distinct, self._rounded = np.unique(shares), True
        factored = 3 * len(self._parts[0]) // 2  # entries a row, as against half of all the rows
        with Meter("Kernel fit", len(distinct) * (factored + len(order) / 2)) as meter:
            expect_memory(min(memory, len(order) * (8 * factored + len(order))))
            for share in distinct:
                meter.begin(factored)
                complement = self._complement(kernel, recursion, prepared, share)
                meter.begin(len(order) / 2)
                columns = np.flatnonzero(shares == share)
                found = solution(complement, means[np.ix_(order, columns)], kernel, memory)
                self._weights[np.ix_(order, columns)] = found.weights
                misfits[columns] += found.misfits
                merged = (rows - len(order)) * math.log(share) + np.log(self._counts[order]).sum()
                log_determinants[:, columns] = found.log_determinants[:, None] + merged
                self._rounded &= complement.is_rounded
                solutions.append(found)

        variance = misfits / max(rows - int(self._copied.sum()) - 2, 1)
        self.ridges, self.noise = shares * self._level, np.sqrt(shares * variance) * self._units
        self.scale = np.sqrt(variance / self._level) * self._units
        checked = rng.permutation(order)[:_CHECKED_ROWS]
        fitted = self._means(kernel, recursion, prepared, self.x[checked])[0]
        fitted += shares * self._weights[checked] / self._counts[checked, None]
        self.residual = worst_share(means[checked] - fitted, y)
        steps = counted(max(found.steps for found in solutions), "step")
        solver = named_method(f"{steps} of conjugate gradients", kernel.network.device)
        self.method = f"{recursion.method()}; {solver}, to a residual of {self.residual:.1e}"
        if self.residual > _WARNED_RESIDUAL or not all(found.converged for found in solutions):
            self.warning = (
                f"The fit did not converge in {steps}: its residual is {self.residual:.1e} of the "
                "targets. Give a larger ridge."
            )
        self.log_evidence = None
        if misfits.all():
            values = [log_density(misfits, each, rows, self._units) for each in log_determinants]
            value, stderr = np.mean(values), np.std(values, ddof=1) / math.sqrt(PROBES)
            method = f"Lanczos quadrature of the log determinant, from {PROBES} probes"
            self.log_evidence = Estimate(float(value), float(stderr), method, self.warning)

    def predict(
        self, kernel: NetworkKernel, x: np.ndarray, spread: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """A deviation is that given the landmarks and the nearest block, so it errs wide."""
        recursion = self._recursion(kernel)
        prepared = self._prepared(kernel, recursion)
        means, nearest = self._means(kernel, recursion, prepared, x, rounded=self._rounded)
        means = means * self._units + self._offset
        if not spread:
            return means, np.zeros(0)
        left, blocks = np.empty(means.shape), np.unique(nearest)
        for share in np.unique(self._shares):
            landmarks, ridges = self._landmarks(recursion, prepared[0], share)
            tasks = [(prepared[i], ridges[i], x[nearest == i]) for i in blocks]
            work = partial(_variances, landmarks, kernel.memory)
            results = map_with_progress(work, tasks, kernel.executor, "Deviations (blocks)")
            for i, variances in zip(blocks, results, strict=True):
                left[np.ix_(nearest == i, self._shares == share)] = variances[:, None]
        return means, np.hypot(self.scale * np.sqrt(self._level * left.clip(min=0)), self.noise)

    def _recursion(self, kernel: NetworkKernel) -> Recursion:
        recursion = kernel.closed_form(self.x, len(self.x))
        assert isinstance(recursion, Recursion)
        return recursion

    def _prepared(self, kernel: NetworkKernel, recursion: Recursion) -> list[Prepared]:
        x, memory = self.x, kernel.memory

        def work(rows: np.ndarray) -> Prepared:
            return recursion.prepared(x[rows], memory)

        return list(map_with_progress(work, self._parts, kernel.executor, "Kernel (blocks)"))

    def _chosen_ridges(
        self, kernel: NetworkKernel, recursion: Recursion, rng: np.random.Generator
    ) -> np.ndarray:
        """By the evidence of random rows and of close neighbours, which show the noise best."""
        least = LEAST_RIDGE * len(self.x) * (1 + self._constant)
        if self._ridge is not None:
            return np.full(len(self._units), max(self._ridge, least))
        rows = [rng.permutation(np.flatnonzero(~self._copied))[:_SEARCH_ROWS]]
        for i in rng.permutation(len(self._parts) - 1)[:_SEARCHED_BLOCKS]:
            pieces = math.ceil(len(block := self._parts[1 + i]) * _SEARCHED_BLOCKS / _SEARCH_ROWS)
            rows.append(next(neighborhoods(self.x, block, pieces)))
        sample = np.unique(np.concatenate(rows))
        matrix = recursion.kernel(self.x[sample], None, kernel.memory, kernel.executor).matrix
        parts = matrix / self._level + self._constant, self._targets[sample], np.arange(len(sample))
        return likeliest_ridges(*parts, shared=self._shared, seed=kernel.seed).clip(min=least)

    def _complement(
        self, kernel: NetworkKernel, recursion: Recursion, prepared: list[Prepared], share: float
    ) -> Complement:
        landmarks, ridges = self._landmarks(recursion, prepared[0], share)
        tasks = list(zip(prepared[1:], ridges[1:], strict=True))
        blocks = map_with_progress(
            lambda task: landmarks.block(*task), tasks, kernel.executor, "Kernel (factors)"
        )
        return Complement(landmarks, list(blocks)).rounded()

    def _landmarks(
        self, recursion: Recursion, rows: Prepared, share: float
    ) -> tuple[Landmarks, list[np.ndarray]]:
        """Also the ridges of the rows of each part."""
        ridges = [share / self._counts[part] for part in self._parts]
        return Landmarks.of(recursion, self._level, self._constant, rows, ridges[0]), ridges

    def _means(
        self,
        kernel: NetworkKernel,
        recursion: Recursion,
        prepared: list[Prepared],
        x: np.ndarray,
        *,
        rounded: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """(K + c) times the weights for some inputs, and the block with each one's nearest row."""
        common = np.result_type(self.x, x)
        twins = first_equal_rows(*(each.astype(common, copy=False) for each in (self.x, x)))
        twins, parts, memory = twins[len(self.x) :], self._parts, kernel.memory
        weights = [torch.from_numpy(self._weights[rows] / self._level) for rows in parts]
        blocks = [recursion.rounded(each) for each in prepared] if rounded else prepared

        def work(task: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
            new, total, distances = recursion.prepared(task[0], memory), torch.zeros(()), []
            new = recursion.rounded(new) if rounded else new
            with single_threaded():
                for rows, block, own in zip(parts, blocks, weights, strict=True):
                    cross = recursion.between(block, new)
                    # A chaotic network would tell the roundings of equal inputs apart.
                    for j in np.flatnonzero(np.isin(task[1], rows)):
                        cross[rows == task[1][j], j] = block.variances[rows == task[1][j]]
                    total = total + own.T @ torch.from_numpy(cross)
                    cross -= block.variances[:, None] / 2
                    distances.append(-cross.max(axis=0))
            return total.numpy().T, 1 + np.argmin(distances[1:], axis=0)

        cuts = range(_LANDMARKS // 2, len(x), _LANDMARKS // 2)
        tasks = list(zip(np.split(x, cuts), np.split(twins, cuts), strict=True))
        results = map_with_progress(work, tasks, kernel.executor, "Predicting (blocks)")
        means, nearest = map(np.concatenate, zip(*results, strict=True))
        if not np.isfinite(means).all():
            raise InputError(OVERFLOW)
        return means + self._constant * self._weights.sum(axis=0), nearest


def _parted(x: np.ndarray, rows: np.ndarray, memory: int) -> list[np.ndarray]:
    """The first rows as landmarks, and then the others in blocks of neighbours."""
    if len(rows) < 2:
        raise InputError(f"All {len(x):,} rows of X are the same.")
    count = min(_LANDMARKS, memory // (_BYTES_A_LANDMARK * len(rows)))
    if count < _FEWEST_LANDMARKS:
        needed = math.ceil(_FEWEST_LANDMARKS * _BYTES_A_LANDMARK * len(rows) / 1e6)
        raise InputError(f'{len(rows):,} rows need memory="{needed}MB" or more.')
    landmarks, others = np.split(rows, [min(count, len(rows) - 1)])
    return [landmarks, *neighborhoods(x, others, math.ceil(len(others) / (count // 2)))]


def _variances(
    landmarks: Landmarks, memory: int, task: tuple[Prepared, np.ndarray, np.ndarray]
) -> np.ndarray:
    """What the landmarks and a block with these ridges leave of K(x, x), for some inputs x."""
    rows, ridges, x = task
    block = landmarks.block(rows, ridges)

    def parts() -> Iterator[np.ndarray]:
        for some in np.split(x, range(_LANDMARKS, len(x), _LANDMARKS)):
            explained = landmarks.explained(new := landmarks.recursion.prepared(some, memory))
            cross = landmarks.kernel(new, rows) - explained @ block.explained().T
            known = torch.cat([explained, cross @ block.whitener.T], dim=1).square().sum(1)
            yield new.variances / landmarks.level + landmarks.constant - known.numpy()

    with single_threaded():
        return np.concatenate(list(parts()))
