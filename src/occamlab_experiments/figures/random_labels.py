"""From the talk: random labels too drive strong feature learning, which then teaches nothing."""

import math
from dataclasses import replace

import numpy as np

from occamlab_experiments.data.images import for_features
from occamlab_experiments.harness import Lab, Outcome, judge
from occamlab_experiments.setups.features.networks import standard_resnet
from occamlab_experiments.setups.features.recipe import LAST, FeatureRecipe, analysis, study
from occamlab_experiments.setups.features.spectra import Curve, fits, minimum, spectrum_row

NEAR_CHANCE = 0.05


def run(lab: Lab) -> Outcome:
    data, rows = for_features(lab, "cifar-10", quick="mnist"), lab.choose(quick=500, full=None)
    trial = FeatureRecipe(
        name="True", network=standard_resnet(lab), quick_steps=600, epochs=600, rows=rows
    )
    true, random = study(lab, data, [trial, replace(trial, name="Random", random_labels=True)])
    seen = [
        replace(r, spectra={LAST: analysis(lab, r.module, r.train, r.train)} if r.spectra else {})
        for r in random.runs
    ]
    memorised = replace(random, runs=seen)
    chance = np.bincount(data.test.y).max() / len(data.test)
    claims = [
        fits("The network fits random labels.", random),
        minimum("On the training images, its features are in the minimum regime.", memorised),
        minimum("They are on the test images too.", random),
        judge(
            "Yet it tests no better than chance.",
            "its accuracy less the commonest class's share",
            1 - random.final("test_error") - chance,
            below=NEAR_CHANCE,
            noise=math.sqrt(chance * (1 - chance) / len(data.test)),
        ),
    ]
    curves = [
        Curve(true, "True labels", 0),
        Curve(random, "Random", 1),
        Curve(memorised, "Random, seen", 1, style="--"),
    ]
    return Outcome(claims, [spectrum_row(curves, data.name)])
