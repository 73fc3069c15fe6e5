"""Fig. 6.2: where training leaves the NNGP posterior, with feature learning and without."""

import numpy as np
from scipy.stats import beta

from occamlab import Estimate, Learned, compare_counts
from occamlab.models import Gaussian
from occamlab_experiments.data.sources import cifar_or_digits, mnist_or_digits
from occamlab_experiments.harness import (
    Claim,
    Lab,
    Line,
    Outcome,
    Panel,
    judge_estimate,
    judge_exact,
    other_seed,
)
from occamlab_experiments.setups.bounds import HE
from occamlab_experiments.setups.posteriors import (
    STRONG,
    difference,
    images,
    learners,
    probability_panel,
    train,
)

SIZES = {
    "cnn": ("cnn:width=4,hidden=32", "cnn:width=32,hidden=1024", "mlp"),
    "cnn_m": (32, 9900, 8),
    "cnn_tests": (8, 100, 4),
    "cnn_runs": (250, 10**5, 10),
    "m": (256, 9900, 64),
    "width": (128, 1024, 32),
    "batch": (32, 128, 32),
    "runs": (100, 10**5, 8),
    "samples": (10**5, 10**7, 1000),
}
SCALES, TESTS, LARGE_GAP = (1.0, 3.0, 5.0), 100, 0.5


def run(lab: Lab) -> Outcome:
    size, seed = lab.sizes(SIZES), other_seed(lab.seed, -1)
    x, y = images(lab, cifar_or_digits(lab, "cifar-10"), size.cnn_m + size.cnn_tests)
    task = learners(lab, size.cnn, HE, x, y, size.cnn_m)
    bayes = task.bayes(size.samples, seed=seed)
    cnn = train(lab, task, size.cnn_runs, "adam", 0.01, size.batch)
    found = compare_counts(cnn.counts, bayes.counts, seed=lab.seed)

    x, y = images(lab, mnist_or_digits(lab), size.m + TESTS)
    model, pairs = f"mlp:depth=4,width={size.width},activation=tanh", []
    for scale in SCALES:
        task = learners(lab, model, Gaussian(scale, 0.1), x, y, size.m)
        adam = train(lab, task, size.runs, "adam", 1e-3, size.batch, loss="bce", max_steps=20_000)
        pairs.append((adam, task.bayes(size.runs, seed=seed)))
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
