"""The size of each layer's output in one model, and of its change over a few steps."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab.models.reading.roles import takes_tokens
from occamlab.models.running.copying import working_dtype
from occamlab.models.running.devices import cpu_float64, without_autocast
from occamlab.models.running.failures import explain
from occamlab.models.running.unpacking import scores_of

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def measure(
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    x: np.ndarray,
    y: np.ndarray,
    steps: int,
    loss: Loss | None,
) -> dict[str, tuple[float, float]]:
    """For each layer with parameters, the root mean squares of h_0 and of h_t - h_0."""
    inputs, targets = _tensor(x, model, takes_tokens(model)), _tensor(y, model, True)
    try:
        with torch.enable_grad(), without_autocast(inputs.device):
            before = _outputs(model, inputs)
            for _ in range(steps):
                optimizer.zero_grad()
                (loss or _default_loss)(model(inputs.clone()), targets).backward()
                optimizer.step()
            after = _outputs(model, inputs)
    except FloatingPointError:  # AGD and Modular refuse a gradient that is not finite
        return {name: (_rms(start), math.inf) for name, start in before.items()}
    except InputError:
        raise
    except Exception as error:  # whatever the user's code raises
        raise InputError(f"The model cannot be trained on x and y: {explain(error)}.") from error
    return {name: (_rms(start), _rms(after[name] - start)) for name, start in before.items()}


def _tensor(array: np.ndarray, model: nn.Module, keep_integers: bool) -> torch.Tensor:
    dtype = torch.int64 if keep_integers and array.dtype.kind != "f" else working_dtype(model)
    return torch.tensor(array.copy(), dtype=dtype, device=next(model.parameters()).device)


def _default_loss(result: Any, y: torch.Tensor) -> torch.Tensor:
    output = scores_of(result)
    if y.is_floating_point():
        return nn.functional.mse_loss(output, y.reshape(output.shape))
    if output.numel() == y.numel():
        return nn.functional.binary_cross_entropy_with_logits(output, y.view_as(output).to(output))
    return nn.functional.cross_entropy(output.flatten(0, -2), y.flatten())


def _outputs(model: nn.Module, x: torch.Tensor) -> dict[str, torch.Tensor]:
    """One pass with dropout off. BatchNorm keeps its mode: untrained, it is idle in eval mode."""
    found: dict[str, torch.Tensor] = {}

    def keep(name: str, layer: nn.Module, inputs: Any, output: Any) -> None:
        output = output[0] if isinstance(output, tuple) else output
        if isinstance(output, torch.Tensor):
            found[name] = cpu_float64(output)

    with ExitStack() as stack, torch.no_grad():
        for name, layer in model.named_modules():
            stack.callback(setattr, layer, "training", layer.training)
            layer.training &= isinstance(layer, nn.modules.batchnorm._BatchNorm)
            has_parameters = layer._parameters or hasattr(layer, "parametrizations")
            if has_parameters and "parametrizations" not in name.split("."):
                hook = partial(keep, name or "model")
                stack.enter_context(layer.register_forward_hook(hook, prepend=True))
        model(x.clone())  # a model may work on its input in place
    return found


def _rms(values: torch.Tensor) -> float:
    return float(values.square().mean().sqrt())
