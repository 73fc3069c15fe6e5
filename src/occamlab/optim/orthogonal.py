"""Steps whose singular values are all about equal, found with matrix products alone."""

import torch

from occamlab.optim.base import widest_dtype

# A quintic with a steep slope at 0 (Jordan et al., "Muon", 2024). Five rounds take the singular
# values that are over 0.002 of the starting norm to between 0.68 and 1.21.
_A, _B, _C = 3.4445, -4.7750, 2.0315
_ROUNDS = 5


def orthogonalize(matrices: torch.Tensor) -> torch.Tensor:
    """For a stack of matrices U S Vᵀ, about U Vᵀ, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    norms = torch.linalg.vector_norm(matrices, 2, (1, 2), True, dtype=widest_dtype(matrices))
    matrices = matrices / norms.clamp_(min=1e-16).to(matrices.dtype)
    # The momentum of a dead unit fades into subnormal numbers, which many processors are slow on.
    matrices = torch.nn.functional.hardshrink(matrices, 1e-12)
    for _ in range(_ROUNDS):
        gram = torch.bmm(matrices, matrices.mT)
        polynomial = torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=_A)
    return matrices
