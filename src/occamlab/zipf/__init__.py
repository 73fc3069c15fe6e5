"""How probability falls with rank."""

from occamlab.zipf.exponent import ZipfFit, fit
from occamlab.zipf.power_law import PowerLaw, predictive_information
from occamlab.zipf.ranks import normalization, rank_probabilities
from occamlab.zipf.staircase import Staircase, equicorrelated
from occamlab.zipf.structured import structured_prior

__all__ = [
    "PowerLaw",
    "Staircase",
    "ZipfFit",
    "equicorrelated",
    "fit",
    "normalization",
    "predictive_information",
    "rank_probabilities",
    "structured_prior",
]
