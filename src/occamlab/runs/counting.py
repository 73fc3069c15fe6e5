"""From a sampler and a seed to counts."""

import pickle
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import closing
from functools import partial

from occamlab.errors import InputError
from occamlab.functions import FunctionCounts
from occamlab.functions.origin import Origin, Run
from occamlab.functions.replicates import group_numbers
from occamlab.functions.tally import Accumulator, Tally, tally
from occamlab.runs.pool import ordered_map
from occamlab.runs.progress import progress
from occamlab.runs.sampler import Sampler


def count_functions(
    sampler: Sampler,
    samples: int,
    *,
    seed: int,
    inputs_fingerprint: str,
    sampler_fingerprint: str,
    executor: Executor | None = None,
    label: str = "Sampling",
) -> FunctionCounts:
    """Count the first `samples` draws of the stream that `seed` names."""
    if isinstance(executor, ProcessPoolExecutor):
        require_picklable(sampler)
    chunks = range(-(-samples // sampler.chunk_size))
    accumulator = Accumulator(sampler.space.words)
    tallies = ordered_map(partial(_tally_chunk, sampler, seed, samples), chunks, executor)
    with closing(tallies), progress(label, samples) as advance:
        for chunk_tally in tallies:
            accumulator.add(chunk_tally)
            advance(int(chunk_tally.counts.sum()))
    run = Run(seed, sampler.method, sampler.heads, sampler.chunk_size, start=0, stop=samples)
    origin = Origin(inputs_fingerprint, sampler_fingerprint, (run,))
    return FunctionCounts(sampler.space, origin, accumulator.finish())


def require_picklable(sampler: object) -> None:
    try:
        pickle.dumps(sampler)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(
            f"The model cannot be sent to another process ({error}). Define it at the top level of "
            "a module, without lambdas, or leave out the executor to use threads."
        ) from error


def _tally_chunk(sampler: Sampler, seed: int, samples: int, chunk: int) -> Tally:
    first = chunk * sampler.chunk_size
    count = min(sampler.chunk_size, samples - first)
    return tally(sampler.draw(seed, chunk, count), group_numbers(seed, first, count, sampler.heads))
