"""Small models that between them hold every kind of parameter."""

import torch
from torch import nn


class Sequences(nn.Module):
    def __init__(self, mixer, tied=False):
        super().__init__()
        self.embedding, self.mixer = nn.Embedding(7, 8, padding_idx=0), mixer
        self.readout = nn.Linear(8, 7)
        if tied:
            self.readout.weight = self.embedding.weight

    def forward(self, x):
        mixed = self.mixer(self.embedding(x))
        return self.readout((mixed[0] if isinstance(mixed, tuple) else mixed).mean(dim=1))


class Bare(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(7, 6) / 3)
        self.shift = nn.Parameter(torch.zeros(1, 1, 6))
        self.temperature = nn.Parameter(torch.tensor(1.0))
        self.unused = nn.Linear(2, 2)

    def forward(self, x):
        return (x + self.shift[0]) @ self.weight.T * self.temperature


def _convolutional(layer, features):
    norm = nn.GroupNorm(2, layer.out_channels)
    return nn.Sequential(layer, norm, nn.ReLU(), nn.Flatten(), nn.Linear(features, 7))


def _encoder():
    return nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)


def mlp():
    return nn.Sequential(nn.Linear(6, 16), nn.LayerNorm(16), nn.Tanh(), nn.Linear(16, 7))


# A builder, and the shape of an input or None for tokens.
ZOO = {
    "mlp": (mlp, (6,)),
    "grouped 1-D": (lambda: _convolutional(nn.Conv1d(2, 4, 3, groups=2), 12), (2, 5)),
    "depthwise 2-D": (lambda: _convolutional(nn.Conv2d(4, 4, 3, groups=4), 16), (4, 4, 4)),
    # Groups of two numbers would normalise to signs, and rounding would decide the run.
    "padded 1x1 map": (lambda: _convolutional(nn.Conv2d(6, 16, 3, padding=1), 16), (6, 1, 1)),
    "transposed": (lambda: _convolutional(nn.ConvTranspose2d(2, 4, 2), 36), (2, 2, 2)),
    "3-D": (lambda: _convolutional(nn.Conv3d(2, 4, 2), 32), (2, 3, 3, 3)),
    "attention": (lambda: Sequences(_encoder()), None),
    "tied": (lambda: Sequences(_encoder(), tied=True), None),
    "LSTM": (lambda: Sequences(nn.LSTM(8, 8, batch_first=True)), None),
    "GRU": (lambda: Sequences(nn.GRU(8, 4, batch_first=True, bidirectional=True)), None),
    "bare parameters": (Bare, (6,)),
}


def problem(name="mlp", rows=16):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        build, shape = ZOO[name]
        x = torch.randint(7, (rows, 5)) if shape is None else torch.randn(rows, *shape)
        return build(), x, torch.randint(7, (rows,))


def loss_of(model, x, y):
    return nn.functional.cross_entropy(model(x).float(), y)


def train(model, optimizer, x, y, steps, scheduler=None):
    for _ in range(steps):
        optimizer.zero_grad()
        loss_of(model, x, y).backward()
        optimizer.step()
        if scheduler:
            scheduler.step()


def weights(model):
    return nn.utils.parameters_to_vector(p.contiguous() for p in model.parameters()).detach()
