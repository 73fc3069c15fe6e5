"""Fig. 6.10: of Section 6.1's networks, the wide FCN learns few features and the CNN many."""

from functools import partial

import numpy as np

from occamlab_experiments.data.images import for_features
from occamlab_experiments.harness import Lab, Outcome, judge
from occamlab_experiments.setups.features.networks import cnn, fcn
from occamlab_experiments.setups.features.recipe import ADAM_RATE, FeatureRecipe, Spectra, study
from occamlab_experiments.setups.features.spectra import Curve, spectrum_row

ODD_DIGITS, VEHICLES = (1, 3, 5, 7, 9), (0, 1, 8, 9)
LEADING, LITTLE = 10, 0.1


def run(lab: Lab) -> Outcome:
    units, filters, rows = lab.choose(quick=(256, 16, 1000), full=(1024, 64, 10_000))
    networks = {
        "FCN": (partial(fcn, width=units), for_features(lab, "mnist").two_groups(ODD_DIGITS)),
        "CNN": (
            partial(cnn, width=filters, last=units, convolutions=2),
            for_features(lab, "cifar-10").two_groups(VEHICLES),
        ),
    }
    trials, figure = [], []
    for name, (network, data) in networks.items():
        trial = FeatureRecipe(
            name=name,
            network=network,
            quick_steps=400,
            epochs=64,
            rows=rows,
            optimizer="adam",
            lr=ADAM_RATE,
            weight_decay=0,
            moments=(0,),
        )
        trials += study(lab, data, [trial])
        curves = [Curve(trials[-1], "Before", 0, 0, "--"), Curve(trials[-1], "After", 1)]
        figure.append(spectrum_row(curves, f"{name}, {data.name}"))
    gains = [each.quality(LEADING) - each.quality(LEADING, 0) for each in trials]
    quantity = f"the gain in the quality of the first {LEADING} features"
    claims = [
        judge("The FCN's features hardly change.", quantity, gains[0], below=LITTLE),
        judge("The CNN's change more than that.", quantity, gains[1], above=LITTLE),
        judge(
            "Neither spectrum changes much.",
            "the share of the trace outside the first eigenvalue, after over before",
            [_tail(each, "last") / _tail(each, 0) for each in trials],
            above=0.5,
            below=2,
        ),
    ]
    return Outcome(claims, figure)


def _tail(trial: Spectra, key: str | int) -> np.ndarray:
    return trial.of(lambda found: 1 - found.eigenvalues[0] / np.sum(found.eigenvalues), key)
