"""Fig. G.3: a ResNet and a VGG on CIFAR-100, trained and frozen, as the last layer widens."""

from occamlab_experiments.feature_widths import on_cifar
from occamlab_experiments.lab import Lab, Outcome


def run(lab: Lab) -> Outcome:
    return on_cifar(lab, 100, width_matters=True)
