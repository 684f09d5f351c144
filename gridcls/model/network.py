"""The Mixture-of-Experts network.

Shapes: N windows, F tracks, L steps, H hidden, E experts (S of them solved), D expert width, K classes.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from gridcls.model.recipe import Gate, Recipe

HEADS = 4
FEED_FORWARD = 64
# Class scores run from 0 to 1. This turns a difference between them into logits.
SCORE_GAIN = 8.0
MUTED = -30.0
# Eq. 11 divides by σ², which reaches 0 as the routing saturates.
SIGMA_FLOOR = 1e-3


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
        tokens = self.project(self.convolutions(steps).transpose(1, 2))
        tokens = functional.pad(tokens, (0, 0, 1, 0)) + self.positions
        for number, block in enumerate(self.blocks, 1):
            tokens = block(tokens, 1 if number == len(self.blocks) else tokens.shape[1])
        return torch.as_tensor(self.norm(tokens[:, 0]))


class Output(NamedTuple):
    context: Tensor  # (N, H)
    learned: Tensor  # (N, E - S, D) the learned experts, before their activation
    log_routing: Tensor  # (N, E) Eq. 5
    weights: Tensor  # (N, E) Eq. 11
    fused: Tensor  # (N, D) Eq. 12
    logits: Tensor  # (N, K)


class Network(nn.Module):
    log_prior: Tensor

    def __init__(self, recipe: Recipe, tracks: int, steps: int, classes: int) -> None:
        super().__init__()
        self.recipe, self.sizes = recipe, (tracks, steps, classes)
        experts, width = len(recipe.experts), recipe.expert_width or classes
        self.encoder = Encoder(recipe, tracks, steps)
        self.experts = nn.Linear(recipe.hidden, recipe.learned * width)
        self.router = nn.Parameter(torch.zeros(experts, width))
        self.router_bias = nn.Parameter(torch.zeros(experts))
        self.head = nn.Linear(width, classes)
        self.projection = nn.Sequential(
            nn.Linear(recipe.expert_width or recipe.hidden, recipe.hidden),
            nn.ReLU(),
            nn.Linear(recipe.hidden, recipe.hidden // 2),
        )
        self.register_buffer("log_prior", torch.zeros(experts).log_softmax(0))
        if not recipe.expert_width:
            with torch.no_grad():
                self.head.weight.copy_(SCORE_GAIN * torch.eye(classes))
                self.head.bias.zero_()

    def forward(self, steps: Tensor, solved: Tensor, memorised: int = 0) -> Output:
        """`steps` is (N, F, L), and `solved` the solved experts' class scores (N, S, K).

        The first `memorised` windows are ones whose labels the encoder trains on. Where there are solved
        experts, these are fused without it, or the gate would learn to trust it above them.
        """
        context = self.encoder(steps)
        learned = self.experts(context).unflatten(1, (self.recipe.learned, -1))
        opinions = learned.relu() if self.recipe.expert_width else torch.cat([learned.softmax(2), solved], 1)
        scores = (opinions * self.router).sum(2) + self.router_bias + self.log_prior
        if memorised and self.recipe.solved:
            scores[:memorised, : self.recipe.learned] = MUTED
        log_routing = scores.log_softmax(1)
        weights = gate_weights(log_routing, self.recipe.gate)
        fused = (weights[:, :, None] * opinions).sum(1)
        return Output(context, learned, log_routing, weights, fused, self.head(fused))

    def projected(self, output: Output) -> Tensor:
        """The contrastive head. Class scores cannot tell windows apart, so there it reads the context."""
        return torch.as_tensor(self.projection(output.fused if self.recipe.expert_width else output.context))


def gate_weights(log_routing: Tensor, gate: Gate) -> Tensor:
    """The experts' weights from the router's log scores, both (N, E).

    `printed` is Eq. 7 to 11, which damp the favoured expert. `sharpened` raises it, as the text says.
    """
    routing = log_routing.exp()
    if gate == "softmax":
        return routing
    deviation = routing - 1 / routing.shape[1]
    sigma = (routing * (1 - routing)).clamp(min=SIGMA_FLOOR)
    correction = -(deviation**2) / (2 * sigma**2) if gate == "printed" else deviation / sigma.sqrt()
    return torch.softmax(log_routing + correction, dim=1)
