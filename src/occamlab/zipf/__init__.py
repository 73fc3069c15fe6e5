"""How probability falls with rank."""

from occamlab.zipf.exponent import ZipfFit, fit
from occamlab.zipf.ranks import normalization, rank_probabilities

__all__ = ["ZipfFit", "fit", "normalization", "rank_probabilities"]
