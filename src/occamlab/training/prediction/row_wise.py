"""Running a trained module so that a row's result depends on that row alone."""

import math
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
        """Rounding varies with a batch's size and with torch's threads, so neither ever varies."""
        x, size = x.reshape(len(x), *self.shape), math.prod(self.shape)
        rows = 256 if size <= 1024 and x.dtype.kind == "f" else 32 if size <= 16_384 else 16
        places = np.minimum(np.arange(-(-len(x) // rows) * rows), len(x) - 1).reshape(-1, rows)
        is_shared = len(places) > 1 and device_of(self.module) == CPU
        with self._evaluating():
            results = (ordered_map if is_shared else map)(lambda some: self._pass(x[some]), places)
            return np.concatenate(list(results))[: len(x)]

    def at_once(self, x: np.ndarray) -> np.ndarray:
        with self._evaluating():
            return self._pass(x.reshape(len(x), *self.shape).copy())

    def mixes(self, x: np.ndarray) -> bool:
        """Whether the middle row's result changes with the other rows."""
        middle = len(x) // 2
        alone, among = (self.at_once(each)[middle] for each in (x[[middle] * len(x)], x))
        return not close(*(torch.from_numpy(np.nan_to_num(each)) for each in (alone, among)))

    def _pass(self, x: np.ndarray) -> np.ndarray:
        module, runner, device = self.module, self.runner, device_of(self.module)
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
