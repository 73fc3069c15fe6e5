"""Optimisers that need no learning rate."""

from occamlab.models.scaling.spectral import initialize
from occamlab.optim.agd import AGD
from occamlab.optim.modular import Modular
from occamlab.optim.scaling import scale_inputs, scale_targets

__all__ = ["AGD", "Modular", "initialize", "scale_inputs", "scale_targets"]
