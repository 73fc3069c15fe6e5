"""Trying a model on a few inputs, to find the shape and the dtype that it takes."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from occamlab._core.arguments import numeric_array
from occamlab._core.errors import InputError
from occamlab.models.reading.roles import takes_tokens
from occamlab.models.reading.tape import digest
from occamlab.models.running.copying import real_dtypes
from occamlab.models.running.failures import ShapeError, explain
from occamlab.models.running.runner import Interceptor
from occamlab.models.running.unpacking import Unpacking, scores_of
from occamlab.models.torch_private import Convolution

Shape = tuple[int, ...]
Result = TypeVar("Result")

PROBE_ROWS = 7  # a prime, so that a reshape which mixes inputs up seldom fits by luck
_ON_TEXT = (
    "On text, a model takes integer tokens and returns scores for the next character at every "
    "position: (batch, length, characters)."
)


def first_accepted(shapes: Iterable[Shape], attempt: Callable[[Shape], Result]) -> Result:
    """The result for the first shape that raises no ShapeError, or else the first such error."""
    refusals = []
    for shape in shapes:
        try:
            return attempt(shape)
        except ShapeError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def input_array(x: Any, name: str = "x") -> np.ndarray:
    """Finite inputs, one to a row. A vector is taken as inputs of one number each."""
    array = numeric_array(name, x)
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{name} must hold at least one input, but its shape is {array.shape}.")
    return array[:, None] if array.ndim == 1 else array


def input_tensor(array: np.ndarray, dtype: torch.dtype | None) -> torch.Tensor:
    dtype = dtype or torch.float32
    if not dtype.is_floating_point and not _is_whole(array):
        raise InputError("The model takes integer tokens, but x holds fractions.")
    stored = {torch.int64: np.int64, torch.float64: np.float64}.get(dtype, np.float32)
    with np.errstate(over="ignore"):
        tensor = torch.from_numpy(np.require(array, stored, ["C", "W"])).to(dtype)
    if array.dtype.itemsize > tensor.element_size() and not tensor.isfinite().all():
        raise InputError(f"x holds values too large for the model's {dtype}. Rescale the inputs.")
    return tensor


class Probe:
    """A few rows of x. The first model that runs on them fixes their dtype."""

    per_position = False

    def __init__(self, x: np.ndarray) -> None:
        self._x = x
        self._rows = x[np.arange(PROBE_ROWS) % len(x)]
        self.tensor: torch.Tensor

    def run(self, module: nn.Module) -> None:
        """Run the model once, which also gives lazy layers their shapes."""
        failures = []
        for dtype in self._dtypes(module):
            tensor = input_tensor(self._rows, dtype)
            try:
                with torch.no_grad():
                    result = Interceptor().call(module, tensor.clone())
            except Exception as error:
                failures.append(error)
            else:
                self._check_output(scores_of(result))
                self.tensor = tensor
                return
        raise self._failure(module, failures[0]) from failures[0]

    def _failure(self, module: nn.Module, error: Exception) -> InputError:
        return _forward_failure(module, self._x.shape[1:], error)

    def _dtypes(self, module: nn.Module) -> list[torch.dtype]:
        if hasattr(self, "tensor"):
            return [self.tensor.dtype]
        if isinstance(module, Unpacking):
            return [module.input_dtype]
        reals = real_dtypes(module)  # the layer that is declared first may not be called first
        if not _is_whole(self._x):
            return reals
        return [torch.int64, *reals] if takes_tokens(module) else [*reals, torch.int64]

    def _check_output(self, output: torch.Tensor) -> None:
        shape = tuple(output.shape)
        given = f"For inputs of shape {self._rows.shape} the model returns shape {shape}"
        if shape[:1] != (PROBE_ROWS,) or output.numel() == 0:
            raise ShapeError(
                f"{given}, not one row for each of the {PROBE_ROWS} inputs. Check batch_first, and "
                "any view or mean that takes in dimension 0."
            )
        if max(shape[1:], default=1) != math.prod(shape[1:]):
            raise ShapeError(
                f"{given}, not one number or one vector of class scores for each input. For a "
                "sequence model, return the scores of one position."
            )
        if not output.is_floating_point():
            raise InputError(f"The model must return real scores, not {output.dtype} values.")


class TextProbe(Probe):
    """For a language model, which scores every position of its rows of tokens."""

    per_position = True

    def __init__(self, x: np.ndarray) -> None:
        self._x = self._rows = x
        self.tensor = input_tensor(x, torch.int64)

    def _failure(self, module: nn.Module, error: Exception) -> InputError:
        return InputError(f"{super()._failure(module, error)} {_ON_TEXT}")

    def _check_output(self, output: torch.Tensor) -> None:
        if (shape := tuple(output.shape))[:-1] != self._x.shape:
            raise InputError(
                f"For tokens of shape {self._x.shape} the model returns shape {shape}. {_ON_TEXT}"
            )


@contextmanager
def explaining_failures(module: nn.Module, shape: Shape) -> Iterator[None]:
    """For later passes, on inputs of this shape."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # whatever the user's code raises
        raise _forward_failure(module, shape, error) from error


def _forward_failure(module: nn.Module, shape: Shape, error: Exception) -> InputError:
    if isinstance(error, IndexError) and "index out of range in self" in str(error):
        rows = [m.num_embeddings for m in module.modules() if isinstance(m, nn.Embedding)]
        return InputError(
            f"A token or a position in x is outside the model's embedding tables, of sizes {rows}."
        )
    if "complex" in str(error).lower() and any(p.is_complex() for p in module.parameters()):
        return InputError(
            f"The model has complex parameters, and fails on real inputs: {explain(error)}. Let "
            "its forward pass convert them, and return real scores."
        )
    about_shapes = RuntimeError | ValueError | IndexError | AssertionError
    if isinstance(error, about_shapes) and not isinstance(error, NotImplementedError):
        return ShapeError(
            f"The model does not fit inputs of shape {shape}{_first_layer(module, shape)}: "
            f"{explain(error)}."
        )
    return InputError(f"The model's forward pass failed: {explain(error)}.")


def same_values(a: torch.Tensor, b: torch.Tensor) -> bool:
    return digest(a) == digest(b)


def close(values: torch.Tensor, reference: torch.Tensor, tolerance: float = 1e-3) -> bool:
    """Equal up to rounding, on the scale of the largest entry."""
    if values.shape != reference.shape:
        return False
    return bool((values - reference).abs().max() <= tolerance * reference.abs().max())


def _is_whole(array: np.ndarray) -> bool:
    return array.dtype.kind != "f" or not any((part % 1).any() for part in (array[:8], array))


def _first_layer(module: nn.Module, shape: Shape) -> str:
    """What the first layer to be called takes, seen on a pass that is expected to fail."""
    called: list[nn.Module] = []
    with ExitStack() as hooks, suppress(Exception), torch.no_grad():
        for each in module.modules():
            hooks.enter_context(each.register_forward_pre_hook(lambda m, _: called.append(m)))
        dtype = torch.int64 if takes_tokens(module) else real_dtypes(module)[0]
        module(torch.zeros(PROBE_ROWS, *shape, dtype=dtype))
    for layer in called:
        if isinstance(layer, nn.Linear):
            return f"; its first layer takes shape ({layer.in_features},)"
        if isinstance(layer, Convolution):
            axes = ["length", "height, width", "depth, height, width"][len(layer.kernel_size) - 1]
            return f"; its first layer takes shape ({layer.in_channels}, {axes})"
        if isinstance(layer, nn.RNNBase):
            return f"; its first layer takes shape (length, {layer.input_size})"
        if isinstance(layer, nn.Embedding):
            return "; its first layer takes integer tokens"
    return ""
