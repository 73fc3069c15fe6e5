"""Fig. F.9: the least test error under a flat prior and the likelihood exp(-kappa errors)."""

import math

import numpy as np

from occamlab.bounds import flat_prior
from occamlab_experiments.harness import Lab, Line, Outcome, Panel, judge_exact

TRAIN_FRACTION = 0.5
ALPHAS, KAPPAS = np.linspace(0, 1, 201), np.logspace(-1, 1, 41)
_SHOWN_ALPHAS, _SHOWN_KAPPAS = (20, 100, 140, 180, 196), range(0, 41, 10)


def run(lab: Lab) -> Outcome:
    errors = np.array(
        [[flat_prior(a, TRAIN_FRACTION, kappa=k).test for k in (*KAPPAS, math.inf)] for a in ALPHAS]
    )
    soft, inner = errors[:, :-1], errors[1:-1]
    drops = -np.diff(soft, axis=0).min(axis=0) / ALPHAS[1]
    claims = [
        judge_exact(
            "The bound is lowest for the hard likelihood, and rises as κ falls.",
            "least ratio between neighbouring κ",
            (inner[:, :-1] / inner[:, 1:]).min(),
            above=1,
        ),
        judge_exact(
            "At every κ it falls with alpha.",
            "largest ratio between neighbouring alpha",
            (soft[1:] / soft[:-1]).max(),
            below=1,
        ),
        judge_exact(
            "The fall near alpha = 1 is sharper at smaller κ.",
            "steepest slope at κ = 0.1 over that at 10",
            drops[0] / drops[-1],
            above=1,
        ),
    ]
    left = [Line(KAPPAS, soft[a], f"α = {ALPHAS[a]:.2g}", i) for i, a in enumerate(_SHOWN_ALPHAS)]
    right = [
        Line(ALPHAS, soft[:, k], f"κ = {KAPPAS[k]:.2g}", i) for i, k in enumerate(_SHOWN_KAPPAS)
    ]
    title = f"q = {TRAIN_FRACTION}"
    row = [
        Panel(title, "κ", "Least test error", left, "x"),
        Panel(title, "Exponent α", "", right),
    ]
    return Outcome(claims, [row])
