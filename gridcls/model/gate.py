"""How the router's scores become the experts' weights. Everything is in log space, (N, E)."""

import torch
from torch import Tensor

from gridcls.model.recipe import Gate

# Eq. 11 divides by σ², which reaches 0 as the routing saturates.
SIGMA_FLOOR = 1e-3


def gate_weights(log_routing: Tensor, gate: Gate) -> Tensor:
    """`printed` is Eq. 7 to 11, which damp the favoured expert. `sharpened` raises it, as the text says."""
    routing = log_routing.exp()
    if gate == "softmax":
        return routing
    deviation = routing - 1 / routing.shape[1]
    sigma = (routing * (1 - routing)).clamp(min=SIGMA_FLOOR)
    correction = -(deviation**2) / (2 * sigma**2) if gate == "printed" else deviation / sigma.sqrt()
    return torch.softmax(log_routing + correction, dim=1)
