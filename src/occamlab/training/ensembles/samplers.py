"""Training as samplers of functions, whose draw number d is the run of that number."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing
from functools import partial

import numpy as np

from occamlab._core.errors import InputError
from occamlab._core.fingerprints import fingerprint, inputs_fingerprint, rows_fingerprint
from occamlab._core.seeds import generator
from occamlab.counts.function_counts import FunctionCounts
from occamlab.counts.origin import Origin, Run
from occamlab.counts.running.counting import map_draws
from occamlab.counts.running.pool import AnyExecutor
from occamlab.counts.space import Space
from occamlab.models.reading.layer_graph import UnfusableError
from occamlab.models.reading.network import Network
from occamlab.training.ensembles.batched import BatchedTrainer, batching_pays, why_not_stacked
from occamlab.training.ensembles.fused import fused_trainers
from occamlab.training.ensembles.jobs import TASK, Job, PathTrainer, TrainingSets
from occamlab.training.ensembles.loop import LoopTrainer
from occamlab.training.ensembles.recipe import (
    AGD,
    AT_CONVERGENCE,
    AT_LIMIT,
    DIVERGED,
    FINISHED,
    MODULAR,
    UNCONVERGED,
    UNFITTED,
    Recipe,
)
from occamlab.training.ensembles.result import Ensemble, Runs
from occamlab.training.ensembles.schedule import new_schedule

_EFFECTIVE_STREAM = 11


class RunSampler(ABC):
    """A `Sampler` that also knows how each draw came about.

    `draw` gives every run's function, as the protocol asks. `ensemble` counts those that fitted.
    """

    heads = 1
    label: str
    method: str
    chunk_size: int
    fingerprint: str

    def __init__(self, network: Network, x: np.ndarray) -> None:
        self.space = Space(len(x), max(2, network.outputs))
        self._inputs, self._rows = inputs_fingerprint(x), rows_fingerprint(x)

    @abstractmethod
    def runs(self, seed: int, numbers: range) -> Runs:
        """The runs of one chunk, or its first few."""

    def draw(self, seed: int, chunk: int, count: int) -> np.ndarray:
        first = chunk * self.chunk_size
        return self.runs(seed, range(first, first + count)).words

    def all_runs(self, count: int, seed: int, executor: AnyExecutor | None) -> Runs:
        work = partial(self._chunks, seed)
        done = map_draws(work, [range(count)], self.chunk_size, executor, self.label)
        with closing(done):
            return Runs.joined((part for _, part in done), count)

    def ensemble(self, count: int, seed: int, executor: AnyExecutor | None = None) -> Ensemble:
        runs = self.all_runs(count, seed, executor)
        words = runs.words[runs.counted]
        # With some runs left out, the draws are numbered afresh, and so are in no chunks.
        run = Run(seed, self.method, heads=1, chunk_size=1, start=0, stop=len(words))
        origin = Origin(self._inputs, self.fingerprint, (run,), self._rows)
        return Ensemble(runs, self.method, FunctionCounts.from_words(self.space, origin, words))

    def _chunks(self, seed: int, numbers: range) -> Runs:
        size = self.chunk_size
        chunks = (numbers[first : first + size] for first in range(0, len(numbers), size))
        return Runs.joined((self.runs(seed, chunk) for chunk in chunks), len(numbers))


class TrainedSampler(RunSampler):
    """Each run trains a fresh network on some of `x`, and labels all of it."""

    label = "Training networks"

    def __init__(
        self,
        network: Network,
        x: np.ndarray,
        sets: TrainingSets,
        recipe: Recipe,
        last_layer_only: bool = False,
        keep_outputs: bool = False,
        path: str = "auto",
    ) -> None:
        super().__init__(network, x)
        if not sets.is_regression and (highest := int(sets.labels.max())) >= self.space.classes:
            raise InputError(
                f"y has labels up to {highest}, but {network.description} can give only "
                f"{self.space.classes} classes. It needs an output for each."
            )
        trained = _trained_parameters(network, last_layer_only)
        (self._trainer,) = _trainers_for(network, x, [recipe], trained, sets.size, path)
        self._sets, self._stop, self._keep_outputs = sets, recipe.stop, keep_outputs
        self.method, self.chunk_size = self._trainer.method, self._trainer.chunk_size
        rows = f"{sets.size}" if sets.indices is None else sets.indices.astype("i4")
        self.fingerprint = fingerprint(
            network.fingerprint, repr(recipe), *trained, sets.labels, rows
        )

    def runs(self, seed: int, numbers: range) -> Runs:
        sets, m = self._sets, self.space.m
        jobs = [sets.job(seed, number) for number in numbers]
        codes, steps, outputs = map(np.array, zip(*self._trainer.train(jobs), strict=True))
        train, labels = np.array([job.train for job in jobs]), TASK.predictions(outputs)
        wrong = labels != sets.labels[np.array(numbers) % len(sets.labels)]
        train_wrong = np.take_along_axis(wrong, train, axis=1).sum(axis=1)
        test_errors = (wrong.sum(axis=1) - train_wrong) / (m - sets.size or np.nan)
        diverged = (codes == DIVERGED) | ~np.isfinite(outputs).all(axis=(1, 2))
        if self._stop != AT_CONVERGENCE:
            codes[codes == UNCONVERGED] = FINISHED
        if self._stop != AT_LIMIT:
            codes[train_wrong > 0] = UNFITTED
        codes[diverged] = DIVERGED
        return Runs(
            self.space,
            self.space.pack(labels),
            codes.astype(np.uint8),
            steps,
            train_errors=np.where(diverged, np.nan, train_wrong / sets.size),
            test_errors=np.where(diverged, np.nan, test_errors),
            train_indices=train.astype(np.int16 if m < 2**15 else np.int32),
            outputs=outputs if self._keep_outputs else None,
        )


class EffectiveSampler(RunSampler):
    """`recipes[k]` is for k labelled inputs. The first makes no update."""

    label = "Sampling the effective prior"

    def __init__(
        self, network: Network, x: np.ndarray, recipes: list[Recipe], shuffle: bool
    ) -> None:
        super().__init__(network, x)
        trained = _trained_parameters(network, last_layer_only=False)
        self.trainers = _trainers_for(network, x, recipes, trained, len(x), "auto")
        self.shuffle, self.method = shuffle, f"effective prior, {self.trainers[-1].method}"
        self.chunk_size = min(trainer.chunk_size for trainer in self.trainers)
        self.fingerprint = fingerprint(
            network.fingerprint, repr(recipes[-1]), f"effective {shuffle}"
        )

    def runs(self, seed: int, numbers: range) -> Runs:
        m, count = self.space.m, len(numbers)
        rngs = [generator(seed, _EFFECTIVE_STREAM, number) for number in numbers]
        orders = np.array([rng.permutation(m) if self.shuffle else np.arange(m) for rng in rngs])
        labels = np.zeros((count, m), np.int64)
        codes, steps = np.full(count, FINISHED, np.uint8), np.zeros(count, np.int64)
        for k, trainer in enumerate(self.trainers):
            alive = np.flatnonzero(codes == FINISHED)
            if not len(alive):
                break
            rows = orders[alive, : max(k, 1)]
            taught = labels[alive[:, None], rows]
            jobs = [
                Job(train, known, new_schedule(rngs[run], len(train)), rngs[run])
                for run, train, known in zip(alive, rows, taught, strict=True)
            ]
            _, updates, outputs = map(np.array, zip(*trainer.train(jobs), strict=True))
            learned = np.take_along_axis(TASK.predictions(outputs), orders[alive, : k + 1], axis=1)
            labels[alive, orders[alive, k]] = learned[:, k]
            codes[alive[(learned[:, :k] != taught[:, :k]).any(axis=1)]] = UNFITTED
            codes[alive[~np.isfinite(outputs).all(axis=(1, 2))]] = DIVERGED
            steps[alive] += updates
        words, unknown = self.space.pack(labels), np.full(count, np.nan)
        return Runs(self.space, words, codes, steps, unknown, unknown, orders.astype(np.int16))


def _trained_parameters(network: Network, last_layer_only: bool) -> tuple[str, ...]:
    names = tuple(row.name for row in network.parameters if not row.frozen)
    if last_layer_only:
        if network.head is None:
            raise InputError(
                "last_layer_only needs a model whose output comes straight from a linear layer "
                "with weights of its own and a known initialisation."
            )
        names = tuple(name for name in names if name in network.head.names)
    if not names:
        raise InputError("The model has no parameters to train: none has requires_grad.")
    return names


def _trainers_for(
    network: Network,
    x: np.ndarray,
    recipes: list[Recipe],
    trained: tuple[str, ...],
    train_size: int,
    path: str,
) -> Sequence[PathTrainer]:
    """For each recipe, the fastest path that suits the network: by sizes, and never by timing."""
    is_tuning = recipes[-1].optimizer == AGD and any(row.frozen for row in network.parameters)
    scales = "only the loop scales AGD's steps for a frozen body" if is_tuning else None
    if path in ("auto", "fused"):
        try:
            if scales:
                raise UnfusableError(scales)
            return fused_trainers(network, x, recipes, trained, train_size, path == "auto")
        except UnfusableError as obstacle:
            if path == "fused":
                raise InputError(f"The fused path cannot train this model: {obstacle}.") from None

    def in_torch(recipe: Recipe) -> PathTrainer:
        stacks = network.device.type != "cpu" or batching_pays(network, recipe)
        if path == "batched" or (path == "auto" and stacks):
            alone = "Modular steps one network at a time" if recipe.optimizer == MODULAR else None
            obstacle = scales or alone or why_not_stacked(network, x)
            if obstacle is None:
                return BatchedTrainer(network, x, recipe, trained)
            if path == "batched":
                raise InputError(f"The batched path cannot train this model: {obstacle}.")
        return LoopTrainer(network, x, recipe, trained)

    return [in_torch(recipe) for recipe in recipes]
