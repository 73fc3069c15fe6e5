"""Fig. F.8: the least test error under a flat prior, for a learner that fits its training set."""

import numpy as np

from occamlab.bounds import flat_prior
from occamlab_experiments.harness import Lab, Line, Outcome, Panel, judge_exact

SHOWN = (0.1, 0.3, 0.5, 0.7, 0.9)
_EDGE = 1e-6


def run(lab: Lab) -> Outcome:
    def errors(alphas: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        return np.array([[flat_prior(alpha, q).test for q in fractions] for alpha in alphas])

    shown, grid = np.array(SHOWN), np.linspace(0.05, 0.95, 19)
    alphas, fractions = np.linspace(0, 1, 101), np.linspace(_EDGE, 1 - _EDGE, 201)
    table, by_fraction = errors(grid, grid), errors(shown, fractions)
    claims = [
        judge_exact(
            "Every exponent below 1 leaves some test error.",
            "least error for alpha and q from 0.05 to 0.95",
            table.min(),
            above=0,
        ),
        judge_exact(
            "The error rises as alpha falls.",
            "least ratio between neighbouring alpha",
            (table[:-1] / table[1:]).min(),
            above=1,
        ),
        judge_exact(
            "It rises as q falls.",
            "least ratio between neighbouring q",
            (table[:, :-1] / table[:, 1:]).min(),
            above=1,
        ),
        judge_exact(
            "It goes from 0 to 1/2 as q goes from 0 to 1, as the caption says.",
            f"error at q = 1 - {_EDGE:g} less that at q = {_EDGE:g}",
            by_fraction[:, -1] - by_fraction[:, 0],
            above=0,
        ),
    ]
    by_alpha = errors(alphas, shown).T
    left = [Line(alphas, by_alpha[i], f"q = {q}", i) for i, q in enumerate(SHOWN)]
    right = [Line(fractions, by_fraction[i], f"α = {a}", i) for i, a in enumerate(SHOWN)]
    row = [
        Panel("", "Exponent α", "Least test error", left),
        Panel("", "Share q of the inputs trained on", "", right),
    ]
    return Outcome(claims, [row])
