"""Bounds on the test error."""

from occamlab.bounds.agnostic import mcallester, occam, pac_bayes_kl
from occamlab.bounds.realizable import finite_class, mean_occam, pac_bayes

__all__ = ["finite_class", "mcallester", "mean_occam", "occam", "pac_bayes", "pac_bayes_kl"]
