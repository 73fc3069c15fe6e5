"""Bounds on the test error, and what the exponent of a prior implies for it."""

from occamlab.bounds.certificate import prequential
from occamlab.bounds.exponents import LeastErrors, flat_prior, power_law, steep_prior
from occamlab.bounds.theorems import (
    finite_class,
    mcallester,
    mean_occam,
    occam,
    pac_bayes,
    pac_bayes_kl,
)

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
    "prequential",
    "steep_prior",
]
