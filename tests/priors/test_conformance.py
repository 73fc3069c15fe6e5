"""One suite for every path. The yardstick is a loop that uses nothing of the library."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats
from torch import nn

import occamlab as ol
from occamlab.models.reading.network import read
from occamlab.priors.sampling import choose_sampler
from tests.statistics import SIGNIFICANCE, same_law_pvalue

X = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
X_BIASED = X + np.float32([1, 0, 0])  # so that a wrong bias scale shows
DRAWS = {"fused": 200_000, "batched": 30_000, "loop": 4_000}
YARDSTICK_DRAWS = 40_000

ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh, "erf": torch.erf, "gelu": nn.functional.gelu}
# sizes, activation, (sigma_w, sigma_b) or None for torch's default
CASES = {
    "relu, default": ((3, 7, 6, 1), "relu", None),
    "tanh, chaotic": ((3, 6, 6, 6, 1), "tanh", (3.0, 0.5)),
    "erf": ((3, 4, 1), "erf", (1.5, 0.3)),
    "gelu, narrow": ((3, 2, 2, 1), "gelu", (2.0, 0.1)),
    "three classes": ((3, 6, 3), "relu", (1.4, 0.2)),
    "perceptron, five classes": ((3, 5), "relu", None),
}
RESIDUAL, RESIDUAL_SCALES = "residual", (1.4, 0.5)


def slow_unless(quick, *values):
    return pytest.param(*values, marks=() if quick else pytest.mark.slow)


def samplers(*cases, quick=("fused",)):
    """The fused path has one sampler for MLPs, and another for the rest."""
    pairs = [(case, path) for case in cases for path in DRAWS] + [(RESIDUAL, "fused")]
    return [slow_unless(path in quick, case, path) for case, path in pairs]


every_path = pytest.mark.parametrize("path", DRAWS)
every_path_in_time = pytest.mark.parametrize("path", [slow_unless(p == "fused", p) for p in DRAWS])


class OwnResNet(nn.Module):
    """It takes the three features as an image of one row."""

    def __init__(self):
        super().__init__()
        self.stem, self.head = nn.Conv2d(1, 2, (1, 2), padding=(0, 1)), nn.Linear(4, 1)
        self.block = nn.Sequential(nn.Conv2d(2, 2, (1, 3), padding=(0, 1)), nn.BatchNorm2d(2))

    def forward(self, x):
        x = self.stem(x[:, None, None]).relu()
        return self.head(nn.functional.max_pool2d(x + self.block(x), (1, 2)).flatten(1))


class OwnMLP(nn.Module):
    def __init__(self, sizes, activation):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(sizes))
        self.activation = activation

    def forward(self, x):
        for layer in self.layers[:-1]:
            x = ACTIVATIONS[self.activation](layer(x))
        return self.layers[-1](x)


def model_and_init(case):
    if case == RESIDUAL:
        return OwnResNet(), ol.Gaussian(*RESIDUAL_SCALES)
    sizes, activation, scales = CASES[case]
    return OwnMLP(sizes, activation), scales and ol.Gaussian(*scales)


def plain_prior(sizes, activation, scales, x, draws):
    rng = np.random.default_rng(1)
    h = np.broadcast_to(x.astype(float), (draws, *x.shape))
    for depth, (fan_in, fan_out) in enumerate(pairwise(sizes)):
        shape = draws, fan_in + 1, fan_out
        if scales is None:
            weights = rng.uniform(-1, 1, shape) / np.sqrt(fan_in)
        else:
            deviations = np.r_[[scales[0] / np.sqrt(fan_in)] * fan_in, scales[1]]
            weights = rng.normal(size=shape) * deviations[:, None]
        if depth:
            h = ACTIVATIONS[activation](torch.from_numpy(h)).numpy()
        h = h @ weights[:, :-1] + weights[:, -1:]
    labels = h[..., 0] > 0 if sizes[-1] == 1 else h.argmax(axis=-1)
    return ol.FunctionCounts.from_labels(labels, classes=max(2, sizes[-1]))


def plain_residual_prior(sigma_w, sigma_b, x, draws):
    """Activations are (draws, inputs, channels, positions)."""
    rng = np.random.default_rng(1)

    def convolution(h, channels, window, padding):
        windows = sliding_window_view(np.pad(h, [(0, 0)] * 3 + [(padding, padding)]), window, 3)
        weights = rng.normal(size=(draws, channels, h.shape[2], window))
        weights *= sigma_w / np.sqrt(h.shape[2] * window)
        biases = sigma_b * rng.normal(size=(draws, 1, channels, 1))
        return np.einsum("dicpw,docw->diop", windows, weights) + biases

    h = np.maximum(convolution(np.broadcast_to(x[:, None], (draws, len(x), 1, 3)), 2, 2, 1), 0)
    branch = convolution(h, 2, 3, 1)
    branch -= branch.mean((1, 3), keepdims=True)
    h += branch / np.sqrt(branch.var((1, 3), keepdims=True) + 1e-5)
    outputs = convolution(h.reshape(draws, len(x), 2, 2, 2).max(4), 1, 2, 0)
    return ol.FunctionCounts.from_labels(outputs[..., 0, 0] > 0)


@cache
def yardstick(case):
    if case == RESIDUAL:
        return plain_residual_prior(*RESIDUAL_SCALES, X_BIASED, YARDSTICK_DRAWS)
    return plain_prior(*CASES[case], X_BIASED, YARDSTICK_DRAWS)


@cache
def drawn(case, path):
    model, init = model_and_init(case)
    return ol.sample_prior(model, X_BIASED, DRAWS[path], init=init, heads=1, path=path)


@pytest.mark.parametrize(
    ("case", "path"),
    [slow_unless(case == "erf" or path == "fused", case, path) for case in CASES for path in DRAWS]
    + [(RESIDUAL, "fused")],
)
def test_the_path_draws_the_prior(case, path):
    counts = drawn(case, path)
    assert (counts.method, counts.total) == (path, DRAWS[path])
    assert same_law_pvalue(counts, yardstick(case)) > SIGNIFICANCE


@pytest.mark.parametrize("path", ["fused", "batched"])
@pytest.mark.parametrize("case", [slow_unless(case == "erf", case) for case in CASES])
def test_the_path_agrees_with_the_plain_loop(case, path):
    assert same_law_pvalue(drawn(case, path), drawn(case, "loop")) > SIGNIFICANCE


@every_path
def test_the_comparison_notices_a_wrong_bias_scale(path):
    wrong = plain_prior((3, 4, 1), "erf", (1.5, 0.45), X_BIASED, YARDSTICK_DRAWS)
    assert same_law_pvalue(drawn("erf", path), wrong) < SIGNIFICANCE


@pytest.mark.parametrize(("case", "path"), samplers("relu, default", "three classes"))
def test_shared_bodies_leave_the_probabilities_unchanged(case, path):
    model, init = model_and_init(case)
    counts = ol.sample_prior(model, X_BIASED, 64_000, init=init, path=path)
    assert counts.heads == 64
    for function, _ in yardstick(case).most_common(8):
        ours, truth = counts.probability(function), yardstick(case).probability(function)
        assert abs(ours.value - truth.value) < 4 * np.hypot(ours.stderr, truth.stderr)


@every_path_in_time
def test_a_bias_free_perceptron_has_a_uniform_count_of_ones(path):
    counts = ol.sample_prior(
        nn.Linear(4, 1, bias=False), ol.data.hypercube(4), DRAWS[path], heads=1, path=path
    )
    ones = np.zeros(17)
    for function, count in counts.most_common():
        ones[function.count("1")] += count
    assert ones[16] == 0  # the origin's output is exactly zero
    assert stats.chisquare(ones[:16]).pvalue > SIGNIFICANCE


@pytest.mark.parametrize(("case", "path"), samplers("tanh, chaotic"))
@pytest.mark.parametrize("heads", [1, 64])
def test_one_seed_gives_one_result_on_any_number_of_threads(case, path, heads):
    model, init = model_and_init(case)
    sampler = choose_sampler(read(model, X, init=init), X, heads=heads, path=path)
    samples = 2 * sampler.chunk_size + 7

    def run(threads, seed):
        with ThreadPoolExecutor(threads) as pool:
            options = {"init": init, "heads": heads, "seed": seed, "path": path}
            return ol.sample_prior(model, X, samples, executor=pool, **options)

    counts = run(1, seed=3)
    assert counts.total == sum(count for _, count in counts.most_common()) == samples
    assert counts == run(3, seed=3)
    assert counts.most_common() != run(3, seed=4).most_common()


@pytest.mark.parametrize(("case", "path"), samplers("three classes", quick=DRAWS))
@pytest.mark.parametrize("heads", [1, 100])
def test_a_short_run_is_a_prefix_of_a_long_one(case, path, heads):
    model, init = model_and_init(case)
    sampler = choose_sampler(read(model, X, init=init), X, heads=heads, path=path)
    whole = sampler.draw(0, 1, min(sampler.chunk_size, 300))
    assert np.array_equal(sampler.draw(0, 1, 37), whole[:37])
    assert not np.array_equal(sampler.draw(0, 2, 37), whole[:37])


@every_path
@pytest.mark.parametrize("outputs", [1, 3, 12])
@pytest.mark.parametrize("m", [1, 17, 64, 131])
def test_labels_land_on_their_own_inputs_for_any_m(path, outputs, m):
    which = np.random.default_rng(m).integers(3, size=m)
    first = [np.flatnonzero(which == value)[0] for value in which]
    model = OwnMLP((3, 8, outputs), "tanh")
    counts = ol.sample_prior(model, X[which], 300, init=ol.Gaussian(3, 0), heads=3, path=path)
    labels = np.array([counts.space.read(function) for function, _ in counts.most_common()])
    assert np.array_equal(labels, labels[:, first])
    assert set(labels.ravel()) == set(range(max(2, outputs)))


@every_path
def test_the_callers_model_and_random_state_are_untouched(path):
    model, init = model_and_init("erf")
    weights = [parameter.clone() for parameter in model.parameters()]
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    ol.sample_prior(model, torch.from_numpy(X), 200, init=init, path=path)
    assert all(map(torch.equal, weights, model.parameters()))
    assert model.training
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == threads


@every_path
def test_overflow_is_refused_and_not_counted_as_a_label(path):
    with pytest.raises(ol.InputError, match="overflow"):
        # Few enough draws overflow that reading the model does not notice.
        ol.sample_prior("mlp:depth=4,width=8", X, 2000, init=ol.Gaussian(5e7), heads=1, path=path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sizes", "activation", "scales"),
    [((3, 70, 70, 70, 1), "tanh", (2.5, 0.3)), ((3, 70, 70, 3), "relu", (1.4, 0.2))],
)
def test_layers_drawn_from_a_gram_root_give_the_same_prior(sizes, activation, scales):
    x = np.tile(X_BIASED, 12)  # wide enough for the first layer to use a root too
    sizes = (x.shape[1], *sizes[1:])
    model, init = OwnMLP(sizes, activation), ol.Gaussian(*scales)
    assert choose_sampler(read(model, x, init=init), x, heads=1)._layers["from_gram"][:-1].all()
    counts = ol.sample_prior(model, x, 100_000, init=init, heads=1)
    assert same_law_pvalue(counts, plain_prior(sizes, activation, scales, x, 6000)) > SIGNIFICANCE
