"""Whether a module's weights came from its layers' resets and, if not, whether it was trained.

A built module does not record what was done to it: writes through `.data` are not counted, and a
copy or a load forgets the rest. So its values are tested. Weights that fail are never passed over
in silence; the guess at the cause only chooses between a warning and a refusal.
"""

import math
import statistics
import warnings
from collections.abc import Callable

import torch
from torch import nn

from occamlab._core.messages import listing
from occamlab.models.drawing.gaussian import Gaussian, gaussian_laws
from occamlab.models.drawing.laws import Law
from occamlab.models.drawing.recording import constant_law
from occamlab.models.reading.roles import linear_layers
from occamlab.models.running.devices import cpu_float64
from occamlab.models.running.failures import UndrawableError
from occamlab.models.torch_private import write_count

ASK_FOR_BUILDER = (
    "Pass a function or class that builds the model, so that its own initialisation is used"
)
# Each test holds at any size, so a stock tensor fails one with probability under FALSE_ALARM.
FALSE_ALARM = 1e-10
_SURPRISE = -math.log(FALSE_ALARM / 2)
_MAX_VALUES = 100_000
_MAX_INITIAL_WRITES = 12
_FEW = 30


def require_reset_weights(
    held: dict[str, nn.Parameter], laws: dict[str, Law | None], sample: nn.Module
) -> list[str]:
    """Compare the parameters named in `laws` with a reset `sample`. Trained ones get a note."""
    fresh = dict(sample.named_parameters())
    odd = {name: law for name, law in laws.items() if not _matches(held[name], law, fresh[name])}
    if not odd:
        return []
    if _was_trained(held, odd):
        note = (
            "The model's weights look trained. They are not used: each layer's default "
            "initialisation stands in for the one they started from. If that was a different one, "
            "pass a function that builds the model. To keep the body, use models.head_only."
        )
        warnings.warn(note, stacklevel=5)
        return [note]
    covered = gaussian_laws(Gaussian() if linear_layers(sample) else None, sample)
    name = next(iter(odd))
    raise UndrawableError(
        "The model seems to have a custom initialisation (or to be trained), which cannot be "
        f"repeated from the built module: {listing(odd)} did not come from reset_parameters "
        f"({name!r} has scale {root_mean_square(held[name]):.3g}; a reset gives "
        f"{root_mean_square(fresh[name]):.3g}). {ASK_FOR_BUILDER}"
        + (", or choose init=Gaussian(...)." if odd.keys() <= covered.keys() else ".")
    )


def _matches(values: torch.Tensor, law: Law | None, redrawn: torch.Tensor) -> bool:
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


def _was_trained(held: dict[str, nn.Parameter], odd: dict[str, Law | None]) -> bool:
    """Tell training from a custom initialisation. Where in doubt, the answer is no."""
    trainable = [p for p in held.values() if p.requires_grad] or list(held.values())
    if statistics.median_low(map(write_count, trainable)) > _MAX_INITIAL_WRITES:
        return True  # an optimiser has been stepping them
    if any(p.numel() > 1 and constant_law(p) for p in trainable):
        return False  # training leaves no bias or gain level
    gains = [held[name] for name, law in odd.items() if law == Law("constant", 1.0)]
    if gains and all((gain < 0).float().mean() > 1 / 4 for gain in gains):
        return False  # nor does it turn many gains negative in every layer,
    matrices = [held[name] for name in odd if held[name].ndim > 1 and held[name].numel() > _FEW]
    if any(p.is_floating_point() and p.min() * p.max() >= 0 for p in matrices):
        return False  # or leave a matrix with one sign
    return (
        any(p.grad is not None for p in held.values())
        or any(law in (Law("constant", 0.0), Law("constant", 1.0)) for law in odd.values())
        or all(_has_drifted(held[name], law) for name, law in odd.items())
        or any(_fits_no_initialiser(held[name]) for name in odd)
    )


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
    sizes = _sample(values).abs() / law.scale
    if not 1 < (reach := float(values.detach().abs().max()) / law.scale) < 1.3:
        return False
    wider = len(sizes) * (1 - 1 / reach)  # the entries that a wider uniform law would put there
    return wider < _FEW or bool((sizes > 1).sum() < wider - 3 * math.sqrt(wider))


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
