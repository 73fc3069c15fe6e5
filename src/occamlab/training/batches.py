"""The batches of an epoch: their rows, and random crops of their images."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from occamlab._core.seeds import generator


def batch_count(rows: int, batch_size: int) -> int:
    """Batches in one pass. A last row on its own joins the batch before, for BatchNorm's sake.

    >>> [batch_count(rows, 4) for rows in (1, 8, 9, 10)]
    [1, 2, 2, 3]
    """
    return max(1, rows // batch_size + (rows % batch_size > 1))


def in_batches(rows: np.ndarray, batch_size: int) -> list[np.ndarray]:
    return np.split(rows, batch_size * np.arange(1, batch_count(len(rows), batch_size)))


def epoch_batches(rows: int, batch_size: int, seed: int, epoch: int) -> list[np.ndarray]:
    return in_batches(generator(seed, 1, epoch).permutation(rows), batch_size)


def spread_rows(rows: int, most: int | None) -> np.ndarray:
    """Up to `most` rows, evenly spaced, since a source may be sorted by class."""
    count = rows if most is None else min(rows, most)
    return np.arange(count) * rows // count


def crop_and_flip(x: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Shift each image by up to an eighth of its side, filling with zeros, and mirror half.

    `shape` is (channels, height, width). The rows of `x` may be flat, and come back as they were.
    """
    channels, height, width = shape
    down, across = max(1, height // 8), max(1, width // 8)
    padding = ((0, 0), (0, 0), (down, down), (across, across))
    padded = np.pad(x.reshape(len(x), channels, height, width), padding)
    windows = sliding_window_view(padded, (height, width), axis=(2, 3))
    top, left = rng.integers(2 * down + 1, size=len(x)), rng.integers(2 * across + 1, size=len(x))
    crops = windows[np.arange(len(x)), :, top, left]
    mirrored = rng.random(len(x)) < 0.5
    crops[mirrored] = crops[mirrored, ..., ::-1]
    return crops.reshape(x.shape)
