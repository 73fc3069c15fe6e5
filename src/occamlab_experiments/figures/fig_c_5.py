"""Fig. C.5: Metropolis-Hastings on parities, sparse truth tables and repeated patterns."""

from occamlab_experiments.harness import Lab, Outcome, judge
from occamlab_experiments.setups.dfcn import learning as runs


def run(lab: Lab) -> Outcome:
    study = runs.SharedTargets(lab, lab.choose(quick=5, full=10, tiny=2))
    decays = (0, runs.PRINTED, runs.EFFECTIVE)
    grids = [study.grid(runs.chain(lab, decay), runs.TARGETS) for decay in decays]
    claims = []
    for grid in grids[1:]:
        gains = [(grid.on(f) - grids[0].on(f)).mean(0) for f in (runs.ENTROPIES, runs.REPEATS)]
        statement = f"{grid.name} helps t-entropy targets and repeated patterns."
        claims.append(runs.helps(statement, [gain.mean(0) for gain in gains]))
        extra = [gain[:2].mean(0) - gain[2:].mean(0) for gain in gains]
        quantity = "gain at m=16 and 32, less that at 64 and 96"
        claims.append(judge(f"{grid.name} helps them most at small m.", quantity, extra, above=0))
    hardest = runs.PARITIES[-1:]
    gains = [(grid.on(hardest) - grids[0].on(hardest)).mean((0, 1)) for grid in grids[1:]]
    statement = "Neither helps 7-parity."
    claims.append(judge(statement, "gain in points of test accuracy", gains, below=runs.GAIN))
    return Outcome(claims, runs.family_panels(grids))
