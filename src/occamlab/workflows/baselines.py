"""The linear model that a network should beat: logistic or ridge regression, at a counted cost."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from occamlab._core.estimate import Estimate
from occamlab._core.seeds import generator
from occamlab.data.examples import Arrays, Examples, Pair, Split
from occamlab.data.tasks import Regression, Task
from occamlab.training.folds import deal_folds

_ROW_STREAM = 23
_WORK = 1.2e8  # of one pass over the rows, in the units of `_affordable_rows`
_FEWEST_ROWS = 500  # a model fitted on a smaller part of the rows would be a straw man
_LAZY_ROWS, _VALUES_AT_ONCE, _GROUPED_VALUES = 2000, 10**7, 2 * 10**7
_FOLDS, _ENOUGH_HELD_OUT = 5, 300
_PENALTY_FACTOR, _PENALTY_STEPS, _LEAST_GAIN = 4.0, 6, 1e-3
_ITERATIONS, _DIRECT_SOLVE = 60, 2e9


@dataclass(frozen=True, eq=False)
class LinearBaseline:
    """A model fitted on `train_rows` rows. `scores` are logits, or numbers in the targets' unit.

    The arrays follow the test rows: all of them if they are in memory, and otherwise a sample.
    """

    name: str
    error: Estimate
    log_loss: float
    row_errors: np.ndarray
    scores: np.ndarray
    targets: np.ndarray
    train_rows: int


def linear_baseline(split: Split, task: Task, seed: int) -> LinearBaseline | None:
    """None for graphs, language models, dictionaries of inputs and whatever would cost too much."""
    train, test = split
    if train.kind in ("graph", "text") or train.layout:
        return None
    size, indexed = math.prod(train.input_shape), train.indexed
    affordable = _affordable_rows(size, indexed, task.outputs)
    most = affordable if _in_memory(train) else min(affordable, _LAZY_ROWS)
    if most < min(len(train), _FEWEST_ROWS):
        return None
    rows = random_rows(len(train), most, seed)
    x, y = map(np.concatenate, zip(*in_pieces(train, rows), strict=True))
    if (y.ndim > 1 and not isinstance(task, Regression)) or not np.isfinite(x).all():
        return None
    task = task.in_own_unit() if isinstance(task, Regression) else task
    # Asking for the groups may read every row.
    cheap = 0 < _in_memory(train) <= _GROUPED_VALUES
    grouped = train.subset(rows) if cheap else Arrays(x, y, targets=train.targets)
    folds = deal_folds(grouped, _FOLDS, seed)
    encode = _token_counts(x) if indexed else _standard_scores(x, train.kind)
    with warnings.catch_warnings(action="ignore"):  # the iterations are limited on purpose
        model = _tuned(task, encode(x), y, folds, max(_FEWEST_ROWS, affordable // 4))
    tested = random_rows(len(test), len(test) if _in_memory(test) else most, seed)
    pieces = [(model.scores(encode(x)), y) for x, y in in_pieces(test, tested)]
    scores, targets = map(np.concatenate, zip(*pieces, strict=True))
    if not np.isfinite(scores).all():
        return None
    name = "ridge regression" if isinstance(task, Regression) else "logistic regression"
    errors, log_loss = task.row_errors(scores, targets), task.log_losses(scores, targets).mean()
    return LinearBaseline(
        name, task.error(errors), float(log_loss), errors, scores, targets, len(rows)
    )


def random_rows(rows: int, most: int, seed: int) -> np.ndarray:
    """All the rows, or `most` of them at random; in order."""
    return np.sort(generator(seed, _ROW_STREAM).choice(rows, min(rows, most), replace=False))


def in_pieces(examples: Examples, rows: np.ndarray) -> Iterator[Pair]:
    pieces = math.ceil(len(rows) * math.prod(examples.input_shape) / _VALUES_AT_ONCE)
    return map(examples.take, np.array_split(rows, min(pieces, len(rows))))


def _in_memory(examples: Examples) -> int:
    """How many values the array has that these rows are part of; 0 if they must be read."""
    if isinstance(examples, Arrays):
        return examples.x.size
    return _in_memory(examples.whole) if hasattr(examples, "whole") else 0


def _affordable_rows(size: int, indexed: bool, outputs: int) -> int:
    """A pass reads and multiplies each value, and takes a softmax. Each weight costs as well."""
    outputs = 1 if outputs == 2 else outputs
    weights = outputs * (10_000 if indexed else size)
    row = size * (20 * outputs if indexed else 5 + outputs) + 200 * outputs
    return int((_WORK - 300 * weights) / row)


def _standard_scores(x: np.ndarray, kind: str) -> Callable[[np.ndarray], np.ndarray]:
    """A table is standardised already, and pixels share a scale: rare values must stay small."""
    flat = x.reshape(len(x), -1)
    mean, spread = flat.mean(0, dtype=np.float64), flat.std(0, dtype=np.float64)
    if kind in ("table", "image", "image folder"):
        spread = np.ones_like(spread)
    scale = np.where(np.ptp(flat.astype(np.float32, copy=False), axis=0) > 0, spread, np.inf)
    return lambda x: ((x.reshape(len(x), -1) - mean) / scale).astype(np.float32)


def _token_counts(x: np.ndarray) -> Callable[[np.ndarray], Any]:
    """TF-IDF, in which a token that every row has, such as padding, counts for little."""
    from sklearn.feature_extraction.text import TfidfTransformer  # slow to import

    known = np.unique(x)

    def counts(x: np.ndarray) -> Any:
        tokens = x.reshape(len(x), -1)
        columns = np.searchsorted(known, tokens).clip(max=len(known) - 1)
        seen = known[columns] == tokens
        entries = np.ones(seen.sum(), np.float32), (seen.nonzero()[0], columns[seen])
        return sparse.csr_matrix(entries, shape=(len(x), len(known)))

    weights = TfidfTransformer(sublinear_tf=True).fit(counts(x))
    return lambda x: weights.transform(counts(x))


class _Ridge:
    def fit(self, x: Any, y: np.ndarray, penalty: float) -> None:
        from sklearn.linear_model import Ridge

        direct = not sparse.issparse(x) and x.size * min(x.shape) <= _DIRECT_SOLVE
        self.model = Ridge(penalty, solver="cholesky" if direct else "lsqr", max_iter=_ITERATIONS)
        self.model.fit(x.astype(np.float64), y)

    def scores(self, x: Any) -> np.ndarray:
        return self.model.predict(x).reshape(x.shape[0], -1)


class _Logistic:
    """Each fit starts from the last. A class without rows gets the chance of half a row."""

    def __init__(self, classes: int) -> None:
        self.classes, self.seen = classes, np.arange(0)

    def fit(self, x: Any, y: np.ndarray, penalty: float) -> None:
        from sklearn.linear_model import LogisticRegression

        if not np.array_equal(seen := np.unique(y), self.seen):
            self.model = LogisticRegression(max_iter=_ITERATIONS, warm_start=True)
        self.seen, self.rows = seen, len(y)
        if len(seen) > 1:
            self.model.set_params(C=1 / penalty).fit(x, y)

    def scores(self, x: Any) -> np.ndarray:
        logits = np.zeros((x.shape[0], len(self.seen)))
        if len(self.seen) > 1:
            found = self.model.decision_function(x).reshape(len(logits), -1)
            logits[:, -found.shape[1] :] = found
        scores = np.full((len(logits), self.classes), math.log(0.5 / self.rows))
        scores[:, self.seen] = log_softmax(logits, axis=1)
        return scores


def _tuned(
    task: Task, x: Any, y: np.ndarray, folds: np.ndarray, most_rows: int
) -> _Ridge | _Logistic:
    """Fitted on all the rows, with the penalty that did best on held-out ones among `most_rows`.

    The search walks downhill from a penalty that suits the rows' length. A penalty on the summed
    loss is a prior on the weights, so the best one changes little with the number of rows.
    """

    def fresh() -> _Ridge | _Logistic:
        return _Ridge() if isinstance(task, Regression) else _Logistic(max(2, task.outputs))

    used = np.zeros(len(y), bool)
    used[random_rows(len(y), most_rows, 0)] = True
    needed = min(_FOLDS, math.ceil(_ENOUGH_HELD_OUT * _FOLDS / used.sum()))
    parts = [(used & (folds != fold), used & (folds == fold)) for fold in range(needed)]
    trials = [(fresh(), x[a], y[a], x[b], y[b]) for a, b in parts if a.any() and b.any()]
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
    model = trials[0][0] if trials else fresh()
    model.fit(x, y, start * _PENALTY_FACTOR**step)
    return model
