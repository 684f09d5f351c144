"""The softmax for serving. scipy's is the same, but on a few windows its checks cost more than its sums."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Real = TypeVar("Real", bound=np.floating)


def softmax(logits: NDArray[Real], axis: int) -> NDArray[Real]:
    shares: NDArray[Real] = np.exp(logits - logits.max(axis, keepdims=True))
    shares /= shares.sum(axis, keepdims=True)
    return shares
