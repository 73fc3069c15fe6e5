import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol


@pytest.mark.parametrize("memory", [2**30, 3000])
def test_matches_the_whole_jacobian_and_leaves_the_model_alone(memory):
    layers = nn.Conv1d(2, 3, 2), nn.BatchNorm1d(3), nn.Tanh(), nn.Dropout(), nn.MaxPool1d(2)
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(6, 4), nn.Linear(4, 2)).double().eval()
    model[0].bias.requires_grad_(False)
    x = torch.from_numpy(np.random.default_rng(0).normal(size=(11, 2, 5)))
    trained = [p for p in model.parameters() if p.requires_grad]
    rows = [torch.autograd.grad(f, trained, retain_graph=True) for f in model(x).flatten()]
    jacobian = np.reshape([np.concatenate([g.ravel() for g in row]) for row in rows], (11, 2, -1))
    expected = np.einsum("aow,bow->oab", jacobian, jacobian)

    model.train()
    mean = ol.kernels.empirical_ntk(model, x, memory=memory)
    block = ol.kernels.empirical_ntk(model, x[:7], x[3:], output=1, memory=memory)
    np.testing.assert_allclose(mean, expected.mean(axis=0), rtol=1e-10)
    np.testing.assert_allclose(block, expected[1, :7, 3:], rtol=1e-10)
    assert model.training
    assert all(p.grad is None for p in model.parameters())
