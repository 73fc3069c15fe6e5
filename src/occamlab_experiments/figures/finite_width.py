"""How much likelier parity is for a finite network than for its infinite-width limit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from occamlab._core.estimate import Estimate
from occamlab.counts.boolean.targets import parity
from occamlab.data import hypercube
from occamlab.gp import log_evidence
from occamlab.kernels import nngp
from occamlab.models import Gaussian
from occamlab.priors.subset import log_probability
from occamlab_experiments.claims import Claim, judge, untested
from occamlab_experiments.lab import Lab, Outcome
from occamlab_experiments.panels import Line, Panel

INIT = Gaussian(1.41, 0.3)


@dataclass(frozen=True)
class Setting:
    n: int
    orders: tuple[int, ...]
    widths: tuple[int, ...]
    tolerance: float
    effort: float


QUICK = Setting(5, (1, 2, 3), (16, 48, 144), tolerance=0.8, effort=0.06)
FULL = Setting(7, (1, 2, 3, 4), (40, 160, 640), tolerance=0.5, effort=30.0)


def run(lab: Lab) -> Outcome:
    setting = lab.choose(quick=QUICK, full=FULL)
    estimates = _measure(lab, setting)
    values = np.array([[each.value for each in row] for row in estimates])
    errors = np.array([[each.stderr or np.nan for each in row] for row in estimates])
    gains, gain_errors = values[:-1] - values[-1], np.hypot(errors[:-1], errors[-1])
    narrow, wide = setting.widths[0], setting.widths[-1]
    claims = [
        _claim(
            f"From k = 2, parity is likelier at width {narrow} than at infinite width.",
            "the gain in ln P",
            gains[0, 1:],
            gain_errors[0, 1:],
            above=0,
        ),
        _claim(
            "The gain grows with k.",
            "its rise from k to k + 1",
            np.diff(gains[0]),
            np.hypot(gain_errors[0, 1:], gain_errors[0, :-1]),
            above=0,
        ),
        _claim(
            f"From k = 2, the gain is smaller at width {wide}.",
            "its fall",
            values[0, 1:] - values[-2, 1:],
            np.hypot(errors[0, 1:], errors[-2, 1:]),
            above=0,
        ),
        _claim(
            f"For k = 1, width {wide} is as good as infinite.",
            "the gain in ln P",
            gains[-1, :1],
            gain_errors[-1, :1],
            above=-1,
            below=1,
        ),
    ]
    names = [*(f"width {width}" for width in setting.widths), "infinite width"]
    by_order = [
        _line(setting.orders, values[i] / np.log(10), errors[i] / np.log(10), name, i)
        for i, name in enumerate(names)
    ]
    by_width = [
        _line(1 / np.array(setting.widths), gains[:, i], gain_errors[:, i], f"k = {k}", i)
        for i, k in enumerate(setting.orders)
    ]
    panels = [
        Panel(f"k-parity of {setting.n} bits", "k", "log₁₀ P", by_order),
        Panel("The gain over infinite width", "1 / width", "Nats", by_width),
    ]
    return Outcome(claims, [panels])


def _measure(lab: Lab, setting: Setting) -> list[list[Estimate]]:
    """ln P by width and k. The last width is infinite."""
    x, targets = hypercube(setting.n), [parity(setting.n, k) for k in setting.orders]
    rng, rows = np.random.default_rng(lab.seed), []
    for width in setting.widths:
        row = []
        for k, target in zip(setting.orders, targets, strict=True):
            estimate = log_probability(
                f"mlp:depth=1,width={width}",
                x,
                target,
                init=INIT,
                seed=int(rng.integers(2**32)),
                tolerance=setting.tolerance,
                effort=setting.effort,
                executor=lab.executor,
            )
            if estimate.warning:
                lab.note(f"Width {width}, k = {k}: {estimate.warning}")
            row.append(estimate)
        rows.append(row)
    kernel = nngp("mlp:depth=1", x, init=INIT)
    return [*rows, [log_evidence(kernel, y, method="tilting", seed=lab.seed) for y in targets]]


def _claim(
    statement: str, quantity: str, values: np.ndarray, errors: np.ndarray, **limits: Any
) -> Claim:
    """Judge estimates that bring their own errors, each by the largest of them."""
    if np.isnan(errors).any():
        return untested(statement, "a probability is only an upper limit")
    twice = np.repeat(values[:, None], 2, axis=1)
    claim = judge(statement, quantity, twice, noise=float(errors.max()), **limits)
    measured = claim.measured and replace(claim.measured, method="subset simulation and tilting")
    return replace(claim, measured=measured)


def _line(x: ArrayLike, y: np.ndarray, errors: np.ndarray, label: str, color: int) -> Line:
    return Line(x, y, label, color, "o-", (y - 2 * errors, y + 2 * errors))
