"""Fig. 3.4: k-parity learned by chains with and without weight decay, and by the oracle."""

from occamlab_experiments.harness import Lab, Outcome, judge
from occamlab_experiments.setups.dfcn import learning as runs

CLOSE = 5.0  # points from the oracle
ROWS = {"test": runs.ACCURACY, "train": "Training accuracy (%)", "norm": "Non-zero weights"}


def run(lab: Lab) -> Outcome:
    study = runs.SharedTargets(lab, lab.repeats(10))
    learners = [runs.chain(lab, decay) for decay in (0, runs.PRINTED, runs.EFFECTIVE)]
    grids = [study.grid(learner, runs.PARITIES) for learner in (*learners, runs.ORACLE)]
    plain, *decayed, oracle = grids
    easy, hard = runs.PARITIES[:4], runs.PARITIES[5:]

    claims = []
    for grid in decayed:
        gains = (grid.on(easy) - plain.on(easy)).mean(1)
        ratio = grid.norm.mean((0, 1)) / plain.norm.mean((0, 1))
        gaps = (oracle.on(easy) - grid.on(easy)).mean(1)
        close = f"With {grid.name} the chain is close to the oracle for k up to 4."
        claims += [
            runs.helps(f"{grid.name} helps every k up to 4.", gains),
            judge(f"{grid.name} greatly lowers the norm.", "ratio of norms", ratio, below=0.9),
            judge(close, "points of test accuracy behind it", gaps, below=CLOSE),
        ]
    statement = "Without weight decay, 6- and 7-parity never beat chance."
    accuracies = plain.on(hard).reshape(-1, study.repeats)
    claims.append(judge(statement, "points of test accuracy", accuracies, below=50))
    claims.append(runs.parity_gets_worse(grids))
    figure = [
        [
            grid.panel(
                runs.PARITIES,
                measure,
                label if grid is plain else "",
                legend=grid is plain and measure == "train",
            )
            for grid in grids
        ]
        for measure, label in ROWS.items()
    ]
    return Outcome(claims, figure)
