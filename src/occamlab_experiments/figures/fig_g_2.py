"""Fig. G.2: a ResNet and a VGG on CIFAR-10, trained and frozen, as the last layer widens."""

from occamlab_experiments.harness import Lab, Outcome
from occamlab_experiments.setups.features.widths import on_cifar


def run(lab: Lab) -> Outcome:
    return on_cifar(lab, 10, width_matters=False)
