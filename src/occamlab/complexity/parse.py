"""The compiled loops of the measures: the Lempel-Ziv (1976) parse, and entropy's sum.

A bit mask marks the earlier positions where the current phrase also ends. Each new label shifts
the mask by one and keeps the positions that hold that label; the phrase is complete when none is
left. No step branches on the data, so the innermost loops run over *lanes*, one for each string
and direction, and compile to vector instructions.
"""

import numpy as np

from occamlab._simd.caching import cached_jit

_STRINGS = 32  # parsed together; their state stays in the first-level cache
_ZERO, _ONE, _TOP = np.uint64(0), np.uint64(1), np.uint64(63)
_ALL = np.uint64(2**64 - 1)


@cached_jit
def two_way_phrases(packed: np.ndarray, m: int) -> np.ndarray:
    """For each row, its phrases forwards plus backwards; 2 for a constant, so that K = log2 m."""
    plane_words = (m + 63) // 64
    planes = packed.shape[1] // plane_words
    phrases = np.empty(len(packed), np.int64)
    strings = min(_STRINGS, len(packed))
    lanes = np.zeros((planes, plane_words, 2 * strings), np.uint64)
    for start in range(0, len(packed), _STRINGS):
        rows = packed[start : start + _STRINGS]
        _fill_lanes(rows, m, lanes)
        if planes == 1 and plane_words <= 2:
            counts = _parse_short(lanes[0, 0], lanes[0, plane_words - 1], m)
        else:
            counts = _parse_long(lanes, m)
        for row in range(len(rows)):
            both = np.int64(counts[row] + counts[strings + row])
            phrases[start + row] = 2 if both <= 4 and _is_constant(rows[row], m) else both
    return phrases


@cached_jit
def _fill_lanes(rows: np.ndarray, m: int, lanes: np.ndarray) -> None:
    """Put the strings in the first half of the lanes, and their reversals in the second."""
    planes, plane_words, strings = lanes.shape[0], lanes.shape[1], lanes.shape[2] // 2
    unused = np.uint64(64 * plane_words - m)
    for plane in range(planes):
        for row in range(len(rows)):
            carry = _ZERO
            for word in range(plane_words):
                bits = rows[row, plane * plane_words + word]
                lanes[plane, word, row] = bits
                bits = _reversed_bits(bits)
                lanes[plane, plane_words - 1 - word, strings + row] = (bits >> unused) | carry
                # In two steps: a shift by 64 is undefined.
                carry = (bits << _ONE) << (_TOP - unused)


@cached_jit
def _reversed_bits(bits: np.uint64) -> np.uint64:
    mask = _ALL
    for size in (32, 16, 8, 4, 2, 1):
        shift = np.uint64(size)
        mask ^= mask << shift
        bits = ((bits >> shift) & mask) | ((bits & mask) << shift)
    return bits


@cached_jit
def _is_constant(row: np.ndarray, m: int) -> bool:
    plane_words = (m + 63) // 64
    for first in range(0, len(row), plane_words):
        repeated = _ZERO - (row[first] & _ONE)
        for word in range(plane_words):
            if row[first + word] != repeated >> np.uint64(max(0, 64 * (word + 1) - m)):
                return False
    return True


@cached_jit
def _parse_short(low: np.ndarray, high: np.ndarray, m: int) -> np.ndarray:
    """Binary strings of up to two words. An empty mask means that a new phrase starts."""
    ends_low, ends_high, phrases = np.zeros_like(low), np.zeros_like(low), np.zeros_like(low)
    for position in range(min(m, 64)):
        bit = np.uint64(position)
        earlier = (_ONE << bit) - _ONE
        for lane in range(len(low)):
            starts = _ALL if ends_low[lane] == _ZERO else _ZERO
            invert = ((low[lane] >> bit) & _ONE) - _ONE
            ends_low[lane] = ((ends_low[lane] << _ONE) | (starts & earlier)) & (low[lane] ^ invert)
            phrases[lane] -= starts  # all ones is -1
    for position in range(m - 64):
        bit = np.uint64(position)
        earlier = (_ONE << bit) - _ONE
        for lane in range(len(low)):
            below, above = ends_low[lane], ends_high[lane]
            starts = _ALL if below | above == _ZERO else _ZERO
            invert = ((high[lane] >> bit) & _ONE) - _ONE
            ends_low[lane] = ((below << _ONE) | starts) & (low[lane] ^ invert)
            above = (above << _ONE) | (below >> _TOP) | (starts & earlier)
            ends_high[lane] = above & (high[lane] ^ invert)
            phrases[lane] -= starts
    return phrases


@cached_jit
def _parse_long(lanes: np.ndarray, m: int) -> np.ndarray:
    """Any length, and any number of bit planes: labels are equal when all their bits are."""
    planes, plane_words, width = lanes.shape
    ends = np.zeros((plane_words, width), np.uint64)
    invert = np.empty((planes, width), np.uint64)
    phrases, starts = np.zeros(width, np.uint64), np.zeros(width, np.uint64)
    carry, left = np.zeros(width, np.uint64), np.zeros(width, np.uint64)
    for position in range(m):
        last, bit = position // 64, np.uint64(position % 64)
        for lane in range(width):
            starts[lane] = _ALL if left[lane] == _ZERO else _ZERO
            phrases[lane] -= starts[lane]
            carry[lane] = left[lane] = _ZERO
        for plane in range(planes):
            for lane in range(width):
                invert[plane, lane] = ((lanes[plane, last, lane] >> bit) & _ONE) - _ONE
        for word in range(last + 1):
            earlier = _ALL if word < last else (_ONE << bit) - _ONE
            for lane in range(width):
                old = ends[word, lane]
                ends[word, lane] = (old << _ONE) | carry[lane] | (starts[lane] & earlier)
                carry[lane] = old >> _TOP
            for plane in range(planes):
                for lane in range(width):
                    ends[word, lane] &= lanes[plane, word, lane] ^ invert[plane, lane]
            for lane in range(width):
                left[lane] |= ends[word, lane]
    return phrases


@cached_jit
def sum_over_classes(labels: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """For each row, the sum over classes of `terms[number of labels in that class]`."""
    sums = np.zeros(len(labels))
    sizes = np.zeros(np.int64(labels.max()) + 1, np.int64)
    for row in range(len(labels)):
        for label in labels[row]:
            sizes[label] += 1
        for label in labels[row]:
            sums[row] += terms[sizes[label]]
            sizes[label] = 0
    return sums
