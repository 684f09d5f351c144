"""A model fitted from scratch as one immutable value, and what it says about windows.

An embedding has two parts: the experts' fused output decides the class, and the appearance novelty.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax

from gridcls.model.assessment import Assessment
from gridcls.model.calibration import closeness
from gridcls.model.experts import distances
from gridcls.model.preprocess import Preprocessor
from gridcls.model.score_network import ScoreNetwork
from gridcls.model.solved_experts import SolvedExperts
from gridcls.signals.samples import Floats


class Fusion(NamedTuple):
    fused: Floats  # (N, K)
    weights: Floats  # (N, E)


@torch.inference_mode()
def fuse(network: ScoreNetwork, steps: Floats, solved: Floats) -> Fusion:
    device = network.log_prior.device
    parts = []
    for first in range(0, len(steps), 256):
        output = network(
            *(torch.from_numpy(part[first : first + 256]).to(device) for part in (steps, solved))
        )
        parts.append([part.cpu().numpy() for part in (output.fused, output.weights)])
    return Fusion(*(np.concatenate(column) for column in zip(*parts, strict=True)))


@dataclass(frozen=True)
class Mixture:
    preprocessor: Preprocessor
    solved_experts: SolvedExperts
    network: ScoreNetwork
    appearance: Floats  # (P, A) from the quantile view
    anchors: Floats  # (K, D) the prototypes as the fit left them
    prototypes: Floats  # (K, D)
    indicators: Floats  # (K, K) Eq. 17
    sharpness: float

    @property
    def width(self) -> int:
        """Of the fused part of an embedding."""
        return self.network.head.in_features

    def assess(self, windows: Floats) -> Assessment:
        views = self.preprocessor(windows)
        fusion = fuse(self.network, views.steps, self.solved_experts(views))
        logits = self.sharpness * closeness(fusion.fused, self.prototypes[:, : self.width]).astype(np.float64)
        appearance = views.quantiles @ self.appearance
        novelty = distances(appearance, self.prototypes[:, self.width :]).min(1)
        embedding = np.concatenate([fusion.fused, appearance], axis=1)
        return Assessment(softmax(logits, axis=1), novelty, novelty > 1, embedding, fusion.weights)
