"""Steps whose singular values are all about equal, found with matrix products alone."""

from collections import defaultdict
from typing import NamedTuple

import torch

from occamlab.models.scaling.spectral import Layout
from occamlab.optim.base import widest_dtype

NEGLIGIBLE = 1e-16  # a gradient's norm below this counts as zero

# A quintic with a steep slope at 0 (Jordan et al., "Muon", 2024). Five rounds take the singular
# values that are over 0.002 of the starting norm to between 0.68 and 1.21.
_A, _B, _C = 3.4445, -4.7750, 2.0315
_ROUNDS = 5
_MOST_WAITING = 2**22  # entries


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


class _Step(NamedTuple):
    parameter: torch.Tensor
    layout: Layout
    directions: torch.Tensor
    size: float


class OrthogonalSteps:
    """Collects steps, so that small matrices of one shape share their products."""

    def __init__(self) -> None:
        self._alike: dict[tuple[object, ...], list[_Step]] = defaultdict(list)
        self._waiting = 0

    def add(
        self, parameter: torch.Tensor, layout: Layout, direction: torch.Tensor, size: float
    ) -> None:
        """Move each of the parameter's matrices against `direction`, by `size` in spectral norm."""
        stack = layout.stack(direction)
        self._alike[stack.shape[1:], stack.dtype, stack.device].append(
            _Step(parameter, layout, stack, size)
        )
        self._waiting += stack.numel()
        if self._waiting > _MOST_WAITING:
            self.apply()

    def apply(self) -> None:
        for steps in self._alike.values():
            stacks = [step.directions for step in steps]
            results = orthogonalize(torch.cat(stacks)).split([len(stack) for stack in stacks])
            for (parameter, layout, _, size), result in zip(steps, results, strict=True):
                parameter.sub_(layout.unstack(result, parameter.shape), alpha=size)
        self._alike.clear()
        self._waiting = 0
