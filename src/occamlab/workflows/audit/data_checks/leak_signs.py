"""What tells a variable that gives the target away from one that is merely strong.

A strong column has rivals, and errs on the rows that are hard for the others too. A leak is a
copy, or is far better alone than all the others together, or errs in a way that nothing explains.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from occamlab.workflows.audit.data_checks.predictors import Target
from occamlab.workflows.audit.data_checks.variables import Variable

# Losses are shares of a constant answer's.
_NEARLY_PERFECT, _FAR_WORSE = 0.05, 5
_NOISY_CLASSES, _NOISY_NUMBERS, _RIVAL = 0.2, 0.12, 2
_AGREEMENT, _UNEXPLAINED, _IN_STEP = 0.85, 0.95, 0.9999
_PURE, _PART, _TIGHT, _MARKS = 0.02, 0.2, 0.98, 0.9
_FEWEST_MISTAKES, _FEWEST_ROWS, _ENOUGH_ROWS, _MOST_BANDS = 8, 15, 100, 20


@dataclass(frozen=True)
class Leak:
    """A variable, and a sentence on why it is taken for a leak."""

    variable: Variable
    evidence: str


@dataclass(frozen=True, eq=False)
class Suspects:
    """Variables, and the inputs that are left `without` some of them."""

    target: Target
    variables: Sequence[Variable]
    without: Callable[[Sequence[Variable]], Any]

    def leaks(self) -> list[Leak]:
        """Those that the plainest sign finds. Copies do not hide the others."""
        copies = [each for each in self.variables if _is_copy(self.target, each)]
        if copies:
            others = [each for each in self.variables if each not in copies]
            rest = Suspects(self.target, others, lambda more: self.without([*copies, *more]))
            same = "tells the class" if self.target.is_class else "rises or falls with the target"
            return [
                Leak(each, f"It {same} in every row checked.") for each in copies
            ] + rest.leaks()
        if not self.variables or (self.target.is_class and self.target.constant.sum() < 10):
            return []
        signs = (self._dominant, self._noisy, self._coded, self._banded, self._gaps, self._partial)
        return next(filter(None, (list(sign()) for sign in signs)), [])

    @cached_property
    def _losses(self) -> dict[Variable, np.ndarray]:
        """Each variable's own, the best first."""
        losses = {v: self.target.alone(v.values, v.is_category) for v in self.variables}
        return dict(sorted(losses.items(), key=lambda item: item[1].sum()))

    def _rest(self, *variables: Variable) -> np.ndarray:
        return self.target.together(self.without(variables))

    def _leaders(self) -> list[Variable]:
        """The best variable of each column."""
        names = {each.name: each for each in reversed(self._losses)}
        return [each for each in self._losses if names[each.name] is each]

    def _beats(self, own: np.ndarray, other: np.ndarray, factor: float) -> bool:
        margin = min(_FEWEST_MISTAKES, 2 * factor) if self.target.is_class else 0
        return bool(other.sum() > max(factor * own.sum(), own.sum() + margin))

    def _compared(self, own: np.ndarray, rest: np.ndarray) -> str:
        if self.target.is_class:
            return (
                f"Alone it gets {own.mean():.1%} wrong; all the others together, {rest.mean():.1%}."
            )
        alone, others = (self.target.left(each) for each in (own, rest))
        return f"Alone it leaves {alone:.1%} of the variance; all the others, {others:.1%}."

    def _dominant(self) -> Iterator[Leak]:
        """Up to three are each nearly perfect, and all the others together are far worse."""
        leaders = self._leaders()
        for count in range(1, min(3, len(leaders) // 2) + 1):
            own, rival = (self._losses[each] for each in leaders[count - 1 : count + 1])
            if self.target.left(own) > _NEARLY_PERFECT / count or len(own) < _ENOUGH_ROWS:
                return
            if self._beats(own, rival, _FAR_WORSE):
                if self._beats(own, rest := self._rest(*leaders[:count]), _FAR_WORSE):
                    for each in leaders[:count]:
                        yield Leak(each, self._compared(self._losses[each], rest))
                return

    def _noisy(self) -> Iterator[Leak]:
        """The best by far is the target plus noise that has nothing to do with the other inputs."""
        target, (best, *rivals) = self.target, self._leaders()
        own, known = self._losses[best], ~np.isnan(best.values)
        limit = _NOISY_CLASSES if target.is_class else _NOISY_NUMBERS
        if best.is_category or not rivals or target.left(own) > limit or known.sum() < _ENOUGH_ROWS:
            return
        if len(np.unique(best.values)) <= _MOST_BANDS or not self._beats(
            own, self._losses[rivals[0]], _RIVAL
        ):
            return
        column = Target(best.values[known], False, target.folds[known])
        noise = column.wanted[:, 0] - column.predicted(target.y[known], target.is_class)[:, 0]
        if np.ptp(noise):
            unexplained = Target(noise, False, column.folds)
            others = self.without([best])[np.flatnonzero(known)]
            if unexplained.left(unexplained.together(others)) > _UNEXPLAINED:
                yield Leak(
                    best, f"It is the target plus noise. {self._compared(own, self._rest(best))}"
                )

    def _coded(self) -> Iterator[Leak]:
        """One value for each class, with mistakes that fall on easy rows as often as on hard."""
        if not self.target.is_class or len(self._leaders()) < 2:
            return
        agreeing = {
            v: right for v in self._losses if (right := _agreement(self.target, v)) is not None
        }
        if len({each.name for each in agreeing}) > 2:  # strong columns come in families
            return
        for variable, right in agreeing.items():
            rest = self._rest(*agreeing)
            is_blind = rest[~right].sum() <= 1 + (1.5 * rest.mean() + 0.15) * np.sum(~right)
            if is_blind and len(right) >= _ENOUGH_ROWS:
                yield Leak(
                    variable, f"It names the class in {right.mean():.0%} of the rows checked."
                )

    def _banded(self) -> Iterator[Leak]:
        """Values that stand for ranges of a numeric target, or that equal it in many rows."""
        if self.target.is_class or len(self.target.y) < _ENOUGH_ROWS:
            return
        y = self.target.y
        chance = np.sum((np.unique(y, return_counts=True)[1] / len(y)) ** 2)
        for variable in self.variables:
            codes = _codes(variable.values)
            sizes = np.bincount(codes)
            if len(sizes) <= _MOST_BANDS and len(y) - sizes.max() >= max(_FEWEST_ROWS, len(y) / 20):
                bands = Target(codes, True, self.target.folds)
                if bands.left(bands.alone(y)) <= _NEARLY_PERFECT:
                    yield Leak(variable, "Each of its values stands for a range of the target.")
            elif not variable.is_category:
                equal = np.isclose(variable.values, y, rtol=1e-6, atol=0)
                if equal.sum() >= max(_FEWEST_ROWS, len(y) * max(_PART, 8 * chance)):
                    yield Leak(
                        variable, f"It equals the target in {equal.mean():.0%} of the rows checked."
                    )

    def _gaps(self) -> Iterator[Leak]:
        """Being filled in or empty marks a class, or the cells that are filled in are a copy."""
        target = self.target
        for variable in self.variables:
            is_filled = ~np.isnan(variable.values)
            if has_filler := is_filled.all() and not (target.is_class or variable.is_category):
                is_filled = _beside_filler(variable.values)
            if min(is_filled.sum(), (~is_filled).sum()) < max(_FEWEST_ROWS, len(is_filled) / 20):
                continue
            if target.is_class:
                counts, sizes = _counts(target, is_filled.astype(int)), target.wanted.sum(0)
                purity = counts / counts.sum(1, keepdims=True)
                is_marked = (purity >= _MARKS) & (counts >= _MARKS * sizes)
                is_marked |= (purity >= 1 - _PURE) & (counts >= sizes / 2)
                if is_marked[:, sizes < 0.7 * sizes.sum()].any():
                    yield Leak(variable, "Whether it is filled in marks a class.")
                    continue
            part = Target(target.y[is_filled], target.is_class, target.folds[is_filled])
            if is_filled.sum() < 2 * _FEWEST_ROWS or not np.ptp(part.y):
                continue
            cells = replace(variable, values=variable.values[is_filled])
            is_close = (
                not (target.is_class or cells.is_category or has_filler)
                and part.relevance(cells.values[:, None])[0] > _TIGHT
            )
            if _is_copy(part, cells) or (is_close and is_filled.mean() < 0.8):
                yield Leak(variable, "Where it is filled in, it is a copy of the target.")

    def _partial(self) -> Iterator[Leak]:
        """On some rows, such as where it is filled in, it is perfect and the others are not."""
        target, fewest = self.target, _FEWEST_ROWS * self.target.is_class
        stake = max(fewest, _PART * target.constant.sum())
        candidates: dict[Variable, list[tuple[np.ndarray, float]]] = {}
        for variable, losses in self._losses.items() if len(self._leaders()) > 1 else ():
            for rows, own in _sure_rows(target, variable, losses):
                if rows.sum() >= _FEWEST_ROWS and target.constant[rows].sum() >= max(
                    stake, own / _PURE
                ):
                    candidates.setdefault(variable, []).append((rows, own))
        for variable in list(candidates)[:2]:  # each costs a forest
            rest = self._rest(variable)
            for rows, own in candidates[variable]:
                least = _PART * max(rest.sum(), target.constant[rows].sum())
                if rest[rows].sum() >= max(fewest, least, 10 * own):
                    where = f"In {rows.mean():.0%} of the rows checked"
                    yield Leak(variable, f"{where} it settles the target, and other inputs do not.")
                    return


def _codes(values: np.ndarray) -> np.ndarray:
    return pd.factorize(values, use_na_sentinel=False)[0]


def _beside_filler(values: np.ndarray) -> np.ndarray:
    """Gaps may have been filled with one value, which is then far commoner than any other."""
    sizes = np.bincount(codes := _codes(values))
    return (codes != sizes.argmax()) | (np.sum(2 * sizes > sizes.max()) > 1)


def _counts(target: Target, codes: np.ndarray) -> np.ndarray:
    """The rows of each value (down) and class (across)."""
    counts = np.zeros((codes.max() + 1, target.wanted.shape[1]))
    np.add.at(counts, (codes, target.wanted.argmax(1)), 1)
    return counts


def _is_copy(target: Target, variable: Variable) -> bool:
    codes, y = _codes(variable.values), target.y
    levels, distinct = codes.max() + 1, len(np.unique(y))
    if levels <= min(3 * distinct, len(y) / 5) and len(y) - np.bincount(codes).max() >= 5:
        return len(np.unique(codes * distinct + _codes(y))) == levels
    known = ~np.isnan(variable.values)
    if target.is_class and (variable.is_category or known.all()):
        if variable.is_category:  # each category lies within a class
            is_nested = len(np.unique(codes * distinct + _codes(y))) == levels <= len(y) / 5
            return is_nested and target.left(target.alone(variable.values, True)) < _NEARLY_PERFECT
        is_tight = target.relevance(variable.values[:, None])[0] > _TIGHT  # each class at a point
        return bool(is_tight) and not target.alone(variable.values).any()
    if variable.is_category or known.mean() < 0.9 or levels < 3:
        return False
    ranks = rankdata([variable.values[known], y[known]], axis=1)
    return bool(np.ptp(ranks, axis=1).all() and abs(np.corrcoef(ranks)[0, 1]) > _IN_STEP)


def _agreement(target: Target, variable: Variable) -> np.ndarray | None:
    """The rows in which its value names the class, if it does so for most rows of every class."""
    codes, classes = _codes(variable.values), target.wanted.shape[1]
    if not classes <= codes.max() + 1 <= classes + 1:
        return None
    counts = _counts(target, codes)
    code_of_class, sizes = counts.argmax(0), counts.sum(0)
    is_large = sizes >= _FEWEST_ROWS
    if is_large.sum() < 2 or len(np.unique(code_of_class[is_large])) < is_large.sum():
        return None
    right = codes == code_of_class[target.wanted.argmax(1)]
    recall = (counts.max(0) / sizes)[is_large]
    return right if recall.mean() >= _AGREEMENT and recall.min() >= _AGREEMENT - 0.1 else None


def _sure_rows(
    target: Target, variable: Variable, losses: np.ndarray
) -> Iterator[tuple[np.ndarray, float]]:
    """Rows on which it may be perfect, with its loss there."""
    codes = _codes(variable.values)
    sizes = np.bincount(codes)
    is_filled = ~np.isnan(variable.values)
    if is_filled.mean() > 0.9:
        is_filled = codes != sizes.argmax() if target.is_class else _beside_filler(variable.values)
    has_gaps = is_filled.mean() <= 0.9
    if has_gaps:
        yield is_filled, losses[is_filled].sum()
    if target.is_class:
        is_few = len(sizes) <= max(10, 2 * target.wanted.shape[1])
        for states in [codes] * is_few + [is_filled.astype(int)] * int(has_gaps):
            counts = _counts(target, states)
            wrong = counts.sum(1) - counts.max(1)
            is_pure = (counts.sum(1) >= _FEWEST_ROWS) & (wrong <= _PURE / 2 * counts.sum(1))
            yield is_pure[states], wrong[is_pure].sum()
