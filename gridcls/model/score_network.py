"""The network of a model fitted from scratch: an encoder that scores the classes, and a gate.

Shapes: N windows, F tracks, L steps, H hidden, E experts (S of them solved), K classes.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gridcls.model.encoder import Encoder
from gridcls.model.gate import gate_weights
from gridcls.model.recipe import Recipe

# Class scores run from 0 to 1. This turns a difference between them into logits.
SCORE_GAIN = 8.0
MUTED = -30.0


class ScoreOutput(NamedTuple):
    context: Tensor  # (N, H)
    learned: Tensor  # (N, E - S, K) the learned experts' logits
    log_routing: Tensor  # (N, E) Eq. 5
    weights: Tensor  # (N, E) Eq. 11
    fused: Tensor  # (N, K) Eq. 12
    logits: Tensor  # (N, K)


class ScoreNetwork(nn.Module):
    log_prior: Tensor  # (E,) from held-out labels

    def __init__(self, recipe: Recipe, tracks: int, steps: int, classes: int) -> None:
        super().__init__()
        self.recipe, self.sizes = recipe, (tracks, steps, classes)
        experts = len(recipe.experts)
        self.encoder = Encoder(recipe, tracks, steps)
        self.experts = nn.Linear(recipe.hidden, recipe.learned * classes)
        self.router = nn.Parameter(torch.zeros(experts, classes))
        self.router_bias = nn.Parameter(torch.zeros(experts))
        self.head = nn.Linear(classes, classes)
        # Class scores cannot tell windows apart, so the contrastive head reads the context.
        self.projection = nn.Sequential(
            nn.Linear(recipe.hidden, recipe.hidden), nn.ReLU(), nn.Linear(recipe.hidden, recipe.hidden // 2)
        )
        self.register_buffer("log_prior", torch.zeros(experts).log_softmax(0))
        with torch.no_grad():
            self.head.weight.copy_(SCORE_GAIN * torch.eye(classes))
            self.head.bias.zero_()

    def forward(self, steps: Tensor, solved: Tensor, memorised: int = 0) -> ScoreOutput:
        """`steps` is (N, F, L), and `solved` the solved experts' class scores (N, S, K).

        The first `memorised` windows are ones whose labels the encoder trains on. Where there are solved
        experts, these are fused without it, or the gate would learn to trust it above them.
        """
        context = self.encoder(steps)
        learned = self.experts(context).unflatten(1, (self.recipe.learned, -1))
        opinions = torch.cat([learned.softmax(2), solved], 1)
        scores = (opinions * self.router).sum(2) + self.router_bias + self.log_prior
        if memorised and self.recipe.solved:
            scores[:memorised, : self.recipe.learned] = MUTED
        log_routing = scores.log_softmax(1)
        weights = gate_weights(log_routing, self.recipe.gate)
        fused = (weights[:, :, None] * opinions).sum(1)
        return ScoreOutput(context, learned, log_routing, weights, fused, self.head(fused))
