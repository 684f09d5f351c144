"""The paper's network: one encoder, learned experts, a gate, and a linear head.

Shapes: N windows, F tracks, L steps, H hidden, E experts, D expert width, K classes.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gridcls.model.encoder import Encoder
from gridcls.model.gate import gate_weights
from gridcls.model.recipe import Recipe
from gridcls.signals.samples import Floats


class PaperOutput(NamedTuple):
    context: Tensor  # (N, H) Eq. 1
    log_routing: Tensor  # (N, E) Eq. 5
    weights: Tensor  # (N, E) Eq. 11
    fused: Tensor  # (N, D) Eq. 12
    logits: Tensor  # (N, K)


class PaperNetwork(nn.Module):
    log_prior: Tensor  # (E,) uniform: what Eq. 14 balances the routing toward

    def __init__(self, recipe: Recipe, tracks: int, steps: int, classes: int) -> None:
        super().__init__()
        assert recipe.expert_width
        self.recipe, self.sizes = recipe, (tracks, steps, classes)
        experts, width = len(recipe.experts), recipe.expert_width
        self.encoder = Encoder(recipe, tracks, steps)
        self.experts = nn.Linear(recipe.hidden, experts * width)
        self.router = nn.Parameter(torch.zeros(experts, width))
        self.router_bias = nn.Parameter(torch.zeros(experts))
        self.head = nn.Linear(width, classes)
        self.projection = nn.Sequential(
            nn.Linear(width, recipe.hidden), nn.ReLU(), nn.Linear(recipe.hidden, recipe.hidden // 2)
        )
        self.register_buffer("log_prior", torch.zeros(experts).log_softmax(0))

    def forward(self, steps: Tensor) -> PaperOutput:
        """`steps` is (N, F, L)."""
        context = self.encoder(steps)
        experts = self.experts(context).unflatten(1, self.router.shape).relu()  # (N, E, D) Eq. 3
        log_routing = ((experts * self.router).sum(2) + self.router_bias + self.log_prior).log_softmax(1)
        weights = gate_weights(log_routing, self.recipe.gate)
        fused = (weights[:, :, None] * experts).sum(1)
        return PaperOutput(context, log_routing, weights, fused, self.head(fused))

    def arrays(self) -> dict[str, Floats]:
        return {name: part.cpu().numpy() for name, part in self.state_dict().items()}


@torch.no_grad()
def in_batches(network: PaperNetwork, steps: Floats) -> PaperOutput:
    """The network's output for (N, F, L), on the CPU."""
    parts = [network(part.to(network.router.device)) for part in torch.split(torch.from_numpy(steps), 256)]
    return PaperOutput(*(torch.cat(column).cpu() for column in zip(*parts, strict=True)))
