"""The graph convolutional network of Kipf and Welling (2017), run only where it is asked."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse
from torch import nn

from occamlab.data import Graph
from occamlab.models.reading.graph_models import GraphModel

_SPARSE_BELOW = 0.2  # the share of averaged features that are not 0


class GraphConvolutions(GraphModel):
    """H ← activation(Â H Wᵀ + b) from H = X, with no activation in the last layer.

    Â is `graph.propagation`. Averaging comes before each linear layer, so that the model ends in
    one. Weights are Glorot's uniform, and biases start at 0.
    """

    def __init__(
        self, graph: Graph, sizes: Sequence[int], activation: Callable[[], nn.Module], bias: bool
    ) -> None:
        super().__init__(graph)
        self.layers = nn.ModuleList(_Glorot(*fans, bias=bias) for fans in pairwise(sizes))
        self.activation = activation()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        first, *later = self.layers
        assert isinstance(first, nn.Linear)
        inputs, averages = _receptive_field(self.graph, self.node_numbers(x), len(later))
        if isinstance(inputs, np.ndarray):
            h = first(_like(inputs, first.weight))
        else:
            h = _product(inputs, first.weight.T.contiguous())
            h = h if first.bias is None else h + first.bias
        for layer, average in zip(later, averages, strict=True):
            h = layer(_product(average, self.activation(h)))
        return h


class _Glorot(nn.Linear):
    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)


@lru_cache(maxsize=4)  # the prior and the kernel ask for the same nodes in every draw
def _receptive_field(
    graph: Graph, nodes: tuple[int, ...], depth: int
) -> tuple[sparse.csr_array | np.ndarray, list[sparse.csr_array]]:
    """What the nodes' outputs depend on: rows of Â X, and the blocks of Â for the later layers."""
    average = graph.propagation
    rows, averages = average[np.array(nodes)], []
    for _ in range(depth):
        reached = np.unique(rows.indices)
        averages.append(rows[:, reached])
        rows = average[reached]
    inputs = rows @ graph.features
    is_sparse = inputs.nnz < _SPARSE_BELOW * inputs.shape[0] * inputs.shape[1]
    return inputs if is_sparse else inputs.toarray(), averages[::-1]


def _product(matrix: sparse.csr_array, dense: torch.Tensor) -> torch.Tensor:
    """`matrix @ dense`. This spelling is faster than torch's sparse tensors, and is not in beta."""
    columns, starts = (
        torch.from_numpy(part).to(dense.device) for part in (matrix.indices, matrix.indptr[:-1])
    )
    weights = _like(matrix.data, dense)
    return nn.functional.embedding_bag(
        columns, dense, starts, mode="sum", per_sample_weights=weights
    )


def _like(values: np.ndarray, other: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(values).to(other.device, other.dtype)
