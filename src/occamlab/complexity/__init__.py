"""How complex a function is, and how a prior's probabilities depend on that."""

from occamlab.complexity.bias import distribution, envelope
from occamlab.complexity.dnf_bulk import dnf_costs
from occamlab.complexity.dnf_minimum import dnf
from occamlab.complexity.measures import entropy, lz
from occamlab.complexity.spread import targets_by_lz

__all__ = ["distribution", "dnf", "dnf_costs", "entropy", "envelope", "lz", "targets_by_lz"]
