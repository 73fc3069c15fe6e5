"""Goes once the workflows import from `matrices`."""

from occamlab.gp.matrices import MAX_INPUTS

__all__ = ["MAX_INPUTS"]
