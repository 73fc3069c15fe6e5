"""A tracker's records as TensorBoard's scalars."""

import os
import weakref
from collections.abc import Mapping
from typing import Any

from occamlab._core.errors import InputError
from occamlab._core.files import as_path, require_writable_folder
from occamlab._core.seeds import generator
from occamlab.models.drawing.randomness import borrowed_generators


def open_writer(target: Any, owner: object) -> Any:
    """A folder's writer closes once `owner` is gone. The user's own stays theirs to close."""
    if hasattr(target, "add_scalar"):
        return target
    if not isinstance(target, str | os.PathLike):
        raise InputError(f"tensorboard must be a folder or a SummaryWriter, not {target!r}.")
    require_writable_folder(folder := as_path("tensorboard", target))
    with borrowed_generators(generator(0)):  # whatever its imports draw is not training's loss
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            raise InputError(
                "Logging to TensorBoard needs it installed: pip install 'occamlab[tensorboard]'"
            ) from None
        writer = SummaryWriter(str(folder))
    weakref.finalize(owner, writer.close)
    return writer


def write_record(writer: Any, record: Mapping[str, Any]) -> None:
    for key, value in record.items():
        if isinstance(value, Mapping):
            for name, each in value.items():
                writer.add_scalar(f"{key}/{name}", each, record["step"])
        elif isinstance(value, int | float) and key != "step":
            writer.add_scalar(f"features/{key}", value, record["step"])
    writer.flush()
