"""The network as an expert: what its layers make of a window, and a head from that to a site's classes.

The head is solved, by kernel ridge regression. Tuning the network's own weights on a few labels measured
worse. Shapes: N windows, P features, B landmarks, K classes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gridcls.model.base.frozen_network import FrozenNetwork
from gridcls.model.experts import Points
from gridcls.model.views import Scaler
from gridcls.signals.samples import Floats, Ints

LANDMARKS = 400
_REACH = 2.0  # features have a length of about 1
_PENALTY = 0.02


class Layers(NamedTuple):
    """The deeper a layer, the more it knows of the base classes and the less of any other."""

    convolutions: Floats  # their mean, their peak, and their mean at the window's end
    context: Floats  # Eq. 1
    fused: Floats  # Eq. 12

    @staticmethod
    def of(network: FrozenNetwork, steps: Floats) -> "Layers":
        maps, context, _, fused = network(steps)
        pooled = np.concatenate([maps.sum(0) / len(maps), maps.max(0), (maps[-2] + maps[-1]) / 2], axis=1)
        return Layers(pooled, context, fused)

    def joined(self) -> Floats:
        return np.concatenate(self, axis=1)

    def scaler(self) -> Scaler:
        """For `joined`, so that each layer counts alike. The experts' output keeps its own proportions."""
        convolutions, context = Scaler.fit(self.convolutions), Scaler.fit(self.context)
        overall = 1 / (self.fused.var(0).mean() ** 0.5 + 1e-4)
        gains = convolutions.gain, context.gain, np.full(self.fused.shape[1], overall, np.float32)
        total = sum(map(len, gains))
        weighted = [gain * np.float32((total / (3 * len(gain))) ** 0.5) for gain in gains]
        return Scaler(self.joined().mean(0), np.concatenate(weighted))


@dataclass(frozen=True)
class Head:
    landmarks: Floats  # (B, P) labelled windows
    weights: Floats  # (B, K)

    @staticmethod
    def fit(features: Floats, codes: Ints, weights: Floats, class_count: int, seed: int) -> "Head":
        landmarks = features[drawn_landmarks(weights, seed)]
        likeness, among = (
            _likeness(rows, _points(landmarks)).astype(np.float64) for rows in (features, landmarks)
        )
        weighted = likeness.T * weights
        system = weighted @ likeness + _PENALTY * among + 1e-5 * np.eye(len(landmarks))
        solved = np.linalg.solve(system, weighted @ (np.eye(class_count)[codes] - 1 / class_count))
        return Head(landmarks, solved.astype(np.float32))

    def __call__(self, features: Floats) -> Floats:
        """Class scores (N, K), which are all alike far from every label."""
        return _likeness(features, self._exact) @ self.weights + np.float32(1 / self.weights.shape[1])

    @cached_property
    def _exact(self) -> Points:
        return _points(self.landmarks)


def drawn_landmarks(weights: Floats, seed: int) -> Ints:
    """By weight, so that a large class does not crowd out the small ones."""
    luck = np.random.default_rng(seed).exponential(size=len(weights))
    return np.sort(np.argsort(luck / weights)[:LANDMARKS])


def _points(landmarks: Floats) -> Points:
    # In double precision: near a landmark, rounding would make a score depend on the batch.
    return Points.of(landmarks.astype(np.float64))


def _likeness(rows: Floats, landmarks: Points) -> Floats:
    return np.asarray(np.exp(-landmarks.distances(rows.astype(np.float64)) / _REACH), np.float32)
