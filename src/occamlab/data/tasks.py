"""What is to be learned: the outputs, the losses, the error and the baseline of a kind of target.

`scores` are a model's outputs, (..., outputs), and `targets` have the shape (...).
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from occamlab._core.arguments import one_of
from occamlab._core.estimate import Estimate

if TYPE_CHECKING:
    import torch


class Task(ABC):
    """A kind of target. Training and the audit learn all that they know of it from here."""

    name: ClassVar[str]
    # Each name that a user may give, with the loss that it means. The first is the default.
    losses: ClassVar[Mapping[str, str]]

    @property
    @abstractmethod
    def outputs(self) -> int:
        """How many a model is built with."""

    def targets(self, y: np.ndarray) -> np.ndarray:
        """What a model learns, from a data set's `y`."""
        return y

    def loss_name(self, loss: Any = None) -> str:
        """The name that `loss_terms` takes, from any that a user may give."""
        loss = next(iter(self.losses)) if loss is None else loss
        return self.losses[one_of("loss", loss, self.losses)]

    @abstractmethod
    def loss_terms(self, loss: str, scores: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """(..., terms). A target's loss is the mean of its terms, and a batch's is that of all."""

    @abstractmethod
    def predictions(self, scores: Any) -> Any:
        """The targets that a tensor or an array of scores stands for."""

    @abstractmethod
    def row_errors(self, scores: Any, targets: Any) -> Any:
        """Each target's part in the error, from tensors or arrays."""

    @abstractmethod
    def error(self, row_errors: np.ndarray, rows: str = "test rows") -> Estimate:
        """The error over independent rows, which `rows` describes."""

    @abstractmethod
    def baseline(self, train_targets: np.ndarray, test_targets: np.ndarray) -> Estimate:
        """The error, over all rows, of the constant answer that is best on the training rows."""

    @abstractmethod
    def binary(self) -> TwoClasses:
        """The task that priors and bounds are measured on. It looks at no input and no result."""


@dataclass(frozen=True)
class Classification(Task):
    """Targets are indices into `classes`, and the error is the share of them that are wrong.

    One output means two classes. `classes` may be left out where a model's outputs are given.

    >>> task = Classification(("cat", "dog", "hen"))
    >>> wrong = task.row_errors(np.eye(3)[[0, 1, 2, 2]], np.array([0, 1, 2, 0]))
    >>> print(task.error(wrong))
    0.25 ± 0.22
    >>> task.binary().targets(np.array([0, 1, 2]))
    array([0, 1, 1])
    """

    classes: tuple[str, ...] = ()

    name = "classification"
    losses: ClassVar[Mapping[str, str]] = {
        "cross-entropy": "cross-entropy",
        "ce": "cross-entropy",
        "bce": "cross-entropy",
        "square": "square",
        "mse": "square",
    }

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def loss_terms(self, loss: str, scores: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Cross-entropy, which on one output is the logistic loss; or |f - y|^2 / (2 outputs).

        There y is one-hot with norm sqrt(outputs), or is -1 or 1 for one output.
        """
        import torch  # data is read without it

        scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
        outputs, labels = scores.shape[-1], targets[..., None].long()
        if outputs == 1:
            wanted = (2 * labels - 1).to(scores.dtype)
            if loss != "square":
                return torch.nn.functional.softplus(-wanted * scores)
        elif loss == "square":
            wanted = scores.new_zeros(scores.shape).scatter(-1, labels, math.sqrt(outputs))
        else:
            return -scores.log_softmax(-1).gather(-1, labels)
        return (scores - wanted).square() / 2

    def predictions(self, scores: Any) -> Any:
        return scores[..., 0] > 0 if scores.shape[-1] == 1 else scores.argmax(-1)

    def row_errors(self, scores: Any, targets: Any) -> Any:
        return self.predictions(scores) != targets

    def error(self, row_errors: np.ndarray, rows: str = "test rows") -> Estimate:
        return counted_rate(float(row_errors.mean()), row_errors.size, rows)

    def baseline(self, train_targets: np.ndarray, test_targets: np.ndarray) -> Estimate:
        majority = np.bincount(train_targets).argmax()
        return self.error(np.concatenate([train_targets, test_targets]) != majority, "all rows")

    def binary(self) -> TwoClasses:
        """The first half of the classes against the rest."""
        first = len(self.classes) // 2
        halves = (", ".join(self.classes[:first]), ", ".join(self.classes[first:]))
        return TwoClasses(halves, first)


@dataclass(frozen=True)
class TwoClasses(Classification):
    """On one output, whether another task's `y` is at least `first_positive`."""

    first_positive: int = 1

    @property
    def outputs(self) -> int:
        return 1

    def targets(self, y: np.ndarray) -> np.ndarray:
        return (y >= self.first_positive).astype(np.int64)

    def binary(self) -> TwoClasses:
        return self


def counted_rate(share: float, total: int, rows: str) -> Estimate:
    """A share of `total` rows with its binomial error, which is never less than one row's."""
    mistakes = round(share * total)
    stderr = math.sqrt(max(mistakes, 1) * max(total - mistakes, 1) / total) / total
    return Estimate(mistakes / total, stderr, f"counted on {rows}")
