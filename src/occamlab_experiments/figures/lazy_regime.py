"""From the talk: at a finite width, the lazy regime is not quite frozen features."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from occamlab_experiments.data.images import for_features
from occamlab_experiments.harness import Lab, Outcome, judge
from occamlab_experiments.setups.features.networks import Lazy, fcn
from occamlab_experiments.setups.features.recipe import (
    FeatureRecipe,
    FeatureRun,
    last_features,
    study,
)
from occamlab_experiments.setups.features.spectra import Curve, extended, minimum, spectrum_row

ALPHA, WIDTH = 100.0, 256
FROZEN_DRIFT, KERNEL_ROWS = 1e-3, 500


def run(lab: Lab) -> Outcome:
    data, rows = for_features(lab, "mnist"), lab.choose(quick=2000, full=10_000)
    usual = FeatureRecipe(
        name="alpha = 1", network=partial(fcn, width=WIDTH), quick_steps=1500, rows=rows
    )
    # Beside a loss divided by alpha squared, weight decay would be all that moved the weights.
    scaled = replace(usual, name=f"alpha = {ALPHA:g}", alpha=ALPHA, weight_decay=0)
    trials = [usual, scaled, replace(usual, name="Frozen", method="frozen")]
    rich, lazy, frozen = study(lab, data, trials)
    c = data.outputs
    claims = [
        minimum("With alpha = 1 the network reaches the minimum regime.", rich),
        extended("With alpha = 100 it does not.", lazy),
        judge(
            "Its features still move.",
            "the change in the feature kernel, over its size",
            [_drift(each, data.test.x[:KERNEL_ROWS]) for each in lazy.runs],
            above=FROZEN_DRIFT,
        ),
        judge(
            "They stay nearer the frozen features than the rich.",
            "the gain in the quality of the first C, over the rich network's gain",
            (lazy.quality(c) - frozen.quality(c)) / (rich.quality(c) - frozen.quality(c)),
            below=0.5,
        ),
    ]
    curves = [Curve(rich, rich.name, 0), Curve(lazy, lazy.name, 1)]
    curves.append(Curve(frozen, frozen.name, 2, style="--"))
    return Outcome(claims, [spectrum_row(curves, data.name)])


def _drift(result: FeatureRun, x: np.ndarray) -> float:
    assert isinstance(result.module, Lazy)
    if not result.spectra:
        return math.nan
    then, now = (last_features(each, x) for each in (result.module.start, result.module.network))
    return float(np.linalg.norm(now @ now.T - then @ then.T) / np.linalg.norm(then @ then.T))
