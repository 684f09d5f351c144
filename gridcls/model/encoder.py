"""Eq. 1: the convolutions and the Transformer that every network here starts with.

Shapes: N windows, F tracks, L steps, H hidden.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gridcls.model.recipe import HEADS, Recipe

FEED_FORWARD = 64


class TransformerBlock(nn.Module):
    """A pre-norm Transformer layer."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(hidden)
        self.query = nn.Linear(hidden, hidden)
        self.key_value = nn.Linear(hidden, 2 * hidden)
        self.mix = nn.Linear(hidden, hidden)
        self.feed = nn.Sequential(
            nn.LayerNorm(hidden), nn.Linear(hidden, FEED_FORWARD), nn.ReLU(), nn.Linear(FEED_FORWARD, hidden)
        )

    def forward(self, tokens: Tensor, wanted: int) -> Tensor:
        """The first `wanted` of the tokens (N, L, H), having attended to all of them."""
        normed = self.norm(tokens)
        query = self.query(normed[:, :wanted]).unflatten(2, (HEADS, -1)).transpose(1, 2)
        key, value = self.key_value(normed).unflatten(2, (2, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens[:, :wanted] + self.mix(attended.transpose(1, 2).flatten(2))
        return torch.add(tokens, self.feed(tokens))


class Convolution(nn.Conv1d):
    """Serves as a matrix product: torch's own compiles and keeps a program for every size of batch."""

    def forward(self, steps: Tensor) -> Tensor:
        if self.training:
            return super().forward(steps)
        width = self.kernel_size[0]
        rows = functional.pad(steps.transpose(1, 2), (0, 0, width // 2, width // 2))
        patches = rows.unfold(1, width, 1).transpose(2, 3).flatten(2)  # (N, L, width × F)
        return functional.linear(patches, self.weight.transpose(1, 2).flatten(1)).transpose(1, 2)


class Encoder(nn.Module):
    """Eq. 1: convolutional blocks, a linear layer, and a Transformer that sums up in a context token."""

    def __init__(self, recipe: Recipe, tracks: int, steps: int) -> None:
        super().__init__()
        self.convolutions = nn.Sequential()
        for block, channels in enumerate(recipe.conv_channels):
            self.convolutions += nn.Sequential(
                Convolution(tracks, channels, recipe.conv_width, padding=recipe.conv_width // 2, bias=False),
                nn.BatchNorm1d(channels),
                nn.ReLU(),
                nn.MaxPool1d(2, ceil_mode=True),
                *([nn.Dropout(recipe.dropout)] if block == 0 else []),
            )
            tracks, steps = channels, -(-steps // 2)
        self.project = nn.Linear(tracks, recipe.hidden)
        self.positions = nn.Parameter(
            0.02 * torch.randn(1 + steps, recipe.hidden)
        )  # the first is the context
        self.blocks = nn.ModuleList(TransformerBlock(recipe.hidden) for _ in range(recipe.layers))
        self.norm = nn.LayerNorm(recipe.hidden)

    def forward(self, steps: Tensor) -> Tensor:
        """The context (N, H) of `steps` (N, F, L)."""
        tokens = self.project(self.convolutions(steps).transpose(1, 2))
        tokens = functional.pad(tokens, (0, 0, 1, 0)) + self.positions
        for number, block in enumerate(self.blocks, 1):
            tokens = block(tokens, 1 if number == len(self.blocks) else tokens.shape[1])
        return torch.as_tensor(self.norm(tokens[:, 0]))
