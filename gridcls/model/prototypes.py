"""Class prototypes: Eq. 15 to 18, and the bounded step that a live pool may take.

Shapes: N windows, K classes, D dimensions. No gradient flows into a prototype.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gridcls.signals.samples import Floats, Ints

# The labels of a class hold its prototype with the weight of this many admitted windows.
ANCHOR_WEIGHT = 5.0


def prototype_prediction(fused: Tensor, prototypes: Tensor, indicators: Tensor, gain: float = 1.0) -> Tensor:
    """Eq. 15: the indicator rows (K, K), weighted by closeness to their prototypes (K, D)."""
    distance = torch.linalg.vector_norm(fused[:, None] - prototypes, dim=2)
    return torch.softmax(-gain * distance, dim=1) @ indicators


@torch.no_grad()
def moved(centres: Tensor, values: Tensor, codes: Tensor, weights: Tensor, rate: float) -> Tensor:
    """Eq. 16, each window counting by its weight. A class that is absent stays where it is."""
    members = functional.one_hot(codes, len(centres)).T * weights
    count = members.sum(1, keepdim=True)
    return centres - rate * (count * centres - members @ values) / (1 + count)


def moved_indicators(
    indicators: Tensor, proba: Tensor, codes: Tensor, weights: Tensor, rate: float
) -> Tensor:
    """Eq. 17: the same step toward the head's predictions, after which each row sums to 1."""
    rows = moved(indicators, proba, codes, weights, rate)
    return rows / rows.sum(1, keepdim=True)


@torch.no_grad()
def admitted(weak: Tensor, strong: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    """Eq. 18: each window's class and weight. The weight is 0 unless it is confident and both views agree."""
    confidence, codes = weak.max(1)
    return codes, confidence * ((confidence >= threshold) & (codes == strong.argmax(1)))


def class_means(values: Floats, codes: Ints, weights: Floats, class_count: int) -> Floats:
    """(K, D); zero for a class with no weight."""
    members = np.eye(class_count)[codes].T * weights
    return np.asarray(members @ values / members.sum(1, keepdims=True).clip(1e-30), np.float32)


def toward_pool(anchors: Floats, values: Floats, codes: Ints, weights: Floats) -> Floats:
    """Eq. 16 over a whole pool at once."""
    means, count = (
        class_means(values, codes, weights, len(anchors)),
        np.bincount(codes, weights, len(anchors)),
    )
    pull = (count / (count + ANCHOR_WEIGHT))[:, None]
    return np.asarray(anchors + (means - anchors) * pull, np.float32)


def bounded(anchors: Floats, targets: Floats, max_shift: float) -> Floats:
    """Each anchor moved toward its target, by at most `max_shift` of the way to the nearest other anchor."""
    gaps = np.linalg.norm(anchors[:, None] - anchors, axis=2)
    np.fill_diagonal(gaps, np.inf)
    steps = targets - anchors
    share = np.minimum(1, max_shift * gaps.min(1) / (np.linalg.norm(steps, axis=1) + 1e-12))
    return np.asarray(anchors + share[:, None] * steps, np.float32)


def moved_by_pool(
    anchors: Floats, width: int, embedding: Floats, codes: Ints, weights: Floats, max_shift: float
) -> Floats:
    """The anchors, moved toward the means of a pool. The first `width` dimensions decide the class."""
    count = len(anchors)
    means = class_means(embedding, codes, weights, count)
    targets = np.where(np.bincount(codes, weights, count)[:, None] > 0, means, anchors)
    # Each part is bounded alone, so that room in the appearance is not spent on the class scores.
    parts = slice(width), slice(width, None)
    return np.concatenate([bounded(anchors[:, part], targets[:, part], max_shift) for part in parts], axis=1)
