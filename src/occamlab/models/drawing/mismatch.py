"""Whether a module's weights came from its layers' resets and, if not, whether it was trained."""

import math
import statistics
from collections.abc import Callable

import torch

from occamlab.models.drawing.laws import Law
from occamlab.models.drawing.recording import constant_law
from occamlab.models.running.devices import cpu_float64

# Each test holds at any size, so a stock tensor fails one with probability under FALSE_ALARM.
FALSE_ALARM = 1e-10
_SURPRISE = -math.log(FALSE_ALARM / 2)
_MAX_VALUES = 100_000
_MAX_INITIAL_WRITES = 12


def matches(values: torch.Tensor, law: Law | None, redrawn: torch.Tensor) -> bool:
    """Whether `values` could be a draw from `law` or, with no law, from that behind `redrawn`."""
    rounding = 2 * torch.finfo(values.dtype).eps if values.is_floating_point() else 0.0
    sample = _sample(values)
    n = len(sample)
    if n == 0:
        return True
    if not sample.isfinite().all():
        return False
    if law is None:
        return _same_distribution(sample, _sample(redrawn))
    if law.kind == "constant":
        return bool(((sample - law.scale).abs() <= rounding * abs(law.scale)).all())
    if constant_law(values) and (n > 2 or sample[0] == 0):
        return False
    z = sample / law.scale
    slack = math.sqrt(_SURPRISE / (2 * n)) + rounding  # Dvoretzky-Kiefer-Wolfowitz
    if law.kind == "uniform":
        largest = float(z.abs().max())
        fills_range = FALSE_ALARM ** (1 / n) - rounding <= largest <= 1 + rounding
        return fills_range and _distance(z, lambda t: (t + 1) / 2) <= slack
    chi_square = torch.special.gammainc(z.new_tensor(n / 2), z.square().sum() / 2)
    return FALSE_ALARM < chi_square < 1 - FALSE_ALARM and _distance(z, torch.special.ndtr) <= slack


def looks_trained(
    parameters: dict[str, torch.Tensor], laws: dict[str, Law | None], mismatched: list[str]
) -> bool:
    """Tell training from a custom initialisation. Where in doubt, the answer is no."""
    trainable = {name: p for name, p in parameters.items() if p.requires_grad} or parameters
    writes = [0 if p.is_inference() else p._version for p in trainable.values()]
    if statistics.median_low(writes) > _MAX_INITIAL_WRITES:
        return True  # an optimiser has been stepping them
    if any(p.numel() > 1 and constant_law(p) for p in trainable.values()):
        return False  # training leaves no bias or gain level
    if any(p.grad is not None for p in parameters.values()):
        return True
    if any(laws[name] in (Law("constant", 0.0), Law("constant", 1.0)) for name in mismatched):
        return True
    if all(_has_drifted(parameters[name], laws[name]) for name in mismatched):
        return True
    return any(_fits_no_initialiser(parameters[name]) for name in mismatched)


def root_mean_square(values: torch.Tensor) -> float:
    return float(_sample(values).square().mean().sqrt())


def _sample(values: torch.Tensor) -> torch.Tensor:
    """Sorted values, thinned evenly if there are many."""
    flat = values.detach().reshape(-1)
    return cpu_float64(flat[:: max(1, len(flat) // _MAX_VALUES)]).flatten().sort().values


def _distance(ordered: torch.Tensor, cdf: Callable[[torch.Tensor], torch.Tensor]) -> float:
    """Kolmogorov's distance, less half a step."""
    n = len(ordered)
    return float((cdf(ordered) - (torch.arange(n) + 0.5) / n).abs().max())


def _same_distribution(a: torch.Tensor, b: torch.Tensor) -> bool:
    n = len(a)
    points = torch.cat([a, b])
    gap = torch.searchsorted(a, points, right=True) - torch.searchsorted(b, points, right=True)
    if gap.abs().max() > math.sqrt(_SURPRISE * n):
        return False
    sizes = sorted([float(a.norm()), float(b.norm())])
    return n < 64 or sizes[1] <= sizes[0] * 1.05 * math.exp(10 / math.sqrt(n))


def _has_drifted(values: torch.Tensor, law: Law | None) -> bool:
    """A few steps of training push some entries just past the edges of a uniform law."""
    if law is None or law.kind != "uniform":
        return False
    return 1 < float(values.detach().abs().max()) / law.scale < 1.3


def _fits_no_initialiser(values: torch.Tensor) -> bool:
    """Whether a matrix is none of: uniform, normal, truncated normal, orthogonal or sparse."""
    if values.ndim < 2 or values.numel() < 32:
        return False
    matrix = cpu_float64(values.flatten(1)[:512, :512]).flatten(1)
    if not matrix.isfinite().all() or (matrix == 0).double().mean() > 0.05:
        return False
    singular = torch.linalg.svdvals(matrix)
    if len(singular) > 1 and singular[0] < 1.001 * singular[-1]:
        return False
    z = (matrix - matrix.mean()) / matrix.std()
    if torch.linalg.matrix_norm(z, 2) > sum(map(math.sqrt, z.shape)) + 1.5:
        return True  # one direction stands out more than independent entries allow
    # Each law's kurtosis and its range in standard deviations, with four standard errors of room.
    kurtosis, reach, error = z.pow(4).mean(), (z.max() - z.min()) / 2, 4 / math.sqrt(z.numel())
    uniform = reach < math.sqrt(3) * (1 + 0.45 * error)
    truncated = reach < 2.274 * (1 + 0.6 * error) and kurtosis > 2.366 - 2 * error
    normal = 3 - 5 * error < kurtosis < 3 + 10 * error
    return not (uniform or truncated or normal)
