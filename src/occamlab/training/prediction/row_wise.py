"""Running a trained module so that a row's result depends on that row alone."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from occamlab.counts.running.pool import ordered_map
from occamlab.models.reading.probing import close, explaining_failures
from occamlab.models.running.devices import CPU, cpu_float64, device_of, without_autocast
from occamlab.models.running.runner import Runner
from occamlab.models.running.threads import isolated, single_threaded


@dataclass(frozen=True, eq=False)
class RowWise:
    """A module and how it takes inputs of `shape`. A fixed body gives its last layer's inputs."""

    module: nn.Module
    runner: Runner
    shape: tuple[int, ...]
    is_body: bool = False

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Rounding varies with a batch's size, a row's place in it and torch's threads.

        So the size is fixed, a row's own bytes choose its place, and each batch has one thread.
        """
        x, size = x.reshape(len(x), *self.shape), math.prod(self.shape)
        on_cpu = device_of(self.module) == CPU
        rows = 64 if size <= 4096 and x.dtype.kind == "f" else 16 if size <= 16_384 else 4
        batches, places = _seating(x, rows if on_cpu else 8 * rows)
        run = ordered_map if on_cpu and len(batches) > 1 else map
        with self._evaluating():
            return np.concatenate(list(run(lambda batch: self._pass(x[batch]), batches)))[places]

    def at_once(self, x: np.ndarray) -> np.ndarray:
        with self._evaluating():
            return self._pass(x.reshape(len(x), *self.shape))

    def mixes(self, x: np.ndarray) -> bool:
        """Whether the middle row's result changes with the other rows."""
        middle = len(x) // 2
        alone, among = (self.at_once(each)[middle] for each in (x[[middle] * len(x)], x))
        one, other = (torch.from_numpy(np.nan_to_num(each)) for each in (alone, among))
        return not close(one, other)

    def _pass(self, x: np.ndarray) -> np.ndarray:
        module, runner, device = self.module, self.runner, device_of(self.module)
        x = torch.tensor(x).numpy()  # aligned as torch aligns, which rounding also depends on
        with single_threaded(), torch.no_grad(), explaining_failures(module, self.shape):
            if self.is_body:
                inputs = runner.inputs(module, x, device)
                return runner.evaluate(module, [inputs], features=True).float().cpu().numpy().copy()
            return cpu_float64(runner(module, x, device)).reshape(len(x), -1).numpy()

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        training = [layer for layer in self.module.modules() if layer.training]
        try:
            self.module.eval()
            with isolated(), without_autocast(device_of(self.module)):
                yield
        finally:
            for layer in training:
                layer.training = True


def _seating(x: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in each batch, with row 0 in the spare places; and each row's place in them all."""
    taken, seats, places = [0] * size, dict[bytes, int](), []
    for content in map(np.ndarray.tobytes, x):
        if (place := seats.get(content)) is None:
            column = zlib.crc32(content) % size
            place = seats[content] = taken[column] * size + column
            taken[column] += 1
        places.append(place)
    batches = np.zeros(max(taken) * size, np.int64)
    batches[places] = np.arange(len(x))
    return batches.reshape(-1, size), np.array(places)
