"""What is trained on a frozen body: low-rank adapters, and vectors among frozen layers."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

import torch
from torch import nn

from occamlab.models.scaling.spectral import Layout
from occamlab.optim.ranks import whole

Partners = dict[torch.Tensor, list[torch.Tensor]]


@dataclass(frozen=True)
class FrozenBody:
    """Empty unless the frozen matrices outweigh the trained ones, adapters aside.

    Attributes:
        depth: The number of frozen layers.
        partners: For each trained factor of a low-rank adapter, those that it may multiply.
        scattered: The trained vectors and tables whose nearest matrices include frozen ones.
    """

    depth: int = 0
    partners: Partners = field(default_factory=dict)
    scattered: frozenset[torch.Tensor] = frozenset()


def frozen_body(
    layouts: Mapping[torch.Tensor, Layout],
    names: Mapping[torch.Tensor, str],
    trained: set[torch.Tensor],
    stored: Sequence[torch.Size],
) -> FrozenBody:
    matrices = [p for p, layout in layouts.items() if layout.kind == "matrix"]
    frozen = [p for p in matrices if p not in trained]
    shapes = [p.shape for p in frozen]
    partners = _partners(list(_pairs(matrices, trained, shapes, stored)), names, trained)
    kept = sum(map(math.prod, [*shapes, *stored] if partners else shapes))
    if kept <= sum(p.numel() for p in matrices if p in trained and p not in partners):
        return FrozenBody()
    holders, frozen_holders = (
        {holder for p in part for holder in _holders(names[p])} for part in (matrices, frozen)
    )
    scattered = frozenset(
        p
        for p, layout in layouts.items()
        if p in trained
        and layout.kind != "matrix"
        and next(holder for holder in _holders(names[p]) if holder in holders) in frozen_holders
    )
    return FrozenBody(sum(layouts[p].layers for p in frozen), partners, scattered)


def stored_shapes(model: nn.Module) -> list[torch.Size]:
    """Those of weights that may be hidden in buffers, or packed into integers by quantisation."""
    shapes = [buffer.shape for buffer in model.buffers()]
    for layer in model.modules():
        sizes = [vars(layer).get(name, 0) for name in ("out_features", "in_features")]
        own = (*layer.parameters(recurse=False), *layer.buffers(recurse=False))
        if all(sizes) and any(not tensor.is_floating_point() for tensor in own):
            shapes.append(torch.Size(sizes))
    return shapes


def partner_gains(partners: Partners) -> dict[torch.Tensor, torch.Tensor]:
    """For each factor, the root mean square singular value of the other."""
    others = dict.fromkeys(other for found in partners.values() for other in found)
    gains = {p: whole(p.float().norm()) / math.sqrt(min(p.shape[:2])) for p in others}
    return {
        factor: reduce(torch.maximum, (gains[other].to(factor.device) for other in found))
        for factor, found in partners.items()
    }


def _pairs(
    matrices: list[torch.Tensor],
    trained: set[torch.Tensor],
    frozen: Sequence[torch.Size],
    stored: Sequence[torch.Size],
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Matrices with a narrow side in common, whose product fits beside or after a frozen one."""
    beside = {frozenset(shape[:2]) for shape in (*frozen, *stored) if len(shape) > 1}
    after = {frozenset([size]) for shape in frozen for size in shape[:2]}
    # A matrix shaped like a frozen one is another of the body's own layers.
    added = {p for p in matrices if p in trained and p.shape not in frozen}
    ups = defaultdict(list)
    for up in matrices if beside else ():
        ups[up.shape[1]].append(up)
    for down in matrices:
        rank = down.shape[0]
        for up in ups[rank]:
            sides = frozenset((down.shape[1], up.shape[0]))
            if down in trained and up in trained:
                fits = (sides in beside or sides in after) and rank < max(sides)
            else:
                fits = sides in beside and rank < min(sides)
            if fits and rank not in sides and (down in added or up in added):
                yield down, up


def _partners(
    pairs: list[tuple[torch.Tensor, torch.Tensor]],
    names: Mapping[torch.Tensor, str],
    trained: set[torch.Tensor],
) -> Partners:
    """Of the pairs that fit, those in which each is the other's nearest in the tree of modules."""
    paths = {p: set(enumerate(names[p].split("."))) for p in {p for pair in pairs for p in pair}}
    distances = [len(paths[down] ^ paths[up]) for down, up in pairs]
    nearest: dict[torch.Tensor, int] = {}
    for pair, distance in zip(pairs, distances, strict=True):
        for p in pair:
            nearest[p] = min(distance, nearest.get(p, distance))
    partners: Partners = {}
    for (down, up), distance in zip(pairs, distances, strict=True):
        if distance == nearest[down] == nearest[up]:
            partners.setdefault(down, []).append(up)
            partners.setdefault(up, []).append(down)
    return {factor: others for factor, others in partners.items() if factor in trained}


def _holders(name: str) -> list[str]:
    """The modules around a parameter, from its own layer out to the model."""
    path = name.split(".")
    return [".".join(path[:length]) for length in reversed(range(len(path)))]
