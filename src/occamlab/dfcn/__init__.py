"""The discrete fully connected network (DFCN), whose weights spell out a Boolean formula."""

from occamlab.dfcn.chains import run_chains, sample_posterior
from occamlab.dfcn.fits import Fit, Trace
from occamlab.dfcn.learners import greedy, metropolis, oracle
from occamlab.dfcn.network import DFCN
from occamlab.functions import targets
from occamlab.functions.formulas import Formula

__all__ = [
    "DFCN",
    "Fit",
    "Formula",
    "Trace",
    "greedy",
    "metropolis",
    "oracle",
    "run_chains",
    "sample_posterior",
    "targets",
]
