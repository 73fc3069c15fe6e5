"""Built-in architectures, and the initialisations and width scalings that fit any model."""

from occamlab.models.architectures import cnn, mlp, perceptron, resnet, transformer, vgg
from occamlab.models.gaussian import Gaussian
from occamlab.models.laziness import lazy
from occamlab.models.parameterization import parameterize
from occamlab.models.sources import for_data

__all__ = [
    "Gaussian",
    "cnn",
    "for_data",
    "lazy",
    "mlp",
    "parameterize",
    "perceptron",
    "resnet",
    "transformer",
    "vgg",
]
