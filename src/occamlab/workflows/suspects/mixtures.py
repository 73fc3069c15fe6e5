"""Labels as a mixture: most follow the opinions, and a share has nothing to do with its row.

Hard rows are explained by the first part, which fits how far the opinions can be trusted. Only
labels that go against sure opinions need the second. Both are fitted by maximum likelihood.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import betaincinv, expit, log_softmax, ndtr, softmax
from scipy.stats import t as student

from occamlab._core.estimate import Estimate

_FITTED_VALUES = 200_000
_MOST_SHARE, _STANDARD_ERRORS, _CAUTION = 0.45, 2, 2
_PRIOR_WIDTH = 10  # of every parameter, so that labels without a mistake leave them finite
_LEARNED, _EVEN = 0.45, 0.6  # of the constant answer's error; of the error on all rows
_MOST_ERROR, _CLEAR_GAIN = 0.3, 3  # the second in nats
_TAILS, _STRAY_TAILS, _LEAST_LOG_SCALE = 4, 2, -5


@dataclass(frozen=True)
class Judgement:
    """The `share` of wrong labels with its lower limit, and the `log_odds` of each being wrong."""

    share: Estimate
    least_share: float
    log_odds: np.ndarray
    scores: np.ndarray
    loss: float


class Mixture(ABC):
    """`opinions` has shape (rows, ..., learners). The first parameters weigh the learners."""

    def __init__(self, opinions: np.ndarray, labels: np.ndarray) -> None:
        self.opinions, self.labels = opinions, labels

    @abstractmethod
    def start(self) -> np.ndarray: ...

    @abstractmethod
    def scores(self, point: np.ndarray, rows: slice) -> np.ndarray:
        """The opinions, weighed."""

    @abstractmethod
    def logs(self, point: np.ndarray, rows: slice) -> tuple[np.ndarray, ...]:
        """ln of each label's chance if it is right and if it is wrong, and the slopes of each."""

    def revised(self, scores: np.ndarray, share: float, least: float) -> tuple[float, float]:
        """The share and its lower limit, with any evidence that the likelihood cannot give."""
        return share, least

    def judge(self) -> Judgement:
        fitted = slice(max(1000, _FITTED_VALUES // self.opinions[0].size))
        floor = min(0.25 / len(self.labels), 0.001)
        best, loss = self._likeliest(np.append(self.start(), 0.05), fitted, floor, _MOST_SHARE)

        @cache
        def at(fixed: float) -> tuple[np.ndarray, float]:
            return self._likeliest(np.append(best[:-1], fixed), fitted, fixed, fixed)

        def excess(fixed: float) -> float:  # in standard errors, by the ratio of likelihoods
            return math.sqrt(2 * max(at(fixed)[1] - loss, 0)) - _STANDARD_ERRORS

        def limit(end: float) -> float:
            return brentq(excess, end, best[-1], xtol=floor, rtol=0.02) if excess(end) > 0 else end

        scores = self.scores(best[:-1], slice(None))
        share, least = self.revised(scores, float(best[-1]), limit(floor))
        reach = share - least if least > floor else max(share, limit(_MOST_SHARE) - share)
        # Where the evidence is thin, rows are judged as if fewer were wrong.
        assumed = min(share, _CAUTION * least)
        point, loss = at(assumed)[0][:-1], at(assumed)[1]
        right, wrong = self.logs(point, slice(None))[:2]
        log_odds = wrong - right + math.log(assumed / (1 - assumed))
        stderr = max(reach / _STANDARD_ERRORS, 1 / len(self.labels[fitted]))
        estimate = Estimate(share, stderr, "fitted to the labels that go against sure predictions")
        return Judgement(estimate, least, log_odds, self.scores(point, slice(None)), loss)

    def _likeliest(
        self, start: np.ndarray, rows: slice, low: float, high: float
    ) -> tuple[np.ndarray, float]:
        """The parameters, of which the last is a share within these limits, and their loss."""

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            right, wrong, right_slopes, wrong_slopes = self.logs(point[:-1], rows)
            share, pull = point[-1], point / _PRIOR_WIDTH**2
            right, wrong = right + math.log1p(-share), wrong + math.log(share)
            doubt = expit(wrong - right)
            slopes = (1 - doubt) @ right_slopes + doubt @ wrong_slopes
            by_share = doubt.sum() / share - (1 - doubt).sum() / (1 - share)
            loss = pull @ point / 2 - np.logaddexp(right, wrong).sum()
            return loss, pull - np.append(slopes, by_share)

        # A negative weight would read a row's label from its absence in the others' mean.
        learners = self.opinions.shape[-1]
        bounds = [(0, None)] * learners + [(None, None)] * (len(start) - learners - 1)
        options = {"maxiter": 200, "maxcor": 30, "ftol": 1e-7}
        found = minimize(objective, start, jac=True, bounds=[*bounds, (low, high)], options=options)
        return found.x, found.fun


class Classes(Mixture):
    """The true class follows a softmax of the opinions. A wrong label is any other class.

    Given `scores`, it is more likely one that stands in for that class on their surer rows.
    """

    def __init__(
        self, opinions: np.ndarray, labels: np.ndarray, scores: np.ndarray | None = None
    ) -> None:
        super().__init__(opinions, labels)
        classes = opinions.shape[1]
        counts, own = np.zeros((classes, classes)), np.zeros(opinions.shape[:2])
        if scores is not None:
            guesses = scores.argmax(1)
            slips = np.flatnonzero(_is_sure(scores) & (guesses != labels))
            np.add.at(counts, (guesses[slips], labels[slips]), 1)
            own[slips, guesses[slips]] = 1  # no row is its own evidence
        chances = (counts.T[labels] - own + 1 / (classes - 1)) / (counts.sum(1) - own + 1)
        self._given = labels[:, None] == np.arange(classes)
        self._slips = np.where(self._given, -np.inf, np.log(chances))

    def start(self) -> np.ndarray:
        _, classes, learners = self.opinions.shape
        return np.append(np.full(learners, 1 / learners), np.zeros(classes))

    def scores(self, point: np.ndarray, rows: slice) -> np.ndarray:
        weights, shifts = np.split(point, [self.opinions.shape[-1]])
        return self.opinions[rows] @ weights + shifts

    def logs(self, point: np.ndarray, rows: slice) -> tuple[np.ndarray, ...]:
        logs, opinions = log_softmax(self.scores(point, rows), axis=1), self.opinions[rows]
        given, others = self._given[rows], logs + self._slips[rows]
        wrong = np.logaddexp.reduce(others, axis=1)
        excesses = (each - np.exp(logs) for each in (given, softmax(others, axis=1)))
        slopes = (np.hstack([(each[:, None] @ opinions)[:, 0], each]) for each in excesses)
        return logs[given], wrong, *slopes

    def revised(self, scores: np.ndarray, share: float, least: float) -> tuple[float, float]:
        """Classes that lie far apart fit a gentle softmax as well as a sharp one with flips.

        Flips are then known by mistakes that are about as common on the surer rows as on all.
        """
        missed = scores.argmax(1) != self.labels
        slips = missed[_is_sure(scores)]
        if not _slips_everywhere(scores, self.labels) or slips.mean() <= _EVEN * missed.mean():
            return share, least
        limit = float(betaincinv(slips.sum(), np.sum(~slips) + 1, ndtr(-_STANDARD_ERRORS)))
        return (float(slips.mean()), limit) if limit > 2 * least else (share, least)


def judge_classes(opinions: np.ndarray, labels: np.ndarray) -> Judgement:
    """With wrong labels spread evenly, unless a pattern in them is clearly likelier."""
    even = Classes(opinions, labels).judge()
    # On hard data the pattern would be that of the classes which look alike.
    if opinions.shape[1] == 2 or not _slips_everywhere(even.scores, labels):
        return even
    patterned = Classes(opinions, labels, even.scores).judge()
    return patterned if patterned.loss < even.loss - _CLEAR_GAIN else even


def _slips_everywhere(scores: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the classes are learned well, and yet even the easier ones err on their sure rows."""
    guesses, is_sure = scores.argmax(1), _is_sure(scores)
    missed, constant = guesses != labels, 1 - np.bincount(labels).max() / len(labels)
    rates = [missed[is_sure & (guesses == each)].mean() for each in np.unique(guesses)]
    is_learned = missed.mean() <= min(_LEARNED * constant, _MOST_ERROR)
    return bool(is_learned and np.quantile(rates, 0.25) > _EVEN / 2 * missed.mean())


def _is_sure(scores: np.ndarray) -> np.ndarray:
    """The more confident half of the rows that are given each class."""
    guesses, confidence = scores.argmax(1), log_softmax(scores, axis=1).max(1)
    is_sure = np.zeros(len(scores), bool)
    for rows in (guesses == each for each in np.unique(guesses)):
        is_sure[rows] = confidence[rows] >= np.median(confidence[rows])
    return is_sure


class Numbers(Mixture):
    """A standard score lies near a sum of the opinions, or if it is wrong, anywhere.

    How near may depend on the size of the prediction. Tails are heavy, as real residuals' are.
    """

    def __init__(self, opinions: np.ndarray, labels: np.ndarray) -> None:
        super().__init__(opinions, labels)
        size = opinions.mean(1).clip(-3, 3)
        self._sizes = np.column_stack([np.ones(len(size)), size, np.abs(size)])
        self._stray = student.logpdf(labels, _STRAY_TAILS)

    def start(self) -> np.ndarray:
        return np.append(np.full(learners := self.opinions.shape[1], 1 / learners), [0, -1, 0, 0])

    def scores(self, point: np.ndarray, rows: slice) -> np.ndarray:
        return self.opinions[rows] @ point[:-4] + point[-4]

    def logs(self, point: np.ndarray, rows: slice) -> tuple[np.ndarray, ...]:
        free = self._sizes[rows] @ point[-3:]
        log_scale = np.logaddexp(free, _LEAST_LOG_SCALE)
        misses = (self.labels[rows] - self.scores(point, rows)) * np.exp(-log_scale)
        pull = (_TAILS + 1) * misses / (_TAILS + misses**2)
        by_mean = (pull * np.exp(-log_scale))[:, None]
        by_scale = ((pull * misses - 1) * expit(free - _LEAST_LOG_SCALE))[:, None]
        slopes = np.hstack([by_mean * self.opinions[rows], by_mean, by_scale * self._sizes[rows]])
        right = student.logpdf(0, _TAILS) - (_TAILS + 1) / 2 * np.log1p(misses**2 / _TAILS)
        return right - log_scale, self._stray[rows], slopes, np.zeros_like(slopes)
