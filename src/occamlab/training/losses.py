"""Losses, labels and mistakes, from scores (..., outputs) and class indices (...)."""

import math
from typing import Any

import torch
from torch.nn import functional

from occamlab._core.arguments import one_of

_NAMES = {
    "cross-entropy": "cross-entropy",
    "ce": "cross-entropy",
    "bce": "cross-entropy",
    "square": "square",
    "mse": "square",
}


def loss_name(loss: Any) -> str:
    """The name that the functions here take, from any that a user may give."""
    return _NAMES[one_of("loss", loss, _NAMES)]


def mean_loss(name: str, scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The mean over inputs and positions.

    The square loss is |f - y|^2 / (2 outputs), where y is one-hot with norm sqrt(outputs), or is
    -1 or 1 for one output. Cross-entropy on one output is the logistic loss.
    """
    scores, labels = _flat(scores, labels)
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
    outputs = scores.shape[1]
    if outputs == 1:
        signs = 2 * labels[:, None].to(scores.dtype) - 1
        if name == "square":
            return functional.mse_loss(scores, signs) / 2
        return functional.softplus(-signs * scores).mean()
    if name == "square":
        targets = torch.zeros_like(scores).scatter_(1, labels[:, None], math.sqrt(outputs))
        return functional.mse_loss(scores, targets) / 2
    return functional.cross_entropy(scores, labels)


def example_losses(name: str, scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The terms that `mean_loss` averages, in the shape of `labels`."""
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
    outputs = scores.shape[-1]
    if outputs == 1:
        margins = (2 * labels - 1) * scores[..., 0]
        return (margins - 1) ** 2 / 2 if name == "square" else functional.softplus(-margins)
    if name == "square":
        targets = functional.one_hot(labels, outputs).to(scores.dtype) * math.sqrt(outputs)
        return ((scores - targets) ** 2).mean(-1) / 2
    return -scores.log_softmax(-1).gather(-1, labels[..., None])[..., 0]


def predicted(scores: Any) -> Any:
    """The labels that a tensor or an array of scores gives."""
    return scores[..., 0] > 0 if scores.shape[-1] == 1 else scores.argmax(-1)


def mistakes(scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    scores, labels = _flat(scores, labels)
    return predicted(scores) != labels


def _flat(scores: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return scores.reshape(labels.numel(), -1), labels.flatten()
