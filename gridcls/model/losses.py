"""The three losses that Eq. 21 adds to the cross-entropy."""

import torch
from torch import Tensor
from torch.nn import functional


def contrastive_loss(weak: Tensor, strong: Tensor, temperature: float) -> Tensor:
    """Eq. 23 to 25: each row should be most like its own other view. A row is not compared with itself."""
    count = len(weak)
    rows = functional.normalize(torch.cat([weak, strong]), dim=1)
    itself = torch.eye(2 * count, dtype=torch.bool, device=rows.device)
    likeness = (rows @ rows.T / temperature).masked_fill(itself, -torch.inf)
    return functional.cross_entropy(likeness, torch.arange(2 * count, device=rows.device).roll(count))


def prototype_loss(weak: Tensor, strong: Tensor, temperature: float) -> Tensor:
    """Eq. 19 and 20 on the prototype predictions (N, K): each class should hold the same windows in both."""
    return contrastive_loss(weak.T, strong.T, temperature)


def balance_loss(log_routing: Tensor, log_prior: Tensor, each_sample: bool) -> Tensor:
    """Eq. 13 and 14: the KL divergence of the routing (N, E) from its prior (E,)."""
    if not each_sample:
        log_routing = log_routing.logsumexp(0, keepdim=True).log_softmax(1)
    return (log_routing.exp() * (log_routing - log_prior)).sum(1).mean()
