"""Fig. F.3: the effective priors of SGD and Adam, against the learning rate."""

import numpy as np

from occamlab import compare_counts, sample_prior
from occamlab_experiments.data.sources import mnist_or_digits
from occamlab_experiments.harness import Claim, Lab, Line, Outcome, Panel, judge_estimate
from occamlab_experiments.setups.posteriors import STRONG, difference, images
from occamlab_experiments.setups.zipf import effective
from occamlab_experiments.setups.zipf.effective import INIT, NAMES
from occamlab_experiments.setups.zipf.ranks import ZIPFIAN, rank_line

Grids = dict[str, tuple[float, ...]]

RATES: Grids = {"adam": (0.001, 0.01, 0.1), "sgd": (0.01, 0.1, 1.0)}


def run(lab: Lab) -> Outcome:
    runs = lab.choose(quick=1500, full=10**6, tiny=150)
    grids: Grids = lab.choose(quick=RATES, tiny={"adam": (0.003, 0.1)})
    model = effective.model(lab)
    claims: list[Claim] = []
    figure = []
    for m in lab.choose(quick=[10], full=[20, 100]):
        x, _ = images(lab, mnist_or_digits(lab), m)
        prior = sample_prior(
            model, x, 50 * runs, init=INIT, heads=1, seed=lab.seed, executor=lab.executor
        )
        row: list[Panel] = []
        correlations = []
        for color, (optimizer, rates) in enumerate(grids.items()):
            made = [effective.count(lab, x, runs, optimizer, rate) for rate in rates]
            slow, fast = (effective.exponent(made[end]) for end in (0, -1))
            found = [compare_counts(one, prior, seed=lab.seed) for one in made]
            orders = [one.rank_correlation for one in found]
            name = f"{NAMES[optimizer]}, m = {m}"
            claims += [
                judge_estimate(
                    f"{name}: at the lowest rate, the effective prior is Zipfian.",
                    "exponent",
                    slow,
                    **ZIPFIAN,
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
