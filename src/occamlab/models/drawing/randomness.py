"""Private random numbers, and safe use of the global generators that users' code draws from."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from occamlab.models.drawing.laws import Law

GLOBAL_STATE_LOCK = threading.RLock()

# Where torch's serialised CPU generator keeps the Mersenne Twister's words.
_STATE_BYTES, _FIRST_WORD, _WORDS = 5056, 3, 624


def fill(tensor: torch.Tensor, law: Law, rng: np.random.Generator) -> torch.Tensor:
    """Overwrite `tensor` with independent draws from `law`."""
    tensor = tensor.detach()
    if law.kind == "constant":
        return tensor.fill_(law.scale)
    if tensor.dtype not in (torch.float32, torch.float64) or not tensor.is_contiguous():
        return tensor.copy_(fill(torch.empty(tensor.shape, dtype=torch.float32), law, rng))
    values = tensor.numpy()
    if law.kind == "normal":
        rng.standard_normal(dtype=values.dtype, out=values)
        values *= law.scale
    else:
        rng.random(dtype=values.dtype, out=values)
        values -= 0.5
        values *= 2 * law.scale
    return tensor


@contextmanager
def borrowed_generators(rng: np.random.Generator) -> Iterator[None]:
    """Seed torch's, NumPy's and Python's global generators from `rng`, then put them back.

    That includes the generators of any accelerator in use. One lock covers every use, since all
    threads share them.
    """
    words = rng.integers(2**32, size=_WORDS + 8, dtype=np.uint32)
    with GLOBAL_STATE_LOCK:
        saved = torch.get_rng_state(), np.random.get_state(), random.getstate()  # noqa: NPY002
        on_devices = {
            device: torch.get_device_module(device).get_rng_state(device)
            for device in awake_devices()
        }
        try:
            for number, device in enumerate(on_devices):
                seed_device(device, int(words[:2].view(np.uint64)[0]) ^ number)
            _seed_torch(words[:_WORDS])
            np.random.seed(words[-8:-4])  # noqa: NPY002
            random.seed(words[-4:].tobytes())
            yield
        finally:
            for device in awake_devices():
                backend = torch.get_device_module(device)
                if device in on_devices:
                    backend.set_rng_state(on_devices[device], device)
                else:  # it woke just now, so the caller has drawn nothing from it
                    state = backend.get_rng_state(device)
                    seed_device(device, torch.Generator(device).set_state(state).initial_seed())
            torch.set_rng_state(saved[0])
            np.random.set_state(saved[1])  # noqa: NPY002
            random.setstate(saved[2])


def awake_devices() -> list[torch.device]:
    """The accelerators that this process has started. To ask the others would start them."""
    accelerator = torch.accelerator.current_accelerator()
    if accelerator is None:
        return []
    backend = torch.get_device_module(accelerator)
    if not getattr(backend, "is_initialized", backend.is_available)():  # MPS needs no start
        return []
    return [torch.device(accelerator.type, index) for index in range(backend.device_count())]


def seed_device(device: torch.device, seed: int) -> None:
    state = torch.Generator(device).manual_seed(seed).get_state()
    torch.get_device_module(device).set_rng_state(state, device)


def host_state() -> tuple[Any, Any]:
    """The state of NumPy's and Python's global generators, in a form that compares by value."""
    legacy: Any = np.random.get_state()  # noqa: NPY002
    return (legacy[1].tobytes(), *legacy[2:]), random.getstate()


def _seed_torch(words: np.ndarray) -> None:
    # manual_seed keeps 32 bits, so two of every 80,000 or so networks would be the same one.
    state = torch.default_generator.manual_seed(int(words[0])).get_state()
    if len(state) == _STATE_BYTES:
        state.numpy().view(np.uint64)[_FIRST_WORD : _FIRST_WORD + _WORDS] = words
        torch.set_rng_state(state)
