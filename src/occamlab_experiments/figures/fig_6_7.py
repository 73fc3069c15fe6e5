"""Fig. 6.7: BatchNorm lets the middle layers learn."""

from occamlab_experiments.data.images import for_features
from occamlab_experiments.harness import Claim, Lab, Outcome, judge
from occamlab_experiments.setups.features.networks import (
    RESNET_BLOCKS,
    VGG_BLOCKS,
    standard_resnet,
    standard_vgg,
)
from occamlab_experiments.setups.features.recipe import FeatureRecipe, study
from occamlab_experiments.setups.features.spectra import generalises_better, layer_pairs


def run(lab: Lab) -> Outcome:
    data = for_features(lab, "cifar-100", quick="cifar-10")
    networks = {
        "VGG": (standard_vgg, VGG_BLOCKS[:4]),
        "ResNet": (standard_resnet, RESNET_BLOCKS[:3]),
    }
    claims: list[Claim] = []
    rows = []
    for name, (network, layers) in networks.items():
        trials = [
            FeatureRecipe(
                name=f"{name} {'with' if normed else 'without'} BatchNorm",
                network=network(lab, batch_norm=normed),
                quick_steps=250,
                epochs=600 if normed else 1200,
                rows=lab.choose(quick=2000, full=None),
                layers=layers,
            )
            for normed in (True, False)
        ]
        normed, plain = study(lab, data, trials)
        claims += [
            generalises_better(f"BatchNorm improves the {name}.", data, (normed, plain)),
            judge(
                "It aligns the middle layers with the target.",
                f"the gain in {layers[-1]}'s quality over its first C features",
                normed.quality(data.outputs, layers[-1]) - plain.quality(data.outputs, layers[-1]),
                above=0,
            ),
            judge(
                "It slows the decay of their eigenvalues.",
                f"{layers[-1]}'s effective dimension, over that without it",
                normed.dimension(layers[-1]) / plain.dimension(layers[-1]),
                above=1,
            ),
        ]
        rows.append(layer_pairs(normed, plain, layers, f"{name}; dashed: no BatchNorm"))
    return Outcome(claims, rows)
