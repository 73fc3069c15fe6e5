"""Built-in architectures, and the Gaussian initialisation that fits any model."""

from occamlab.models.architectures import cnn, mlp, perceptron, resnet, transformer, vgg
from occamlab.models.gaussian import Gaussian

__all__ = ["Gaussian", "cnn", "mlp", "perceptron", "resnet", "transformer", "vgg"]
