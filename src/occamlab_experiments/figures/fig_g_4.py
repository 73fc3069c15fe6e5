"""Fig. G.4: how well a sample of Gaussian features gives their known spectrum."""

import numpy as np

from occamlab.features import from_arrays
from occamlab_experiments.harness import Lab, Line, Outcome, Panel, judge

EXPONENTS, REPEATS = (0.5, 1.0, 2.0), 5
SIZES = {"rows": (2000, 10_000, 100), "features": (200, 1000, 10)}
_LABELS = (
    "Square relative error of the eigenvalue",
    "Error of the eigenfunction",
    "Error of the span",
)


def run(lab: Lab) -> Outcome:
    size = lab.sizes(SIZES)
    n, p = size.rows, size.features
    lab.note(f"{n:,} draws of {p:,} independent Gaussian features, of variance k^-a.")
    errors = np.array([[_errors(n, p, a, lab.rng(r)) for r in range(REPEATS)] for a in EXPONENTS])
    values, vectors, spans = np.moveaxis(errors, 2, 0)  # each (exponents, repeats, p)
    claims = [
        judge(
            "Away from the tail, the eigenvalues are accurate.",
            "root mean square relative error over the first half",
            np.sqrt(values[..., : p // 2].mean(-1)),
            below=0.1,
        ),
        judge("The first eigenfunction is accurate.", "its error", vectors[..., 0], below=0.1),
        judge(
            "Those near the median eigenvalue are not.",
            "mean error over the middle fifth",
            vectors[..., 2 * p // 5 : 3 * p // 5].mean(-1),
            above=0.1,
        ),
        judge(
            "The span's error is under 0.25 for every k.", "the largest", spans.max(-1), below=0.25
        ),
    ]
    k, panels = np.arange(1, p + 1), list[Panel]()
    for label, measure in zip(_LABELS, (values, vectors, spans), strict=True):
        lines = [
            Line(k, measure[color].mean(0), None if panels else f"a = {a:g}", color)
            for color, a in enumerate(EXPONENTS)
        ]
        panels.append(Panel("", "Feature, k", label, lines, "x" if panels else "xy"))
    return Outcome(claims, [panels])


def _errors(n: int, p: int, exponent: float, rng: np.random.Generator) -> np.ndarray:
    """Eqs. G.21, G.22 and G.28, for each k. The true eigenvectors are the coordinate axes."""
    k = np.arange(1.0, p + 1)
    truth = k**-exponent
    x = rng.normal(size=(n, p)) * truth**0.5
    found = from_arrays(x, x, x[:, 0], x[:, 0])
    directions = found.eigenfunctions(np.eye(p)) * found.eigenvalues**0.5
    overlap = (directions**2).cumsum(0).cumsum(1).diagonal() / k
    return np.array(
        [(found.eigenvalues / truth - 1) ** 2, 1 - abs(directions.diagonal()), 1 - overlap]
    )
