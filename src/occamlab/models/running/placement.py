"""Forward passes on an accelerator, for networks that were drawn on the CPU."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab.models.running.devices import Batches, has_float64, moved
from occamlab.models.running.failures import explain
from occamlab.models.running.runner import WHOLE_BATCH, Runner, require_finite


class DeviceInputs:
    """A list of inputs on a device. A pass takes as many networks and rows as its memory allows.

    `activations` is how many numbers one network makes for one input.
    """

    def __init__(
        self,
        runner: Runner,
        x: torch.Tensor,
        device: torch.device,
        activations: int,
        networks: int = 1,
    ) -> None:
        if x.dtype == torch.float64 and not has_float64(device):
            raise InputError(
                f"The model takes float64, which {device.type} does not have. Use model.float(); "
                "or the CPU, as a dictionary with real entries must."
            )
        self._runner, self._x, self.device = runner, x.clone(), device
        fewest = len(x) if runner.piece_rows == WHOLE_BATCH else 2  # models may squeeze one row
        self._rows = Batches(device, activations * x.element_size(), networks * len(x), fewest)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_resident"}

    def evaluate(self, module: nn.Module, *, features: bool = False) -> torch.Tensor:
        """Move a fresh private module here, and return its logits or features on the CPU."""

        def one(runner: Runner, pieces: list[torch.Tensor], networks: int) -> torch.Tensor:
            there = moved(module, self.device)
            parts = [
                runner.evaluate(there, [piece], features=features, calibrate=not number).cpu()
                for number, piece in enumerate(pieces)
            ]
            return require_finite(torch.cat(parts))

        return self.run(one)

    def run(self, passes: Callable[[Runner, list[torch.Tensor], int], Any]) -> Any:
        """`passes(runner, pieces, networks)`, again with less at a time if memory runs out."""

        def attempt(rows: int) -> Any:
            x, batch = self._resident
            runner = replace(self._runner, batch=batch, piece_rows=rows)
            return passes(runner, runner.arrange(x), max(1, rows // len(x)))

        try:
            return self._rows.run(attempt)
        except InputError:
            raise
        except Exception as error:  # whatever the user's code raises
            advice = " Keep its tensors in buffers, and make new ones with device=x.device."
            fault = f"The model fails on {self.device}: {explain(error)}."
            raise InputError(fault + advice * ("device" in str(error))) from error

    @cached_property
    def _resident(self) -> tuple[torch.Tensor, torch.Tensor | None]:
        batch = self._runner.batch
        return self._x.to(self.device), None if batch is None else batch.to(self.device)
