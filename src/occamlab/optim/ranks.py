"""Parameters that several processes hold: copied by DDP, or cut into DTensors by FSDP2.

DTensor's module is slow to import, so it is only imported once one of them has been met.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from occamlab.models.torch_private import averages_gradients

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor

Team: TypeAlias = "distributed.ProcessGroup | None"


def is_sharded(tensor: torch.Tensor) -> TypeGuard["DTensor"]:
    return hasattr(type(tensor), "device_mesh")


def whole(tensor: torch.Tensor) -> torch.Tensor:
    """All of it. The ranks must ask for their tensors in the same order."""
    return tensor.full_tensor() if is_sharded(tensor) else tensor


def own_part(tensor: torch.Tensor, parameter: torch.Tensor) -> torch.Tensor:
    """Of a tensor in the parameter's shape, the entries that this rank holds of the parameter."""
    if not is_sharded(parameter):
        return tensor
    from torch.distributed.tensor import DTensor

    spread = tensor if is_sharded(tensor) else DTensor.from_local(tensor, parameter.device_mesh)
    return spread.redistribute(placements=parameter.placements).to_local()


def like(part: torch.Tensor, parameter: torch.Tensor) -> torch.Tensor:
    """The inverse of `own_part`."""
    if not is_sharded(parameter):
        return part
    from torch.distributed.tensor import DTensor

    place = parameter.device_mesh, parameter.placements
    return DTensor.from_local(part, *place, shape=parameter.shape, stride=parameter.stride())


def ddp_wrappers(model: nn.Module) -> dict[torch.Tensor, DistributedDataParallel]:
    return {
        parameter: wrapper
        for wrapper in model.modules()
        if isinstance(wrapper, DistributedDataParallel)
        for name, parameter in wrapper.module.named_parameters()
        if name not in wrapper.parameters_to_ignore
    }


def team(parameter: torch.Tensor, wrappers: Mapping[torch.Tensor, DistributedDataParallel]) -> Team:
    """The ranks that are certain to be taking this same step. A process group alone proves none."""
    if is_sharded(parameter):
        return parameter.device_mesh.get_group(parameter.device_mesh.ndim - 1)
    wrapper = wrappers.get(parameter) if wrappers else None
    return wrapper.process_group if wrapper is not None and averages_gradients(wrapper) else None
