"""Spans and angles among functions, each given as a column of values."""

import math

import numpy as np
from scipy import linalg
from scipy.special import entr

from occamlab.features.spectrum import svd

_BLOCK = 64
# Outputs and targets have usually been float32 on the way, whatever their type now.
_ROUNDING = 2 * float(np.finfo(np.float32).eps)


def span(columns: np.ndarray, *, without: np.ndarray | None = None) -> np.ndarray:
    """An orthonormal basis, largest direction first, after removing the unit vector `without`."""
    floor = _ROUNDING * norm(columns)
    vectors, singular, _ = svd(columns if without is None else remove(without, columns))
    return vectors[:, singular > floor]


def compress(columns: np.ndarray) -> np.ndarray:
    """Rotated columns, less those that `span` would drop. Many outputs often have a low rank."""
    if columns.shape[1] <= _BLOCK or not columns.any():
        return columns
    unit = columns / norm(columns)
    if len(unit) < unit.shape[1]:
        return linalg.qr(columns.T, mode="r")[0][: len(unit)].T
    squares, vectors = linalg.eigh(unit.T @ unit, driver="evd")
    return columns @ vectors[:, squares > (_ROUNDING / 2) ** 2]


def unit_columns(columns: np.ndarray) -> np.ndarray:
    """Each at length 1, or 0, so that none is lost in the rounding of one with a larger unit."""
    lengths = np.linalg.norm(columns, axis=0)
    return columns / np.where(lengths > 0, lengths, 1)


def standardized(columns: np.ndarray, constant: np.ndarray) -> np.ndarray:
    """Those that vary, centred and at length 1."""
    centered = remove(constant, unit_columns(columns))
    return unit_columns(centered[:, np.linalg.norm(centered, axis=0) > _ROUNDING])


def remove(unit: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return columns - np.outer(unit, unit @ columns)


def norm(values: np.ndarray) -> float:
    """The Frobenius norm, by a routine that does not overflow."""
    return float(linalg.norm(values.ravel(order="K"), check_finite=False))


def orthonormalize(columns: np.ndarray, floor: float) -> np.ndarray:
    """The Q of a QR decomposition, with 0 for a column that adds less than `floor` to the span.

    LAPACK's QR would put an arbitrary direction there, which would then earn quality.
    """
    rows, count = columns.shape
    basis, found = np.zeros((rows, count), order="F"), 0
    for start in range(0, count, _BLOCK):
        block, earlier = columns[:, start : start + _BLOCK], basis[:, :start]
        rests = np.asfortranarray(block - earlier @ (earlier.T @ block))
        for offset, rest in enumerate(rests.T):
            k, length = start + offset, norm(block[:, offset])
            rest = rest - basis[:, start:k] @ (rest @ basis[:, start:k])
            if norm(rest) < 0.1 * length:  # cancellation has cost orthogonality
                rest = rest - basis[:, :k] @ (rest @ basis[:, :k])
            if (size := norm(rest)) > max(floor, 1e-9 * length):
                basis[:, k] = rest / size
                found += 1
                if found == rows:
                    return basis
    return basis


def shares(basis: np.ndarray, space: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """⟨e_k|P|e_k⟩ / dim for the projector P on `space`, averaged over equal eigenvalues.

    If the columns of `space` have length 1 but are not orthogonal, it is the mean of their shares.
    """
    each = np.square(basis.T @ space).sum(axis=1) / max(space.shape[1], 1)
    lengths = np.diff(np.r_[ties, len(each)])
    return np.repeat(np.add.reduceat(each, ties) / lengths, lengths)


def misalignment(kernel: np.ndarray, space: np.ndarray) -> float:
    """1 - CKA between a centred kernel and the projector on orthonormal centred columns."""
    if not space.size or not kernel.any():
        return math.nan
    alignment = np.vdot(space, kernel @ space) / (norm(kernel) * math.sqrt(space.shape[1]))
    return float(np.clip(1 - alignment, 0, 1))


def effective_dimension(values: np.ndarray) -> float:
    """The exponential of the entropy of the values' shares (Eq. 6.12); 0 if they are all 0.

    >>> round(effective_dimension(np.array([2.0, 2.0, 2.0, 0.0])), 12)
    3.0
    """
    total = values.sum()
    return float(np.exp(entr(values / total).sum())) if total > 0 else 0.0
