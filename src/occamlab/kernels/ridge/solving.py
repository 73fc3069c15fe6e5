"""One solve with a kernel plus its ridge, A, whose landmarks and blocks are already factorised."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from occamlab._core.seeds import generator
from occamlab.counts.running.progress import progress
from occamlab.gp.conjugate import conjugate_gradients
from occamlab.kernels.network_kernel import NetworkKernel
from occamlab.kernels.ridge.complement import Complement
from occamlab.kernels.ridge.strips import Sweeps
from occamlab.models.running.threads import single_threaded

PROBES = 8
_TOLERANCE, _PROBE_TOLERANCE = 0.003, 0.03  # a quadrature errs by the square
_MOST_STEPS, _TYPICAL_STEPS = 500, 3  # the second times the root of the rows for each landmark
_ROUNDED_WORK = 0.6  # as a share of that in float64


class Solution(NamedTuple):
    """For each column y, A⁻¹y and yᵀA⁻¹y; and ln det A from each probe."""

    weights: np.ndarray
    misfits: np.ndarray
    log_determinants: np.ndarray
    steps: int
    converged: bool


def solution(complement: Complement, y: np.ndarray, kernel: NetworkKernel, memory: int) -> Solution:
    """y has the landmarks' rows, and then each block's."""
    landmarks, blocks, rows = complement.landmarks, complement.blocks, complement.rows
    factor, sizes = landmarks.factor, [len(block.large) for block in blocks]
    work = landmarks.recursion.pair_work + len(factor)
    sweeps = Sweeps(complement, work * _ROUNDED_WORK**complement.is_rounded, kernel.executor)
    room = memory - sum(b.large.nbytes + b.small.nbytes + b.whitener.nbytes for b in blocks)
    total = sweeps.cost(room, round(_TYPICAL_STEPS * math.sqrt(rows / len(factor))))
    with single_threaded(), progress("Kernel fit (multiply-adds)", total) as advance:
        sweeps.keep(room, kernel.network.device, advance)
        known, others = torch.from_numpy(y).split([len(factor), rows])
        known = torch.linalg.solve_triangular(factor, known, upper=False)
        others = others - torch.cat([block.explained() @ known for block in blocks])
        sides = sweeps.sweep(sweeps.whiten(others.T.contiguous().numpy()), advance)
        probes = generator(kernel.seed, 1).choice([-1.0, 1.0], (PROBES, rows))
        tolerances = np.repeat([_TOLERANCE, _PROBE_TOLERANCE], [len(sides), PROBES])
        multiply = partial(sweeps.times, advance=advance)
        found = conjugate_gradients(multiply, np.r_[sides, probes], tolerances, _MOST_STEPS)
        solved = found.solutions[: len(sides)]
        misfits = known.square().sum(0).numpy() + (sides * solved).sum(axis=1)
        solved = sweeps.sweep(solved, advance, transposed=True)
        weights = torch.from_numpy(sweeps.whiten(solved, transposed=True).T)
        for block, own in zip(blocks, weights.split(sizes), strict=True):
            known -= block.explained().T @ own
        known = torch.linalg.solve_triangular(factor.T, known, upper=True)
    pivots = torch.cat([factor.diagonal(), *(1 / block.whitener.diagonal() for block in blocks)])
    log_determinants = 2 * np.log(pivots.numpy()).sum() + found.log_forms[len(sides) :]
    weights = torch.cat([known, weights])
    return Solution(weights.numpy(), misfits, log_determinants, found.steps, found.converged)
