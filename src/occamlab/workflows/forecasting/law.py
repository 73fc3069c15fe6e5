"""Error against rows: the curves that could have given the measurements. See docs/forecast.md."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from occamlab._core.seeds import generator
from occamlab.data.tasks import Regression
from occamlab.workflows.forecasting.measuring import Measurements, Point

_PROPOSED, _KEPT = 40_000, 4000
_TAILS = 4  # degrees of freedom of every t distribution here


@dataclass(frozen=True)
class Beliefs:
    """Chosen on the `SEEN` pairs of benchmarks/forecast_pairs.py. Spreads are of logarithms."""

    exponent: float = 0.6
    exponent_spread: float = 0.35
    floor: tuple[float, float] = (1.0, 1.0)  # a beta distribution, of its share of the error
    run_spread: float = 0.03  # between two runs on like rows
    slope_spread: float = 0.05  # of the fall in trained error, beyond the choice of test rows
    kernel_gain: float = 1.0  # the trained model's fall in error over the kernel's
    kernel_spread: tuple[float, float] = (0.05, 0.25)  # the second is a share of that fall
    drift: float = 0.03  # from the law, for each factor of e in the rows
    worth_spread: float = 0.4  # a share of the logarithm of a short run's discount


@dataclass(frozen=True, eq=False)
class Curves:
    """Equally likely curves. Each is `floor + (top - floor) / (1 + odds (rows / origin)^exponent)`.

    That is the error to the `power`, which is 2 in a regression, since squared errors add up.
    """

    power: int
    top: np.ndarray
    floor: np.ndarray
    odds: np.ndarray
    origin: np.ndarray
    exponent: np.ndarray
    drift: np.ndarray

    @classmethod
    def fit(cls, found: Measurements, beliefs: Beliefs | None = None) -> Self:
        """Draw curves through the anchor, and keep those that fall as the measured errors do."""
        beliefs, rng = beliefs or Beliefs(), generator(0)
        curves = cls._proposed(found, beliefs, rng)
        log_weights = np.zeros(_PROPOSED)
        for large, small, fall, spread in _falls(found, beliefs):
            expected = np.log(curves._law(small) / curves._law(large))
            log_weights += stats.t.logpdf(expected, _TAILS, fall, spread)
        shares = np.cumsum(np.exp(log_weights - log_weights.max()))
        kept = np.searchsorted(shares, (np.arange(_KEPT) + 0.5) / _KEPT * shares[-1])
        power, *arrays = vars(curves).values()
        return cls(power, *(each[kept] for each in arrays))

    @classmethod
    def _proposed(cls, found: Measurements, beliefs: Beliefs, rng: np.random.Generator) -> Self:
        anchor, power = found.anchor, 2 if isinstance(found.task, Regression) else 1
        level = _levels(anchor, power, rng) * np.exp(_noise(beliefs.run_spread, rng))
        level = np.maximum(level**power, np.finfo(float).tiny ** 0.5)
        top = np.maximum(found.constant.value**power, 1.001 * level)
        floor = level * rng.beta(*beliefs.floor, _PROPOSED).clip(max=0.999)
        discount = math.log(max(1, anchor.rows / anchor.worth))
        origin = anchor.worth * np.exp(_noise(beliefs.worth_spread * discount, rng))
        exponent = rng.lognormal(math.log(beliefs.exponent), beliefs.exponent_spread, _PROPOSED)
        odds = (top - level) / (level - floor)
        return cls(power, top, floor, odds, origin, exponent, _noise(beliefs.drift, rng))

    @property
    def levels(self) -> np.ndarray:
        """Each curve's error at the anchor."""
        return self._law(self.origin)

    def at(self, rows: float) -> np.ndarray:
        """Each curve's error, with its drift away from the law."""
        return self._law(rows) * np.exp(self.drift * np.abs(np.log(rows / self.origin)))

    def change(self, rows: float) -> float:
        """The median error at `rows`, as a share of that at the anchor."""
        return float(np.median(self._law(rows) / self.levels))

    def _law(self, rows: float | np.ndarray) -> np.ndarray:
        learned = self.odds * (rows / self.origin) ** self.exponent
        return (self.floor + (self.top - self.floor) / (1 + learned)) ** (1 / self.power)


def _levels(anchor: Point, power: int, rng: np.random.Generator) -> np.ndarray:
    """What the anchor's error could be on endless test rows."""
    if power == 2:
        return anchor.error.value * np.exp(_noise(_relative(anchor), rng))
    wrong = anchor.error.value * anchor.tested
    return rng.beta(wrong + 0.5, anchor.tested - wrong + 0.5, _PROPOSED)


def _falls(found: Measurements, beliefs: Beliefs) -> list[tuple[float, float, float, float]]:
    """Two numbers of rows, the logarithm of the ratio of their errors, and its spread."""
    anchor, falls = found.anchor, []
    least = (anchor.error.stderr or 0) / 2 if anchor.error.value == 0 else 0
    if (smaller := found.smaller) and smaller.error.value + least > 0 < anchor.error.value + least:
        fall = math.log((smaller.error.value + least) / (anchor.error.value + least))
        spread = math.hypot(_relative(anchor), beliefs.slope_spread)
        falls.append((anchor.worth, smaller.worth, fall, spread))
    if found.kernel and min(error for _, error in found.kernel) > 0:
        (large, low), (small, high) = found.kernel
        fall, (fixed, share) = beliefs.kernel_gain * math.log(high / low), beliefs.kernel_spread
        chance = _relative(anchor) * math.sqrt(anchor.tested / large) / 2
        falls.append((large, small, fall, math.hypot(fixed, share * fall, chance)))
    return falls


def _relative(point: Point) -> float:
    stderr = point.error.stderr or 0.0
    return stderr / max(point.error.value, stderr) if stderr else 0.0


def _noise(spread: float, rng: np.random.Generator) -> np.ndarray:
    return spread * rng.standard_t(_TAILS, _PROPOSED).clip(-8, 8)
