"""The classifier, with scikit-learn's conventions."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from gridcls.model.assessment import Assessment
from gridcls.signals.features import physical_tracks
from gridcls.signals.samples import Floats, Ints
from gridcls.signals.signal import Signal

Progress = Callable[[float], None]


class ExTPACLClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classifies windows (N, T, C) from a few labels; -1 in `y` means unlabelled."""

    expert_names: tuple[str, ...] = ("quantiles",)

    def __init__(
        self,
        signal: Signal | None = None,
        preset: str = "default",
        random_state: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.signal = signal
        self.preset = preset
        self.random_state = random_state
        self.device = device

    def _view(self, X: ArrayLike) -> Floats:
        x = np.atleast_3d(np.asarray(X, np.float32))
        if self.signal is None or self.signal.kind == "generic":
            tracks = np.nan_to_num(x.transpose(0, 2, 1))
        else:
            tracks = physical_tracks(x, self.signal)
        parts = []
        for part in [tracks, *np.array_split(tracks, min(4, tracks.shape[2]), axis=2)]:
            ranks = np.linspace(0, part.shape[2] - 1, 5).astype(int)
            parts.append(np.sort(part)[:, :, ranks].reshape(len(x), tracks.shape[1] * 5))
        return np.concatenate(parts, axis=1)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        progress: Progress | None = None,
    ) -> Self:
        view, labels = self._view(X), np.asarray(y)
        self.positions_ = np.flatnonzero(labels.astype(str) != "-1")
        self.classes_, codes = np.unique(np.array(labels[self.positions_].tolist()), return_inverse=True)
        self.mean_, self.scale_ = view.mean(0), (view.std(0) + 0.05) * view.shape[1] ** 0.5
        a = ((view - self.mean_) / self.scale_)[self.positions_]
        target = np.eye(len(self.classes_))[codes]
        ridge = np.diag(0.02 * np.bincount(codes)[codes])
        self.weights_ = (a.T @ np.linalg.solve(a @ a.T + 1 + ridge, target)).astype(np.float32)
        self.examples_ = a @ self.weights_
        self.anchors_ = (target.T @ self.examples_ / target.sum(0)[:, None]).astype(np.float32)
        self.prototypes_ = self.anchors_
        if progress:
            progress(1.0)
        return self

    def fine_tune(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        progress: Progress | None = None,
    ) -> Self:
        return copy.copy(self).fit(X, y, sample_weight, groups, progress)

    def assess(self, X: ArrayLike) -> Assessment:
        z = (self._view(X) - self.mean_) / self.scale_ @ self.weights_
        distance = np.linalg.norm(z[:, None] - self.prototypes_, axis=2)
        proba = np.exp(-8.0 * (distance - distance.min(1, keepdims=True)).astype(np.float64))
        novelty = distance.min(1)
        weights = np.ones((len(z), 1), np.float32)
        return Assessment(proba / proba.sum(1, keepdims=True), novelty, novelty > 1, z, weights)

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        return self.assess(X).proba

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(1)])

    def nearest(self, X: ArrayLike, k: int = 3) -> Ints:
        distance = np.linalg.norm(self.assess(X).embedding[:, None] - self.examples_, axis=2)
        return np.asarray(self.positions_[distance.argsort(1)[:, :k]])

    def agrees(self, X: ArrayLike, seed: int = 0) -> NDArray[np.bool_]:
        x = np.asarray(X, np.float32)
        noise = np.random.default_rng(seed).normal(0, 0.02, x.shape[1:]) * np.nanstd(x, 1, keepdims=True)
        return np.asarray(self.predict(x) == self.predict(x + noise))

    def with_pool(self, X: ArrayLike, y: ArrayLike, weights: ArrayLike, max_shift: float = 0.5) -> Self:
        z, moved = self.assess(X).embedding, copy.copy(self)
        moved.prototypes_ = self.anchors_.copy()
        for k, name in enumerate(self.classes_):
            w = np.asarray(weights) * (np.asarray(y) == name)
            if w.sum() > 0:
                step = w @ z / w.sum() - self.anchors_[k]
                gap = np.delete(np.linalg.norm(self.anchors_ - self.anchors_[k], axis=1), k).min()
                moved.prototypes_[k] += step * min(1, max_shift * gap / (np.linalg.norm(step) + 1e-9))
        return moved
