"""Steps whose singular values are all about equal, found with matrix products alone."""

from collections import defaultdict

import torch

from occamlab.models.scaling.spectral import Layout
from occamlab.optim.base import widest_dtype

NEGLIGIBLE = 1e-16  # a gradient's norm below this counts as zero

# A quintic with a steep slope at 0 (Jordan et al., "Muon", 2024). Five rounds take the singular
# values that are over 0.002 of the starting norm to between 0.68 and 1.21.
_A, _B, _C = 3.4445, -4.7750, 2.0315
_ROUNDS = 5


def orthogonalize(matrices: torch.Tensor) -> torch.Tensor:
    """For a stack of matrices U S Vᵀ, about U Vᵀ, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    norms = torch.linalg.vector_norm(matrices, 2, (1, 2), True, dtype=widest_dtype(matrices))
    matrices = matrices / norms.clamp_(min=NEGLIGIBLE).to(matrices.dtype)
    # The momentum of a dead unit fades into subnormal numbers, which many processors are slow on.
    matrices = torch.nn.functional.hardshrink(matrices, 1e-12)
    for _ in range(_ROUNDS):
        gram = torch.bmm(matrices, matrices.mT)
        polynomial = torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=_A)
    return matrices


class OrthogonalSteps:
    """Collects steps, so that small matrices of one shape share their products."""

    def __init__(self, most_entries: int = 2**22) -> None:
        self._alike: dict[tuple, list[tuple]] = defaultdict(list)
        self._waiting, self._most_entries = 0, most_entries

    def add(
        self, parameter: torch.Tensor, layout: Layout, direction: torch.Tensor, size: float
    ) -> None:
        """Move each of the parameter's matrices against `direction`, by `size` in spectral norm."""
        stack = layout.stack(direction)
        self._alike[stack.shape[1:], stack.dtype, stack.device].append(
            (stack, parameter, layout, size)
        )
        self._waiting += stack.numel()
        if self._waiting > self._most_entries:
            self.apply()

    def apply(self) -> None:
        for steps in self._alike.values():
            stacks = [stack for stack, *_ in steps]
            results = orthogonalize(torch.cat(stacks)).split([len(stack) for stack in stacks])
            for (_, parameter, layout, size), result in zip(steps, results, strict=True):
                parameter.sub_(layout.unstack(result, parameter.shape), alpha=size)
        self._alike.clear()
        self._waiting = 0
