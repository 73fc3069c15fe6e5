"""Built-in architectures, and the initialisations and width scalings that fit any model.

Names load on first use, so that the optimisers, which need two small modules here, load no more.
"""

from typing import TYPE_CHECKING

from occamlab._core.lazy import lazy_names

if TYPE_CHECKING:
    from occamlab.models.drawing.gaussian import Gaussian
    from occamlab.models.own_loops import draw, repeatable
    from occamlab.models.reading.fixed_body import head_only
    from occamlab.models.reading.sources import for_data
    from occamlab.models.scaling.laziness import lazy
    from occamlab.models.scaling.parameterization import parameterize
    from occamlab.models.zoo.architectures import (
        bag,
        cnn,
        gcn,
        lstm,
        mlp,
        perceptron,
        resnet,
        resnet18,
        table,
        transformer,
        vgg,
    )

__all__ = [
    "Gaussian",
    "bag",
    "cnn",
    "draw",
    "for_data",
    "gcn",
    "head_only",
    "lazy",
    "lstm",
    "mlp",
    "parameterize",
    "perceptron",
    "repeatable",
    "resnet",
    "resnet18",
    "table",
    "transformer",
    "vgg",
]

__getattr__, __dir__ = lazy_names(__name__)
