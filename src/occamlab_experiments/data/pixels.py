"""Preparing arrays of images, of shape (rows, channels, side, side)."""

import numpy as np

from occamlab.data import Dataset


def as_images(data: Dataset) -> np.ndarray:
    assert data.image_shape is not None
    return data.x.reshape(-1, *data.image_shape)


def shrunk(x: np.ndarray, side: int) -> np.ndarray:
    """The means of square blocks. A margin that fills no block is cut off.

    >>> shrunk(np.arange(25).reshape(1, 1, 5, 5), 2).tolist()
    [[[[3.0, 5.0], [13.0, 15.0]]]]
    """
    step, margin = divmod(x.shape[2], side)
    middle = slice(margin // 2, margin // 2 + step * side)
    return x[:, :, middle, middle].reshape(len(x), -1, side, step, side, step).mean((3, 5))


def channel_moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of each channel, shaped to broadcast against `x`."""
    mean, deviation = (f((0, 2, 3), np.float64, keepdims=True) for f in (x.mean, x.std))
    return mean, deviation
