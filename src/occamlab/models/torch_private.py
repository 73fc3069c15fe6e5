"""The only file that uses torch's private names: the one to check against a new torch.

None of these has a public route. The public classes of a family of layers, for one, would miss
other libraries' layers that derive from the same base.
"""

import copy
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm, _NormBase
from torch.nn.modules.conv import _ConvNd
from torch.nn.modules.instancenorm import _InstanceNorm
from torch.utils import checkpoint
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.data import DataLoader

__all__ = ["tree_leaves", "tree_map", "tree_map_only"]  # and all that is defined here

Convolution = _ConvNd  # transposed ones too
BatchNorm = _BatchNorm
InstanceNorm = _InstanceNorm
RunningNorm = _NormBase  # either of the two

# One call for a list of tensors.
each_add_, each_copy_, each_mul_ = torch._foreach_add_, torch._foreach_copy_, torch._foreach_mul_
each_lerp, each_lerp_, each_norm = torch._foreach_lerp, torch._foreach_lerp_, torch._foreach_norm

COMPILED_CHILD = "_orig_mod"  # the name under which torch.compile keeps the module
ARGUMENT_CHECK = "_is_all_true"  # the function by which a distribution checks its arguments
COPY_OPERATION = "_to_copy"
ITEM_OPERATION = "_local_scalar_dense"
# In torch.utils.checkpoint. The longer name is that of torch 2.14 and later.
CHECKPOINT_GENERATOR = "_checkpoint_without_reentrant_generator"
CHECKPOINT_GENERATOR += "_impl" if hasattr(checkpoint, f"{CHECKPOINT_GENERATOR}_impl") else ""


class Watcher(TorchDispatchMode):
    """Sees each low-level operation of this thread."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default imports torch's compiler, which takes seconds


def declared_arguments(operation: Any) -> list[Any]:
    """Of a low-level operation, each with its `name`, `default_value` and `alias_info`."""
    return operation._schema.arguments


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def write_count(tensor: torch.Tensor) -> int:
    """How often the tensor was changed in place. Inference mode keeps no count, and gives 0."""
    return 0 if tensor.is_inference() else tensor._version


def view_base(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor that this one is a view of, or else itself."""
    return tensor if tensor._base is None else tensor._base


def storage_id(tensor: torch.Tensor) -> int:
    """Shared by all views of a tensor. Unlike `data_ptr`, it works on any device and size."""
    return tensor.untyped_storage()._cdata


def forward_hooks(layer: nn.Module) -> tuple[dict[int, Any], dict[int, Any]]:
    """The layer's own tables of the hooks that run before and after its forward pass."""
    return layer._forward_pre_hooks, layer._forward_hooks


def pruned_name(pruning: Any) -> str:
    """The name of the tensor that a pruning hook computes."""
    return pruning._tensor_name


def is_spectral_norm(parametrization: nn.Module) -> bool:
    return hasattr(parametrization, "_power_method")


def is_weight_norm(parametrization: nn.Module) -> bool:
    return type(parametrization).__name__ == "_WeightNorm"


def is_flattened_by_fsdp(name: str) -> bool:
    return "_flat_param" in name or "_fsdp_wrapped_module" in name


def averages_gradients(ddp: Any) -> bool:
    """Not under `no_sync`, nor with a hook that may keep them local, nor if ranks may run out."""
    return ddp.require_forward_param_sync and not ddp._comm_hooks and not ddp._join_config.enable


def reset_method(layer: nn.Module) -> Any:
    """`reset_parameters`, which attention and nn.Transformer keep private, or None."""
    return getattr(layer, "reset_parameters", None) or getattr(layer, "_reset_parameters", None)


def compiler_is_loaded() -> bool:
    """If not, nothing has been compiled, and the seconds that loading it takes can be saved."""
    return "torch._dynamo" in sys.modules


def with_own_workers(loader: DataLoader) -> DataLoader:
    """A copy that does not share the one iterator of a loader with persistent workers."""
    twin = copy.copy(loader)
    twin._iterator = None
    return twin


_REENTRANT = checkpoint.CheckpointFunction.apply
_NOT_REENTRANT = getattr(checkpoint, CHECKPOINT_GENERATOR)
_lock = threading.Lock()
_threads: list[int] = []  # an entry for each open `without_checkpoints`


@contextmanager
def without_checkpoints() -> Iterator[None]:
    """Run this thread's gradient checkpoints as the plain calls that they stand for.

    A checkpoint runs its part of the model again in the backward pass, where nothing intercepts it,
    and a reentrant one hides its parameters from autograd. torch has no switch for either, so it is
    patched, and put back as it was when the last thread leaves.
    """
    reentrant: Any = checkpoint.CheckpointFunction
    with _lock:
        if not _threads:
            reentrant.apply = staticmethod(_reentrant)
            setattr(checkpoint, CHECKPOINT_GENERATOR, _not_reentrant)
        _threads.append(threading.get_ident())
    try:
        yield
    finally:
        with _lock:
            _threads.remove(threading.get_ident())
            if not _threads:
                del reentrant.apply  # the original is inherited
                setattr(checkpoint, CHECKPOINT_GENERATOR, _NOT_REENTRANT)


def _reentrant(function: Any, preserve_rng_state: bool, *args: Any) -> Any:
    if threading.get_ident() in _threads:
        return function(*args)
    return _REENTRANT(function, preserve_rng_state, *args)


def _not_reentrant(*args: Any, **kwargs: Any) -> Iterator[None]:
    """torch calls the function between this generator's first step and its end."""
    if threading.get_ident() in _threads:
        yield
    else:
        yield from _NOT_REENTRANT(*args, **kwargs)
