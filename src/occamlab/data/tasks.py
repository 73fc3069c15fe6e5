"""What is to be learned: the outputs, the losses, the error and the baseline of a kind of target.

`scores` are a model's outputs, (rows, outputs), and `targets` has one value for each row, or
one row of values where a regression has several.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.special import entr, log_softmax

from occamlab._core.arguments import one_of
from occamlab._core.estimate import Estimate, percent

if TYPE_CHECKING:
    import torch

    from occamlab.data.examples import Examples

_SAMPLED_TARGETS = 2000
_IMAGINED_MISTAKES = 0.5  # without any, rows that are all right would ask for certainty
_UNEQUAL = 1.3  # classes closer in size gain under 0.01 from a shift, and keep their predictions
_SMALLEST_SPREAD = 0.01  # of scores that tell nothing, so that their order is kept


@dataclass(frozen=True)
class Calibration:
    """Scores become `scale * scores + shift`. A tuple has a number for each output, or none."""

    scale: float | tuple[float, ...] = 1.0
    shift: tuple[float, ...] = ()

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(self.scale, scores.dtype) * scores + (
            np.array(self.shift) if self.shift else 0
        )


class Task(ABC):
    """A kind of target. Training and the audit learn all that they know of it from here."""

    name: ClassVar[str]
    # Each name that a user may give, with the loss that it means. The first is the log loss.
    losses: ClassVar[Mapping[str, str]]

    @property
    @abstractmethod
    def outputs(self) -> int:
        """How many a model is built with."""

    def targets(self, y: np.ndarray) -> np.ndarray:
        """What a model learns, from a data set's `y`."""
        return y

    def in_own_unit(self) -> Self:
        """The task of a model whose outputs are in the targets' unit, if they have one."""
        return self

    def loss_name(self, loss: Any = None) -> str:
        """The name that `loss` takes, from any that a user may give. By default, the log loss."""
        loss = next(iter(self.losses)) if loss is None else loss
        return self.losses[one_of("loss", loss, self.losses)]

    @abstractmethod
    def loss(
        self, name: str, scores: torch.Tensor, targets: torch.Tensor, reduction: str = "mean"
    ) -> torch.Tensor:
        """The mean over the rows, or with the reduction "none" each row's, as in torch."""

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
    def log_losses(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each row's, in float64. Rehearsals are compared by them."""

    @abstractmethod
    def baseline_log_loss(self, targets: np.ndarray) -> float:
        """The least mean log loss of a constant answer."""

    @abstractmethod
    def show(self, error: Estimate | float) -> str:
        """An error as reports print it."""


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

    def loss(
        self, name: str, scores: torch.Tensor, targets: torch.Tensor, reduction: str = "mean"
    ) -> torch.Tensor:
        """Cross-entropy, which on one output is the logistic loss; or |f - y|^2 / (2 outputs).

        There y is one-hot with norm sqrt(outputs), or is -1 or 1 for one output.
        """
        import torch  # data is read without it

        scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
        outputs, labels, functional = scores.shape[1], targets.long(), torch.nn.functional
        if outputs == 1:
            wanted = 2 * labels[:, None].to(scores.dtype) - 1
        elif name == "square":
            wanted = torch.zeros_like(scores).scatter_(1, labels[:, None], math.sqrt(outputs))
        else:
            return functional.cross_entropy(scores, labels, reduction=reduction)
        if name == "square":
            terms = functional.mse_loss(scores, wanted, reduction="none") / 2
        else:
            terms = functional.softplus(-wanted * scores)
        return terms.mean() if reduction == "mean" else terms.mean(1)

    def predictions(self, scores: Any) -> Any:
        return scores[..., 0] > 0 if scores.shape[-1] == 1 else scores.argmax(-1)

    def row_errors(self, scores: Any, targets: Any) -> Any:
        return self.predictions(scores) != targets

    def error(self, row_errors: np.ndarray, rows: str = "test rows") -> Estimate:
        return counted_rate(float(row_errors.mean()), row_errors.size, rows)

    def baseline(self, train_targets: np.ndarray, test_targets: np.ndarray) -> Estimate:
        majority = np.bincount(train_targets).argmax()
        return self.error(np.concatenate([train_targets, test_targets]) != majority, "all rows")

    def log_losses(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return -log_softmax(class_logits(scores), axis=1)[np.arange(len(targets)), targets]

    def baseline_log_loss(self, targets: np.ndarray) -> float:
        return float(entr(np.bincount(targets) / len(targets)).sum())

    def calibration(
        self, scores: np.ndarray, targets: np.ndarray, *, shifts: bool, sharpens: bool = True
    ) -> Calibration:
        """The most likely temperature and, if it `shifts`, pull towards the classes' frequencies.

        A temperature alone takes doubt towards equal odds, which is worse than guessing where the
        classes are unequal. The pull multiplies the log frequencies, with a standard normal prior.
        Unless it `sharpens`, it scales by at most 1.

        >>> scores, labels = np.array([[-8.0], [8.0]]).repeat(500, 0), np.arange(1000) // 500
        >>> labels[::4] ^= 1  # right three times in four, so the odds should be 3 to 1
        >>> scale = Classification().calibration(scores, labels, shifts=False).scale
        >>> round(math.exp(8 * scale), 1)
        3.0
        """
        from scipy.optimize import minimize  # slow to import, and only training needs it

        logits, rows = class_logits(scores), np.arange(len(targets))
        spread = float(np.sqrt(logits.var(1).mean())) or 1.0
        logits = logits / spread
        counts = np.bincount(targets, minlength=logits.shape[1]) + 1
        shifts = shifts and counts.max() > _UNEQUAL * counts.min()
        prior = (np.log(counts) - np.log(counts).mean()) * shifts
        wanted = np.zeros_like(logits)
        wanted[rows, targets] = 1
        rivals = np.where(wanted, -np.inf, logits).argmax(1)
        doubt = _IMAGINED_MISTAKES / (len(rows) + 2 * _IMAGINED_MISTAKES)
        wanted[rows, targets], wanted[rows, rivals] = 1 - doubt, doubt

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            scale, pull = point
            logs = log_softmax(scale * logits + pull * prior, axis=1)
            excess = np.exp(logs) - wanted
            slopes = np.array([(excess * logits).sum(), (excess * prior).sum() + pull])
            return pull**2 / 2 - (wanted * logs).sum(), slopes

        bounds = [(min(_SMALLEST_SPREAD, spread), None if sharpens else spread), (None, None)]
        scale, pull = minimize(objective, [1.0, 0.0], jac=True, bounds=bounds).x
        shift = pull * (np.diff(prior) if scores.shape[1] == 1 else prior)
        return Calibration(float(scale / spread), tuple(shift.tolist()) if shifts else ())

    def show(self, error: Estimate | float) -> str:
        return percent(error) if isinstance(error, Estimate) else f"{error:.1%}"

    def binary(self) -> TwoClasses:
        """The first half of the classes against the rest, on which priors are measured."""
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


@dataclass(frozen=True)
class Regression(Task):
    """Targets are numbers, and the error is the root mean square over all of them, in their unit.

    `mean` and `spread` are the training rows', for each of `names`. The loss is in units of the
    spread, so targets weigh alike. If `standardized`, a model's outputs are standard scores too.

    >>> task = Regression.fit(("price",), np.array([10.0, 30.0]))
    >>> task.predictions(np.array([[0.0], [2.0]]))
    array([20., 40.])
    >>> task.error(task.row_errors(np.zeros((2, 1)), np.array([17.0, 23.0]))).value
    3.0
    """

    names: tuple[str, ...]
    mean: tuple[float, ...]
    spread: tuple[float, ...]
    standardized: bool = True

    name = "regression"
    losses: ClassVar[Mapping[str, str]] = {"square": "square", "mse": "square"}

    @classmethod
    def fit(cls, names: tuple[str, ...], y: np.ndarray) -> Self:
        columns = y.reshape(len(y), -1).astype(np.float64)
        spread = np.where(np.ptp(columns, axis=0) > 0, columns.std(0), 1)
        return cls(names, tuple(columns.mean(0).tolist()), tuple(spread.tolist()))

    def in_own_unit(self) -> Self:
        return replace(self, standardized=False)

    @property
    def outputs(self) -> int:
        return len(self.names)

    def standard_scores(self, y: Any) -> Any:
        """(rows, targets), with mean 0 and deviation 1 on the training rows."""
        return (y.reshape(len(y), -1) - _like(y, self.mean)) / _like(y, self.spread)

    def loss(
        self, name: str, scores: torch.Tensor, targets: torch.Tensor, reduction: str = "mean"
    ) -> torch.Tensor:
        """|f - y|^2 / (2 outputs), in standard scores."""
        import torch

        scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
        terms = self._misses(scores, targets.to(scores.dtype)) ** 2 / 2
        return terms.mean() if reduction == "mean" else terms.mean(1)

    def predictions(self, scores: Any) -> Any:
        """One number for each row, or a row of them for several targets."""
        scores = scores.float() if getattr(scores, "itemsize", 4) < 4 else scores
        if self.standardized:
            scores = scores * _like(scores, self.spread) + _like(scores, self.mean)
        return scores[..., 0] if self.outputs == 1 else scores

    def row_errors(self, scores: Any, targets: Any) -> Any:
        return ((self.predictions(scores) - targets) ** 2).reshape(len(targets), -1).mean(1)

    def error(self, row_errors: np.ndarray, rows: str = "test rows") -> Estimate:
        squares = row_errors.astype(np.float64)
        value = math.sqrt(squares.mean())
        stderr = squares.std() / math.sqrt(len(squares)) / (2 * value) if value else 0.0
        return Estimate(value, float(stderr), f"root mean square on {rows}")

    def baseline(self, train_targets: np.ndarray, test_targets: np.ndarray) -> Estimate:
        """On the test rows alone: with heavy tails, other rows would not be comparable."""
        squares = (test_targets - train_targets.mean(0)) ** 2
        return self.error(squares.reshape(len(squares), -1).mean(1))

    def log_losses(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Those of a Gaussian with the targets' spread, less its constant."""
        return (self._misses(scores.astype(np.float64), targets) ** 2).mean(1) / 2

    def baseline_log_loss(self, targets: np.ndarray) -> float:
        return float(self.standard_scores(targets).var(0).mean() / 2)

    def show(self, error: Estimate | float) -> str:
        return str(error) if isinstance(error, Estimate) else f"{error:,.{_decimals(error)}f}"

    def _misses(self, scores: Any, targets: Any) -> Any:
        found = scores if self.standardized else self.standard_scores(scores)
        return found - self.standard_scores(targets)


def task_of(train: Examples) -> Task:
    """The task that these training rows set. Rows that are not in memory give a sample."""
    if not train.targets:
        return Classification(train.classes)
    known = getattr(train, "y", None)
    sample = np.arange(min(len(train), _SAMPLED_TARGETS))
    return Regression.fit(train.targets, train.take(sample)[1] if known is None else known)


def counted_rate(share: float, total: int, rows: str) -> Estimate:
    """A share of `total` rows with its binomial error, which is never less than one row's."""
    mistakes = round(share * total)
    stderr = math.sqrt(max(mistakes, 1) * max(total - mistakes, 1) / total) / total
    return Estimate(mistakes / total, stderr, f"counted on {rows}")


def class_logits(scores: np.ndarray) -> np.ndarray:
    """A column for each class, even from one output."""
    scores = scores.astype(np.float64)
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores


def _like(values: Any, numbers: tuple[float, ...]) -> Any:
    return np.array(numbers) if isinstance(values, np.ndarray) else values.new_tensor(numbers)


def _decimals(value: float) -> int:
    """Enough for three significant digits."""
    return max(0, 2 - math.floor(math.log10(value))) if 0 < value < math.inf else 0
