"""Eq. 7 to 11: from the router's scores to the experts' weights."""

import torch
from torch import Tensor

from gridcls.model.recipe import Gate

# Eq. 11 divides by σ², which reaches 0 as the routing saturates.
SIGMA_FLOOR = 1e-3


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
