"""A window's appearance: the part of its embedding in which distance means "unlike anything known".

Class scores cannot do that, since a strange window is still scored as some class. The appearance is the
quantile view with the directions in which known classes vary damped, in units of how far from its
prototype a known window may lie.
"""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from gridcls.model.experts import distances
from gridcls.model.prototypes import class_means
from gridcls.signals.samples import Floats, Ints

DIMENSIONS = 96
DAMPED_DIRECTIONS = 64
DAMPING = 0.004  # a direction with this share of the variance within classes is damped by √2
MOST_ROWS = 600
FOLDS = 4
MARGIN = 1.15  # over the 95th percentile of known windows, which leaves about 1 % of them outside


def appearance_map(features: Floats, codes: Ints, weights: Floats, groups: Ints, seed: int) -> Floats:
    """(P, DIMENSIONS). `weights` should balance the classes."""
    rng = np.random.default_rng(seed)
    rows = np.argsort(rng.exponential(size=len(codes)) / weights)[:MOST_ROWS]
    features, codes, weights, groups = features[rows], codes[rows], weights[rows], groups[rows]
    # A random projection keeps distances in every direction, including those that no known class uses.
    projection = rng.standard_normal((features.shape[1], DIMENSIONS), np.float32) * DIMENSIONS**-0.5

    # Windows that shaped the map lie too close, so the radius is measured on ones that did not.
    fold = np.unique(groups, return_inverse=True)[1] % FOLDS
    if not fold.any():
        fold = np.arange(len(codes)) % FOLDS
    reach = np.zeros(len(codes), np.float32)
    for number in np.unique(fold):
        kept = fold != number
        mapping, means = _damped(features[kept], codes[kept], weights[kept], projection, seed)
        reach[~kept] = distances(features[~kept] @ mapping, means @ mapping).min(1)
    typical = np.quantile(reach, 0.95, weights=weights, method="inverted_cdf")
    radius = (MARGIN + 1 / len(codes)) * typical
    return np.asarray(_damped(features, codes, weights, projection, seed)[0] / radius, np.float32)


def _damped(
    features: Floats, codes: Ints, weights: Floats, projection: Floats, seed: int
) -> tuple[Floats, Floats]:
    present, codes = np.unique(codes, return_inverse=True)
    means = class_means(features, codes, weights, len(present))
    within = (features - means[codes]) * np.sqrt(weights / weights.sum())[:, None]
    _, sizes, axes = randomized_svd(
        within, min(DAMPED_DIRECTIONS, *within.shape), n_iter=1, random_state=seed
    )
    kept = (1 + sizes**2 / (DAMPING * (within**2).sum() + 1e-6)) ** -0.5
    return projection - axes.T @ ((1 - kept)[:, None] * (axes @ projection)), means
