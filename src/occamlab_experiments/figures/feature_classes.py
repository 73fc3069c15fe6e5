"""From the talk: in the minimum regime a network uses as many features as there are classes."""

import math
from functools import partial

import numpy as np

from occamlab.features import FeatureAnalysis
from occamlab_experiments.data.images import for_features
from occamlab_experiments.harness import Lab, Outcome, judge
from occamlab_experiments.setups.features.networks import standard_resnet
from occamlab_experiments.setups.features.recipe import FeatureRecipe, Spectra, study
from occamlab_experiments.setups.features.spectra import last_layers, minimum


def run(lab: Lab) -> Outcome:
    data = for_features(lab, "cifar-100", quick="mnist")
    counts, rows = lab.choose(quick=((3, 5, 10), 2000), full=((10, 20, 100), None))
    results: list[Spectra] = []
    for c in counts:
        trial = FeatureRecipe(
            name=f"{c} classes",
            network=standard_resnet(lab),
            quick_steps=400,
            epochs=600,
            rows=rows,
        )
        results += study(lab, data.first_classes(c), [trial])
    pairs = list(zip(counts, results, strict=True))
    claims = [
        minimum("Every number of classes C gives the minimum regime.", *results),
        judge(
            "The first C features hold the learned function.",
            "their cumulative utility",
            [each.utility(c) for c, each in pairs],
            above=0.95,
        ),
        judge(
            "The eigenvalues drop after the first C.",
            "where the largest ratio of neighbours from k = 2 to 2C lies, less C",
            [each.of(partial(_cliff, classes=c)) - c for c, each in pairs],
            within=0.5,
        ),
    ]
    return Outcome(claims, [last_layers(results, data.name)])


def _cliff(found: FeatureAnalysis, classes: int) -> float:
    values = np.asarray(found.eigenvalues)[1 : 2 * classes + 1]
    return 2 + float(np.argmin(values[1:] / values[:-1])) if len(values) > 1 else math.nan
