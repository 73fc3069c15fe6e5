"""Built-in architectures, and the initialisations and width scalings that fit any model.

Names load on first use, so that the optimisers, which need two small modules here, load no more.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from occamlab.models.drawing.gaussian import Gaussian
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
        transformer,
        vgg,
    )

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

_HOMES = dict.fromkeys(__all__, "zoo.architectures") | {
    "Gaussian": "drawing.gaussian",
    "for_data": "reading.sources",
    "head_only": "reading.fixed_body",
    "lazy": "scaling.laziness",
    "parameterize": "scaling.parameterization",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
