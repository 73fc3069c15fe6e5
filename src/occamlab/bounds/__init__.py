"""Bounds on the test error."""

from occamlab.bounds.realizable import pac_bayes

__all__ = ["pac_bayes"]
