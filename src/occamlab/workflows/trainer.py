"""The user's own training code, `trainer(module, x, y)`, run on a fresh draw."""

import os
import re
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.messages import counted
from occamlab.data.examples import Examples
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.reading.model import SAMPLE_ROWS
from occamlab.models.reading.model_file import ModelFile, import_file
from occamlab.models.reading.network import Network
from occamlab.models.reading.specimen import read_held
from occamlab.models.reading.tape import digest
from occamlab.models.running.copying import unwrapped
from occamlab.models.running.devices import CPU, moved, using
from occamlab.models.running.failures import explain
from occamlab.models.running.runner import Runner
from occamlab.models.torch_private import BatchNorm


class TrainerError(InputError):
    """The user's trainer failed, or left nothing that can be measured."""


@dataclass(frozen=True)
class UserTrainer:
    """A function that trains a module in place, or returns it. `name` is for reports."""

    function: Callable[..., Any]
    name: str
    file: ModelFile | None = None

    @classmethod
    def of(cls, given: Any) -> Self:
        """From a function, or from "file.py:function"."""
        if isinstance(given, cls):
            return given
        function, file = given, None
        name = getattr(getattr(given, "func", given), "__name__", type(given).__name__).strip("<>")
        if isinstance(given, str | os.PathLike):
            text = os.fspath(given).strip()
            if not (found := re.fullmatch(r"(.*\.py)(?::(.*))?", text, re.IGNORECASE)):
                raise InputError(f"Name the trainer as FILE.py:FUNCTION, not {text!r}.")
            path, attribute = found.groups("")
            try:
                file = import_file(Path(path))
                function, name = file.find(attribute), f"{file.path.name}:{attribute}"
            except InputError as error:
                raise TrainerError(f"The trainer could not be loaded. {error}") from error
        if not callable(function) or isinstance(function, nn.Module):
            raise InputError(
                f"trainer must be a function of (module, x, y), not {type(function).__name__}."
            )
        return cls(function, name, file)

    def fit(
        self, network: Network, train: Examples, seed: int, rng: np.random.Generator
    ) -> tuple[nn.Module, Runner]:
        """The draw that `seed` names after training, in eval mode, and how to run it.

        `rng` seeds the global generators, which are put back afterwards.
        """
        rows, labels = train.take(np.arange(len(train)))
        with torch.inference_mode(False), torch.enable_grad(), using(network.device):
            module = _as_built(network.draw(seed))
            x, y = network.inputs(rows), torch.tensor(labels)
            y = _like_outputs(y, network, rows) if train.targets else y.long()
            start = list(map(digest, module.parameters()))
            given = moved(module, network.device).train(), *(t.to(network.device) for t in (x, y))
            try:
                with (
                    borrowed_generators(rng),
                    self.file.neighbors() if self.file else nullcontext(),
                ):
                    result = self.function(*given)
            except (Exception, SystemExit) as error:
                raise TrainerError(
                    f"The trainer {self.name} failed: {explain(error).rstrip('.')}. It was given "
                    f"a module with {counted(network.outputs, 'output')}, x of {_spelled(x)} and "
                    f"y of {_spelled(y)}."
                ) from error
            trained = unwrapped(result) if isinstance(result, nn.Module) else module
            trained.zero_grad()
            runner = network.runner
            if trained is not module:
                runner = self._runner_of(trained, network, rows, keeps_squash=bool(train.targets))
            elif start == list(map(digest, module.cpu().parameters())):
                raise TrainerError(
                    f"The trainer {self.name} changed no weight of the module that it was given, "
                    "and returned no other module. Build its optimiser from that module's "
                    "parameters, or return the one that it trains."
                )
            return moved(trained, network.device).eval(), runner

    def _runner_of(
        self, module: nn.Module, network: Network, x: np.ndarray, *, keeps_squash: bool
    ) -> Runner:
        """Another module may end differently, as one wrapped to undo a scaling does."""
        try:
            runner = read_held(module, x[:SAMPLE_ROWS]).runner
        except InputError as error:
            raise TrainerError(
                f"The trainer {self.name} returned a module that cannot be run. {error}"
            ) from error
        if runner.outputs != network.outputs:
            raise TrainerError(
                f"The trainer {self.name} was given a module with "
                f"{counted(network.outputs, 'output')}, and returned one with {runner.outputs}."
            )
        return replace(runner, squash=0) if keeps_squash else runner


def _as_built(module: nn.Module) -> nn.Module:
    """A draw has BatchNorm statistics of some training rows, which a new module has not."""
    for layer in module.modules():
        if isinstance(layer, BatchNorm):
            layer.reset_running_stats()
            if not layer.track_running_stats:
                layer.running_mean = layer.running_var = None
    return module


def _like_outputs(y: torch.Tensor, network: Network, x: np.ndarray) -> torch.Tensor:
    """A loss between shapes (n, 1) and (n,) broadcasts, and then teaches only the mean."""
    sample = x[np.arange(SAMPLE_ROWS) % len(x)]
    with torch.no_grad():
        outputs = replace(network.runner, outputs=0)(network.draw(0), sample, CPU)
    dtype = torch.promote_types(outputs.dtype, torch.float32)
    return y.to(dtype).reshape(len(y), *outputs.shape[1:])


def _spelled(tensor: torch.Tensor) -> str:
    return f"shape {tuple(tensor.shape)} in {str(tensor.dtype).removeprefix('torch.')}"
