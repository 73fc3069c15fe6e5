"""The neural-network Gaussian process (NNGP) kernel and the neural tangent kernel (NTK)."""

import math
import warnings
from dataclasses import replace
from typing import Any

from occamlab._core.arguments import one_of, real_number, seed_number, whole_number
from occamlab._core.fingerprints import rows_fingerprint
from occamlab.counts.running.pool import AnyExecutor
from occamlab.kernels.kernel import MEMORY, Kernel, kernel_inputs
from occamlab.kernels.monte_carlo import FEATURES_PER_INPUT, MAX_WORK
from occamlab.kernels.network_kernel import ModelEvidence, NetworkKernel, evidence_inputs
from occamlab.models import Gaussian
from occamlab.models.reading.adapting import adapt
from occamlab.models.reading.network import read
from occamlab.models.running.devices import Device, checked_device


def nngp(
    model: Any,
    x: Any,
    x2: Any = None,
    *,
    init: Gaussian | None = None,
    seed: int = 0,
    max_work: float = MAX_WORK,
    memory: int = MEMORY,
    executor: AnyExecutor | None = None,
    device: Device = "cpu",
) -> Kernel:
    """The kernel K(x, x') = E[f(x) f(x')] of one output f of a freshly initialised model.

    Where every layer has a rule it is the infinite-width limit. A layer whose weights have variance
    w / fan_in and whose biases have variance b maps K to wK + b, and an activation g maps it to
    E[g(u) g(v)] for Gaussians with covariance K (Lee and others, *Deep neural networks as Gaussian
    processes*, 2018). Otherwise it is a Monte Carlo average at the model's own width, with
    `.stderr`, and `.method` names the layer in the way.

    Args:
        model: An `nn.Module`, or a function that builds one. Its weights are drawn afresh.
        x: Inputs along the first axis, at most 10,000.
        x2: Inputs for the columns; `x` by default.
        init: A `Gaussian`, or None for the model's own initialisation.
        seed: Fixes the Monte Carlo draws.
        max_work: The multiply-adds that they may take.
        memory: Bytes for the closed form's tiles in progress; with an executor, for each of them.
        executor: Runs the tiles or the draws, with the same result; by default, a thread on each
            core.
        device: Where Monte Carlo draws run, such as "cuda", with the weights that the CPU would
            draw. The closed form runs on the CPU.

    >>> from torch import nn
    >>> from occamlab import Gaussian
    >>> model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 1))
    >>> nngp(model, [[1.0, 0.0], [0.0, 1.0]], init=Gaussian(2.0)).matrix.round(3)
    array([[4.   , 1.273],
           [1.273, 4.   ]])
    """
    return _read_kernel(model, x, x2, None, init, seed, max_work, memory, executor, device)


def ntk(
    model: Any,
    x: Any,
    x2: Any = None,
    *,
    init: Gaussian | None = None,
    parameterization: str = "ntk",
    seed: int = 0,
    max_work: float = MAX_WORK,
    memory: int = MEMORY,
    executor: AnyExecutor | None = None,
    device: Device = "cpu",
) -> Kernel:
    """The neural tangent kernel T(x, x') = E[grad f(x) . grad f(x')] of one output f.

    Where every layer has a rule it is the infinite-width limit (Jacot, Gabriel and Hongler, *Neural
    tangent kernel*, 2018). With K, w and b as in `nngp`, an activation g multiplies T by
    E[g'(u) g'(v)], and a layer maps it to

        wT + wK + b          if parameterization is "ntk",
        wT + fan_in K + 1    if it is "standard".

    The first differentiates in weights and biases divided by their initial deviations. The second
    differentiates in the module's own parameters, as torch's optimisers do, and so grows with its
    widths. Frozen parameters count in neither. The other arguments, and the Monte Carlo average
    where a layer has no rule, are as in `nngp`.

    >>> from torch import nn
    >>> from occamlab import Gaussian
    >>> model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 1))
    >>> ntk(model, [[1.0, 0.0], [0.0, 1.0]], init=Gaussian(2.0)).matrix.round(3)
    array([[8.   , 1.273],
           [1.273, 8.   ]])
    """
    one_of("parameterization", parameterization, ("ntk", "standard"))
    return _read_kernel(
        model, x, x2, parameterization, init, seed, max_work, memory, executor, device
    )


def _read_kernel(
    model: Any,
    x: Any,
    x2: Any,
    parameterization: str | None,
    init: Gaussian | None,
    seed: int,
    max_work: float,
    memory: int,
    executor: AnyExecutor | None,
    device: Device,
) -> Kernel:
    seed, memory = seed_number(seed), whole_number("memory", memory, 1)
    max_work, device = real_number("max_work", max_work, 0), checked_device(device)
    model, x, x2 = adapt(model, x, x2, device=device)
    x, x2 = kernel_inputs(x, x2)
    kernel = NetworkKernel(
        read(model, x, init=init, device=device),
        parameterization=parameterization,
        seed=seed,
        max_work=max_work,
        exact_work=math.inf,
        memory=memory,
        executor=executor,
    ).on(x, x2)
    if kernel._features and kernel._features < FEATURES_PER_INPUT * max(kernel.shape):
        warnings.warn(
            f"The work budget allows only {kernel._features:,} features for "
            f"{max(kernel.shape):,} inputs. With under {FEATURES_PER_INPUT} for each, an "
            "evidence computed from this kernel is biased: use fewer inputs for that.",
            stacklevel=3,
        )
    return replace(kernel, _rows=rows_fingerprint(x) if x2 is None else None)


def model_evidence(
    model: Any,
    x: Any,
    y: Any,
    *,
    classes: int | None = None,
    init: Gaussian | None = None,
    seed: int = 0,
    max_work: float = MAX_WORK,
    executor: AnyExecutor | None = None,
    device: Device = "cpu",
) -> ModelEvidence:
    """ln P(labels = y) for a freshly initialised model, as the audit's bound takes it.

    It is `gp.log_evidence` of the `nngp` kernel, for a class index on each input. The kernel is
    that of one output, and each of the `classes` has an independent copy. A Monte Carlo kernel is
    doubled until the evidence is stable or `max_work` is spent, and gives it a standard error.
    Except for an MLP, the closed form is used only if it takes under half of `max_work`. The other
    arguments are as in `nngp`. Past 10,000 rows, use `KernelClassifier`'s Gaussian `log_evidence_`.

    >>> found = model_evidence("mlp:depth=1", [[1.0, 0.0], [0.0, 1.0]], [1, 1], init=Gaussian())
    >>> round(found.log_evidence.value, 2), found.kernel_method
    (-1.2, 'closed form at infinite width')
    """
    seed, max_work = seed_number(seed), real_number("max_work", max_work, 0)
    device = checked_device(device)
    model, x, _ = adapt(model, x, device=device)
    network = read(model, evidence_inputs(x), init=init, outputs=1, device=device)
    kernel = NetworkKernel(network, seed=seed, max_work=max_work, executor=executor)
    return kernel.evidence(x, y, classes)
