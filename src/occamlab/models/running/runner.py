"""The one way to run a module for its logits."""

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from occamlab._core.errors import InputError
from occamlab._core.seeds import generator
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.running.copying import working_dtype
from occamlab.models.running.devices import cpu_float64, memory_format
from occamlab.models.running.unpacking import scores_of
from occamlab.models.torch_private import ARGUMENT_CHECK, without_checkpoints

SQUASHES = {"softmax", "log_softmax", "sigmoid", "sigmoid_", "special_expit", "log_sigmoid"}
SQUASHES |= {"special_softmax", "special_log_softmax"}
NORMALIZERS = SQUASHES | {"logsumexp"}  # a Categorical spells log-softmax as z - logsumexp(z)
DROPOUTS = {"dropout", "dropout_", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout"}
DROPOUTS |= {"feature_dropout", "feature_alpha_dropout"}
WHOLE_BATCH = 2**62


@dataclass(frozen=True)
class Runner:
    """How a module is run. It holds no weights, so threads share it.

    `logits` and `evaluate` run it as a fixed function: dropout off, BatchNorm on one batch. A call
    runs it for training. `Runner()` suits a module that returns its logits.

    Attributes:
        dtype: Of the inputs. By default integers stay so, and reals follow the module.
        outputs: Keep this many, in a row for each input. With 0 they are left as they come.
        squash: Counts back to the final softmax or sigmoid whose input is the logits; 0 if none.
        head: The name of the last layer's weight.
        batch: Where BatchNorm takes its statistics.
        channels_last: Lay images out as CPU convolutions prefer.
        branches: The forward pass reads values into Python, so it may take another path.
        one_sided: The one output was never seen on both sides of 0.
        mixes_inputs: An input's output depends on the rest of its batch.
        prepare: Applied to the inputs of a call, after any augmentation.
    """

    dtype: torch.dtype | None = None
    outputs: int = 0
    squash: int = 0
    head: str | None = None
    batch: torch.Tensor | None = None
    piece_rows: int = WHOLE_BATCH
    channels_last: bool = False
    uses_generators: bool = False
    branches: bool = False
    one_sided: bool = False
    mixes_inputs: bool = False
    prepare: Callable[[torch.Tensor], torch.Tensor] | None = None

    def inputs(self, module: nn.Module, x: np.ndarray, device: torch.device) -> torch.Tensor:
        dtype = self.dtype or (working_dtype(module) if x.dtype.kind == "f" else torch.int64)
        inputs = torch.as_tensor(x)
        return (inputs if self.prepare is None else self.prepare(inputs)).to(device, dtype)

    def __call__(self, module: nn.Module, x: np.ndarray, device: torch.device) -> torch.Tensor:
        """Logits for a loss. Checkpoints stay, and dropout is on if the module is training."""
        inputs = self.inputs(module, x, device)
        mode = (_WithDropout if module.training else Interceptor)(self.squash)
        needs_mode = self.squash or self.channels_last or not module.training
        with mode if needs_mode else nullcontext():
            result = module(self.copy_of(inputs) if self.channels_last else inputs)
        return self._kept(mode.logits(result), len(x))

    def logits(
        self, module: nn.Module, x: torch.Tensor, mode: "Interceptor | None" = None
    ) -> torch.Tensor:
        """One pass, with gradients if they are on. `x` may be overwritten. `mode` may watch it."""
        return self._kept(self._all_logits(module, x, mode or Interceptor(self.squash)), len(x))

    def copy_of(self, x: torch.Tensor) -> torch.Tensor:
        """In the layout that runs fastest, and for a model that may work on its input in place."""
        return x.clone(memory_format=memory_format(x.device) if self.channels_last else None)

    def arrange(self, x: torch.Tensor) -> list[torch.Tensor]:
        """Inputs in pieces of bounded size, with BatchNorm's batch apart if they start with it."""
        if self.batch is not None and torch.equal(x[: len(self.batch)], self.batch):
            rest = x[len(self.batch) :]
            return [self.batch, *(self._split(rest) if len(rest) else [])]
        return self._split(x)

    def evaluate(
        self,
        module: nn.Module,
        pieces: list[torch.Tensor],
        *,
        features: bool = False,
        calibrate: bool = False,
    ) -> torch.Tensor:
        """Outputs or last-layer features. With `calibrate`, set BatchNorm's statistics first."""
        results = []
        if calibrate and self.batch is not None:
            first = self._piece(module, self.batch, features, calibrate=True)
            if pieces and pieces[0] is self.batch:
                results, pieces = [first], pieces[1:]
        results += [self._piece(module, piece, features, calibrate=False) for piece in pieces]
        return results[0] if len(results) == 1 else torch.cat(results)

    def calibrate(self, module: nn.Module) -> None:
        if self.batch is not None:
            self._piece(module, self.batch, features=False, calibrate=True)

    def _split(self, x: torch.Tensor) -> list[torch.Tensor]:
        return list(x.tensor_split(-(-len(x) // self.piece_rows)))

    def _piece(
        self, module: nn.Module, x: torch.Tensor, features: bool, calibrate: bool
    ) -> torch.Tensor:
        head = attrgetter(self.head)(module) if features and self.head else None
        mode = Interceptor(self.squash, head, calibrate)
        with torch.no_grad():
            logits = self._all_logits(module, self.copy_of(x), mode)
        if not features:
            return self._kept(logits, len(x))
        if self.branches and not mode.ends_in_head(logits):
            raise InputError(
                "The model branches on its data, and for some draws its output is not that of its "
                "last linear layer. Use heads=1."
            )
        return mode.features.reshape(len(x), -1)

    def _all_logits(self, module: nn.Module, x: torch.Tensor, mode: "Interceptor") -> torch.Tensor:
        with borrowed_generators(generator(0)) if self.uses_generators else nullcontext():
            return mode.logits(mode.call(module, x))

    def _kept(self, logits: torch.Tensor, rows: int) -> torch.Tensor:
        return logits.reshape(rows, -1)[:, : self.outputs] if self.outputs else logits


class Interceptor(TorchFunctionMode):
    """Adjusts torch functions as the model calls them, so every spelling of a layer is covered."""

    def __init__(
        self, squash: int = 0, head: torch.Tensor | None = None, calibrate: bool = False
    ) -> None:
        super().__init__()
        self.squashed: deque[torch.Tensor] = deque(maxlen=squash)
        self.features: torch.Tensor
        self._scores: torch.Tensor | None = None
        self._head = head
        self._calibrate = calibrate

    def call(self, module: nn.Module, x: torch.Tensor) -> Any:
        with without_checkpoints(), self:
            return module(x)

    def logits(self, result: Any) -> torch.Tensor:
        """What the model returned, before its final softmax or sigmoid."""
        return self.squashed[0] if self.squashed.maxlen else scores_of(result)

    def ends_in_head(self, logits: torch.Tensor) -> bool:
        if self._scores is None:
            return False
        given, own = (cpu_float64(each).flatten().nan_to_num() for each in (logits, self._scores))
        return given.equal(own)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if name == "linear" and self._head is not None:
            if argument(args, kwargs, 1, "weight") is self._head:
                self.features = argument(args, kwargs, 0, "input")
                self._scores = func(*args, **kwargs)
                return self._scores.clone()
        elif name in DROPOUTS:  # F.dropout is on by default, even in eval mode
            return argument(args, kwargs, 0, "input")
        elif name == ARGUMENT_CHECK:  # a distribution's check of itself, which vmap cannot run
            return True
        elif name in NORMALIZERS and self.squashed.maxlen:
            logits = argument(args, kwargs, 0, "input")
            self.squashed.append(logits.clone() if name.endswith("_") else logits)
        elif name == "scaled_dot_product_attention" and kwargs.get("dropout_p"):
            kwargs = {**kwargs, "dropout_p": 0.0}
        elif func is nn.functional.batch_norm and self._calibrate and args[1] is not None:
            return _calibrating_batch_norm(*args, **kwargs)
        elif name == "view" and not args[0].is_contiguous():
            try:
                return func(*args, **kwargs)
            except RuntimeError:  # the channels-last layout needs a copy
                return func(args[0].contiguous(), *args[1:], **kwargs)
        return func(*args, **kwargs)


class _WithDropout(Interceptor):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in DROPOUTS or name == "scaled_dot_product_attention":
            return func(*args, **(kwargs or {}))
        if name == "conv2d" and len(args) > 1 and _is_narrow_pointwise(args[1]):
            args = (args[0].clone(memory_format=torch.contiguous_format), *args[1:])
        return super().__torch_function__(func, types, args, kwargs)


def _is_narrow_pointwise(weight: torch.Tensor) -> bool:
    """With a stride and channels last, such a layer's backward pass crashes torch 2.13 on CPUs."""
    return weight.shape[2:] == (1, 1) and weight.shape[1] < 16


def argument(args: Any, kwargs: Mapping[str, Any], position: int, name: str) -> Any:
    return args[position] if position < len(args) else kwargs.get(name)


def require_finite(values: torch.Tensor) -> torch.Tensor:
    # A finite sum is the quick proof; only an overflow of the sum itself needs the second look.
    if not values.sum().isfinite() and not values.isfinite().all():
        raise InputError(
            "The model's output is NaN or infinite for some draws of its weights. Most likely the "
            "signal overflows: lower the initial scale or the depth, or rescale the inputs. A "
            "logarithm, root or division in the model can also cause it."
        )
    return values


def _calibrating_batch_norm(
    x: torch.Tensor, mean: torch.Tensor, variance: torch.Tensor, *args: Any, **kwargs: Any
) -> torch.Tensor:
    kwargs |= {"training": True, "momentum": 1.0}
    result = nn.functional.batch_norm(x, mean, variance, *args, **kwargs)
    count = x.numel() // x.shape[1]
    variance.mul_((count - 1) / count)  # torch normalises by the biased one and stores the other
    return result
