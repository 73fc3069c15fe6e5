"""Setting all the singular values of a matrix near 1, with matrix products alone."""

import torch

# A quintic with a steep slope at 0 (Jordan et al., "Muon", 2024). Five rounds take the singular
# values that are over 0.002 of the starting norm to between 0.68 and 1.21.
_A, _B, _C = 3.4445, -4.7750, 2.0315
_ROUNDS = 5


def orthogonalize(matrices: torch.Tensor) -> torch.Tensor:
    """For a stack of matrices U S Vᵀ, each of Frobenius norm at most 1, about U Vᵀ."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    for _ in range(_ROUNDS):
        gram = torch.bmm(matrices, matrices.mT)
        polynomial = torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=_A)
    return matrices
