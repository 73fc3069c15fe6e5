"""Section B.2: double descent in least squares and random features, and the spectral curve."""

import numpy as np
from scipy.linalg import lstsq

from occamlab import gp
from occamlab_experiments.harness import Claim, Lab, Line, Outcome, Panel, judge
from occamlab_experiments.setups.kernels import digit_samples, one_layer_kernel

# Belkin, Hsu and Xu's Gaussian model (arXiv:1903.07571), with a signal of norm 1 spread evenly.
EXAMPLES, FEATURES, NOISE_VARIANCE = 40, 100, 0.04
USED = np.array([2, 10, 20, 25, 30, 34, 37, 40, 43, 46, 50, 60, 70, 85, 100])
RELATIVE_WIDTHS = np.array([0.05, 0.1, 0.2, 0.4, 0.7, 0.9, 1, 1.1, 1.4, 2, 4, 8, 16])
REPEATS = 5


def run(lab: Lab) -> Outcome:
    samples = digit_samples(lab, lab.choose(quick=1500, full=10_000, tiny=200), REPEATS)
    parts = _least_squares(lab), _random_features(lab, samples), _spectral(lab, samples)
    return Outcome([c for claims, _ in parts for c in claims], [[panel for _, panel in parts]])


def risk(p: np.ndarray, *, as_printed: bool = False) -> np.ndarray:
    """The expected square error of the least-norm fit on the first p features."""
    m, used = EXAMPLES, p / FEATURES
    unseen = 1 - used + NOISE_VARIANCE
    gap = np.maximum(np.abs(p - m) - 1, 1)
    if as_printed:
        under = unseen + (NOISE_VARIANCE * p + used * m) / gap
        over = unseen + NOISE_VARIANCE * m / gap + used * (1 - m / p)
    else:
        under, over = unseen * (1 + p / gap), unseen * (1 + m / gap) + used * (1 - m / p)
    return np.where(np.abs(p - m) <= 1, np.inf, np.where(p < m, under, over))


def _least_squares(lab: Lab) -> tuple[list[Claim], Panel]:
    rng, truth = lab.rng(0, 0), np.full(FEATURES, FEATURES**-0.5)
    risks = np.empty((len(USED), REPEATS * lab.choose(quick=100, full=2000)))
    for column in risks.T:
        x = rng.normal(size=(EXAMPLES, FEATURES))
        y = x @ truth + NOISE_VARIANCE**0.5 * rng.normal(size=EXAMPLES)
        for row, p in enumerate(USED):
            miss = truth - np.pad(_least_norm(x[:, :p], y), (0, FEATURES - p))
            column[row] = miss @ miss + NOISE_VARIANCE
    clear = np.abs(USED - EXAMPLES) >= 10  # nearer the peak, a mean's error is mostly outliers
    claims = [
        judge(
            f"Least squares has the risk {version}.",
            "simulated over predicted, 10 or more features from the peak",
            risks[clear] / risk(USED[clear], as_printed=printed)[:, None],
            above=0.9,
            below=1.1,
        )
        for version, printed in (
            ("that Belkin et al. give", False),
            ("as the thesis prints it", True),
        )
    ]
    p = np.arange(1, FEATURES + 1)
    lines = [
        Line(p, risk(p), "Belkin et al."),
        Line(p, risk(p, as_printed=True), "As printed", 1, "--"),
        Line(USED, risks.mean(1), "Simulated", 2, "o"),
    ]
    title = f"Least squares, m = {EXAMPLES}"
    return claims, Panel(title, "Features used", "Mean square error", lines, "y", (0.3, 100))


def _random_features(
    lab: Lab, samples: list[tuple[np.ndarray, np.ndarray]]
) -> tuple[list[Claim], Panel]:
    m = len(samples[0][0]) // 10
    widths = np.maximum(np.round(RELATIVE_WIDTHS * m), 1).astype(int)
    errors = np.empty((len(widths), len(samples)))
    for repeat, (x, y) in enumerate(samples):
        weights = lab.rng(1, repeat).normal(size=(x.shape[1], widths[-1]))
        features = np.maximum(x @ weights, 0)
        for row, width in enumerate(widths):
            outputs = features[m:, :width] @ _least_norm(features[:m, :width], y[:m])
            errors[row, repeat] = ((outputs - y[m:]) ** 2).mean()
    logs = np.log10(errors)
    claims = [
        judge(
            "With random ReLU features, the error peaks where their number is m.",
            "log10 of the error there over that at 0.4 m, and at 2 m",
            logs[RELATIVE_WIDTHS == 1] - logs[np.isin(RELATIVE_WIDTHS, [0.4, 2])],
            above=0,
        ),
        judge(
            "It then descends below the best with fewer features than examples.",
            "error at 16 m over that best",
            errors[-1] / errors[RELATIVE_WIDTHS < 1].min(0),
            below=1,
        ),
    ]
    line = Line(widths, np.median(errors, axis=1), None, 2, "o-", (errors.min(1), errors.max(1)))
    return claims, Panel(f"Random features, m = {m:,}", "Width", "Test error", [line], "xy")


def _spectral(lab: Lab, samples: list[tuple[np.ndarray, np.ndarray]]) -> tuple[list[Claim], Panel]:
    n = len(samples[0][0])
    sizes = np.unique(np.geomspace(10, max(n // 10, 11), 5).round().astype(int))
    predicted, measured = np.zeros((2, len(sizes), len(samples)))
    for repeat, (x, y) in enumerate(samples):
        kernel = one_layer_kernel(x)
        predicted[:, repeat] = gp.spectrum(kernel, y).learning_curve(sizes)
        for row, m in enumerate(sizes):
            errors = []
            for train in np.arange(n // m * m).reshape(-1, m):
                rows = kernel[train]
                outputs = _least_norm(rows[:, train], y[train]) @ rows
                errors.append(np.delete((outputs - y) ** 2, train).mean())
            measured[row, repeat] = np.mean(errors)
    claim = judge(
        "The spectral learning curve predicts the error of kernel regression.",
        "predicted over measured, for m up to a tenth of the images",
        predicted / measured,
        above=0.8,
        below=1.2,
    )
    lines = [
        Line(sizes, predicted.mean(1), "From the spectrum"),
        Line(sizes, measured.mean(1), "Measured", 2, "o"),
    ]
    return [claim], Panel("Infinite width", "Training examples", "Test error", lines, "x")


def _least_norm(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return lstsq(x, y, lapack_driver="gelsy", check_finite=False)[0]
