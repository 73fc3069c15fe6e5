"""Fig. 6.6: the learning rate and weight decay decide the regime."""

from dataclasses import replace

import numpy as np

from occamlab_experiments.data.images import for_features
from occamlab_experiments.harness import Lab, Outcome, judge
from occamlab_experiments.setups.features.networks import standard_resnet
from occamlab_experiments.setups.features.recipe import FeatureRecipe, study
from occamlab_experiments.setups.features.spectra import (
    extended,
    generalises_better,
    last_layers,
    minimum,
)

RATES, DECAYS = (0.001, 0.05, 0.2), (0.0, 1e-3, 5e-3)


def run(lab: Lab) -> Outcome:
    rows = lab.choose(quick=2000, full=None)
    usual = FeatureRecipe(name="", network=standard_resnet(lab), quick_steps=300, rows=rows)
    hard = for_features(lab, "cifar-100", quick="mnist")
    easy = hard if not lab.full else for_features(lab, "cifar-10")
    rates = study(lab, hard, [replace(usual, name=f"Rate {r:g}", lr=r, epochs=600) for r in RATES])
    decays = study(lab, easy, [replace(usual, name=f"Decay {d:g}", weight_decay=d) for d in DECAYS])
    claims = [
        extended("The lowest rate gives the extended regime.", rates[0]),
        minimum("The other two give the minimum regime.", *rates[1:]),
        generalises_better("They test better.", hard, *((each, rates[0]) for each in rates[1:])),
        generalises_better("The middle rate beats the highest.", hard, (rates[1], rates[2])),
        judge(
            "More weight decay gives a tighter minimum regime.",
            "the fall in κ_CKA at each step",
            -np.diff([each.kappa() for each in decays], axis=0),
            above=0,
        ),
        generalises_better("It also tests better than none.", easy, (decays[-1], decays[0])),
        minimum("The minimum regime is reached without it.", decays[0]),
    ]
    return Outcome(claims, [last_layers(rates, hard.name), last_layers(decays, easy.name)])
