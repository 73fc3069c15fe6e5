"""Built-in architectures, and the initialisations and width scalings that fit any model."""

from occamlab.models.architectures import (
    bag,
    cnn,
    gcn,
    lstm,
    mlp,
    perceptron,
    resnet,
    resnet18,
    transformer,
    vgg,
)
from occamlab.models.fixed_body import head_only
from occamlab.models.gaussian import Gaussian
from occamlab.models.laziness import lazy
from occamlab.models.parameterization import parameterize
from occamlab.models.sources import for_data

__all__ = [
    "Gaussian",
    "bag",
    "cnn",
    "for_data",
    "gcn",
    "head_only",
    "lazy",
    "lstm",
    "mlp",
    "parameterize",
    "perceptron",
    "resnet",
    "resnet18",
    "transformer",
    "vgg",
]
