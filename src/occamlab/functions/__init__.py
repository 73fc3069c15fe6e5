"""Functions as labellings of a fixed list of inputs, and counts of them."""

from occamlab.functions.counts import FunctionCounts, load
from occamlab.functions.space import Space, as_labels

__all__ = ["FunctionCounts", "Space", "as_labels", "load"]
