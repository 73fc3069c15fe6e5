"""Fig. 3.3: test accuracy against complexity, and the weights as 4-parity is learned."""

import numpy as np
from scipy import stats

from occamlab import dfcn
from occamlab_experiments.harness import Lab, Line, Outcome, Panel, judge
from occamlab_experiments.setups.dfcn import learning as runs

SIZE, PARITY_SIZE = 64, 96


def run(lab: Lab) -> Outcome:
    study = runs.SharedTargets(lab, lab.repeats(10))
    learners = [runs.chain(lab, decay) for decay in (0, runs.PRINTED, runs.EFFECTIVE)]
    grids = [study.grid(learner, runs.TARGETS, [SIZE]) for learner in learners]
    literals = study.complexities()
    fits = [
        [study.fit(learner, runs.PARITIES[3], PARITY_SIZE, r) for r in range(study.repeats)]
        for learner in learners
    ]

    plain = grids[0].test
    ranks = [
        stats.spearmanr(*pair).statistic for pair in zip(literals.T, plain[:, 0].T, strict=True)
    ]
    statement = "Simpler targets are learned better."
    claims = [judge(statement, "rank correlation of test accuracy with K_DNF", ranks, below=0)]
    for grid, parity_fits in zip(grids[1:], fits[1:], strict=True):
        gains = runs.mean_where(grid.test - plain, literals <= runs.SIMPLE)
        claims.append(
            runs.helps(f"{grid.name} helps targets of at most {runs.SIMPLE} literals.", gains)
        )
        spare = [abs(fit.network.formula.literals - runs.SIMPLE) for fit in parity_fits]
        statement = f"With {grid.name} the network becomes 4-parity's minimal formula."
        claims.append(judge(statement, "literals from the minimum", spare, below=0.5))

    lab.note(
        f"The maps show the first run on 4-parity at m={PARITY_SIZE}, with its test accuracy. "
        "Weights of +1 are blue, and those of -1 red."
    )
    top = [_scatter(grid, literals, "" if i else runs.ACCURACY) for i, grid in enumerate(grids)]
    return Outcome(claims, [top, *(_maps(learners[i].name, fits[i][0]) for i in (0, 2))])


def _scatter(grid: runs.Grid, literals: np.ndarray, y_label: str) -> Panel:
    lines = [
        Line(
            costs.mean(1),
            grid.on(family).mean((1, 2)),
            family[0].family if y_label else None,
            color,
            "o",
        )
        for color, (family, costs) in enumerate(
            zip(runs.FAMILIES, np.split(literals, len(runs.FAMILIES)), strict=True)
        )
    ]
    return Panel(f"{grid.name}, m={SIZE}", "K_DNF of the target", y_label, lines, y_limits=(0, 103))


def _maps(name: str, fit: dfcn.Fit) -> list[Panel]:
    """At the start, on first getting half of the way to the best test accuracy, and at the end."""
    trace = fit.trace
    assert trace is not None
    halfway = (trace.test_accuracy[0] + trace.test_accuracy.max()) / 2
    panels: list[Panel] = []
    for index in (0, int((trace.test_accuracy >= halfway).argmax()), -1):
        title = f"{name}, step {trace.steps[index]:,}: {trace.test_accuracy[index]:.0%}"
        y_label = "" if panels else "Variable"
        network = trace.network(index)
        weights = network.w1[network.w2 != 0].T
        panels.append(Panel(title, "Connected unit", y_label, [], cells=weights))
    return panels
