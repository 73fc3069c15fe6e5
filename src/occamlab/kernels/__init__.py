"""Kernels of a network: the covariance of its outputs at initialisation."""

from occamlab.kernels.covariance import nngp
from occamlab.kernels.kernel import Kernel

__all__ = ["Kernel", "nngp"]
