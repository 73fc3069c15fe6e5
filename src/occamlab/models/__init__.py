"""Built-in architectures, and the initialisations and width scalings that fit any model.

Names load on first use, so that the optimisers, which need two small modules here, load no more.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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

_HOMES = dict.fromkeys(__all__, "architectures") | {
    "Gaussian": "gaussian",
    "for_data": "sources",
    "head_only": "fixed_body",
    "lazy": "laziness",
    "parameterize": "parameterization",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
