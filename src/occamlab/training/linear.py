"""Ridge and logistic regression, with the penalty that held-out rows prefer."""

import math
import warnings
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from occamlab.data.tasks import Regression, Task

_ENOUGH_HELD_OUT = 300
_PENALTY_FACTOR, _PENALTY_STEPS, _LEAST_GAIN = 4.0, 6, 1e-3
_ITERATIONS, _DIRECT_SOLVE = 60, 2e9


class LinearModel:
    """Scores as `task` reads them are `x @ weight.T + bias`. Each fit starts from the last."""

    weight: np.ndarray
    bias: np.ndarray

    def __init__(self, task: Task) -> None:
        self._task, self._seen = task, np.arange(0)

    def fit(self, x: Any, y: np.ndarray, penalty: float) -> None:
        with warnings.catch_warnings(action="ignore"):  # the iterations are limited on purpose
            if isinstance(task := self._task, Regression):
                self._ridge(x, task.standard_scores(y) if task.standardized else y, penalty)
            else:
                self._logistic(x, y, penalty)

    def scores(self, x: Any) -> np.ndarray:
        return x @ self.weight.T + self.bias

    def _ridge(self, x: Any, y: np.ndarray, penalty: float) -> None:
        from sklearn.linear_model import Ridge  # slow to import

        direct = not sparse.issparse(x) and x.size * min(x.shape) <= _DIRECT_SOLVE
        model = Ridge(penalty, solver="cholesky" if direct else "lsqr", max_iter=_ITERATIONS)
        model.fit(x.astype(np.float64), y)
        self.weight, self.bias = np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)

    def _logistic(self, x: Any, y: np.ndarray, penalty: float) -> None:
        """A class without rows gets at most the chance of half a row."""
        from sklearn.linear_model import LogisticRegression

        if not np.array_equal(seen := np.unique(y), self._seen):
            self._model = LogisticRegression(max_iter=_ITERATIONS, warm_start=True)
        self._seen, classes = seen, max(2, self._task.outputs)
        self.weight = np.zeros((classes, x.shape[1]))
        self.bias = np.full(classes, math.log(0.5 / len(y)))
        self.bias[seen] = 0
        if len(seen) > 1:
            self._model.set_params(C=1 / penalty).fit(x, y)
            fitted = seen[-len(self._model.coef_) :]  # of two classes, the second alone
            self.weight[fitted], self.bias[fitted] = self._model.coef_, self._model.intercept_


def best_penalty(task: Task, x: Any, y: np.ndarray, folds: np.ndarray) -> float:
    """It walks downhill from one that suits the rows' length. `folds` is as `deal_folds` gives.

    A penalty on the summed loss is a prior on the weights, so the best one changes little with the
    number of rows.
    """
    held = [folds == fold for fold in range(folds.max() + 1)]
    held = held[: math.ceil(_ENOUGH_HELD_OUT * len(held) / len(y))]
    trials = [(LinearModel(task), x[~h], y[~h], x[h], y[h]) for h in held if 0 < h.mean() < 1]
    squares = x.power(2).sum() if sparse.issparse(x) else np.vdot(x, x)
    start = float(squares) / len(y) / 10 or 1.0

    @cache
    def held_out_loss(step: int) -> float:
        total = 0.0
        for model, inputs, targets, held_inputs, held_targets in trials:
            model.fit(inputs, targets, start * _PENALTY_FACTOR**step)
            total += task.log_losses(model.scores(held_inputs), held_targets).sum()
        return total

    def gains(step: int, direction: int) -> bool:
        return held_out_loss(step) * (1 - _LEAST_GAIN) > held_out_loss(step + direction)

    step, direction = 0, 1 if gains(0, 1) else -1
    while abs(step) < _PENALTY_STEPS and gains(step, direction):
        step += direction
    return start * _PENALTY_FACTOR**step
