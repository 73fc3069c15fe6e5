"""The discrete fully connected network (DFCN), whose weights spell out a Boolean formula."""

from occamlab.dfcn.network import DFCN
from occamlab.functions import targets
from occamlab.functions.formulas import Formula

__all__ = [
    "DFCN",
    "Formula",
    "targets",
]
