"""How complex a function is, and how a prior's probabilities depend on that."""

from occamlab.complexity.bias import distribution, envelope
from occamlab.complexity.dnf_minimum import dnf
from occamlab.complexity.measures import entropy, lz

__all__ = ["distribution", "dnf", "entropy", "envelope", "lz"]
