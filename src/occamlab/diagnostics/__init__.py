"""Checks on how a model behaves, before it is trained at length."""

from occamlab.diagnostics.coordinates import CoordinateCheck, coordinate_check

__all__ = ["CoordinateCheck", "coordinate_check"]
