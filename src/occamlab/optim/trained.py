"""Telling weights that have been trained from weights that were just drawn."""

import math

import torch

from occamlab.optim.base import at_least_float32

_MARGIN, _SMALL_MATRIX_MARGIN = 1.1, 3
_ITERATIONS = 12


def looks_trained(weight: torch.Tensor) -> bool:
    """Whether the largest singular value stands clear of those that chance gives.

    For independent entries of deviation d it is close to d (sqrt(rows) + sqrt(columns)), whatever
    their law; orthogonal weights are below that. Training adds directions far above it.
    """
    matrix = weight.flatten(1).to(at_least_float32(weight))
    matrix = matrix - matrix.mean()
    edge = _MARGIN * sum(map(math.sqrt, matrix.shape)) + _SMALL_MATRIX_MARGIN
    start = torch.randn(matrix.shape[1], generator=torch.Generator().manual_seed(0), device="cpu")
    vector = start.to(matrix)
    for _ in range(_ITERATIONS):
        vector = torch.nn.functional.normalize(matrix @ vector @ matrix, dim=0, eps=1e-30)
    return bool((matrix @ vector).norm() > edge * root_mean_square(matrix))


def root_mean_square(weight: torch.Tensor) -> float:
    return weight.to(at_least_float32(weight)).square().mean().sqrt().item()
