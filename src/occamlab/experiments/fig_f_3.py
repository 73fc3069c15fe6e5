"""Fig. F.3: the effective priors of SGD and Adam, against the learning rate."""

import warnings

import numpy as np

from occamlab import zipf
from occamlab.agreement import compare_counts
from occamlab.estimate import Estimate
from occamlab.experiments.bound_runs import mnist_or_digits
from occamlab.experiments.claims import Claim
from occamlab.experiments.fig_6_1 import STRONG
from occamlab.experiments.lab import Lab, Outcome
from occamlab.experiments.posterior_runs import difference, images, judge_estimate, rank_line
from occamlab.functions import FunctionCounts
from occamlab.models import Gaussian
from occamlab.priors import sample_prior
from occamlab.report.experiments import Line, Panel
from occamlab.training.ensembles.effective import effective_prior
from occamlab.workflows.limits import other_seed

RATES = {"adam": (0.001, 0.01, 0.1), "sgd": (0.01, 0.1, 1.0)}
NAMES = {"adam": "Adam", "sgd": "SGD"}
INIT = Gaussian([2**0.5, 1.0])
QUICK_RUNS = 1500


def run(lab: Lab) -> Outcome:
    runs = lab.choose(quick=QUICK_RUNS, full=10**6)
    model = f"mlp:depth=1,width={lab.choose(quick=32, full=1024)},bias=false"
    claims: list[Claim] = []
    figure = []
    for m in lab.choose(quick=[10], full=[20, 100]):
        x, _ = images(lab, mnist_or_digits(lab), m)
        prior = sample_prior(
            model, x, 50 * runs, init=INIT, heads=1, seed=lab.seed, executor=lab.executor
        )
        row: list[Panel] = []
        correlations = []
        for color, (optimizer, rates) in enumerate(RATES.items()):
            made = [_sample(lab, model, x, runs, optimizer, rate) for rate in rates]
            slow, fast = _exponent(made[0]), _exponent(made[-1])
            found = [compare_counts(one, prior, seed=lab.seed) for one in made]
            orders = [one.rank_correlation for one in found]
            name = f"{NAMES[optimizer]}, m = {m}"
            claims += [
                judge_estimate(
                    f"{name}: at the lowest rate, the effective prior is Zipfian.",
                    "exponent",
                    slow,
                    above=0.8,
                    below=1.2,
                ),
                judge_estimate(
                    "Its exponent grows with the rate.",
                    "exponent at the highest rate less that at the lowest",
                    difference(fast, slow),
                    above=0,
                ),
                judge_estimate(
                    "A higher rate sharpens the prior's bias more.",
                    "slope against the prior at the highest rate less that at the lowest",
                    difference(found[-1].slope, found[0].slope),
                    above=0,
                ),
                judge_estimate(
                    "At the lowest rate it orders functions much as the prior does.",
                    "rank correlation",
                    orders[0],
                    above=STRONG,
                ),
                judge_estimate(
                    "At the highest it does so less.",
                    "rank correlation lost",
                    difference(orders[0], orders[-1]),
                    above=0,
                ),
            ]
            lines = [rank_line(made[i], f"Rate {rate:g}", i) for i, rate in enumerate(rates)]
            lines.append(rank_line(prior, "Prior", 5, "--"))
            row.append(Panel(name, "Rank", "Effective prior" * (not row), lines, "xy"))
            values = [order.value if order else np.nan for order in orders]
            correlations.append(Line(rates, values, NAMES[optimizer], color, "o-"))
        title = "Order, against the prior's"
        figure.append([*row, Panel(title, "Learning rate", "Rank correlation", correlations, "x")])
    return Outcome(claims, figure)


def _exponent(counts: FunctionCounts) -> Estimate | None:
    """None unless the fit passes the plateau of the 2m functions one label from a constant."""
    fit = zipf.fit(counts)
    return fit.alpha if fit.ranks and fit.ranks[1] >= 4 * counts.m else None


def _sample(
    lab: Lab, model: str, x: np.ndarray, runs: int, optimizer: str, rate: float
) -> FunctionCounts:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # it becomes a note
        made = effective_prior(
            model,
            x,
            runs,
            init=INIT,
            optimizer=optimizer,
            lr=rate,
            batch_size=32,
            max_steps=lab.choose(quick=2000, full=100_000),
            seed=other_seed(lab.seed, len(lab.runs)),
            device=lab.device,
            executor=lab.executor,
        )
    name = f"{NAMES[optimizer]} at {rate:g}, m = {len(x)}"
    lab.runs.append({"name": name, "runs": runs, "unfitted": made.unfitted})
    if made.warning:
        lab.notes.append(f"{name}: {made.warning}.")
    return made.counts
