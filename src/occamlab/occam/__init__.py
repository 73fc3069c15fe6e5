"""Generalisation seen through complexity: what is learned, and what Bayes' rule predicts."""

from occamlab.occam.census import ClassSizes, class_sizes
from occamlab.occam.decoupling import Neighbors, extrapolate, neighbors
from occamlab.occam.unbiased import UnbiasedLearner, unbiased_learner

__all__ = [
    "ClassSizes",
    "Neighbors",
    "UnbiasedLearner",
    "class_sizes",
    "extrapolate",
    "neighbors",
    "unbiased_learner",
]
