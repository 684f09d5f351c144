"""What the classifier has to say about each window. Importing this does not import torch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gridcls.signals.samples import Floats


@dataclass(frozen=True)
class Assessment:
    """N windows, K classes, D embedding dimensions, E experts."""

    proba: NDArray[np.float64]  # (N, K) in the order of `classes_`
    novelty: Floats  # (N,) distance from the prototypes; above 1 is far from all of them
    unknown: NDArray[np.bool_]  # (N,) novelty > 1
    embedding: Floats  # (N, D)
    expert_weights: Floats  # (N, E) in the order of `expert_names`; each row sums to 1
