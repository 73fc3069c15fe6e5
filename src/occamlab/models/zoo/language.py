"""A small transformer that predicts the next character."""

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
