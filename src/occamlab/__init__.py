"""Measure which functions a PyTorch network favours, and bound its test error before training.

Names load on first use, so that importing the package does not import torch or Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from occamlab._core.errors import InputError
from occamlab._core.estimate import Estimate

if TYPE_CHECKING:
    from occamlab import (
        bounds,
        complexity,
        data,
        dfcn,
        diagnostics,
        features,
        gp,
        kernels,
        models,
        occam,
        optim,
        two_layer,
        zipf,
    )
    from occamlab.counts.agreement import Agreement, compare_counts
    from occamlab.counts.function_counts import FunctionCounts, load
    from occamlab.counts.running.pool import ordered_map
    from occamlab.gp import rank_curve
    from occamlab.models import Gaussian
    from occamlab.priors import sample_prior
    from occamlab.priors.subset import FinitePosterior, finite_posterior, log_probability
    from occamlab.training.ensembles import sample_trained
    from occamlab.training.ensembles.effective import effective_prior
    from occamlab.workflows.audit.auditing import audit
    from occamlab.workflows.compare.comparing import compare
    from occamlab.workflows.posterior.posteriors import Learned, Posteriors
    from occamlab.workflows.train import train

__version__ = "0.1.0"

__all__ = [
    "Agreement",
    "Estimate",
    "FinitePosterior",
    "FunctionCounts",
    "Gaussian",
    "InputError",
    "Learned",
    "Posteriors",
    "audit",
    "bounds",
    "compare",
    "compare_counts",
    "complexity",
    "data",
    "dfcn",
    "diagnostics",
    "effective_prior",
    "features",
    "finite_posterior",
    "gp",
    "kernels",
    "load",
    "log_probability",
    "models",
    "occam",
    "optim",
    "ordered_map",
    "rank_curve",
    "sample_prior",
    "sample_trained",
    "train",
    "two_layer",
    "zipf",
]

_HOMES = {
    "Agreement": "counts.agreement",
    "FinitePosterior": "priors.subset",
    "FunctionCounts": "counts.function_counts",
    "Gaussian": "models",
    "Learned": "workflows.posterior.posteriors",
    "Posteriors": "workflows.posterior.posteriors",
    "audit": "workflows.audit.auditing",
    "compare": "workflows.compare.comparing",
    "compare_counts": "counts.agreement",
    "effective_prior": "training.ensembles.effective",
    "finite_posterior": "priors.subset",
    "load": "counts.function_counts",
    "log_probability": "priors.subset",
    "ordered_map": "counts.running.pool",
    "rank_curve": "gp",
    "sample_prior": "priors",
    "sample_trained": "training.ensembles",
    "train": "workflows.train",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"occamlab.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"occamlab.{name}")
    raise AttributeError(f"module 'occamlab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
