"""The forward pass as a fixed function: logits out, dropout off, BatchNorm on one batch."""

from collections import deque
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from occamlab._core.errors import InputError
from occamlab._core.seeds import generator
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.running.checkpointing import without_checkpoints
from occamlab.models.running.devices import cpu_float64, memory_format
from occamlab.models.running.unpacking import scores_of

SQUASHES = {"softmax", "log_softmax", "sigmoid", "sigmoid_", "special_expit", "log_sigmoid"}
SQUASHES |= {"special_softmax", "special_log_softmax"}
NORMALIZERS = SQUASHES | {"logsumexp"}  # a Categorical spells log-softmax as z - logsumexp(z)
DROPOUTS = {"dropout", "dropout_", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout"}
DROPOUTS |= {"feature_dropout", "feature_alpha_dropout"}
WHOLE_BATCH = 2**62


@dataclass(frozen=True)
class Runner:
    """Runs a drawn module. It holds no weights, so threads share it.

    `squash` counts back from the last softmax or sigmoid to the one whose input is the result.
    `batch` is where BatchNorm takes its statistics. `head` names the last layer's weight.
    `branches` says that the forward pass reads values into Python, so it may take another path.
    `one_sided` says that the one output was never seen on both sides of 0.
    `mixes_inputs` says that an input's output depends on the rest of its batch.
    """

    dtype: torch.dtype
    outputs: int = 1
    squash: int = 0
    head: str | None = None
    batch: torch.Tensor | None = None
    piece_rows: int = WHOLE_BATCH
    channels_last: bool = False
    uses_generators: bool = False
    branches: bool = False
    one_sided: bool = False
    mixes_inputs: bool = False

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
        head = tensor_named(module, self.head) if features and self.head else None
        mode = Interceptor(self.squash, head, calibrate)
        # A copy, since a model may work on its input in place.
        x = x.clone(memory_format=memory_format(x.device) if self.channels_last else None)
        guard = borrowed_generators(generator(0)) if self.uses_generators else nullcontext()
        with torch.no_grad(), without_checkpoints(), guard, mode:
            result = module(x)
        result = mode.logits(result)
        if not features:
            return result.reshape(len(x), -1)[:, : self.outputs]
        if self.branches and not mode.ends_in_head(result):
            raise InputError(
                "The model branches on its data, and for some draws its output is not that of its "
                "last linear layer. Use heads=1."
            )
        return mode.features.reshape(len(x), -1)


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
        elif name == "_is_all_true":  # a distribution's check of itself, which vmap cannot run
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


def argument(args: Any, kwargs: Mapping[str, Any], position: int, name: str) -> Any:
    return args[position] if position < len(args) else kwargs.get(name)


def tensor_named(module: nn.Module, name: str) -> torch.Tensor:
    path, _, attribute = name.rpartition(".")
    return getattr(module.get_submodule(path), attribute)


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
