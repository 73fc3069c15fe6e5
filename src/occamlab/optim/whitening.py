"""Evening out a stack of matrices by the main directions of their recent rows and columns.

Each side has a covariance of trace 1, of which a sketch F of few rows keeps the leading part FᵀF.
With the rest taken as a multiple λ of the identity, the inverse is in proportion to I - CᵀC, where
C = K⁻¹F and KKᵀ = FFᵀ + λI. Nothing here waits for a value from the device.
"""

import math

import torch
from torch.linalg import solve_triangular, vector_norm
from torch.nn.functional import hardshrink

from occamlab.optim.base import widest_dtype

Sides = tuple[torch.Tensor, ...]  # for the outputs, then the inputs

_RANK, _SIDES_A_RANK, _HIGHEST_RANK = 32, 8, 128
_DAMPING, _DAMPED_SIDE = 0.06, 64  # times the mean eigenvalue, of a side no longer than this
_SPREAD = 3.0  # how far a step's largest singular value may be above that of an orthogonal step
_TINY = 1e-30


def sketch_shapes(blocks: int, rows: int, columns: int) -> list[tuple[int, int, int]]:
    rank = min(max(_RANK, min(rows, columns) // _SIDES_A_RANK), _HIGHEST_RANK)
    return [(blocks, min(rank, side), side) for side in (rows, columns)]


def rescale(matrices: torch.Tensor) -> None:
    """To unit norm, the form that `whiten` and `refresh` take them in."""
    norms = vector_norm(matrices, 2, (1, 2), True, dtype=widest_dtype(matrices))
    _flush(matrices.div_(norms.clamp_(min=_TINY).to(matrices.dtype)))


def whiten(steps: torch.Tensor, factors: Sides) -> None:
    """Put each between its two inverse covariances, at the size of an orthogonal matrix."""
    left, right = factors
    steps.baddbmm_(left.mT, left.bmm(steps), alpha=-1)
    steps.baddbmm_(steps.bmm(right.mT), right, alpha=-1)
    rank = min(steps.shape[1:])
    sizes = vector_norm(steps, 2, (1, 2), True) / math.sqrt(rank)
    if rank > _SPREAD**2:  # one round of power iteration finds a direction that stands out
        probe = left.sum(1, True).bmm(steps).bmm(steps.mT)
        sizes = sizes.maximum(_norms(probe.div_(_norms(probe)).bmm(steps)) / _SPREAD)
    steps.div_(sizes.clamp_(min=_TINY))


def factor(sketch: torch.Tensor, power: float) -> torch.Tensor:
    """The C for this power of the inverse. Its rows are near enough to being eigenvectors."""
    rows = solve_triangular(_cholesky(sketch)[0], sketch, upper=False)
    removed = rows.square().sum(2, True).clamp_(_TINY, 1)
    return rows.mul_(removed.neg().log1p_().mul_(power).expm1_().div_(removed).neg_().sqrt_())


def refresh(sketches: Sides, matrices: torch.Tensor, weight: float) -> None:
    """Mix these matrices into the sketches, each side seeing them whitened by the other."""
    outputs, inputs = sketches
    _mix(inputs, _half_whitened(matrices, outputs), weight)
    _mix(outputs, _half_whitened(matrices.mT, inputs), weight)


def _mix(sketch: torch.Tensor, samples: torch.Tensor, weight: float) -> None:
    """One round of subspace iteration. A faint fixed pattern fills rows that are still empty."""
    samples = samples.mul_(math.sqrt(weight) / _norms(samples))
    rows = torch.cat([samples, math.sqrt(1 - weight) * sketch], 1)
    ranks, places = (torch.arange(1, n + 1, device=rows.device) for n in sketch.shape[1:])
    start = sketch.add(ranks.outer(places).to(rows.dtype).sin_(), alpha=1e-3 / len(places) ** 0.5)
    _flush(sketch.copy_(torch.linalg.qr(rows.bmm(start.mT)).Q.mT.bmm(rows)))


def _half_whitened(matrices: torch.Tensor, sketch: torch.Tensor) -> torch.Tensor:
    """Times a square root of I - CᵀC, on the left."""
    lower, floor = _cholesky(sketch)
    inner = solve_triangular(lower, sketch.bmm(matrices), upper=False)
    lower.diagonal(0, 1, 2).add_(floor.sqrt())
    return matrices.baddbmm(sketch.mT, solve_triangular(lower.mT, inner, upper=True), alpha=-1)


def _cholesky(sketch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """K and λ."""
    gram, side = sketch.bmm(sketch.mT), sketch.shape[2]
    diagonal = gram.diagonal(0, 1, 2)
    floor = (
        diagonal.sum(1, True).mul_(-1 / side).add_(1 / side + _DAMPING / min(side, _DAMPED_SIDE))
    )
    diagonal.add_(floor)
    return torch.linalg.cholesky_ex(gram).L, floor


def _flush(matrices: torch.Tensor) -> None:
    """A dead unit's entries fade into subnormal numbers, which many processors are slow on."""
    hardshrink(matrices, 1e-12, out=matrices)


def _norms(matrices: torch.Tensor) -> torch.Tensor:
    return vector_norm(matrices, 2, (1, 2), True).clamp_(min=_TINY)
