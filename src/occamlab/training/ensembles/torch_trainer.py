"""What the two paths that train torch modules share."""

from abc import ABC, abstractmethod
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab.models.reading.network import Network
from occamlab.models.running.devices import Batches, allow_gradients, named_method
from occamlab.models.running.failures import explain
from occamlab.models.running.runner import Interceptor, Runner
from occamlab.models.running.threads import single_threaded
from occamlab.training.ensembles.jobs import TASK, Job, RunEnd
from occamlab.training.ensembles.recipe import Recipe

PIECE_ACTIVATIONS = 2**22  # the most in one pass that needs no gradient
_BYTES_A_NUMBER = 8  # in float32, with as much again for the backward pass


class TorchTrainer(ABC):
    """Trains on the network's device, at most `slots` networks at a time."""

    path: str

    def __init__(
        self,
        network: Network,
        x: np.ndarray,
        recipe: Recipe,
        trained: tuple[str, ...],
    ) -> None:
        self.network, self.recipe, self.trained = network, recipe, trained
        self.device, self.method = network.device, named_method(self.path, network.device)
        self._loss = "square" if recipe.square else "cross-entropy"
        # A network has weights, a gradient and two moments, and keeps its activations.
        self.numbers = 4 * network.weights + recipe.batch_size * network.activations
        self._batches = Batches(self.device, _BYTES_A_NUMBER * self.numbers, self.slots)
        with torch.inference_mode(False):
            self.x = network.inputs(x).to(self.device, copy=True)

    @property
    def slots(self) -> int:
        return 1

    def train(self, jobs: list[Job]) -> list[RunEnd]:
        starts = [job.rng.bit_generator.state for job in jobs]

        def attempt(slots: int) -> list[RunEnd]:
            for job, state in zip(jobs, starts, strict=True):
                job.rng.bit_generator.state = state  # in place, since the caller may draw on
            return self._train(
                [job._replace(schedule=deepcopy(job.schedule)) for job in jobs], slots
            )

        with single_threaded(), torch.inference_mode(False), torch.enable_grad():
            return self._batches.run(attempt)

    @abstractmethod
    def _train(self, jobs: list[Job], slots: int) -> list[RunEnd]: ...

    def loss(self, scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        if labels.is_floating_point():
            return self.losses(scores, labels).mean()
        return TASK.loss(self._loss, scores, labels)

    def losses(self, scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Each example's, in the shape of `scores` less its last axis."""
        if labels.is_floating_point():
            return (scores - labels).square().mean(-1) / 2
        return TASK.loss(self._loss, scores.flatten(0, -2), labels.flatten(), "none").view_as(
            labels
        )

    def tensor(self, values: Any) -> torch.Tensor:
        return torch.as_tensor(np.asarray(values), device=self.device)


def fits(scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Whether no example, along the last axis of examples, is wrong. Numbers are never wrong."""
    if labels.is_floating_point():
        return scores.new_ones(scores.shape[:-2], dtype=torch.bool)
    return ~TASK.row_errors(scores, labels).any(-1)


class Logits(nn.Module):
    """A drawn module as the prior runs it, dropout off and logits out, but with gradients."""

    def __init__(self, module: nn.Module, runner: Runner) -> None:
        super().__init__()
        self.module, self.runner = module, runner
        allow_gradients(module)

    def forward(
        self, x: torch.Tensor, *, calibrate: bool = False, batch_statistics: bool = False
    ) -> torch.Tensor:
        """`x` may be overwritten. `calibrate` stores its statistics in the BatchNorm layers."""
        kind = _OnBatchStatistics if batch_statistics else Interceptor
        try:
            return self.runner.logits(self.module, x, kind(self.runner.squash, calibrate=calibrate))
        except (ValueError, RuntimeError, IndexError) as error:
            raise InputError(
                f"The model failed on a batch of {len(x):,} inputs ({explain(error)})."
            ) from error


class _OnBatchStatistics(Interceptor):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.functional.batch_norm:
            return func(args[0], None, None, *args[3:], **{**(kwargs or {}), "training": True})
        return super().__torch_function__(func, types, args, kwargs)
