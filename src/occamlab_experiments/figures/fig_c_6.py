"""Fig. C.6: the minimum-norm oracle on parities, sparse truth tables and repeated patterns."""

from occamlab_experiments.harness import Lab, Outcome, judge
from occamlab_experiments.setups.dfcn import learning as runs

LEARNED = 95.0


def run(lab: Lab) -> Outcome:
    grid = runs.SharedTargets(lab, lab.choose(quick=10, full=30, tiny=2)).grid(
        runs.ORACLE, runs.TARGETS
    )
    aligned, shifting = (
        [runs.Target("repeat", size) for size in pair] for pair in ((8, 16), (5, 13))
    )
    lead = (grid.on(aligned) - grid.on(shifting)).mean(1)
    claims = [
        judge(
            "With 96 inputs the oracle learns k-parity up to k=4.",
            "points of test accuracy",
            grid.on(runs.PARITIES[:4])[:, -1],
            above=LEARNED,
        ),
        judge(
            "Patterns of 8 and 16 bits are learned better than the shorter ones of 5 and 13.",
            "lead in points of test accuracy",
            lead,
            above=0,
        ),
        runs.parity_gets_worse([grid]),
    ]
    return Outcome(claims, runs.family_panels([grid]))
