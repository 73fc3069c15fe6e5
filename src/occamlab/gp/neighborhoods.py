"""Cutting many rows into blocks of neighbours, which teach a kernel most."""

from collections.abc import Iterator

import numpy as np

_DIRECTION_ROWS, _POWER_STEPS = 500, 8


def neighborhoods(x: np.ndarray, among: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Those rows of x in `count` equal blocks, by cuts across the widest direction.

    >>> [b.tolist() for b in neighborhoods(np.array([[0], [9], [1], [8]]), np.arange(4), 2)]
    [[1, 3], [0, 2]]
    """
    if count == 1:
        yield among
        return
    flat = x.reshape(len(x), -1)
    sample = flat[among[:_DIRECTION_ROWS]].astype(np.float64)
    direction = (sample := sample - sample.mean(0))[0]
    for _ in range(_POWER_STEPS):
        direction = sample.T @ (sample @ direction)
        direction /= np.linalg.norm(direction) or 1.0
    direction = direction.astype(np.result_type(flat, np.float32))
    places = np.concatenate([flat[some] @ direction for some in np.array_split(among, count)])
    order, half = np.argsort(places, kind="stable"), count // 2
    cut = len(among) * half // count
    yield from neighborhoods(x, among[np.sort(order[:cut])], half)
    yield from neighborhoods(x, among[np.sort(order[cut:])], count - half)
