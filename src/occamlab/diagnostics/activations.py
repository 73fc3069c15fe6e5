"""Going: import `measure` from `coordinates`."""

from occamlab.diagnostics.coordinates import measure

__all__ = ["measure"]
