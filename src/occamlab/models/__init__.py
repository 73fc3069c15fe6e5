"""Built-in architectures, and the initialisations and width scalings that fit any model."""

from occamlab.models.architectures import cnn, mlp, perceptron, resnet, transformer, vgg
from occamlab.models.gaussian import Gaussian
from occamlab.models.laziness import lazy
from occamlab.models.parameterization import parameterize

__all__ = [
    "Gaussian",
    "cnn",
    "lazy",
    "mlp",
    "parameterize",
    "perceptron",
    "resnet",
    "transformer",
    "vgg",
]
