"""Classifiers of token sequences. Padding, wherever it stands, does not change their output."""

import torch
from torch import nn

from occamlab.models.zoo.language import Block


class BagOfTokens(nn.Module):
    """The embeddings' sum over the root of their number, which keeps its size, then `top`."""

    def __init__(self, tokens: int, padding: int, width: int, top: nn.Module) -> None:
        super().__init__()
        self.padding = padding
        self.tokens = nn.Embedding(tokens, width)
        self.top = top

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        present = (x != self.padding).to(self.tokens.weight.dtype)
        weights = present * present.sum(1, keepdim=True).clamp(min=1).rsqrt()
        return self.top((weights[:, None] @ self.tokens(x))[:, 0])


class LSTMClassifier(nn.Module):
    """An LSTM in each direction, each unit's maximum over the text, then `top`.

    A bidirectional nn.LSTM would read the padding first on its way back, or need packed sequences,
    which are several times slower on a CPU.
    """

    def __init__(self, tokens: int, padding: int, width: int, top: nn.Module) -> None:
        super().__init__()
        self.padding = padding
        self.tokens = nn.Embedding(tokens, width)
        self.forwards = nn.LSTM(width, width, batch_first=True)
        self.backwards = nn.LSTM(width, width, batch_first=True)
        self.top = top

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x, present = _padding_last(x, self.padding)
        places = torch.arange(x.shape[1], device=x.device)
        reverse = (present.sum(1, keepdim=True) - 1 - places) % x.shape[1]
        peaks = [
            lstm(self.tokens(row))[0].masked_fill(~present[..., None], -torch.inf).amax(1)
            for lstm, row in ((self.forwards, x), (self.backwards, x.gather(1, reverse)))
        ]
        return self.top(torch.cat(peaks, dim=1))


class TransformerClassifier(nn.Module):
    """Sinusoidal positions, pre-norm blocks, the mean over the text and a linear layer."""

    def __init__(
        self, tokens: int, padding: int, outputs: int, depth: int, width: int, heads: int
    ) -> None:
        super().__init__()
        self.padding = padding
        self.tokens = nn.Embedding(tokens, width)
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(depth))
        self.norm = nn.LayerNorm(width)
        self.readout = nn.Linear(width, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x, present = _padding_last(x, self.padding)
        stream = self.tokens(x)
        stream = stream + _positions(x.shape[1], stream.shape[2]).to(stream)
        for block in self.blocks:
            stream = block(stream, present[:, None, None])
        return self.readout(masked_mean(self.norm(stream), present))


def masked_mean(states: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    present = present[..., None].to(states.dtype)
    return (states * present).sum(1) / present.sum(1).clamp(min=1)


def _padding_last(x: torch.Tensor, padding: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The rows with their padding moved to the end, and a mask that keeps at least one place."""
    x = x.gather(1, (x == padding).byte().argsort(dim=1, stable=True))
    return x, (x != padding) | (torch.arange(x.shape[1], device=x.device) == 0)


def _positions(length: int, width: int) -> torch.Tensor:
    """As in Vaswani and others, *Attention is all you need*, 2017."""
    units = torch.arange(width)
    angles = torch.arange(length)[:, None] / 10_000 ** ((units - units % 2) / width)
    return (angles + units % 2 * torch.pi / 2).sin()
