"""From a trainer and a plan to an ensemble, a chunk of runs at a time."""

import warnings
from collections.abc import Generator
from contextlib import closing, suppress
from functools import partial

import numpy as np

from occamlab._core.errors import InputError
from occamlab._core.fingerprints import inputs_fingerprint, rows_fingerprint
from occamlab.counts.function_counts import FunctionCounts
from occamlab.counts.origin import Origin, Run
from occamlab.counts.replicates import group_numbers
from occamlab.counts.running.pool import AnyExecutor, ordered_map
from occamlab.counts.running.progress import progress
from occamlab.counts.space import Space
from occamlab.counts.tally import Accumulator, tally
from occamlab.training.ensembles import jobs, result
from occamlab.training.ensembles.jobs import Plan, Trainer
from occamlab.training.ensembles.recipe import AT_CONVERGENCE, AT_LIMIT
from occamlab.training.ensembles.result import Ensemble, Runs
from occamlab.training.losses import predicted

MAX_RESULT_BYTES = 10**11
Columns = dict[str, np.ndarray]  # the fields of `Runs`


def train_all(
    trainer: Trainer,
    plan: Plan,
    space: Space,
    *,
    stop: int,
    keep_outputs: bool,
    executor: AnyExecutor | None,
) -> Runs:
    work = partial(_train_chunk, trainer, space, stop, keep_outputs)
    chunks = ordered_map(work, plan.chunks(trainer.chunk_size), executor)
    return gathered(chunks, len(plan.numbers), space, "Training networks")


def gathered(chunks: Generator[Columns, None, None], runs: int, space: Space, label: str) -> Runs:
    columns: Columns = {}
    done = 0
    with closing(chunks), progress(label, runs) as advance:
        for chunk in chunks:
            count, columns = len(chunk["codes"]), columns or _room_for(runs, chunk)
            for name, rows in chunk.items():
                columns[name][done : done + count] = rows
            done += count
            advance(count)
    return Runs(space, outputs=columns.pop("outputs", None), **columns)


def as_ensemble(runs: Runs, x: np.ndarray, seed: int, method: str, learner: str) -> Ensemble:
    """The runs, with the counted ones' functions. `learner` is a fingerprint."""
    words = runs.words[runs.counted]
    accumulator = Accumulator(runs.space.words)
    if len(words):
        accumulator.add(tally(words, group_numbers(seed, 0, len(words), heads=1)))
    run = Run(seed, method, heads=1, chunk_size=1, start=0, stop=len(words))
    origin = Origin(inputs_fingerprint(x), learner, (run,), rows_fingerprint(x))
    return Ensemble(FunctionCounts(runs.space, origin, accumulator.finish()), runs)


def with_warning(ensemble: Ensemble) -> Ensemble:
    """For a public function to call: the warning points at that function's caller."""
    if ensemble.warning:
        warnings.warn(f"{ensemble.warning}.", RuntimeWarning, stacklevel=3)
    return ensemble


def _room_for(runs: int, chunk: Columns) -> Columns:
    size = runs * sum(rows[0].nbytes for rows in chunk.values())
    with suppress(MemoryError):
        if size <= MAX_RESULT_BYTES:
            return {name: np.empty((runs, *v.shape[1:]), v.dtype) for name, v in chunk.items()}
    limit = f"the limit of {MAX_RESULT_BYTES / 1e9:.0f} GB"
    raise InputError(
        f"The results of {runs:,} runs would take {size / 1e9:,.1f} GB, past "
        f"{limit if size > MAX_RESULT_BYTES else 'the memory of this computer'}. Ask for fewer runs"
        + (", or leave out keep_outputs." if "outputs" in chunk else ".")
    )


def _train_chunk(
    trainer: Trainer, space: Space, stop: int, keep_outputs: bool, plan: Plan
) -> Columns:
    given = plan.jobs()
    endings, steps, outputs = map(np.array, zip(*trainer.train(given), strict=True))
    train = np.array([job.train for job in given])
    labels = predicted(outputs)
    wrong = labels != plan.labels
    train_wrong = np.take_along_axis(wrong, train, axis=1).sum(axis=1)
    diverged = (endings == jobs.DIVERGED) | ~np.isfinite(outputs).all(axis=(1, 2))

    codes = np.full(len(given), result.FINISHED, np.uint8)
    if stop == AT_CONVERGENCE:
        codes[endings == jobs.OUT_OF_STEPS] = result.UNCONVERGED
    if stop != AT_LIMIT:
        codes[train_wrong > 0] = result.UNFITTED
    codes[diverged] = result.DIVERGED
    test_size = (space.m - plan.train_size) or np.nan
    columns = {
        "words": space.pack(labels),
        "codes": codes,
        "steps": steps,
        "train_errors": np.where(diverged, np.nan, train_wrong / plan.train_size),
        "test_errors": np.where(diverged, np.nan, (wrong.sum(axis=1) - train_wrong) / test_size),
        "train_indices": train.astype(np.int16 if space.m < 2**15 else np.int32),
    }
    return columns | {"outputs": outputs} if keep_outputs else columns
