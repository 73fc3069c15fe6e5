"""The audit's rank curve from the model's kernel, which goes on where counting stops."""

import numpy as np
from threadpoolctl import threadpool_limits

from occamlab._core.errors import InputError
from occamlab.gp import prior, rank_curve
from occamlab.kernels.closed_form import closed_form_kernel, has_closed_form
from occamlab.kernels.monte_carlo import KernelSampler
from occamlab.kernels.signals import NoRuleError
from occamlab.models.reading.network import Network
from occamlab.report.results import KernelRanks

_DRAWS, _MOST_DRAWS = 600, 6000  # the first leaves out constant functions, which cost nothing
_KERNEL_WORK = 4e10  # multiply-adds, as for counting on one subset


def survey_ranks(network: Network, x: np.ndarray, y: np.ndarray, seed: int) -> KernelRanks | str:
    """The curve on these inputs with their labels' place on it, or why there is none."""
    try:
        with threadpool_limits(1):
            matrix, method = _kernel(network, x, seed)
            signs = prior(matrix).sample(_MOST_DRAWS, seed=seed) > 0
            varied = float(np.mean(signs.any(axis=1) & ~signs.all(axis=1)))
            samples = int(_DRAWS / max(varied, _DRAWS / _MOST_DRAWS))
            curve = rank_curve(matrix, samples=samples, seed=seed)
            return KernelRanks(curve, curve.locate(y), method)
    except InputError as error:
        return str(error)


def _kernel(network: Network, x: np.ndarray, seed: int) -> tuple[np.ndarray, str]:
    try:
        affordable = np.inf if has_closed_form(network.mlp) else _KERNEL_WORK
        kernel = closed_form_kernel(network, x, max_work=affordable)
    except NoRuleError:
        sampler = KernelSampler(network, x, seed=seed, max_work=_KERNEL_WORK)
        blocks = min(sampler.plan.wanted, sampler.plan.allowed)
        return np.sum(list(sampler.blocks(0, blocks)), axis=0), sampler.method(blocks)
    return kernel.matrix, kernel.method
