"""A walk's checked settings, and running it from a random start."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from occamlab._core.arguments import real_number, true_or_false, whole_number
from occamlab._core.errors import InputError
from occamlab.counts.boolean.formulas import read_beta
from occamlab.counts.running.cores import available_cores
from occamlab.counts.running.pool import AnyExecutor
from occamlab.dfcn.moves import Records, greedy_steps, metropolis_steps
from occamlab.dfcn.split_table import Lesson

MAX_WIDTH = 2**16
MAX_STEPS = 10**15
_MAX_RECORD_BYTES = 2**30
_WORK_A_CALL = 2**24  # words scored in compiled code, where Ctrl-C goes unheard
_worker = threading.local()


@contextmanager
def stoppable(executor: AnyExecutor | None) -> Iterator[AnyExecutor | None]:
    """In place of None, threads whose walks end with the block, so that Ctrl-C is prompt."""
    if executor is not None or available_cores() == 1:
        yield executor
        return
    ended = threading.Event()
    with ThreadPoolExecutor(
        available_cores(), "occamlab", setattr, (_worker, "ended", ended)
    ) as pool:
        try:
            yield pool
        finally:
            ended.set()


@dataclass(frozen=True, eq=False)
class Walk:
    """`beta` is None if it is drawn. `scored` is the number of moves that one step scores."""

    lesson: Lesson
    width: int
    beta: int | None
    rule: Callable[..., int]
    settings: tuple[Any, ...]
    scored: int
    method: str

    def require_room(self, records: int, remedy: str) -> None:
        size = records * (self.width * (self.lesson.n + 1) + len(self.lesson.table))
        if size > _MAX_RECORD_BYTES:
            raise InputError(
                f"{records:,} networks of one chain would take {size / 2**30:.1f} GiB, past the "
                f"limit of {_MAX_RECORD_BYTES // 2**30}. {remedy}"
            )

    def run(self, steps: np.ndarray, *key: int) -> Records:
        """The network after each of `steps`, on the random stream of a key that a seed leads."""
        rng = np.random.Generator(
            np.random.SFC64(np.random.SeedSequence(key[0], spawn_key=key[1:]))
        )
        theta = rng.integers(-1, 2, (self.width, self.lesson.n + 1), np.int8)
        theta[:, -1] = rng.integers(2, size=self.width)
        drawn = 2 * int(rng.integers(2)) - 1
        beta = self.beta or drawn
        records = Records(
            steps, np.empty((len(steps), *theta.shape), np.int8), np.empty(len(steps), np.int8)
        )
        records.theta[0], records.beta[0] = theta, beta  # stays only if steps begins at 0
        examples, last = self.lesson.examples, int(steps[-1])
        stride = max(1, _WORK_A_CALL // (self.scored * max(1, len(examples.labels))))
        for start in range(0, last, stride):
            if hasattr(_worker, "ended") and _worker.ended.is_set():
                raise CancelledError
            stop = min(start + stride, last)
            beta = self.rule(examples, theta, beta, rng, records, start, stop, *self.settings)
        return records


def metropolis_walk(
    lesson: Lesson, width: Any, beta: Any, kappa: Any, weight_decay: Any, flip_beta: Any
) -> Walk:
    width, beta = _shape(width, beta)
    kappa = real_number("kappa", kappa, 0)
    weight_decay = real_number("weight_decay", weight_decay, 0)
    flip_beta = true_or_false("flip_beta", flip_beta)
    sign = "beta drawn once" if beta is None else f"beta={beta}"
    method = (
        f"Metropolis-Hastings, kappa={kappa:g}, weight_decay={weight_decay:g}, "
        f"{'with flips of beta' if flip_beta else sign}"
    )
    settings = (kappa, weight_decay, flip_beta)
    return Walk(lesson, width, beta, metropolis_steps, settings, 1, method)


def greedy_walk(
    lesson: Lesson, width: Any, beta: Any, decay_probability: Any, batch_size: Any
) -> Walk:
    width, beta = _shape(width, beta)
    probability = real_number("decay_probability", decay_probability, 0, 1)
    size = len(lesson.train)
    batch = size if batch_size is None else whole_number("batch_size", batch_size, 1, size)
    method = f"greedy descent, decay_probability={probability:g}, batch_size={batch}"
    moves = width * (2 * lesson.n + 1)
    return Walk(lesson, width, beta, greedy_steps, (probability, batch), moves, method)


def _shape(width: Any, beta: Any) -> tuple[int, int | None]:
    return whole_number("width", width, 1, MAX_WIDTH), None if beta is None else read_beta(beta)
