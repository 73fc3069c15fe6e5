"""A torch backend that computes on the CPU, but is as strict as a GPU about where tensors are.

Its tensors do not mix with the CPU's and do not turn into NumPy arrays. Its memory is counted and
can run out, it has a generator of its own, and it can go without float64, as MPS does. A process
cannot uninstall it.
"""

import weakref
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map

NAME = "simulated"
AVAILABLE = hasattr(backend_registration, "_setup_privateuseone_for_python_backend")
aten = torch.ops.aten
state = SimpleNamespace()
_held = {}
_generator = torch.Generator()
_library = torch.library.Library("aten", "IMPL")
_TAKE_HOST_INDICES = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


def reset():
    """`total` is the memory that the device reports, and `free` what it really gives."""
    _held.clear()
    vars(state).update(total=2**33, free=2**33, float64=True, peak=0, refusals=0)


class Resident(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        _allocate(values)
        self = torch.Tensor._make_wrapper_subclass(
            cls,
            values.shape,
            strides=values.stride(),
            storage_offset=values.storage_offset(),
            dtype=values.dtype,
            device=torch.device(NAME, 0),
        )
        self.values_ = values
        return self

    def __repr__(self):
        return f"Resident({self.values_})"

    def __deepcopy__(self, memo):
        """torch's own would copy the values where their memory is not counted."""
        twin = self.detach().clone().requires_grad_(self.requires_grad)
        vars(twin).update({key: value for key, value in vars(self).items() if key != "values_"})
        return twin

    def tolist(self):
        return self.values_.tolist()

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        result = _compute(func, *args, **(kwargs or {}))
        if torch.Tag.inplace_view in func.tags:  # the wrapper's shape must follow
            return return_and_correct_aliasing(func, args, kwargs or {}, result)
        return result


def _allocate(values):
    if values.dtype == torch.float64 and not state.float64:
        raise TypeError("The simulated device has no float64.")
    storage = values.untyped_storage()
    if id(storage) not in _held:
        needed = sum(list(_held.values())) + storage.nbytes()
        if torch._C._current_graph_task_id() < 0:  # an error in a backward pass aborts torch
            if needed > state.free:
                state.refusals += 1
                raise torch.OutOfMemoryError("The simulated device is out of memory.")
            state.peak = max(state.peak, needed)
        _held[id(storage)] = storage.nbytes()
        weakref.finalize(storage, _held.pop, id(storage), None)


def _compute(func, *args, **kwargs):
    tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
    checked = tensors
    if func.overloadpacket in _TAKE_HOST_INDICES:
        checked = [t for t in (args[0], *args[2:3]) if isinstance(t, torch.Tensor)]
    if func is not aten.copy_.default and any(t.is_cpu and t.ndim for t in checked):
        raise RuntimeError(f"Expected all tensors to be on the same device in {func}.")
    leaving = kwargs.get("device") is not None and kwargs["device"].type == "cpu"
    widened = leaving and kwargs.get("dtype") == torch.float64
    widened |= func is aten.copy_.default and args[0].dtype == torch.float64
    if widened and not state.float64:
        raise TypeError("The simulated device cannot convert to float64, even on the way out.")
    given = {id(_on_host(t)): t for t in tensors}
    random = torch.Tag.nondeterministic_seeded in func.tags
    func = _lstm_cell if func is aten._thnn_fused_lstm_cell.default else func
    with _own_generator() if random else nullcontext():
        result = func(*tree_map(_on_host, args), **tree_map(_on_host, kwargs))

    def placed(value):
        if not isinstance(value, torch.Tensor) or leaving:
            return value
        return given[id(value)] if id(value) in given else Resident(value)

    return tree_map(placed, result)


@contextmanager
def _own_generator():
    on_host = torch.get_rng_state()
    torch.set_rng_state(_generator.get_state())
    try:
        yield
    finally:
        _generator.set_state(torch.get_rng_state())
        torch.set_rng_state(on_host)


def _lstm_cell(input_gates, hidden_gates, cell, input_bias=0, hidden_bias=0):
    """The CPU has no kernel for this one."""
    gates = input_gates + hidden_gates + input_bias + hidden_bias
    admit, keep, update, emit = gates.chunk(4, dim=1)
    cell = keep.sigmoid() * cell + admit.sigmoid() * update.tanh()
    return emit.sigmoid() * cell.tanh(), cell, gates


def _on_host(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return value.values_ if isinstance(value, Resident) else value


def _copy(source, target, non_blocking=False):
    _on_host(target).copy_(_on_host(source))
    return target


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls, "cpu")

    def __init__(self, device="cpu"):
        pass


def install():
    reset()
    module = SimpleNamespace(
        is_initialized=lambda: True,
        is_available=lambda: True,
        current_device=lambda: 0,
        device_count=lambda: 1,
        _is_in_bad_fork=lambda: False,
        manual_seed_all=_generator.manual_seed,
        get_amp_supported_dtype=lambda: [torch.float16],
        get_rng_state=lambda device: _generator.get_state(),
        set_rng_state=lambda values, device: _generator.set_state(values),
    )
    backend_registration._setup_privateuseone_for_python_backend(NAME, module)
    for func in (aten.empty.memory_format, aten.empty_strided.default, aten.arange.start_step):
        _library.impl(func, lambda *a, func=func, **k: _compute(func, *a, **k), "PrivateUse1")
    _library.impl("_copy_from", _copy, "PrivateUse1")
    torch.accelerator.get_memory_info = lambda device: (state.free, state.total)
    torch.Generator = _Generator
