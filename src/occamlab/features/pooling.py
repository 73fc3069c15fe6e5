"""From a layer's tensor, with its pixels or tokens, to a row of features for each example."""

import numpy as np
import torch

from occamlab._core.errors import InputError

POOLS = ("auto", "flatten", "mean", "first")


def by_example(
    values: torch.Tensor,
    rows: int,
    mask: torch.Tensor | None,
    pool: str,
    channels_first: bool,
    time_first: bool,
) -> tuple[torch.Tensor, str]:
    """The rows, and words on what was done. `mask` is 0 at padding, which never counts."""
    values = _batch_first(values, rows, time_first and not channels_first)
    if values.ndim <= 2:
        return values.reshape(rows, -1), ""
    positions = values.movedim(1, -1) if channels_first else values
    positions = positions.flatten(1, -2)
    real = None if mask is None or mask.shape != positions.shape[:2] else mask != 0
    if real is None and pool in ("auto", "flatten"):
        return values.reshape(rows, -1), ", flattened"
    if real is None:
        real = torch.ones(positions.shape[:2], dtype=torch.bool, device=values.device)
    positions = positions.where(real[:, :, None], 0)
    if pool == "flatten":
        return positions.flatten(1), ", flattened"
    if pool == "first":
        return positions[torch.arange(rows), real.int().argmax(dim=1)], ", at the first position"
    total = positions.sum(dim=1, dtype=torch.promote_types(values.dtype, torch.float32))
    return total / real.sum(dim=1, keepdim=True).clamp(min=1), ", averaged over positions"


def by_position(
    values: torch.Tensor,
    logits: torch.Tensor,
    labels: np.ndarray | None,
    mask: torch.Tensor | None,
    time_first: bool,
) -> tuple[torch.Tensor, torch.Tensor, np.ndarray | None]:
    """For a model that labels every token: a row for each token that is not padding."""
    grid = logits.shape[:2]
    values = _batch_first(values, len(logits), time_first)
    if values.shape[:2] != grid or (labels is not None and labels.shape[:2] != grid):
        raise InputError(
            f"The outputs have shape {tuple(logits.shape)}: examples, positions, classes. "
            f"The layer, of shape {tuple(values.shape)}, and the labels must have those positions."
        )
    real = torch.ones(grid, dtype=torch.bool) if mask is None or mask.shape != grid else mask != 0
    real = real.cpu()
    return values[real], logits[real], None if labels is None else labels[real.numpy()]


def _batch_first(values: torch.Tensor, rows: int, time_first: bool) -> torch.Tensor:
    if values.ndim == 3 and values.shape[1] == rows and (time_first or len(values) != rows):
        return values.transpose(0, 1)
    if rows == 1 and values.shape[:1] != (1,):
        return values[None]
    if values.shape[:1] != (rows,):
        raise InputError(
            f"The layer gives shape {tuple(values.shape)} for a batch of {rows}, so its values "
            "cannot be assigned to examples. Name another layer."
        )
    return values
