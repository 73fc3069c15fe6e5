import math
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from torch import nn

from occamlab import InputError
from occamlab.optim import AGD, initialize, scale_inputs, scale_targets


def bias_free(sizes, seed=0):
    layers = [m for a, b in pairwise(sizes) for m in (nn.Linear(a, b, bias=False), nn.ReLU())]
    return initialize(nn.Sequential(*layers[:-1]).double(), seed=seed)


def arrays(model):
    return [parameter.detach().double().numpy().copy() for parameter in model.parameters()]


def plain_gradients(matrices, x, y):
    """Back-propagation of |f - y|² / (2 d_out), by hand."""
    layers = [x]
    for matrix in matrices[:-1]:
        layers.append(np.maximum(layers[-1] @ matrix.T, 0))
    error, gradients = (layers[-1] @ matrices[-1].T - y) / y.size, []
    for matrix, layer in zip(matrices[::-1], layers[::-1], strict=True):
        gradients.insert(0, error.T @ layer)
        error = error @ matrix * (layer > 0)
    return gradients


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-13), (torch.float32, 1e-6)])
@pytest.mark.parametrize("gain", [1.0, 2.5])
def test_one_step_is_the_theorem(dtype, tolerance, gain):
    rng = np.random.default_rng(0)
    model = bias_free([5, 12, 7, 3]).to(dtype)
    x, y = scale_inputs(rng.normal(size=(20, 5))), scale_targets(rng.integers(3, size=20), 3)
    before = arrays(model)
    gradients = plain_gradients(before, x.double().numpy(), y.double().numpy())
    scales = [math.sqrt(w.shape[0] / w.shape[1]) for w in before]
    summary = np.mean([s * np.linalg.norm(g) for s, g in zip(scales, gradients, strict=True)])
    rate = math.log((1 + math.sqrt(1 + 4 * summary)) / 2)

    optimizer = AGD(model, gain=gain)
    (nn.functional.mse_loss(model(x.to(dtype)), y.to(dtype)) / 2).backward()
    optimizer.step()
    assert optimizer.gradient_summary == pytest.approx(summary, rel=tolerance)
    assert optimizer.automatic_rate == pytest.approx(rate, rel=tolerance)
    for old, new, s, g in zip(before, arrays(model), scales, gradients, strict=True):
        expected = old - gain * rate / 3 * s * g / np.linalg.norm(g)
        assert np.allclose(new, expected, rtol=0, atol=tolerance)


def slices(count):
    return [slice(start, start + 4) for start in range(0, 4 * count, 4)]


# A layer, the blocks of its first parameter, their scale, and the depth that it adds.
RULES = {
    "convolution": (
        nn.Conv2d(3, 6, (2, 3), bias=False),
        [np.s_[:, :, i, j] for i in range(2) for j in range(3)],
        math.sqrt(6 / 3 / 6),
        1,
    ),
    "grouped": (
        nn.Conv1d(6, 8, 2, groups=2, bias=False),
        [np.s_[rows, :, i] for rows in slices(2) for i in range(2)],
        math.sqrt(4 / 3 / 2),
        1,
    ),
    "transposed": (
        nn.ConvTranspose3d(2, 8, (1, 1, 2), bias=False),
        [np.s_[:, :, 0, 0, i] for i in range(2)],
        math.sqrt(8 / 2 / 2),
        1,
    ),
    "embedding": (nn.Embedding(3, 5), [np.s_[i : i + 1] for i in range(3)], math.sqrt(5), 1),
    "attention": (nn.MultiheadAttention(4, 2), slices(3), 1.0, 3),
    "LSTM": (nn.LSTM(9, 4), slices(4), math.sqrt(4 / 9), 1),
    "GRU": (nn.GRUCell(9, 4), slices(3), math.sqrt(4 / 9), 1),
}


@pytest.mark.parametrize("name", RULES)
def test_each_block_is_initialized_and_stepped_at_its_own_scale(name):
    layer, blocks, scale, depth = RULES[name]
    weight = next(initialize(layer.double()).parameters())
    before = weight.detach().clone()
    weight.grad = torch.from_numpy(np.random.default_rng(0).normal(size=weight.shape))
    summary = sum(scale * weight.grad[block].norm().item() for block in blocks) / depth
    rate = math.log((1 + math.sqrt(1 + 4 * summary)) / 2)
    AGD(layer).step()
    for block in blocks:
        assert np.allclose(torch.linalg.svdvals(before[block]), scale)
        step = rate / depth * scale * weight.grad[block] / weight.grad[block].norm()
        assert torch.allclose(weight[block], before[block] - step)


def test_a_bias_counts_in_the_summary_but_not_in_the_depth():
    layer = initialize(nn.Linear(16, 4).double())
    layer(torch.ones(16).double()).sum().backward()  # gradient norms 8 and 2
    optimizer = AGD(layer)
    optimizer.step()
    assert optimizer.gradient_summary == pytest.approx(0.5 * 8 + 2 * 2)
    assert np.allclose(layer.bias.detach(), -optimizer.automatic_rate)


networks = {
    "sizes": st.lists(st.integers(2, 12), min_size=2, max_size=6),
    "seed": st.integers(0, 99),
}


def inputs(size, seed):
    return scale_inputs(torch.from_numpy(np.random.default_rng(seed).normal(size=(30, size))))


@settings(max_examples=25)
@given(**networks)
def test_the_output_bound(sizes, seed):
    outputs = bias_free(sizes, seed)(inputs(sizes[0], seed)).norm(dim=1)
    assert outputs.max() <= math.sqrt(sizes[-1]) * (1 + 1e-12)
    if len(sizes) == 2 and sizes[1] >= sizes[0]:  # an isometry meets the bound
        assert outputs.min().item() == pytest.approx(math.sqrt(sizes[-1]))


@settings(max_examples=25)
@given(loss_scale=st.sampled_from([1e-3, 1.0, 1e3]), **networks)
def test_deep_relative_trust(sizes, seed, loss_scale):
    model, x = bias_free(sizes, seed), inputs(sizes[0], seed)
    before, outputs = arrays(model), model(x)
    (loss_scale * (outputs[0] - 1).square().sum()).backward()  # rank one: the bound's worst case
    optimizer = AGD(model)
    optimizer.step()
    relative = [
        np.linalg.norm(new - old, 2) / np.linalg.norm(old, 2)
        for old, new in zip(before, arrays(model), strict=True)
    ]
    assert max(relative) == pytest.approx(optimizer.automatic_rate / len(before))
    middle = math.sqrt(sizes[-1]) * (np.prod(np.add(1, relative)) - 1)
    assert (model(x) - outputs).norm(dim=1).max() <= middle + 1e-12
    assert middle <= math.sqrt(sizes[-1]) * math.expm1(optimizer.automatic_rate) + 1e-12


def test_a_tiny_network_stays_finite_and_still_once_it_has_converged():
    model, x = bias_free([2, 8, 1]).float(), torch.tensor([[1.0, 1.0]])
    optimizer = AGD(model)
    for _ in range(500):
        optimizer.zero_grad()
        ((model(x) - 0.5).square().sum() / 2).backward()
        optimizer.step()
    assert model(x).item() == pytest.approx(0.5, abs=1e-6)
    assert optimizer.automatic_rate < 1e-6


def test_initialize_is_uniform_seeded_and_keeps_to_itself():
    layer, state = nn.Linear(3, 3), torch.get_rng_state()
    # On a sphere in three dimensions, each coordinate is uniform.
    corners = [initialize(layer, seed=seed).weight[0, 0].item() for seed in range(500)]
    assert stats.kstest(corners, stats.uniform(-1, 2).cdf).pvalue > 1e-3
    assert initialize(layer, seed=7).weight[0, 0].item() == corners[7]
    assert torch.equal(state, torch.get_rng_state())


def test_initialize_sets_vectors_and_respects_frozen_tied_and_padding_weights():
    model = nn.ModuleList(
        [nn.Embedding(9, 4, padding_idx=2), nn.Linear(4, 9), nn.LayerNorm(4), nn.Linear(4, 4)]
    )
    model.extend([nn.Embedding(16, 4), nn.Linear(4, 16)])
    model[5].weight = model[4].weight
    nn.init.constant_(model[2].weight, 3)
    frozen = model[3].weight.requires_grad_(False).clone()
    initialize(model)
    assert not model[0].weight[2].any()
    assert not model[1].bias.any()
    assert model[2].weight.tolist() == [1] * 4
    assert torch.equal(model[3].weight, frozen)
    assert np.allclose(torch.linalg.svdvals(model[4].weight.detach()), 2)


def test_scaling_of_images_zeros_and_huge_values():
    x = torch.rand(3, 2, 4, 4) * torch.tensor([1, 0, 1e30])[:, None, None, None]
    scaled = scale_inputs(x)
    assert scaled.shape == x.shape
    assert np.allclose(scaled.flatten(1).norm(dim=1), [math.sqrt(32), 0, math.sqrt(32)])
    with pytest.raises(InputError, match="0 to 2"):
        scale_targets([0, 3], 3)
    with pytest.raises(InputError, match="each row"):
        scale_inputs([1.0, 2.0])
