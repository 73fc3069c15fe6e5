"""How well one variable alone predicts the target, and how well all the others do together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

_NEIGHBOURS, _TREES, _FOREST_FOLDS, _MOST_INPUTS = 5, 24, 3, 400
FOLDS, _FEW_VALUES = 6, 10


@dataclass(frozen=True, eq=False)
class Target:
    """Classes, or one numeric target. Losses are measured on held-out `folds`."""

    y: np.ndarray
    is_class: bool
    folds: np.ndarray

    @cached_property
    def wanted(self) -> np.ndarray:
        """One-hot classes, or the numbers without their extremes, which would decide every sum."""
        if self.is_class:
            return (self.y[:, None] == np.unique(self.y)).astype(float)
        clipped = self.y.clip(*np.quantile(self.y, [0.02, 0.98]))
        return (clipped if np.ptp(clipped) else self.y)[:, None]

    @cached_property
    def constant(self) -> np.ndarray:
        return self.losses(np.broadcast_to(self.wanted.mean(0), self.wanted.shape))

    def losses(self, scores: np.ndarray) -> np.ndarray:
        if self.is_class:
            return 1 - self.wanted[np.arange(len(scores)), scores.argmax(1)]
        return (scores - self.wanted)[:, 0] ** 2

    def left(self, losses: np.ndarray) -> float:
        """The share of a constant answer's loss that remains."""
        return float(losses.sum() / self.constant.sum())

    def alone(self, values: np.ndarray, is_category: bool = False) -> np.ndarray:
        return self.losses(self.predicted(values, is_category))

    def predicted(self, values: np.ndarray, is_category: bool = False) -> np.ndarray:
        """Scores from the rows of equal value, or for numbers the nearest. A gap is a value."""
        size = np.abs(values[~np.isnan(values)]).max(initial=0) or 1.0
        values = np.nan_to_num(values / size, nan=9.0)
        order, scores = np.argsort(values, kind="stable"), np.zeros_like(self.wanted)
        is_category = is_category or len(np.unique(values)) <= max(_FEW_VALUES, scores.shape[1] + 1)
        for fold in range(FOLDS):
            held, kept = self.folds == fold, order[self.folds[order] != fold]
            known, low, high = values[kept], values[held], values[held]
            if not is_category and len(kept) > _NEIGHBOURS:
                start = np.searchsorted((known[:-_NEIGHBOURS] + known[_NEIGHBOURS:]) / 2, low)
                low, high = known[start], known[start + _NEIGHBOURS - 1]
            first, last = np.searchsorted(known, low), np.searchsorted(known, high, "right")
            sums = np.vstack([0 * self.wanted[0], self.wanted[kept].cumsum(0)])
            prior = 0.01 * sums[-1] / len(kept)  # breaks ties, and answers for a new category
            scores[held] = (sums[last] - sums[first] + prior) / (last - first + 0.01)[:, None]
        if self.is_class or is_category:
            return scores
        values -= values.mean()  # a line has too few numbers to need folds
        line = self.y.mean() + values * (values @ self.y) / (values @ values)
        line = line.clip(self.wanted.min(), self.wanted.max())[:, None]
        return min(scores, line, key=lambda each: self.losses(each).sum())

    def together(self, x: Any) -> np.ndarray:
        """Losses from the better of a ridge regression and a small forest on these inputs."""
        from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor  # slow to import
        from sklearn.linear_model import Ridge

        if not x.shape[1]:
            return self.constant
        x = x[:, np.argsort(-self.relevance(x), kind="stable")[:_MOST_INPUTS]]
        x = (x.toarray() if sparse.issparse(x) else x).astype(float)
        x = (x - x.mean(0)) / np.where(np.ptp(x, axis=0) > 0, x.std(0), 1)
        linear, forest = np.zeros((2, *self.wanted.shape))
        for held in (self.folds % _FOREST_FOLDS == fold for fold in range(_FOREST_FOLDS)):
            seen, wanted = x[~held], self.wanted[~held]
            linear[held] = Ridge().fit(seen, wanted).predict(x[held]).reshape(held.sum(), -1)
            if self.is_class:
                trees = ExtraTreesClassifier(_TREES, random_state=0).fit(seen, wanted.argmax(1))
                forest[np.ix_(held, trees.classes_)] = trees.predict_proba(x[held])
            else:
                trees = ExtraTreesRegressor(_TREES, max_features=0.3, random_state=0)
                forest[held, 0] = trees.fit(seen, wanted[:, 0]).predict(x[held])
        return min(self.losses(linear), self.losses(forest), self.constant, key=np.sum)

    def relevance(self, x: Any) -> np.ndarray:
        """For each input, the share of its variance that the classes or a line explain."""
        wanted = self.wanted - self.wanted.mean(0)
        sizes = self.wanted.sum(0) if self.is_class else (wanted**2).sum(0)
        x = x if sparse.issparse(x) else x - x.mean(0, dtype=float)
        spread = (x * x).sum(0) - x.sum(0) ** 2 / x.shape[0]
        return ((x.T @ wanted) ** 2 / sizes).sum(1) / np.where(spread > 0, spread, np.inf)
