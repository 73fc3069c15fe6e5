"""Bounds on the test error."""

from occamlab.bounds.agnostic import mcallester, occam, pac_bayes_kl
from occamlab.bounds.exponents import LeastErrors, flat_prior, power_law, steep_prior
from occamlab.bounds.realizable import finite_class, mean_occam, pac_bayes

__all__ = [
    "LeastErrors",
    "finite_class",
    "flat_prior",
    "mcallester",
    "mean_occam",
    "occam",
    "pac_bayes",
    "pac_bayes_kl",
    "power_law",
    "steep_prior",
]
