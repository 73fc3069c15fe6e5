"""Fig. G.3: a ResNet and a VGG on CIFAR-100, trained and frozen, as the last layer widens."""

from occamlab_experiments.harness import Lab, Outcome
from occamlab_experiments.setups.features.widths import on_cifar


def run(lab: Lab) -> Outcome:
    return on_cifar(lab, 100, width_matters=True)
