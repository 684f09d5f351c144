"""The paper's network as fitted, and what it says about windows.

An embedding has two parts: the experts' fused output decides the class, and the appearance novelty.
"""

from dataclasses import dataclass

import numpy as np
import torch

from gridcls.model.assessment import Assessment
from gridcls.model.experts import distances
from gridcls.model.paper_network import PaperNetwork, in_batches
from gridcls.model.preprocess import Preprocessor
from gridcls.model.prototypes import prototype_prediction
from gridcls.signals.samples import Floats


@dataclass(frozen=True)
class PaperModel:
    preprocessor: Preprocessor
    network: PaperNetwork
    appearance: Floats  # (P, A) from the quantile view
    anchors: Floats  # (K, D + A) the prototypes as the fit left them
    prototypes: Floats  # (K, D + A)
    indicators: Floats  # (K, K) Eq. 17

    @property
    def width(self) -> int:
        """Of the fused part of an embedding."""
        return self.network.head.in_features

    def assess(self, windows: Floats) -> Assessment:
        views = self.preprocessor(windows)
        output = in_batches(self.network, views.steps)
        centres, indicators = torch.tensor(self.prototypes[:, : self.width]), torch.tensor(self.indicators)
        # The paper predicts with the head alone. Averaging in Eq. 15 lets a pool reach the prediction.
        proba = (prototype_prediction(output.fused, centres, indicators) + output.logits.softmax(1)).double()
        appearance = views.quantiles @ self.appearance
        novelty = distances(appearance, self.prototypes[:, self.width :]).min(1)
        embedding = np.concatenate([output.fused.numpy(), appearance], axis=1)
        proba /= proba.sum(1, keepdim=True)
        return Assessment(proba.numpy(), novelty, novelty > 1, embedding, output.weights.numpy())
