import torch
from torch import nn
from torch.nn.utils import parametrizations

from occamlab.models.reading.roles import parameter_roles


def test_roles_and_fans():
    model = nn.ModuleDict(
        {
            "embedding": nn.Embedding(10, 4),
            "conv": nn.Conv2d(4, 6, 3, groups=2),
            "up": nn.ConvTranspose1d(2, 6, 5),
            "attention": nn.MultiheadAttention(4, 2),
            "lstm": nn.LSTM(4, 3),
            "norm": nn.LayerNorm(4),
            "normed": parametrizations.weight_norm(nn.Linear(4, 2)),
            "lazy": nn.LazyLinear(2),
            "bare": nn.ParameterList([torch.ones(3, 2)]),
        }
    )
    rows = parameter_roles(model)
    assert [row.name for row in rows] == [name for name, _ in model.named_parameters()]
    expected = {
        "embedding.weight": ("embedding", 10, 4),
        "conv.weight": ("convolution", 18, 27),
        "conv.bias": ("bias", 1, 6),
        "up.weight": ("convolution", 10, 30),
        "attention.in_proj_weight": ("attention", 4, 12),
        "attention.in_proj_bias": ("bias", 1, 12),
        "attention.out_proj.weight": ("linear", 4, 4),
        "lstm.weight_hh_l0": ("recurrent", 3, 12),
        "lstm.bias_ih_l0": ("bias", 1, 12),
        "norm.weight": ("gain", 1, 4),
        "normed.parametrizations.weight.original0": ("gain", 1, 2),
        "normed.parametrizations.weight.original1": ("linear", 4, 2),
        "lazy.weight": ("linear", 0, 0),
        "bare.0": ("other", 2, 3),
    }
    assert {r.name: (r.role, r.fan_in, r.fan_out) for r in rows if r.name in expected} == expected


def test_tied_and_frozen_parameters_are_noted():
    model = nn.Sequential(nn.Embedding(10, 4), nn.Linear(4, 10))
    model[1].weight = model[0].weight
    model[1].bias.requires_grad_(False)
    assert [(row.name, row.tied, row.frozen) for row in parameter_roles(model)] == [
        ("0.weight", ("1.weight",), False),
        ("1.bias", (), True),
    ]
