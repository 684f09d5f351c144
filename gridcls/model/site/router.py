"""The gate over a site's experts. Each earns its weight on labels that it was not fitted on.

Shapes: N windows, M held-out labels, E experts, K classes.
"""

from dataclasses import dataclass

import numpy as np

from gridcls.model.softmax import softmax
from gridcls.signals.samples import Floats, Ints

_SCORE_GAIN = 8.0  # turns class scores, which run from 0 to 1, into logits
_CLASS_GAIN = 15.0
_CLASS_DOUBT = 5.0  # a class's record counts half when this many held-out labels stand behind it
_MOST_TRUST = 3.0


@dataclass(frozen=True)
class Router:
    log_prior: Floats  # (E,)
    by_class: Floats  # (E, K) how much better than usual an expert is when it says that class

    @staticmethod
    def fit(shares: Floats, scores: Floats, codes: Ints, weights: Floats) -> "Router":
        """`shares` (E,) is the start, and `scores` (M, E, K) the evidence."""
        log_prior, classes = np.log(shares), scores.shape[2]
        if not len(codes):
            return Router(log_prior.astype(np.float32), np.zeros(scores.shape[1:], np.float32))
        share = weights / weights.sum()
        count = 1 / (share**2).sum()
        given, wanted = scores - 1 / classes, np.eye(classes)[codes, None] - 1 / classes
        # An expert that is right but timid loses nothing: each is first stretched to fit best.
        stretch = (share @ (given * wanted).sum(2)).clip(0) / (share @ (given**2).sum(2) + 1e-9)
        errors = ((stretch[:, None] * given - wanted) ** 2).sum(2)  # (M, E)
        overall = share @ errors + 0.01
        # Trust in a difference grows as its standard error shrinks; the cap keeps the mixture a mixture.
        log_prior = log_prior - min(0.175 * count**0.5, _MOST_TRUST) * np.log(overall / overall.min())

        excess = errors - errors.mean(1, keepdims=True)
        excess -= share @ excess
        said = softmax(_SCORE_GAIN * scores, axis=2) * (count * share)[:, None, None]
        by_class = -_CLASS_GAIN * (said * excess[:, :, None]).sum(0) / (said.sum(0) + _CLASS_DOUBT)
        return Router(log_prior.astype(np.float32), by_class.astype(np.float32))

    def __call__(self, scores: Floats) -> Floats:
        """The weights (N, E): by each expert's record for the class that it says, and by how sure it is."""
        second, best = np.sort(scores, axis=2)[:, :, -2:].transpose(2, 0, 1)
        record = (softmax(_SCORE_GAIN * scores, axis=2) * self.by_class).sum(2)
        return np.asarray(softmax(self.log_prior + record + best - second, axis=1), np.float32)
