"""Fig. 6.1: the functions that training finds, against the NNGP posterior and the NTK."""

import numpy as np

from occamlab import Posteriors, compare_counts, gp
from occamlab.diagnostics import critical_sample_ratio
from occamlab.models import draw
from occamlab_experiments.data.images import Rows
from occamlab_experiments.data.sources import mnist_or_digits
from occamlab_experiments.harness import (
    Lab,
    Line,
    Outcome,
    Panel,
    judge,
    judge_estimate,
    other_seed,
)
from occamlab_experiments.setups.bounds import HE, fit_labels
from occamlab_experiments.setups.posteriors import (
    STRONG,
    difference,
    images,
    learners,
    probability_panel,
    train,
)

SIZES = {
    "m": (128, 9900, 24),
    "tests": (12, 100, 6),
    "width": (64, 1024, 16),
    "batch": (32, 128, 8),
    "runs": (700, 10**5, 40),
    "samples": (10**5, 10**7, 2000),
    "cnn": ("cnn:width=4,hidden=32", "cnn:width=32,hidden=1024", "mlp"),
    "cnn_m": (32, 9900, 8),
    "cnn_tests": (5, 100, 3),
    "cnn_runs": (200, 10**5, 10),
}
REPEATS, MAX_STEPS = 3, 20_000
RADIUS = 0.1  # about 3% of the range of a pixel


def run(lab: Lab) -> Outcome:
    size = lab.sizes(SIZES)
    fashion = mnist_or_digits(lab, "fashion-mnist") if lab.full else None
    x, y = images(lab, mnist_or_digits(lab), size.m + size.tests)
    fcn = learners(lab, f"mlp:depth=2,width={size.width}", HE, x, y, size.m)
    bayes = fcn.bayes(size.samples, seed=other_seed(lab.seed, -1))
    flow = fcn.flow(size.samples, seed=other_seed(lab.seed, -2))
    sgd, adam, larger = (
        train(lab, fcn, size.runs, name, lr, batch, max_steps=MAX_STEPS)
        for name, lr, batch in [
            ("sgd", 0.03, size.batch),
            ("adam", 0.003, size.batch),
            ("adam", 0.003, 2 * size.batch),
        ]
    )
    rows = size.cnn_m + size.cnn_tests
    if fashion is not None:
        x, y = images(lab, fashion, rows)
    cnn = learners(lab, size.cnn, HE, x[-rows:], y[-rows:], size.cnn_m)
    cnn_bayes = cnn.bayes(size.samples, seed=other_seed(lab.seed, -3))
    steps = lab.choose(quick=500, full=MAX_STEPS)  # one stuck run holds up its whole batch
    cnn_adam = train(lab, cnn, size.cnn_runs, "adam", 0.01, size.batch, max_steps=steps)
    pairs = [(sgd, bayes), (sgd, flow), (adam, bayes), (adam, larger), (cnn_adam, cnn_bayes)]
    main, tangent, adaptive, batches, convolved = (
        compare_counts(ours.counts, theirs.counts, seed=lab.seed) for ours, theirs in pairs
    )
    errors = np.linspace(0, size.tests, 7).astype(int)
    functions = _random_functions(fcn, errors, lab.rng(1))
    log_posterior = _log_posterior(fcn, functions)
    ratios = _critical_ratios(lab, fcn, functions)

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
            within=3,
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
        judge(
            "They also have a higher critical sample ratio.",
            "its rise for each error",
            np.polyfit(errors, ratios, 1)[0],
            above=0,
        ),
    ]

    def by_error(title: str, label: str, values: np.ndarray) -> Panel:
        return Panel(title, "Test errors", label, [Line(errors, v, style=".") for v in values.T])

    top = [
        probability_panel("(a) SGD", ("SGD", "NNGP"), main),
        by_error("(b) Random functions", "ln P(f | S)", log_posterior),
        by_error("(c) Their complexity", "Critical sample ratio", ratios),
    ]
    middle = [
        probability_panel("(d) NTK", ("SGD", "NTK"), tangent),
        probability_panel(
            "(e) Batch sizes", (f"batch {size.batch}", f"batch {2 * size.batch}"), batches
        ),
        probability_panel("(f) CNN", ("Adam", "NNGP"), convolved),
    ]
    return Outcome(claims, [top, middle, [probability_panel("Adam", ("Adam", "NNGP"), adaptive)]])


def _random_functions(task: Posteriors, errors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Labellings that fit the training set, by their number of test errors and by repeat."""
    labels = np.tile(task.y, (len(errors), REPEATS, 1))
    for row, repeat in np.ndindex(labels.shape[:2]):
        labels[row, repeat, task.m + rng.permutation(len(task.y) - task.m)[: errors[row]]] ^= 1
    return labels


def _log_posterior(task: Posteriors, functions: np.ndarray) -> np.ndarray:
    """ln P(f | S) under the 0-1 likelihood, by EP."""
    nngp = task.nngp
    evidence = gp.log_evidence(nngp.matrix[: task.m, : task.m], task.y[: task.m]).value
    return np.apply_along_axis(lambda f: gp.log_evidence(nngp, f).value, 2, functions) - evidence


def _critical_ratios(lab: Lab, task: Posteriors, functions: np.ndarray) -> np.ndarray:
    """The ratio is a network's, so one is trained to give each function on all the images."""
    model, init, x = task.model, task.init, task.x  # a worker cannot be sent the task's executor
    most_epochs = lab.choose(quick=400, full=2000, tiny=40)

    def measure(own: Lab, case: tuple[int, ...]) -> tuple[float, float]:
        seed = other_seed(own.seed, -4 - case[1])
        module = draw(model, x, init=init, seed=seed)
        error = fit_labels(own, module, Rows(x, functions[case]), seed, most_epochs)
        ratio = error if np.isnan(error) else critical_sample_ratio(module, x, radius=RADIUS).value
        return ratio, error

    cases = list(np.ndindex(functions.shape[:2]))
    ratios, errors = np.transpose(lab.map(measure, cases, "Critical samples"))
    lab.note(
        f"In (c), {np.count_nonzero(errors == 0)} of {len(cases)} networks fit their function. "
        f"Critical samples are sought among all the images, within a radius of {RADIUS}."
    )
    return ratios.reshape(functions.shape[:2])
