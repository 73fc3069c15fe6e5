"""The loop and the batched path, against networks that torch's own constructors drew."""

import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from occamlab import InputError
from occamlab.models import Gaussian
from occamlab.models.reading.network import read
from occamlab.models.running.threads import single_threaded
from occamlab.priors.batched import why_not_batched
from occamlab.priors.sampling import choose_sampler
from occamlab.priors.torch_sampler import TorchSampler, batching_pays

X = np.random.default_rng(1).normal(size=(4, 3)).astype(np.float32)

samplers = pytest.mark.parametrize("path", ["loop", "batched"])


def small():
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))


def normalised():
    return nn.Sequential(
        nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 3), nn.LogSoftmax(1)
    )


def orthogonal():
    model = small()
    nn.init.orthogonal_(model[0].weight, gain=3)
    return model


class Wrapped(nn.Module):
    def __init__(self, layer, body):
        super().__init__()
        self.layer, self.body, self.out = layer, body, nn.Linear(3, 1)

    def forward(self, x):
        return self.out(self.body(self.layer, x))


def functions(sampler, draws):
    chunks = range(-(-draws // sampler.chunk_size))
    sizes = [min(sampler.chunk_size, draws - chunk * sampler.chunk_size) for chunk in chunks]
    return sampler.space.unpack(np.concatenate([sampler.draw(0, c, sizes[c]) for c in chunks]))


@pytest.fixture(
    scope="module",
    params=[small, *(pytest.param(f, marks=pytest.mark.slow) for f in (normalised, orthogonal))],
)
def constructed(request):
    """A factory, and the functions of 1,000 of its networks in training mode."""
    with torch.random.fork_rng(), torch.no_grad(), single_threaded():
        torch.manual_seed(0)
        scores = torch.stack([request.param()(torch.from_numpy(X)) for _ in range(1000)])
    return request.param, (scores[..., 0] > 0 if scores.shape[2] == 1 else scores.argmax(2))


@samplers
@pytest.mark.parametrize("heads", [1, 3])
def test_draws_follow_the_constructors_distribution(constructed, path, heads):
    build, reference = constructed
    sampler = TorchSampler(read(build, X), X, heads, path)
    drawn = functions(sampler, 600 * heads)[heads - 1 :: heads]  # one a body, so independent
    counts = [Counter(map(tuple, rows.tolist())) for rows in (drawn, reference.long())]
    table = np.array([[count[f] for count in counts] for f in counts[0] | counts[1]])
    common = table.sum(1) >= 15
    table = np.vstack([table[common], table[~common].sum(0)])
    assert stats.chi2_contingency(table[table.any(1)]).pvalue > 1e-3


@samplers
def test_heads_of_one_body_are_consecutive(path):
    # One hidden unit without biases allows a body only one function and its complement.
    x = np.random.default_rng(0).normal(size=(40, 3))
    network = read("mlp:depth=1,width=1,activation=tanh,bias=false", x)
    labels = functions(TorchSampler(network, x, 8, path), 80).reshape(10, 8, 40)
    up_to_sign = labels ^ labels[..., :1]
    assert (up_to_sign == up_to_sign[:, :1]).all()
    assert len(np.unique(up_to_sign[:, 0], axis=0)) == 10
    assert (labels != labels[:, :1]).any()


@samplers
@pytest.mark.parametrize(("build", "heads"), [(normalised, 4), (orthogonal, 1)])
def test_a_chunk_is_fixed_by_seed_and_number(path, build, heads):
    x = np.random.default_rng(0).normal(size=(150, 3))
    sampler = TorchSampler(read(build, x), x, heads, path)
    assert sampler.chunk_size % heads == 0
    count = min(sampler.chunk_size, 40)
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    in_turn = [sampler.draw(5, chunk, count) for chunk in range(4)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            list(pool.map(lambda chunk: sampler.draw(5, chunk, count), range(4))), in_turn
        )
    for prefix in (0, 1, 7):
        np.testing.assert_array_equal(sampler.draw(5, 0, prefix), in_turn[0][:prefix])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(sampler)).draw(5, 1, count), in_turn[1])
    assert not np.array_equal(in_turn[0], in_turn[1])
    assert not np.array_equal(in_turn[0], sampler.draw(6, 0, count))
    assert torch.get_num_threads() == threads
    assert torch.get_rng_state().equal(state)


@samplers
@pytest.mark.parametrize("heads", [1, 2])
def test_overflow_is_an_error_and_never_a_label(path, heads):
    network = read("mlp:depth=4,width=8", X, init=Gaussian(100))
    with pytest.raises(InputError, match="NaN or infinite"):
        TorchSampler(network, X * 1e35, heads, path).draw(0, 0, 4)


def test_several_heads_need_a_last_linear_layer():
    with pytest.raises(InputError, match="comes straight from a linear layer"):
        choose_sampler(read(nn.Sequential(nn.Linear(3, 1), nn.Tanh()), X), X, heads=2)


@pytest.mark.parametrize(
    ("layer", "body", "reason"),
    [
        (nn.GRU(3, 3, batch_first=True), lambda f, x: f(x[:, None])[0][:, 0], "recurrent"),
        (
            nn.TransformerEncoderLayer(3, 1, 4, batch_first=True),
            lambda f, x: f(x[:, None])[:, 0],
            "attention",
        ),
        (nn.Linear(3, 3), lambda f, x: x if f(x).max() > 99 else f(x), "branches"),
        (nn.Linear(3, 3), lambda f, x: nn.functional.dropout(f(x)), None),
        (nn.BatchNorm1d(3), lambda f, x: f(x), None),
    ],
)
def test_what_vmap_cannot_run_is_named_and_left_to_the_loop(layer, body, reason):
    network = read(Wrapped(layer, body), X)
    found = why_not_batched(network, X)
    assert found is None if reason is None else reason in found
    assert len(np.unique(TorchSampler(network, X, 1, "loop").draw(0, 0, 30))) > 1


def test_state_that_stacking_misses_is_caught_by_the_trial():
    def build():
        shift = torch.randn(3)
        return Wrapped(nn.Linear(3, 3), lambda f, x: f(x + shift))

    network = read(build, X)
    assert choose_sampler(network, X).method == "loop"
    with pytest.raises(InputError, match=r"batched path cannot draw .* differ"):
        choose_sampler(network, X, path="batched")


def test_batching_pays_only_for_small_networks():
    assert batching_pays(read("mlp:depth=2,width=16", X), 100)
    assert not batching_pays(read("mlp:width=512", X), 100)
    assert not batching_pays(read("cnn", np.ones((2, 1, 28, 28))), 100)


def test_single_threaded_nests_and_restores_after_an_exception():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        with pytest.raises(KeyError), single_threaded():  # noqa: PT012
            with single_threaded():
                pass
            assert torch.get_num_threads() == 1
            raise KeyError
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)
