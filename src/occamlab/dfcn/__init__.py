"""The discrete fully connected network (DFCN), whose weights spell out a Boolean formula."""

from occamlab.counts.boolean import targets
from occamlab.counts.boolean.formulas import Formula
from occamlab.dfcn import bounds
from occamlab.dfcn.bounds import best_width
from occamlab.dfcn.chains import run_chains, sample_posterior
from occamlab.dfcn.exact import exact_prior, probability
from occamlab.dfcn.learners import Fit, Trace, greedy, metropolis, oracle
from occamlab.dfcn.network import DFCN
from occamlab.dfcn.sampling import sample_prior

__all__ = [
    "DFCN",
    "Fit",
    "Formula",
    "Trace",
    "best_width",
    "bounds",
    "exact_prior",
    "greedy",
    "metropolis",
    "oracle",
    "probability",
    "run_chains",
    "sample_posterior",
    "sample_prior",
    "targets",
]
