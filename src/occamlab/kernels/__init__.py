"""Kernels of a network: the covariance of its outputs at initialisation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from occamlab.kernels.covariance import model_evidence, nngp, ntk
from occamlab.kernels.empirical import empirical_ntk
from occamlab.kernels.evidence import ModelEvidence
from occamlab.kernels.kernel import Kernel
from occamlab.kernels.rules.registry import register

if TYPE_CHECKING:
    from occamlab.kernels.estimators import KernelClassifier, KernelRegressor

__all__ = [
    "Kernel",
    "KernelClassifier",
    "KernelRegressor",
    "ModelEvidence",
    "empirical_ntk",
    "model_evidence",
    "nngp",
    "ntk",
    "register",
]


def __getattr__(name: str) -> Any:
    if name in ("KernelClassifier", "KernelRegressor"):  # scikit-learn is slow to import
        return getattr(import_module("occamlab.kernels.estimators"), name)
    raise AttributeError(f"module 'occamlab.kernels' has no attribute {name!r}")
