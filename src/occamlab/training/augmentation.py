"""Random crops and mirror images of a batch."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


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
