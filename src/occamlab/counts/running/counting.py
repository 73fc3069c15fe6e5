"""From a sampler and a seed to counts."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import Any

from occamlab.counts.function_counts import FunctionCounts
from occamlab.counts.origin import Origin, Run
from occamlab.counts.replicates import group_numbers
from occamlab.counts.running.pool import AnyExecutor, ordered_map
from occamlab.counts.running.progress import progress
from occamlab.counts.sampler import Sampler
from occamlab.counts.tally import Tally, accumulate, combine, tally

TASK_SECONDS = 0.5  # a hundred times what a scheduler spends on a task
TASK_BYTES = 1 << 22
_TASK_GROWTH = 8
_FEWEST_TASKS_LEFT = 8  # so that the workers finish together


def count_functions(
    sampler: Sampler,
    samples: int,
    *,
    seed: int,
    inputs_fingerprint: str,
    sampler_fingerprint: str,
    rows_fingerprint: str | None = None,
    executor: AnyExecutor | None = None,
    label: str = "Sampling",
) -> FunctionCounts:
    """Count the first `samples` draws of the stream that `seed` names."""
    with closing(tally_draws(sampler, seed, [range(samples)], executor, label)) as tallies:
        shards = accumulate(sampler.space.words, (each for _, each in tallies))
    run = Run(seed, sampler.method, sampler.heads, sampler.chunk_size, start=0, stop=samples)
    origin = Origin(inputs_fingerprint, sampler_fingerprint, (run,), rows_fingerprint)
    return FunctionCounts(sampler.space, origin, shards)


def tally_draws(
    sampler: Sampler, seed: int, wanted: list[range], executor: AnyExecutor | None, label: str
) -> Generator[tuple[range, Tally], None, None]:
    """Counts are integers, so their sum does not depend on how chunks are grouped into tasks."""
    return map_draws(partial(_tally, sampler, seed), wanted, sampler.chunk_size, executor, label)


def map_draws(
    work: Callable[[range], Any],
    wanted: list[range],
    size: int,
    executor: AnyExecutor | None,
    label: str,
) -> Generator[tuple[range, Any], None, None]:
    """Ranges of draws with the results of `work`, in order, until `wanted` is covered.

    A range ends with a chunk of `size` draws. An executor gets several chunks in a task, as many
    as the last task's time and its result's `nbytes` suggest.
    """
    total, chunks_a_task = sum(map(len, wanted)), 1

    def tasks(left: int) -> Iterator[range]:
        for draws in wanted:
            while draws:
                chunks = max(1, min(chunks_a_task, left // (_FEWEST_TASKS_LEFT * size)))
                task = draws[: chunks * size - draws.start % size]
                draws, left = draws[len(task) :], left - len(task)
                yield task

    results = ordered_map(partial(_timed, work), tasks(total), executor)
    with closing(results), progress(label, total) as advance:
        for draws, result, seconds in results:
            if executor is not None:
                fullness = max(seconds / TASK_SECONDS, result.nbytes / TASK_BYTES)
                chunks_a_task = int(len(draws) / size * min(1 / fullness, _TASK_GROWTH))
            advance(len(draws))
            yield draws, result


def _timed(work: Callable[[range], Any], draws: range) -> tuple[range, Any, float]:
    began = time.perf_counter()
    return draws, work(draws), time.perf_counter() - began


def _tally(sampler: Sampler, seed: int, draws: range) -> Tally:
    size, tallies = sampler.chunk_size, []
    for chunk in range(draws.start // size, -(-draws.stop // size)):
        first, stop = max(draws.start, chunk * size), min(draws.stop, (chunk + 1) * size)
        words = sampler.draw(seed, chunk, stop - chunk * size)[first - chunk * size :]
        tallies.append(tally(words, group_numbers(seed, first, stop - first, sampler.heads)))
    return combine(tallies)
