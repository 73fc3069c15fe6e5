"""Fig. 6.2: where training leaves the NNGP posterior, with feature learning and without."""

from typing import NamedTuple

import numpy as np
from scipy.stats import beta

from occamlab._core.estimate import Estimate
from occamlab.counts.agreement import compare_counts
from occamlab.models import Gaussian
from occamlab.workflows.posterior.limits import Learned, Training, other_seed
from occamlab_experiments.bound_runs import HE
from occamlab_experiments.claims import Claim, judge_estimate, judge_exact
from occamlab_experiments.datasets import cifar_or_digits, mnist_or_digits
from occamlab_experiments.lab import Lab, Outcome
from occamlab_experiments.panels import Line, Panel
from occamlab_experiments.posterior_runs import (
    STRONG,
    difference,
    images,
    probability_panel,
    problem,
    train,
)


class Sizes(NamedTuple):
    cnn: str
    cnn_m: int
    cnn_tests: int
    cnn_runs: int
    m: int
    width: int
    batch: int
    runs: int
    samples: int


QUICK = Sizes("cnn:width=4,hidden=32", 32, 8, 250, 256, 128, 32, 100, 10**5)
FULL = Sizes("cnn:width=32,hidden=1024", 9900, 100, 10**5, 9900, 1024, 128, 10**5, 10**7)
SCALES, TESTS, LARGE_GAP = (1.0, 3.0, 5.0), 100, 0.5


def run(lab: Lab) -> Outcome:
    size, seed = lab.choose(quick=QUICK, full=FULL), other_seed(lab.seed, -1)
    x, y = images(lab, cifar_or_digits(lab, "cifar-10"), size.cnn_m + size.cnn_tests)
    task = problem(lab, size.cnn, HE, x, y, size.cnn_m)
    bayes = task.bayes(task.kernel(lab.seed), size.samples, seed)
    cnn = train(lab, task, Training("adam", 0.01, size.batch), size.cnn_runs)
    found = compare_counts(cnn.counts, bayes.counts, seed=lab.seed)

    x, y = images(lab, mnist_or_digits(lab), size.m + TESTS)
    model, pairs = f"mlp:depth=4,width={size.width},activation=tanh", []
    for scale in SCALES:
        task = problem(lab, model, Gaussian(scale, 0.1), x, y, size.m)
        adam = train(
            lab, task, Training("adam", 1e-3, size.batch, "bce", max_steps=20_000), size.runs
        )
        pairs.append((adam, task.bayes(task.kernel(lab.seed), size.runs, seed)))
    chaotic, process = pairs[-1]
    claims = [
        judge_estimate(
            "A CNN's functions are only weakly correlated with its posterior's.",
            "rank correlation",
            found.rank_correlation,
            below=STRONG,
        ),
        _gap_claim(cnn, bayes),
        *(
            judge_estimate(
                f"At σ_w = {scale:g}, Adam errs far less than a draw from the posterior.",
                "points gained",
                difference(limit.error, adam.error, 100),
                above=10,
            )
            for scale, (adam, limit) in zip(SCALES[1:], pairs[1:], strict=True)
        ),
        judge_exact(
            f"At σ_w = {SCALES[-1]:g}, so does the posterior's mean.",
            "points gained",
            100 * (process.error.value - (process.wrong > 0.5).mean()),
            above=10,
        ),
        judge_exact(
            "There, the votes of the networks and of the posterior nearly always agree.",
            "share of test images",
            ((chaotic.wrong > 0.5) == (process.wrong > 0.5)).mean(),
            above=0.9,
        ),
    ]
    chaos = [
        Line(limit.wrong, adam.wrong, f"σ_w = {scale:g}", color, ".")
        for color, (scale, (adam, limit)) in enumerate(zip(SCALES, pairs, strict=True))
    ]
    axes, equal = ("P(wrong), NNGP", "P(wrong), Adam"), Line([0, 1], [0, 1], None, 5, "--")
    row = [
        probability_panel("(a) CNN: functions", ("Adam", "NNGP"), found),
        Panel("(b) CNN: images", *axes, [equal, Line(bayes.wrong, cnn.wrong, style="o")]),
        Panel("(c) tanh networks: images", *axes, [equal, *chaos], y_limits=(-0.05, 1.4)),
    ]
    return Outcome(claims, [row])


def _gap_claim(trained: Learned, limit: Learned) -> Claim:
    """From Clopper and Pearson's intervals, which hold for all the images at once at 90%."""
    runs, level = trained.counts.total, 0.05 / len(limit.wrong)
    wrong = np.rint(runs * trained.wrong)
    low = np.nan_to_num(beta.ppf(level, wrong, runs - wrong + 1), nan=0)
    high = np.nan_to_num(beta.isf(level, wrong + 1, runs - wrong), nan=1)
    least = np.maximum(low - limit.wrong, limit.wrong - high).max()
    most = np.maximum(high - limit.wrong, limit.wrong - low).max()
    return Claim(
        "On some images, one of the two is confidently right and the other wrong.",
        f"largest gap in an image's chance of error: above {LARGE_GAP}",
        Estimate(float(abs(trained.wrong - limit.wrong).max()), None, f"counted in {runs} runs"),
        "holds" if least > LARGE_GAP else "fails" if most < LARGE_GAP else "inconclusive",
    )
