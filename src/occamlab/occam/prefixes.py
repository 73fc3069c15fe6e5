"""Reaching simple binary functions among the 2^m, by growing them one label at a time.

Uniform draws never meet a simple function. Here the prefixes are sorted by their complexity after
each label and each level is thinned apart, so the rare levels keep as many as the common ones.
"""

import numpy as np

from occamlab.complexity.parse import two_way_phrases
from occamlab.counts.space import Space

MAX_INPUTS = 256


def weighted_sample(
    labels: np.ndarray, free: np.ndarray, particles: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Packed functions that equal `labels` except where `free`, and the number each stands for.

    Any weighted sum over them is unbiased for the sum over all such functions (stratified sampling
    of a tree: Chen, SIAM J. Comput. 21, 1992).
    """
    space = Space(len(labels))
    packed, weights = space.pack(labels[None]), np.ones(1)
    for position in np.flatnonzero(free).tolist():
        if len(packed) > particles:
            kept, weights = _thinned(_prefix_phrases(packed, position), weights, particles, rng)
            packed = packed[kept]
        packed, weights = _branched(packed, position), np.tile(weights, 2)
    return packed, weights


def nearest(
    labels: np.ndarray, scored: np.ndarray, particles: int, rng: np.random.Generator
) -> np.ndarray:
    """A beam search for the functions of each complexity that best match `labels` where `scored`.

    They are distinct and packed.
    """
    packed, errors = Space(len(labels)).pack(labels[None]), np.zeros(1, np.int64)
    for position in range(len(labels)):
        if len(packed) > particles:
            phrases = _prefix_phrases(packed, position)
            kept = fewest_errors(phrases, errors + rng.random(len(errors)), particles)
            packed, errors = packed[kept], errors[kept]
        packed = _branched(packed, position)
        errors = np.concatenate([errors, errors + scored[position]])
    return packed


def fewest_errors(phrases: np.ndarray, errors: np.ndarray, count: int) -> np.ndarray:
    """The rows of the `count` fewest errors at each phrase count."""
    order = np.argsort(phrases * (errors.max() + 1) + errors)
    levels = phrases[order]
    return order[np.arange(len(order)) - np.searchsorted(levels, levels) < count]


def differences(packed: np.ndarray, labels: np.ndarray, where: np.ndarray) -> np.ndarray:
    """On how many of the inputs `where` each packed function differs from `labels`."""
    target, mask = Space(len(labels)).pack(np.array([labels, where]))
    wrong = np.bitwise_count((packed ^ target) & mask)
    return sum(wrong.T, np.zeros(len(packed), np.int64))


def _branched(packed: np.ndarray, position: int) -> np.ndarray:
    both = np.concatenate([packed, packed])
    both[len(packed) :, position // 64] ^= np.uint64(1) << np.uint64(position % 64)
    return both


def _prefix_phrases(packed: np.ndarray, length: int) -> np.ndarray:
    mask = Space(length).pack(np.ones((1, length), np.uint8))
    return two_way_phrases(packed[:, : mask.shape[1]] & mask, length)


def _thinned(
    phrases: np.ndarray, weights: np.ndarray, particles: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `particles` rows of each level, and weights whose expected values are the old ones."""
    crowded = np.bincount(phrases)[phrases] > particles
    share = np.bincount(phrases, weights)[phrases] / particles
    chance = np.where(crowded, np.minimum(weights / share, 1), 1)
    # One comb over the shuffled rows of each level, so that its total hardly varies.
    order = np.argsort(phrases + rng.random(len(phrases)))
    teeth = np.floor(np.cumsum(chance[order]) + rng.random())
    kept = order[np.diff(teeth, prepend=0) > 0]
    return kept, weights[kept] / chance[kept]
