"""How complex a function is, and how a prior's probabilities depend on that."""

from occamlab.complexity.bias import Distribution, Envelope, distribution, envelope
from occamlab.complexity.dnf_minimum import Costs, MinimalFormula, dnf, dnf_costs
from occamlab.complexity.measures import entropy, lz, targets_by_lz

__all__ = [
    "Costs",
    "Distribution",
    "Envelope",
    "MinimalFormula",
    "distribution",
    "dnf",
    "dnf_costs",
    "entropy",
    "envelope",
    "lz",
    "targets_by_lz",
]
