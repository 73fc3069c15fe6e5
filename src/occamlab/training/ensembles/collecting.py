"""From a trainer and a plan to an ensemble, a chunk of runs at a time."""

from contextlib import closing
from functools import partial

import numpy as np

from occamlab.functions import FunctionCounts, Space
from occamlab.functions.origin import Origin, Run
from occamlab.functions.replicates import group_numbers
from occamlab.functions.tally import Accumulator, tally
from occamlab.runs.pool import AnyExecutor, ordered_map
from occamlab.runs.progress import progress
from occamlab.training.ensembles import jobs, result
from occamlab.training.ensembles.jobs import Plan, Trainer
from occamlab.training.ensembles.recipe import AT_CONVERGENCE, AT_LIMIT
from occamlab.training.ensembles.result import Runs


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
    total, done = len(plan.numbers), 0
    columns: dict[str, np.ndarray] = {}
    with closing(chunks), progress("Training networks", total) as advance:
        for chunk in chunks:
            count = len(chunk["codes"])
            for name, rows in chunk.items():
                if name not in columns:
                    columns[name] = np.empty((total, *rows.shape[1:]), rows.dtype)
                columns[name][done : done + count] = rows
            done += count
            advance(count)
    outputs = columns.pop("outputs", None)
    return Runs(space, outputs=outputs, **columns)


def count_runs(runs: Runs, seed: int, method: str, inputs: str, sampler: str) -> FunctionCounts:
    """The counted runs' functions. `inputs` and `sampler` are fingerprints."""
    words = runs.words[runs.counted]
    accumulator = Accumulator(runs.space.words)
    if len(words):
        accumulator.add(tally(words, group_numbers(seed, 0, len(words), heads=1)))
    run = Run(seed, method, heads=1, chunk_size=1, start=0, stop=len(words))
    return FunctionCounts(runs.space, Origin(inputs, sampler, (run,)), accumulator.finish())


def _train_chunk(
    trainer: Trainer, space: Space, stop: int, keep_outputs: bool, plan: Plan
) -> dict[str, np.ndarray]:
    given = plan.jobs()
    endings, steps, outputs = map(np.array, zip(*trainer.train(given), strict=True))
    train = np.array([job.train for job in given])
    labels = outputs[..., 0] > 0 if outputs.shape[2] == 1 else outputs.argmax(2)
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
