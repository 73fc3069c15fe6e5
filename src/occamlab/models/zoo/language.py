"""Models of token sequences: a transformer that predicts the next character, and classifiers.

Padding, wherever it stands, does not change a classifier's output.
"""

import torch
from torch import nn


class CharacterTransformer(nn.Module):
    """Token indices (batch, length) in; the next token's scores (batch, length, tokens) out."""

    def __init__(self, tokens: int, context: int, depth: int, width: int, heads: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(tokens, width)
        self.positions = nn.Embedding(context, width)
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(depth)))
        self.norm = nn.LayerNorm(width)
        self.readout = nn.Linear(width, tokens)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        stream = self.tokens(x) + self.positions(torch.arange(x.shape[1], device=x.device))
        return self.readout(self.norm(self.blocks(stream)))


class Block(nn.Module):
    """Self-attention, then an MLP, each normalised first and added to the stream."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, stream: torch.Tensor, visible: torch.Tensor | None = None) -> torch.Tensor:
        """Attention is causal, unless `visible` marks the positions that all may attend to."""
        normed = self.attention_norm(stream)
        query, key, value = (
            layer(normed).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        attended = nn.functional.scaled_dot_product_attention(
            query, key, value, visible, is_causal=visible is None
        )
        stream = stream + self.mix(attended.transpose(1, 2).flatten(2))
        return stream + self.mlp(stream)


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
