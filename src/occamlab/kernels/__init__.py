"""Kernels of a network: the covariance of its outputs at initialisation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from occamlab.kernels.covariance import nngp, ntk
from occamlab.kernels.empirical import empirical_ntk
from occamlab.kernels.kernel import Kernel
from occamlab.kernels.registry import register

if TYPE_CHECKING:
    from occamlab.kernels.estimators import KernelClassifier, KernelRegressor

__all__ = [
    "Kernel",
    "KernelClassifier",
    "KernelRegressor",
    "empirical_ntk",
    "nngp",
    "ntk",
    "register",
]


def __getattr__(name: str) -> Any:
    if name in ("KernelClassifier", "KernelRegressor"):  # scikit-learn is slow to import
        return getattr(import_module("occamlab.kernels.estimators"), name)
    raise AttributeError(f"module 'occamlab.kernels' has no attribute {name!r}")
