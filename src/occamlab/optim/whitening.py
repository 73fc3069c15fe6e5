"""Evening out a stack of matrices by the main directions of their recent rows and columns.

Each side has a covariance of trace 1, of which a sketch F of few rows keeps the leading part FᵀF.
With the rest taken as a multiple λ of the identity, the inverse is in proportion to I - CᵀC, where
C = K⁻¹F and KKᵀ = FFᵀ + λI. Nothing here waits for a value from the device.
"""

import math

import torch
from torch.linalg import solve_triangular, vector_norm
from torch.nn.functional import hardshrink

from occamlab.optim.base import are_exact, widest_dtype

Sides = tuple[torch.Tensor, ...]  # for the outputs, then the inputs

_RANK, _SIDES_A_RANK, _HIGHEST_RANK = 32, 8, 128
_DAMPING, _DAMPED_SIDE = 0.06, 64  # times the mean eigenvalue, of a side no longer than this
_SPREAD = 3.0  # how far a step's largest singular value may be above that of an orthogonal step
_LEEWAY = 1.2  # a step that can pass that limit by less is not worth measuring
_TINY = 1e-30


def sketch_shapes(blocks: int, rows: int, columns: int) -> list[tuple[int, int, int]]:
    rank = min(max(_RANK, min(rows, columns) // _SIDES_A_RANK), _HIGHEST_RANK)
    return [(blocks, min(rank, side), side) for side in (rows, columns)]


class TwoSidedWhitener:
    """Puts matrices between their two inverse covariances, at a Frobenius norm of `size`."""

    def __init__(self, sketches: Sides, power: float, size: float) -> None:
        self._left, self._right = (_factor(sketch, power) for sketch in sketches)
        self._left_t, self._right_t = self._left.mT, self._right.mT
        self._size = self._left.new_full((), size)
        self._strictness = math.sqrt(min(sketch.shape[2] for sketch in sketches)) / _SPREAD
        probe = self._left.sum(1, True)
        self._probe = probe.div_(_norms(probe))

    def apply_(self, steps: torch.Tensor) -> None:
        steps.baddbmm_(self._left_t, self._left.bmm(steps), alpha=-1)
        steps.baddbmm_(steps.bmm(self._right_t), self._right, alpha=-1)
        norms = _norms(steps)
        if self._strictness > _LEEWAY:  # one round of power iteration finds what stands out
            row = self._probe.bmm(steps)
            largest = _norms(row.div_(_norms(row)).bmm(steps.mT))
            norms = largest.mul_(self._strictness).maximum(norms)
        steps.mul_(self._size / norms)


def refresh(sketches: Sides, matrices: torch.Tensor, weight: float) -> None:
    """Mix these matrices into the sketches, each side seeing them whitened by the other."""
    outputs, inputs = sketches
    matrices = _flush(matrices / _norms(matrices))
    _mix(inputs, _half_whitened(matrices, outputs), weight)
    _mix(outputs, _half_whitened(matrices.mT, inputs), weight)


def _factor(sketch: torch.Tensor, power: float) -> torch.Tensor:
    """The C for this power of the inverse. Its rows are near enough to being eigenvectors."""
    rows = _inverse(_cholesky(sketch)[0]).bmm(sketch)
    removed = rows.square().sum(2, True).clamp_(_TINY, 1)
    return rows.mul_(removed.neg().log1p_().mul_(power).expm1_().div_(removed).neg_().sqrt_())


def _mix(sketch: torch.Tensor, samples: torch.Tensor, weight: float) -> None:
    """One round of subspace iteration. A faint fixed pattern fills rows that are still empty."""
    samples = samples.mul_(math.sqrt(weight) / _norms(samples))
    rows = torch.cat([samples, math.sqrt(1 - weight) * sketch], 1)
    ones = torch.ones_like(sketch[0])
    pattern = ones.cumsum(0).mul_(ones.cumsum(1)).sin_()
    start = sketch.add(pattern, alpha=1e-3 / math.sqrt(sketch.shape[2]))
    _flush(sketch.copy_(torch.linalg.qr(rows.bmm(start.mT)).Q.mT.bmm(rows)))


def _half_whitened(matrices: torch.Tensor, sketch: torch.Tensor) -> torch.Tensor:
    """Times a square root of I - CᵀC, on the left."""
    lower, floor = _cholesky(sketch)
    inverse = _inverse(lower)
    lower.diagonal(0, 1, 2).add_(floor.sqrt())
    middle = solve_triangular(lower.mT, inverse, upper=True)
    return matrices.baddbmm(sketch.mT, middle.bmm(sketch.bmm(matrices)), alpha=-1)


def _cholesky(sketch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """K and λ."""
    gram, side = sketch.bmm(sketch.mT), sketch.shape[2]
    diagonal = gram.diagonal(0, 1, 2)
    floor = (
        diagonal.sum(1, True).mul_(-1 / side).add_(1 / side + _DAMPING / min(side, _DAMPED_SIDE))
    )
    diagonal.add_(floor)
    return torch.linalg.cholesky_ex(gram).L, floor


def _inverse(lower: torch.Tensor) -> torch.Tensor:
    identity = torch.eye(lower.shape[1], dtype=lower.dtype, device=lower.device)
    return solve_triangular(lower, identity, upper=False)


def _flush(matrices: torch.Tensor) -> torch.Tensor:
    """A dead unit's entries fade into subnormal numbers, which many processors are slow on."""
    return hardshrink(matrices, 1e-12, out=matrices)


def _norms(matrices: torch.Tensor) -> torch.Tensor:
    if matrices.is_cpu:
        norms = vector_norm(matrices, 2, (1, 2), True)
        if are_exact(norms):
            return norms
    norms = vector_norm(matrices, 2, (1, 2), True, dtype=widest_dtype(matrices))
    return norms.clamp_(min=_TINY).to(matrices.dtype)
