"""The functions that untrained networks express."""

from occamlab.priors.sampling import sample_prior

__all__ = ["sample_prior"]
