"""A model and a data set, prepared once for all that is measured on them."""

import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, Self, TypeVar

import numpy as np
import torch

from occamlab._core.arguments import seed_number
from occamlab._core.errors import InputError
from occamlab._core.seeds import generator
from occamlab.data.examples import Arrays, Split
from occamlab.data.tasks import Task, task_of
from occamlab.kernels.monte_carlo import MAX_WORK
from occamlab.kernels.network_kernel import NetworkKernel
from occamlab.models import Gaussian
from occamlab.models.reading.adapting import adapt_split
from occamlab.models.reading.model import SAMPLE_ROWS, ModelReading, read_model
from occamlab.models.reading.network import Network
from occamlab.models.running.devices import Device, checked_device
from occamlab.workflows.effort import Effort, checked_effort
from occamlab.workflows.saved_model import SavedModel

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Problem:
    """What a section measures from. Costly things are computed on first use, and kept.

    Attributes:
        split: The training rows, in seeded random order, and the test rows, in the model's shape.
        task: The outputs, loss, error and baseline that the targets call for.
        reading: The one reading of the user's model. For a fixed body, it is of the head alone.
        init: What the weights are drawn from, or None for the model's own initialisation.
        saved: A checkpoint's trained weights, if any were given.
    """

    split: Split
    task: Task
    reading: ModelReading
    init: Gaussian | None
    seed: int
    device: torch.device
    effort: Effort
    saved: SavedModel | None = None
    _kept: dict[Callable[..., Any], Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def prepare(
        cls,
        model: Any,
        split: Split,
        *,
        init: Gaussian | None = None,
        seed: int = 0,
        device: Device = None,
        effort: Effort | str = "standard",
    ) -> Self:
        """`model` is anything that `audit` takes. None is the data's default."""
        seed, device, effort = seed_number(seed), checked_device(device), checked_effort(effort)
        if isinstance(split.train, Arrays):
            model, split = adapt_split(model, split, device)
            x = split.train.x
        else:
            model = split.train.default_model if model is None else model
            x = split.train.take(np.arange(min(len(split.train), SAMPLE_ROWS)))[0]
        task, is_text = task_of(split.train), split.train.kind == "text"
        reading = read_model(model, x, task.outputs, shapes=split.train.views, per_position=is_text)
        split = Split(*(part.viewed(reading.input_shape) for part in split))
        return cls(split, task, reading, init, seed, device, effort)

    def generator(self, purpose: str) -> np.random.Generator:
        """Random numbers that depend on the seed and the purpose, and on no other section."""
        return generator(self.seed, zlib.crc32(purpose.encode()))

    @cached_property
    def binary(self) -> Split[Arrays]:
        """The rows with the labels of the two-class task, which priors and bounds are about."""
        labels = self.task.binary().targets
        return Split(*(replace(part, y=labels(part.y)) for part in self.split))

    @cached_property
    def network(self) -> Network:
        """The model with one output, as a distribution to draw modules from."""
        network = self.reading.network(outputs=1, init=self.init, device=self.device)
        if 1 < network.own_outputs < self.task.outputs:
            raise too_few_outputs(network.own_outputs, self.task)
        return network

    @cached_property
    def full_network(self) -> Network:
        """The model with all of the task's outputs. For two classes that is `network`."""
        wanted = self.task.outputs
        if wanted <= 2:
            return self.network
        try:
            with warnings.catch_warnings(action="ignore"):  # `network` gave them
                network = self.reading.network(init=self.init, device=self.device)
        except InputError as error:
            raise InputError(f"With {wanted} outputs: {error}") from error
        if network.outputs < wanted:
            raise InputError(
                f"The model has {network.outputs} output{'s' * (network.outputs > 1)}, too few for "
                f"{wanted} classes. Pass a function that takes `outputs`."
            )
        return network

    @cached_property
    def kernel(self) -> NetworkKernel:
        """The NNGP kernel of `network`, on any rows."""
        return NetworkKernel(self.network, seed=self.seed, max_work=MAX_WORK * self.effort.work)


def kept(measure: Callable[[Problem], Result]) -> Callable[[Problem], Result]:
    """Run a measurement once for each problem, however many sections ask for it."""

    @wraps(measure)
    def once(problem: Problem) -> Result:
        if measure not in problem._kept:
            problem._kept[measure] = measure(problem)
        return problem._kept[measure]

    return once


def too_few_outputs(outputs: int, task: Task) -> InputError:
    return InputError(f"The model has {outputs} outputs, but the data has {task.outputs} classes.")
