"""Fig. G.6: on held-out data, eigenfunctions need orthogonalising before they are summed."""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import orth

from occamlab.features import extract
from occamlab_experiments.data.images import Images, for_features
from occamlab_experiments.harness import Lab, Line, Outcome, Panel, judge
from occamlab_experiments.setups.features.networks import RESNET_BLOCKS, standard_resnet
from occamlab_experiments.setups.features.recipe import LAST, FeatureRecipe, FeatureRun, study
from occamlab_experiments.setups.features.spectra import ranked

LAYERS = RESNET_BLOCKS[:3]
_ROUNDING = 1e-6  # of outputs in float32
QUICK_TEST_ROWS = 200  # between the widths of blocks 2 and 3


def run(lab: Lab) -> Outcome:
    data = for_features(lab, "cifar-10")
    # Fewer than the 2,048 eigenfunctions that a wide layer's subsample gives.
    kept = lab.choose(quick=QUICK_TEST_ROWS, full=2000)
    data = replace(data, test=data.test[:kept])
    lab.note(f"The curves are measured on {len(data.test):,} of them.")
    network, rows = standard_resnet(lab), lab.choose(quick=2000, full=None)
    trial = FeatureRecipe(name="ResNet", network=network, quick_steps=400, rows=rows, layers=LAYERS)
    [results] = study(lab, data, [trial])
    plain = [_without_qr(each, data) for each in results.runs]
    c, widest = data.outputs, LAYERS[0]
    claims = [
        judge(
            "Without the QR step, cumulative utility passes 1.",
            f"its total in {widest}",
            [curves[widest][1][-1] if curves else math.nan for curves in plain],
            above=1,
        ),
        judge(
            "For the leading features the step hardly matters.",
            "the change in the quality of the last layer's first C",
            results.quality(c) - [each[LAST][0][:c][-1] if each else math.nan for each in plain],
            within=0.05,
        ),
        judge(
            "With it, a layer wider than the test set reaches 1 for no real reason.",
            f"total quality in {widest}",
            results.quality(None, widest),
            above=0.999,
        ),
    ]
    quality: list[Line] = []
    utility: list[Line] = []
    for color, (key, found) in enumerate(results.runs[0].spectra.items()):
        raw = plain[0][key]
        quality += [ranked(found.cumulative_quality, key, color), ranked(raw[0], None, color, "--")]
        utility += [
            ranked(found.cumulative_utility, None, color),
            ranked(raw[1], None, color, "--"),
        ]
    panels = [
        Panel("Dashed: without QR", "Features, k", "Cumulative quality", quality, "x"),
        Panel("", "Features, k", "Cumulative utility", utility, "x"),
    ]
    return Outcome(claims, [panels])


def _without_qr(result: FeatureRun, data: Images) -> dict[str, list[np.ndarray]]:
    """For each layer, cumulative quality and utility from eigenfunctions only normalised (G.30)."""
    if not result.spectra:
        return {}
    outputs = extract(result.module, data.test.x, layer="head").astype(np.float64)
    spaces = [orth(each, _ROUNDING) for each in (np.eye(data.outputs)[data.test.y], outputs)]
    curves = {}
    for key, found in result.spectra.items():
        values = found.eigenfunctions(data.test.x)
        norms = np.linalg.norm(values, axis=0)
        values = values / np.where(norms > 0, norms, 1)
        curves[key] = [((values.T @ space) ** 2).mean(1).cumsum() for space in spaces]
    return curves
