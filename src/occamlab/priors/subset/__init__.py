"""Subset simulation in weight space: probabilities too small to count, and posteriors."""

from occamlab.priors.subset.posterior import FinitePosterior, finite_posterior, log_probability

__all__ = ["FinitePosterior", "finite_posterior", "log_probability"]
