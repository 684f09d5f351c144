"""Experts that are solved rather than trained by gradient: ridge regressions and a forest.

Each gives K class scores that aim at 1 for the right class and 0 for the others.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import linear_model
from sklearn.ensemble import ExtraTreesClassifier

from gridcls.model.prototypes import class_means
from gridcls.signals.samples import Floats, Ints

MAX_LEAVES = 128
MAX_SPLIT_CANDIDATES = 150
LANDMARKS = 160
RELEVANT_FEATURES = 512


@dataclass(frozen=True)
class Ridge:
    weights: Floats  # (P, K)
    bias: Floats  # (K,)

    @staticmethod
    def fit(features: Floats, codes: Ints, weights: Floats, class_count: int, penalty: float) -> "Ridge":
        # In double precision, since the features are nearly collinear and the penalty is small.
        fitted = linear_model.Ridge(alpha=penalty, solver="cholesky", copy_X=False)
        fitted.fit(features.astype(np.float64), np.eye(class_count)[codes], sample_weight=weights)
        return Ridge(fitted.coef_.T.astype(np.float32, order="C"), fitted.intercept_.astype(np.float32))

    def __call__(self, features: Floats) -> Floats:
        return features @ self.weights + self.bias


@dataclass(frozen=True)
class Neighbours:
    """Kernel ridge regression on the likeness to a bounded set of labelled windows."""

    columns: Ints  # (R,) the features that separate the classes best
    gains: Floats  # (R,) larger for a better one, and such that landmarks are 1 apart on average
    landmarks: Floats  # (B, R)
    ridge: Ridge

    @staticmethod
    def fit(features: Floats, codes: Ints, weights: Floats, class_count: int, seed: int) -> "Neighbours":
        means = class_means(features, codes, weights, class_count)
        within = np.average((features - means[codes]) ** 2, axis=0, weights=weights)
        relevance = (means.var(0) / (within + 0.05 / features.shape[1])) ** 0.75
        columns = np.argsort(-relevance, kind="stable")[:RELEVANT_FEATURES]
        gains, features = relevance[columns].astype(np.float32), features[:, columns]
        # Drawn by weight, so that a large class does not crowd out the small ones.
        luck = np.random.default_rng(seed).exponential(size=len(features))
        landmarks = features[np.argsort(luck / weights)[:LANDMARKS]]
        gains /= distances(landmarks * gains, landmarks * gains).mean()
        landmarks = landmarks * gains

        sizes, axes = np.linalg.eigh(np.exp(-distances(landmarks, landmarks)).astype(np.float64))
        basis = (axes / np.sqrt(sizes.clip(0) + 1e-3)).astype(np.float32)  # Nyström
        likeness = np.exp(-distances(features * gains, landmarks))
        ridge = Ridge.fit(likeness @ basis, codes, weights, class_count, penalty=0.02)
        return Neighbours(columns, gains, landmarks, Ridge(basis @ ridge.weights, ridge.bias))

    def __call__(self, features: Floats) -> Floats:
        return self.ridge(
            np.exp(-distances(features.take(self.columns, axis=1) * self.gains, self.landmarks))
        )


class Points(NamedTuple):
    """What distances are measured to, with the part of that work which need be done only once."""

    points: NDArray[Any]  # (B, P)
    squares: NDArray[Any]  # (B,)

    @staticmethod
    def of(points: NDArray[Any]) -> "Points":
        return Points(points, np.vecdot(points, points))

    def distances(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Euclidean, (len(rows), B). The small constant keeps rounding from showing near zero."""
        squares = np.vecdot(rows, rows)[:, None] + self.squares - 2 * (rows @ self.points.T)
        return np.asarray(np.sqrt(np.maximum(squares, 0) + np.float32(1e-4)))


def distances(rows: Floats, others: Floats) -> Floats:
    return Points.of(others).distances(rows)


@dataclass(frozen=True)
class Forest:
    """Extremely randomised trees as flat arrays, which can be saved without pickle and walked in step."""

    roots: NDArray[np.int32]  # (trees,)
    feature: NDArray[np.int32]  # (nodes,)
    threshold: Floats  # (nodes,)
    children: NDArray[np.int32]  # (nodes, 2); a leaf is its own child
    scores: Floats  # (nodes, K)
    depth: int

    @staticmethod
    def fit(
        features: Floats, codes: Ints, weights: Floats, class_count: int, trees: int, seed: int
    ) -> "Forest":
        candidates = min(1 + features.shape[1] // 10, MAX_SPLIT_CANDIDATES)
        grown = ExtraTreesClassifier(
            trees, criterion="entropy", max_features=candidates, max_leaf_nodes=MAX_LEAVES, random_state=seed
        ).fit(features, codes, weights)
        parts = [estimator.tree_ for estimator in grown.estimators_]
        roots = np.cumsum([0, *(part.node_count for part in parts)])
        children = np.concatenate([np.c_[part.children_left, part.children_right] for part in parts])
        offsets = np.repeat(roots[:-1], np.diff(roots))[:, None]
        children = np.where(children < 0, np.arange(roots[-1])[:, None], children + offsets)
        scores = np.zeros((roots[-1], class_count), np.float32)
        scores[:, grown.classes_] = np.concatenate([part.value[:, 0] for part in parts])
        return Forest(
            roots[:-1].astype(np.int32),
            np.concatenate([part.feature for part in parts]).clip(0).astype(np.int32),
            np.concatenate([part.threshold for part in parts]).astype(np.float32),
            children.astype(np.int32),
            scores,
            max(int(part.max_depth) for part in parts),
        )

    def __call__(self, features: Floats) -> Floats:
        feature, threshold, children = self._doubled
        flat, row = features.ravel(), np.arange(len(features)) * features.shape[1]
        at = np.repeat(2 * self.roots[:, None].astype(np.intp), len(features), axis=1)  # (trees, N)
        for _ in range(self.depth):
            column = feature.take(at)
            column += row
            at += flat.take(column) > threshold.take(at)
            at = children.take(at)
        votes: Floats = self.scores.take(at >> 1, axis=0).sum(0) / len(self.roots)
        return votes

    @cached_property
    def _doubled(self) -> tuple[Ints, Floats, Ints]:
        """Indexed by twice a node's number, so that going right is adding 1, and in numpy's type of index."""
        feature, children = self.feature.astype(np.intp), self.children.astype(np.intp)
        return feature.repeat(2), self.threshold.repeat(2), 2 * children.ravel()

    def check(self, feature_count: int) -> None:
        """For a forest that was loaded: one window walks only a few of the nodes."""
        nodes = len(self.scores)
        whole = self.children.shape == (nodes, 2) and self.feature.shape == self.threshold.shape == (nodes,)
        if (
            not (whole and self.children.max() < nodes and self.feature.max() < feature_count)
            or self.depth > MAX_LEAVES
        ):
            raise ValueError("its forest is damaged")
