"""Fig. 6.1: the functions that training finds, against the NNGP posterior and the NTK."""

from typing import NamedTuple

import numpy as np

from occamlab import gp
from occamlab.agreement import compare_counts
from occamlab.data import load
from occamlab.experiments.bound_runs import HE, mnist_or_digits
from occamlab.experiments.claims import judge, untested
from occamlab.experiments.lab import Lab, Outcome
from occamlab.experiments.posterior_runs import (
    difference,
    images,
    judge_estimate,
    probability_panel,
    problem,
    train,
)
from occamlab.kernels import Kernel
from occamlab.models.randomness import generator
from occamlab.report.experiments import Line, Panel
from occamlab.workflows.limits import Problem, Training, other_seed


class Sizes(NamedTuple):
    m: int
    tests: int
    width: int
    batch: int
    runs: int
    samples: int
    cnn: str
    cnn_m: int
    cnn_tests: int
    cnn_runs: int


QUICK = Sizes(128, 12, 64, 32, 700, 10**5, "cnn:width=4,hidden=32", 32, 5, 200)
FULL = Sizes(9900, 100, 1024, 128, 10**5, 10**7, "cnn:width=32,hidden=1024", 9900, 100, 10**5)
STRONG, REPEATS, MAX_STEPS = 0.7, 3, 20_000


def run(lab: Lab) -> Outcome:
    size = lab.choose(quick=QUICK, full=FULL)
    x, y = images(lab, mnist_or_digits(lab), size.m + size.tests)
    fcn = problem(lab, f"mlp:depth=2,width={size.width}", HE, x, y, size.m)
    nngp, ntk = fcn.kernel(lab.seed), fcn.kernel(lab.seed, tangent=True)
    bayes = fcn.bayes(nngp, size.samples, other_seed(lab.seed, -1))
    flow = fcn.flow(ntk, nngp, size.samples, other_seed(lab.seed, -2))
    sgd, adam, larger = (
        train(lab, fcn, Training(name, lr, batch, max_steps=MAX_STEPS), size.runs)
        for name, lr, batch in [
            ("sgd", 0.03, size.batch),
            ("adam", 0.003, size.batch),
            ("adam", 0.003, 2 * size.batch),
        ]
    )
    if lab.scale == "full":
        x, y = images(lab, load("fashion-mnist"), size.cnn_m + size.cnn_tests)
    rows = size.cnn_m + size.cnn_tests
    cnn = problem(lab, size.cnn, HE, x[-rows:], y[-rows:], size.cnn_m)
    cnn_bayes = cnn.bayes(cnn.kernel(lab.seed), size.samples, other_seed(lab.seed, -3))
    steps = lab.choose(quick=500, full=MAX_STEPS)  # one stuck run holds up its whole batch
    cnn_adam = train(lab, cnn, Training("adam", 0.01, size.batch, max_steps=steps), size.cnn_runs)
    pairs = [(sgd, bayes), (sgd, flow), (adam, bayes), (adam, larger), (cnn_adam, cnn_bayes)]
    main, tangent, adaptive, batches, convolved = (
        compare_counts(ours.counts, theirs.counts, seed=lab.seed) for ours, theirs in pairs
    )
    errors, log_posterior = _posterior_by_error(fcn, nngp, lab.seed)

    correlated = {
        "SGD's functions are strongly correlated with the NNGP posterior's.": main,
        "They are strongly correlated with the NTK's too.": tangent,
        "Adam's two batch sizes are well correlated.": batches,
        "A CNN's functions are strongly correlated with its posterior's.": convolved,
    }
    claims = [
        judge_estimate(statement, "rank correlation", found.rank_correlation, above=STRONG)
        for statement, found in correlated.items()
    ]
    claims += [
        judge_estimate("SGD's slope is near 1.", "slope", main.slope, above=2 / 3, below=1.5),
        judge_estimate("Adam sharpens the posterior's bias.", "slope", adaptive.slope, above=1),
        judge_estimate(
            "SGD and the posterior are not equal.", "total variation", main.total_variation, above=0
        ),
        judge_estimate(
            "Their test errors are similar.",
            "points by which SGD's is higher",
            difference(sgd.error, bayes.error, 100),
            above=-3,
            below=3,
        ),
        judge_estimate(
            "SGD is further from the NTK than from the posterior.",
            "difference in total variation",
            difference(tangent.total_variation, main.total_variation),
            above=0,
        ),
        judge(
            "Functions with more errors have a lower posterior probability.",
            "nats for each error",
            np.polyfit(errors, log_posterior, 1)[0],
            below=0,
        ),
        untested("They also have a higher critical sample ratio.", "panel (c) is left out"),
    ]
    by_error = [Line(errors, column, style=".") for column in log_posterior.T]
    top = [
        probability_panel("(a) SGD", ("SGD", "NNGP"), main),
        Panel("(b) Random functions", "Test errors", "ln P(f | S)", by_error),
        probability_panel("(d) NTK", ("SGD", "NTK"), tangent),
    ]
    bottom = [
        probability_panel("Adam", ("Adam", "NNGP"), adaptive),
        probability_panel(
            "(e) Batch sizes", (f"batch {size.batch}", f"batch {2 * size.batch}"), batches
        ),
        probability_panel("(f) CNN", ("Adam", "NNGP"), convolved),
    ]
    return Outcome(claims, [top, bottom])


def _posterior_by_error(task: Problem, nngp: Kernel, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """ln P(f | S) under the 0-1 likelihood, by EP, for random f: of shape (errors, repeats)."""
    m, tests, rng = task.m, len(task.y) - task.m, generator(seed, 1)
    errors = np.linspace(0, tests, 7).astype(int)
    evidence = gp.log_evidence(nngp.matrix[:m, :m], task.y[:m]).value
    values = np.empty((len(errors), REPEATS))
    for row, repeat in np.ndindex(values.shape):
        labels = task.y.copy()
        labels[m + rng.permutation(tests)[: errors[row]]] ^= 1
        values[row, repeat] = gp.log_evidence(nngp, labels).value - evidence
    return errors, values
