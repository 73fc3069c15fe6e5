"""Kernels, priors and ensembles of modules with state, checkpoints or complex parameters."""

import copy
import threading
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.ao.quantization import FakeQuantize
from torch.utils.checkpoint import checkpoint

import occamlab as ol
from occamlab.models.reading.network import read

X = torch.from_numpy(np.random.default_rng(0).normal(size=(9, 2, 5)).astype(np.float32))
Y = np.arange(9) % 2
ntk = partial(ol.kernels.ntk, max_work=0)


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def around(middle):
    return nn.Sequential(nn.Conv1d(2, 3, 2), middle, nn.Tanh(), nn.Flatten(), nn.Linear(12, 1))


def jacobian(model, x):
    """Of one call on the whole batch, from the state that the model holds."""
    model = copy.deepcopy(model).eval()
    rows = [
        torch.autograd.grad(value, list(model.parameters()), retain_graph=True)
        for value in model(x).flatten()
    ]
    return np.array([np.concatenate([part.resolve_conj().ravel() for part in row]) for row in rows])


class Centred(nn.Module):
    def forward(self, x):
        return x - x.mean(0)


class Average(nn.Module):
    """Moves in eval mode too, and out of autograd's sight."""

    def __init__(self):
        super().__init__()
        self.register_buffer("size", torch.ones(()))

    def forward(self, x):
        self.size.data.lerp_(x.detach().std(), 0.3)
        return x / self.size.clone()


class Counting(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x / self.calls


LAYERS = {
    "batch statistics": lambda: nn.BatchNorm1d(3, track_running_stats=False),
    "instance statistics": lambda: nn.InstanceNorm1d(3, track_running_stats=True),
    "spectral norm": lambda: nn.utils.spectral_norm(nn.Linear(4, 4)),
    "observer": FakeQuantize,
    "own buffer": Average,
    "own attribute": Counting,
    "own batch mean": Centred,
}


@pytest.mark.parametrize("name", LAYERS)
def test_the_empirical_kernel_is_that_of_the_modules_own_call(name):
    model = around(LAYERS[name]())
    with torch.no_grad():
        model(3 * X + 1)
    state = copy.deepcopy(model.state_dict())
    for x, x2 in ((X, None), (X[:4], X[2:])):
        expected = jacobian(model, x) @ jacobian(model, x if x2 is None else x2).T
        found = ol.kernels.empirical_ntk(model, x, x2, memory=2500)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(model.state_dict(), state)


@pytest.mark.filterwarnings("ignore:The model's output for one input")
def test_the_sampled_kernel_keeps_a_batch_together():
    """The outputs are the centred inputs times the weights, so every draw has the same kernel."""
    model, x = nn.Sequential(nn.Linear(5, 1), Centred()), X[:, 0]
    found = ntk(model, x, parameterization="standard")
    np.testing.assert_allclose(found, (x - x.mean(0)) @ (x - x.mean(0)).T, atol=1e-5)


def test_what_is_no_function_of_the_weights_is_refused():
    class Noisy(nn.Module):
        def forward(self, x):
            return x + torch.randn_like(x)

    with pytest.raises(ol.InputError, match="do not define a function"):
        ol.kernels.empirical_ntk(around(Noisy()), X)
    with pytest.raises(ol.InputError, match="observers"):
        ol.sample_prior(lambda: around(FakeQuantize()), X, 4)
    closed = around(nn.Identity())
    closed.forward = lambda x: closed[4](closed[0](x).flatten(1))
    with pytest.raises(ol.InputError, match="closure"):
        ol.kernels.empirical_ntk(closed, X)


def test_critical_samples_hold_a_batchs_statistics_still():
    """The boundary lies at the mean, 10, so the two inputs beside it are critical."""
    model = nn.BatchNorm1d(1, track_running_stats=False)
    x = np.r_[9.9, 10.1, 7.95, 8.05, np.repeat([8.0, 12.0], 126), 11.95, 12.05]
    assert ol.diagnostics.critical_sample_ratio(model, x, radius=0.2).value == 2 / 258


class Checkpointed(nn.Module):
    def __init__(self, reentrant, middle):
        super().__init__()
        self.layers, self.reentrant = around(middle()), reentrant

    def part(self, x, start):
        return nn.functional.dropout(self.layers[start : start + 2](x))

    def forward(self, x):
        for start in (0, 2):
            if self.reentrant is None:
                x = self.part(x, start)
            else:
                x = checkpoint(self.part, x, start, use_reentrant=self.reentrant)
        return self.layers[4](x)


GRADIENTS = {
    "empirical": lambda model: ol.kernels.empirical_ntk(model, X[:3]).matrix,
    "ntk": lambda model: ntk(model, X[:3]).matrix,
    "ensemble": lambda model: (
        ol.sample_trained(
            model, X, Y, 1, train_size=6, stop="steps", max_steps=2, lr=0.1, keep_outputs=True
        ).outputs
    ),
    "propagation": lambda model: ol.diagnostics.signal_propagation(model, X, draws=2).gradient,
    "critical": lambda model: ol.diagnostics.critical_sample_ratio(model, X, radius=0.2).value,
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "middle",
    [nn.Identity, pytest.param(lambda: nn.BatchNorm1d(3), marks=pytest.mark.slow)],
    ids=["plain", "norm"],
)
@pytest.mark.parametrize("name", GRADIENTS)
def test_checkpoints_change_no_gradient(name, middle):
    model = Checkpointed(None, middle)
    expected = GRADIENTS[name](model)
    for model.reentrant in (True, False):
        np.testing.assert_allclose(GRADIENTS[name](model), expected, rtol=1e-5)


def test_other_threads_and_later_calls_keep_their_checkpoints():
    kinds = []

    def note():
        result = checkpoint(torch.sin, torch.ones(1, requires_grad=True), use_reentrant=True)
        kinds.append(type(result.grad_fn).__name__)

    def meanwhile(*_):
        thread = threading.Thread(target=note)
        thread.start()
        thread.join()

    model = nn.Linear(1, 1)
    model.register_forward_hook(meanwhile)
    ol.kernels.empirical_ntk(model, [1.0])
    note()
    assert set(kinds) == {"CheckpointFunctionBackward"}


class Complex(nn.Module):
    """Re(w x) for complex w and x; `split` holds w as two real numbers, drawn alike."""

    def __init__(self, split=False):
        super().__init__()
        parts = torch.randn(5, 2).tanh()
        self.weight = nn.Parameter(parts if split else torch.view_as_complex(parts))

    def forward(self, x):
        weight = self.weight if self.weight.is_complex() else torch.view_as_complex(self.weight)
        return (torch.complex(x[:, 0], x[:, 1]) * weight).sum(1).real


def test_a_complex_parameter_is_two_real_ones():
    gram = X.flatten(1) @ X.flatten(1).T
    np.testing.assert_allclose(ol.kernels.empirical_ntk(Complex(), X), gram, atol=1e-5)
    standard = ntk(Complex, X, parameterization="standard")
    np.testing.assert_allclose(standard, gram, atol=1e-5)
    found, expected = (ntk(each, X) for each in (Complex, lambda: Complex(True)))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("optimizer", ["adam", "sgld"])
def test_complex_ensembles_train_as_real_ones(optimizer):
    options = {"train_size": 6, "stop": "steps", "max_steps": 3, "lr": 0.1, "keep_outputs": True}
    found = ol.sample_trained(Complex, X, Y, 2, optimizer=optimizer, **options)
    expected = ol.sample_trained(
        lambda: Complex(True), X, Y, 2, optimizer=optimizer, path="loop", **options
    )
    np.testing.assert_allclose(found.outputs, expected.outputs, atol=1e-5)


class Modulus(nn.Linear):
    def __init__(self):
        super().__init__(5, 40, dtype=torch.complex64)

    def forward(self, x):
        return super().forward(x.to(self.weight.dtype)).abs()


def test_complex_weights_are_drawn_whole_or_refused():
    network = read(Modulus(), X[:, 0])
    one, other = (network.draw(seed).weight.imag for seed in (0, 1))
    assert (one != other).all()
    with pytest.raises(ol.InputError, match=r"No reset_parameters method draws 'weight'"):
        read(Complex(), X)
    with pytest.raises(ol.InputError, match="real weights, but those of the model are complex"):
        read(Modulus, X[:, 0], init=ol.Gaussian())
    with pytest.raises(ol.InputError, match="has complex parameters"):
        read(nn.Linear(5, 1, dtype=torch.complex64), X[:, 0])
