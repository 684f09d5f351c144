"""Turns distances from the prototypes into probabilities that match how often the model is right."""

import numpy as np
from scipy.special import log_softmax

from gridcls.signals.samples import Floats, Ints

USUAL_SHARPNESS = 6.0


def closeness(fused: Floats, prototypes: Floats) -> Floats:
    """(N, K) logits, before the sharpness."""
    logits: Floats = -((fused[:, None] - prototypes) ** 2).sum(2)
    return logits


def sharpness(logits: Floats, codes: Ints, weights: Floats) -> float:
    """The factor on held-out `logits` that explains their labels best; the usual one where they are few."""
    if not len(codes):
        return USUAL_SHARPNESS
    count = weights.sum() ** 2 / (weights**2).sum()
    # A few labels that were all right do not show that the model is never wrong.
    doubt = 1 / (count + 2)
    targets = np.eye(logits.shape[1])[codes] * (1 - doubt) + doubt / logits.shape[1]
    exponents = np.linspace(-3, 3, 121)
    factors = USUAL_SHARPNESS * np.exp(exponents)
    fits = [weights @ (targets * log_softmax(factor * logits, axis=1)).sum(1) for factor in factors]
    return float(factors[np.argmax(np.array(fits) * count / weights.sum() - exponents**2)])
