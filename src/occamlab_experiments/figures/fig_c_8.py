"""Fig. C.8: SGD on a continuous ReLU network, on the discrete network's targets."""

import warnings
from itertools import product

import numpy as np

from occamlab import sample_trained
from occamlab.data import hypercube
from occamlab_experiments.harness import Lab, Outcome, judge
from occamlab_experiments.setups.dfcn import learning as runs

SIMILAR = 5.0  # points of accuracy


def run(lab: Lab) -> Outcome:
    study = runs.SharedTargets(lab, lab.choose(quick=4, full=10, tiny=2))
    continuous = _trained(study)
    chain = study.grid(runs.chain(lab, 0, tiny_steps=200), runs.TARGETS)

    def lead(targets: list[runs.Target]) -> np.ndarray:
        return (continuous.on(targets) - chain.on(targets)).mean(axis=(0, 1))

    quantity = "lead in points of test accuracy over Metropolis-Hastings at λ=0"
    claims = [
        judge(
            "It learns k-parity for k of 5 to 7 more easily than the discrete network does.",
            quantity,
            lead(runs.PARITIES[4:]),
            above=runs.GAIN,
        ),
        *(
            judge(f"On {name} they are alike.", quantity, lead(t), within=SIMILAR)
            for name, t in {
                "smaller k": runs.PARITIES[:4],
                "t-entropy": runs.ENTROPIES,
                "repeated patterns": runs.REPEATS,
            }.items()
        ),
    ]
    return Outcome(claims, runs.family_panels([continuous, chain]))


def _trained(study: runs.SharedTargets) -> runs.Grid:
    lab, scores = study.lab, []
    rate, steps = lab.choose(quick=(0.2, 20_000), full=(1e-3, 4_000_000), tiny=(0.2, 20))
    lab.note(
        f"One hidden layer of {runs.WIDTH} ReLUs from torch's initialisation, trained on the "
        f"cross-entropy at a rate of {rate:g} until no training label is wrong, or for {steps:,} "
        "steps. A run that has not fitted by then is scored as it stands."
    )
    cases = product(runs.TARGETS, range(study.repeats))
    y = np.array([study.table(*case) for case in cases])
    for m in runs.SIZES:
        # Unfitted runs are kept here, so the warning that they are left out would mislead.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            found = sample_trained(
                f"mlp:depth=1,width={runs.WIDTH}",
                hypercube(runs.N),
                y,
                len(y),
                train_size=m,
                executor=lab.executor,
                optimizer="sgd",
                lr=rate,
                batch_size=m // 2,
                max_steps=steps,
                seed=int(np.random.default_rng([lab.seed, m]).integers(2**62)),
            )
        if found.unfitted:
            lab.note(f"At m={m}, {found.unfitted} of {len(y)} runs did not fit.")
        errors = found.runs.train_errors, found.runs.test_errors
        lab.runs.append({"m": m, "train_errors": errors[0], "test_errors": errors[1]})
        scores.append(100 * (1 - np.reshape(errors, (2, len(runs.TARGETS), -1))))
    train, test = np.stack(scores, axis=2)
    return runs.Grid("SGD", runs.TARGETS, runs.SIZES, train, test, np.full_like(test, np.nan))
