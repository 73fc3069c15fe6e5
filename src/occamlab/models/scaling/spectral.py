"""Each parameter as a stack of matrices, and the spectral norm that each of them should have.

A matrix from d_in to d_out features keeps inputs of unit size at unit size if its spectral norm is
sqrt(d_out / d_in) (Bernstein, Mingard, Huang, Azizan and Yue, arXiv:2304.05187, Prescription 1).
"""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

from occamlab._core.arguments import seed_number
from occamlab._core.errors import InputError
from occamlab.models.reading.roles import ParameterRole, owner, parameter_uses, require_real
from occamlab.models.torch_private import is_flattened_by_fsdp

_GATES = {nn.LSTM: 4, nn.LSTMCell: 4, nn.GRU: 3, nn.GRUCell: 3}


@dataclass(frozen=True)
class Layout:
    """How a parameter is cut into matrices.

    Attributes:
        kind: "matrix" for weights that multiply, "rows" for a table that is looked up, or "vector".
        blocks: The first axis holds this many matrices (groups, gates or projections), and each
            position on the axes past the second holds its own. A vector is one block.
        scale: The norm that each block should have.
        layers: What the parameter adds to the network's depth.
    """

    kind: Literal["matrix", "rows", "vector"]
    blocks: int
    scale: float
    layers: int

    def split(self, tensor: torch.Tensor) -> torch.Tensor:
        """A view of shape (blocks, rows, columns, *positions); a vector stays as it is."""
        return tensor if self.kind == "vector" else tensor.unflatten(0, (self.blocks, -1))

    def norms(self, tensor: torch.Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
        """The Frobenius norm of each block, shaped to broadcast against `split`."""
        axes = None if self.kind == "vector" else (1, 2)
        return torch.linalg.vector_norm(self.split(tensor), dim=axes, keepdim=True, dtype=dtype)

    def stack(self, tensor: torch.Tensor) -> torch.Tensor:
        """All the matrices, as (count, rows, columns)."""
        return self.split(tensor).movedim((1, 2), (-2, -1)).flatten(0, -3)

    def unstack(self, matrices: torch.Tensor, shape: torch.Size) -> torch.Tensor:
        by_position = matrices.unflatten(0, (self.blocks, *shape[2:]))
        return by_position.movedim((-2, -1), (1, 2)).flatten(0, 1)


def layouts(model: nn.Module) -> dict[nn.Parameter, Layout]:
    if not isinstance(model, nn.Module):
        raise InputError(
            f"Pass the model itself, not a {type(model).__name__}: each parameter's scale is read "
            "from the layer that holds it."
        )
    require_real(model.named_parameters())
    found = {}
    for parameter, uses in parameter_uses(model).items():
        row = uses[0]
        if nn.parameter.is_lazy(parameter):
            raise InputError(f"{row.name} has no shape yet. Run the model once on a batch first.")
        if is_flattened_by_fsdp(row.name):
            raise InputError("FSDP flattens parameters, which hides their shapes. Use fully_shard.")
        # A tied weight takes the smallest steps that a use of it as a matrix calls for.
        known = [use for use in uses if use.role != "other"] or uses
        options = (_layout(model, use) for use in known)
        found[parameter] = min(options, key=lambda layout: (layout.kind != "matrix", layout.scale))
    return found


def layout_by_shape(shape: tuple[int, ...]) -> Layout:
    """For a parameter of unknown use: two axes make a weight of shape (outputs, inputs)."""
    if len(shape) == 2 and min(shape) > 1:
        return Layout("matrix", 1, math.sqrt(shape[0] / shape[1]), 1)
    return _vector(shape)


def _vector(shape: tuple[int, ...]) -> Layout:
    """A bias is the weight of one constant input, so its entries are of unit size."""
    return Layout("vector", 1, math.sqrt(math.prod(shape)), 0)


def _layout(model: nn.Module, row: ParameterRole) -> Layout:
    if row.role in ("bias", "gain") or len(row.shape) < 2 or 0 in row.shape:
        return _vector(row.shape)
    layer, attribute = owner(model, row.name)
    rows, columns = row.shape[:2]
    if row.role == "embedding":
        return Layout("rows", rows, math.sqrt(columns), 1)
    if row.role in ("linear", "convolution"):
        groups, positions = vars(layer).get("groups", 1), math.prod(row.shape[2:])
        blocks = groups if row.role == "convolution" else 1
        return Layout("matrix", blocks, math.sqrt(row.fan_out / row.fan_in / positions), 1)
    if row.role == "attention" and attribute == "in_proj_weight":
        return Layout("matrix", 3, math.sqrt(rows / 3 / columns), 3)
    if row.role == "recurrent" and not attribute.startswith("weight_hr"):
        gates = next((count for kind, count in _GATES.items() if isinstance(layer, kind)), 1)
        return Layout("matrix", gates, math.sqrt(rows / gates / columns), 1)
    return layout_by_shape(row.shape)


@torch.no_grad()
def initialize(model: nn.Module, *, seed: int = 0) -> nn.Module:
    """Give the model the spectral initialisation, in place, and return it.

    Every weight matrix becomes a uniformly drawn semi-orthogonal matrix with all its singular
    values at sqrt(d_out / d_in); a convolution has one for each of its k kernel positions, divided
    by sqrt(k) (Bernstein et al., arXiv:2304.05187, Algorithm 1). Embedding rows get entries of unit
    size, biases 0 and normalisation gains 1. Frozen parameters and the global random state are
    left alone.

    >>> layer = initialize(nn.Linear(16, 4))
    >>> torch.linalg.svdvals(layer.weight.detach()).round(decimals=4)
    tensor([0.5000, 0.5000, 0.5000, 0.5000])
    """
    generator = torch.Generator().manual_seed(seed_number(seed))
    found = layouts(model)
    for parameter, uses in parameter_uses(model).items():
        if not parameter.requires_grad:
            continue
        layout, roles = found[parameter], {use.role for use in uses}
        if layout.kind != "vector":
            matrices = _semi_orthogonal(layout.stack(parameter).shape, generator)
            parameter.copy_(layout.unstack(layout.scale * matrices, parameter.shape))
            for table in (owner(model, use.name)[0] for use in uses if use.role == "embedding"):
                if (padding := getattr(table, "padding_idx", None)) is not None:
                    parameter[padding] = 0
        elif roles & {"bias", "gain"}:
            parameter.fill_("gain" in roles)
    return model


def _semi_orthogonal(shape: torch.Size, generator: torch.Generator) -> torch.Tensor:
    count, rows, columns = shape
    tall = (count, max(rows, columns), min(rows, columns))
    q, r = torch.linalg.qr(
        torch.randn(tall, generator=generator, dtype=torch.float64, device="cpu")
    )
    q = q * r.diagonal(dim1=1, dim2=2).sign()[:, None]  # QR's own signs are not uniform
    return q if rows >= columns else q.mT
