"""A fitted model as one immutable value, and what it says about windows.

An embedding has two parts: the experts' fused output decides the class, and the appearance novelty.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from gridcls.model.assessment import Assessment
from gridcls.model.calibration import closeness
from gridcls.model.experts import distances
from gridcls.model.network import Network
from gridcls.model.preprocess import Preprocessor, Views, pieces
from gridcls.model.prototypes import bounded, class_means, prototype_prediction
from gridcls.model.solved_experts import SolvedExperts
from gridcls.signals.samples import Floats, Ints


class Fusion(NamedTuple):
    fused: Floats  # (N, width)
    weights: Floats  # (N, E)
    logits: Floats  # (N, K) of the linear head


@torch.inference_mode()
def fuse(network: Network, steps: Floats, solved: Floats) -> Fusion:
    device = network.log_prior.device
    parts = []
    for first in range(0, len(steps), 256):
        output = network(
            *(torch.from_numpy(part[first : first + 256]).to(device) for part in (steps, solved))
        )
        parts.append([part.cpu().numpy() for part in (output.fused, output.weights, output.logits)])
    return Fusion(*(np.concatenate(column) for column in zip(*parts, strict=True)))


@dataclass(frozen=True)
class Mixture:
    preprocessor: Preprocessor
    solved_experts: SolvedExperts
    network: Network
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
        if not len(windows):
            (classes, size), experts = self.prototypes.shape, len(self.network.log_prior)
            nothing = np.zeros(0, np.float32)
            shaped = nothing.reshape(0, size), nothing.reshape(0, experts)
            return Assessment(np.zeros((0, classes)), nothing, nothing > 1, *shaped)
        parts = [self.assess_views(self.preprocessor(piece)) for piece in pieces(windows)]
        return Assessment(*(np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])))

    def assess_views(self, views: Views) -> Assessment:
        fusion = fuse(self.network, views.steps, self.solved_experts(views))
        appearance = views.quantiles @ self.appearance
        novelty = distances(appearance, self.prototypes[:, self.width :]).min(1)
        embedding = np.concatenate([fusion.fused, appearance], axis=1)
        return Assessment(self._proba(fusion), novelty, novelty > 1, embedding, fusion.weights)

    def _proba(self, fusion: Fusion) -> NDArray[np.float64]:
        prototypes = self.prototypes[:, : self.width]
        if self.network.recipe.expert_width:
            # The paper predicts with the head alone. Averaging in Eq. 15 lets a pool reach the prediction.
            fused, centres, indicators = map(torch.tensor, (fusion.fused, prototypes, self.indicators))
            by_prototype = prototype_prediction(fused, centres, indicators)
            proba = (by_prototype + torch.tensor(fusion.logits).softmax(1)).double().numpy()
        else:
            logits = self.sharpness * closeness(fusion.fused, prototypes).astype(np.float64)
            proba = np.exp(logits - logits.max(1, keepdims=True))
        return np.asarray(proba / proba.sum(1, keepdims=True))

    def with_pool(self, windows: Floats, codes: Ints, weights: Floats, max_shift: float) -> "Mixture":
        count = len(self.anchors)
        means = class_means(self.assess(windows).embedding, codes, weights, count)
        targets = np.where(np.bincount(codes, weights, count)[:, None] > 0, means, self.anchors)
        # Each part is bounded alone, so that room in the appearance is not spent on the class scores.
        parts = slice(self.width), slice(self.width, None)
        moved = [bounded(self.anchors[:, part], targets[:, part], max_shift) for part in parts]
        return replace(self, prototypes=np.concatenate(moved, axis=1))
