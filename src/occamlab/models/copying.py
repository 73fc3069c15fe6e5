"""Private copies of a module, set up to compute one fixed function."""

import copy
from typing import Any

import torch
from torch import nn

from occamlab.errors import InputError
from occamlab.models.failures import explain
from occamlab.models.reparametrized import settle_spectral_norms


def unwrapped(module: nn.Module) -> nn.Module:
    """The module inside torch.compile and the data-parallel wrappers."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    if (inner := dict(module.named_children()).get("_orig_mod")) is not None:
        return unwrapped(inner)
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in module.modules()):
        raise InputError("A TorchScript module cannot be drawn again. Pass the original nn.Module.")
    if any(parameter.is_meta for parameter in module.parameters()):
        raise InputError("The model is on the meta device and has no weights. Build it on the CPU.")
    return module


def private_copy(module: nn.Module) -> nn.Module:
    # deepcopy refuses computed tensors, such as those that pruning and weight norm leave behind.
    memo: dict[int, Any] = {
        id(value): value.detach().clone()
        for layer in module.modules()
        for value in (*vars(layer).values(), *layer._buffers.values())
        if isinstance(value, torch.Tensor) and not value.is_leaf
    }
    for buffer in filter(nn.parameter.is_lazy, module.buffers()):  # and lazy BatchNorm's buffers
        memo[id(buffer)] = nn.UninitializedBuffer(dtype=buffer.dtype)  # type: ignore[call-arg]
    try:
        return copy.deepcopy(module, memo)
    except Exception as error:
        raise InputError(
            f"The model cannot be copied ({explain(error)}). Pass a function that builds it."
        ) from error


def settle(module: nn.Module) -> nn.Module:
    """Put a private module on the CPU in eval mode, with room for BatchNorm's statistics."""
    if any(not tensor.is_cpu for tensor in (*module.parameters(), *module.buffers())):
        module.cpu()
    module.eval()
    for layer in module.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.running_mean is None:
            dtype = working_dtype(module)
            layer.running_mean = torch.zeros(layer.num_features, dtype=dtype)
            layer.running_var = torch.ones(layer.num_features, dtype=dtype)
        elif isinstance(layer, nn.modules.instancenorm._InstanceNorm):
            layer.track_running_stats = False  # untrained running statistics normalise nothing
            layer.running_mean = layer.running_var = None
    settle_spectral_norms(module)
    return module


def working_dtype(module: nn.Module) -> torch.dtype:
    dtypes = (p.dtype for p in module.parameters() if p.is_floating_point())
    return next(dtypes, torch.get_default_dtype())


def is_lazy(module: nn.Module) -> bool:
    return any(map(nn.parameter.is_lazy, (*module.parameters(), *module.buffers())))


def require_built(model: Any) -> None:
    if not isinstance(model, nn.Module):
        raise InputError(f"The model must be an nn.Module, not {type(model).__name__}.")
    if is_lazy(model):
        raise InputError("The model has layers with no shape yet. Run it on one batch first.")
