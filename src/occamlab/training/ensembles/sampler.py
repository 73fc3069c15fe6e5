"""Training as a sampler of functions, whose draw number d is the run of that number."""

from abc import ABC, abstractmethod
from contextlib import closing
from functools import partial

import numpy as np

from occamlab._core.errors import InputError
from occamlab._core.fingerprints import fingerprint, inputs_fingerprint, rows_fingerprint
from occamlab.counts.function_counts import FunctionCounts
from occamlab.counts.origin import Origin, Run
from occamlab.counts.running.counting import map_draws
from occamlab.counts.running.pool import AnyExecutor
from occamlab.counts.space import Space
from occamlab.models.reading.network import Network
from occamlab.training.ensembles.jobs import TASK, TrainingSets
from occamlab.training.ensembles.paths import choose_trainer, trained_parameters
from occamlab.training.ensembles.recipe import (
    AT_CONVERGENCE,
    AT_LIMIT,
    DIVERGED,
    FINISHED,
    UNCONVERGED,
    UNFITTED,
    Recipe,
)
from occamlab.training.ensembles.result import Ensemble, Runs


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

    def ensemble(self, count: int, seed: int, executor: AnyExecutor | None = None) -> Ensemble:
        work = partial(self._chunks, seed)
        done = map_draws(work, [range(count)], self.chunk_size, executor, self.label)
        with closing(done):
            runs = Runs.joined((part for _, part in done), count)
        words = runs.words[runs.counted]
        # With some runs left out, the draws are numbered afresh, and so are in no chunks.
        run = Run(seed, self.method, heads=1, chunk_size=1, start=0, stop=len(words))
        origin = Origin(self._inputs, self.fingerprint, (run,), self._rows)
        return Ensemble(FunctionCounts.from_words(self.space, origin, words), runs)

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
        if (highest := int(sets.labels.max())) >= self.space.classes:
            raise InputError(
                f"y has labels up to {highest}, but {network.description} can give only "
                f"{self.space.classes} classes. It needs an output for each."
            )
        trained = trained_parameters(network, last_layer_only)
        self._trainer = choose_trainer(network, x, recipe, trained, path=path)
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
