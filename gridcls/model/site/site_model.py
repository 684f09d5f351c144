"""A site's model as one immutable value, and what it says about windows.

An embedding has two parts. The experts' fused class scores decide the class. The base network's own output,
which pretraining has rid of what differs between sites, decides novelty.
Shapes: N windows, F tracks, E experts, K classes, D expert width, B landmarks.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridcls.model import augment
from gridcls.model.assessment import Assessment
from gridcls.model.base.frozen_network import FrozenNetwork
from gridcls.model.base.inputs import STEPS, base_steps
from gridcls.model.calibration import closeness
from gridcls.model.experts import Forest, Points
from gridcls.model.paper_network import PaperNetwork
from gridcls.model.recipe import Recipe
from gridcls.model.site.head import Head, Layers
from gridcls.model.site.router import Router
from gridcls.model.softmax import softmax
from gridcls.model.views import Scaler, quantiles
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal


@dataclass(frozen=True)
class BaseReader:
    """From raw windows to the tracks that the base network was pretrained on."""

    signal: Signal
    recipe: Recipe
    centre: Floats  # (F, 1)
    spread: Floats  # (F, 1)

    def __call__(self, windows: Floats) -> tuple[Floats, Floats]:
        """The steps for the network, and their quantiles for the forest."""
        centre, spread = self._for_each_step
        steps = base_steps(windows, self.signal) - centre
        steps /= spread
        return steps, quantiles(steps, self.recipe.quantile_depth, self.recipe.quantile_count, False)

    @cached_property
    def _for_each_step(self) -> tuple[Floats, Floats]:
        # numpy is several times slower to broadcast along a short last axis.
        return self.centre.repeat(STEPS, axis=1), self.spread.repeat(STEPS, axis=1)

    def augmented(self, windows: Floats, strong: bool, seed: int, shared: bool = False) -> Floats:
        return augment.keeping(windows, self.signal, strong, seed, shared)


@dataclass(frozen=True)
class SiteExperts:
    head: Head | None
    forest: Forest | None

    def __call__(self, features: Floats, spreads: Floats) -> Floats:
        """Class scores (N, E, K), from the network's features and the tracks' quantiles."""
        scores = [expert(view) for expert, view in ((self.head, features), (self.forest, spreads)) if expert]
        return np.stack(scores, axis=1)


@dataclass(frozen=True)
class SiteModel:
    preprocessor: BaseReader
    network: PaperNetwork  # a copy of the base model's, so that a new release changes no stored version
    scaler: Scaler
    experts: SiteExperts
    router: Router
    metric: Floats  # (D, D) after which 1 is as far as a window of a known class may lie
    known: Floats  # (B, D) labelled windows, under that metric
    anchors: Floats  # (K, K + D) the prototypes as the fit left them
    prototypes: Floats  # (K, K + D)
    sharpness: float

    @property
    def width(self) -> int:
        """Of the fused part of an embedding."""
        return len(self.anchors)

    def assess(self, windows: Floats) -> Assessment:
        steps, spreads = self.preprocessor(windows)
        layers = Layers.of(self._frozen, steps)
        fused, weights = fuse(self.experts(self.scaler(layers.joined()), spreads), self.router)
        logits = self.sharpness * closeness(fused, self.prototypes[:, : self.width]).astype(np.float64)
        look = layers.fused @ self.metric
        novelty = self._familiar.distances(look).min(1)
        embedding = np.concatenate([fused, look], axis=1)
        return Assessment(softmax(logits, axis=1), novelty, novelty > 1, embedding, weights)

    @cached_property
    def _frozen(self) -> FrozenNetwork:
        return FrozenNetwork(self.network.recipe, self.network.arrays(), np.float32)

    @cached_property
    def _familiar(self) -> Points:
        # A site's class may be several of the base model's, so each label counts as well as their mean.
        return Points.of(np.concatenate([self.known, self.prototypes[:, self.width :]]))


def fuse(scores: Floats, router: Router) -> tuple[Floats, Floats]:
    """Eq. 12: the class scores (N, K), and the weights (N, E) that they were mixed by."""
    weights = router(scores)
    return (weights[:, :, None] * scores).sum(1), weights
