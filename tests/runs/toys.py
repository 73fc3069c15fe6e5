"""A quick sampler for tests of running and storing."""

import signal
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from occamlab.counts.running.checkpointing import count_in_folder
from occamlab.counts.running.counting import count_functions
from occamlab.counts.space import Space
from occamlab.counts.storage.plan import WHOLE, RunPlan


@dataclass
class Zipfian:
    chunk_size: int = 100
    heads: int = 2
    fail_at: int | None = None
    drawn: int = 0
    space = Space(70)
    method = "toy"

    def draw(self, seed, chunk, count):
        if chunk == self.fail_at:
            raise KeyboardInterrupt
        self.drawn += count
        ranks = np.random.default_rng([seed, chunk]).zipf(1.1, self.chunk_size).astype(np.uint64)
        return np.column_stack([ranks, ranks % 64])[:count]


@contextmanager
def interrupting_on(number):
    """A job in the background starts with SIGINT ignored."""
    previous = signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


def in_memory(samples, sampler=None, seed=0):
    return count_functions(
        sampler or Zipfian(), samples, seed=seed, inputs_fingerprint="x", sampler_fingerprint="toy"
    )


def plan_of(samples, sampler=None, seed=0, shard=WHOLE):
    sampler = sampler or Zipfian()
    layout = sampler.method, sampler.heads, sampler.chunk_size
    return RunPlan(70, 2, "x", "toy", seed, *layout, samples, shard, {})


def in_folder(folder, samples, sampler=None, *, memory=10**9, pace=None, **options):
    sampler = sampler or Zipfian()
    plan = plan_of(samples, sampler, **options)
    return count_in_folder(sampler, plan, np.zeros((70, 1)), folder, memory=memory, pace=pace)
