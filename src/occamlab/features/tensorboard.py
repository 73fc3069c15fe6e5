"""A tracker's records as TensorBoard's scalars."""

import os
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from occamlab._core.errors import InputError
from occamlab._core.files import as_path, require_writable_folder
from occamlab._core.seeds import generator
from occamlab.models.drawing.randomness import borrowed_generators


class Board:
    """Writes to a folder, or to a writer that stays its owner's to close."""

    def __init__(self, target: Any) -> None:
        if isinstance(target, str | os.PathLike):
            self._writer = _open(as_path("tensorboard", target))
            weakref.finalize(self, self._writer.close)
        elif hasattr(target, "add_scalar"):
            self._writer = target
        else:
            raise InputError(f"tensorboard must be a folder or a SummaryWriter, not {target!r}.")

    def write(self, record: Mapping[str, Any]) -> None:
        for key, value in record.items():
            if isinstance(value, Mapping):
                scalars = {f"{key}/{name}": each for name, each in value.items()}
            elif isinstance(value, int | float) and key != "step":
                scalars = {f"features/{key}": value}
            else:
                continue
            for tag, scalar in scalars.items():
                self._writer.add_scalar(tag, scalar, record["step"])
        self._writer.flush()


def _open(folder: Path) -> Any:
    require_writable_folder(folder)
    with borrowed_generators(generator(0)):  # whatever its imports draw is not training's loss
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            raise InputError(
                "Logging to TensorBoard needs it installed: pip install 'occamlab[tensorboard]'"
            ) from None
        return SummaryWriter(str(folder))
