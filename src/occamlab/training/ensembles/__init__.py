"""Many independent training runs, and the functions that they learn."""

from occamlab.training.ensembles.result import Ensemble
from occamlab.training.ensembles.sampling import effective_prior, sample_trained

__all__ = ["Ensemble", "effective_prior", "sample_trained"]
