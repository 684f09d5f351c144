"""Which waiting item is worth a label most, and which is worth least. Arrays in, values out.

Worth is a product, so an item must have something of each: distance from all that is answered, doubt about
its class, and a class with few labels. The twin of an answered item is worth nothing, whatever the model
says of it. Shapes: N waiting, M seen, D numbers in a signature.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gridcls.signals.samples import Floats, Ints
from gridcls.store.review import QueueEntry

TINY = 1e-9
SKIP_PENALTY = 0.25
UNSURE_MARGIN = 0.3


def best(
    entries: Sequence[QueueEntry], waiting: Floats, seen: Floats, seen_classes: Sequence[str | None]
) -> tuple[int, str]:
    """The entry to ask about, and the chief reason. `waiting` is (N, D); `seen` (M, D) needs no new label."""
    points = _directions(np.concatenate([waiting, seen]))
    own, theirs = points[: len(waiting)], points[len(waiting) :]
    patience = SKIP_PENALTY ** np.array([entry.skips for entry in entries])
    if not len(seen):
        return int(((2 + own @ own.mean(0)) * patience).argmax()), "typical"

    gaps = _squared_distances(theirs, own)  # (M, N); roots are taken only of the least
    counts = Counter(name for name in seen_classes if name)
    # The labels themselves speak too: there may be no model, and it never knows today's.
    between, likely = np.ones(len(entries)), [entry.best for entry in entries]
    if len(counts) > 1:
        names, of_seen = list(counts), np.array([name or "" for name in seen_classes])
        to_class = np.stack([gaps[of_seen == name].min(0) for name in names], axis=1).clip(0) ** 0.5
        first, second = np.sort(to_class, axis=1)[:, :2].T
        between = first / (second + TINY)
        likely = [said or names[at] for said, at in zip(likely, to_class.argmin(1), strict=True)]
    margin = np.array([entry.margin or 0.0 for entry in entries])
    novelty = np.array([1.0 if entry.novelty is None else entry.novelty for entry in entries]).clip(0.1, 3)
    labelled = np.array([max(1, counts[name or ""]) for name in likely])
    apart = gaps.min(0).clip(0) ** 0.5
    worth = (apart + TINY) * (between + TINY) * (1.1 - margin) ** 0.5 * (novelty / labelled) ** 0.25
    at = int((worth * patience).argmax())

    if novelty[at] > 1:
        return at, "novel"
    if entries[at].margin is not None and margin[at] < UNSURE_MARGIN:
        return at, "uncertain"
    return at, "rare" if 3 * labelled[at] <= max(counts.values(), default=0) else "novel"


def redundant(waiting: Floats, count: int) -> Ints:
    """The `count` rows that lie nearest to a later row. Of two twins, the newer stays."""
    points = _directions(waiting)
    gaps = _squared_distances(points, points)
    gaps[np.tri(len(points), dtype=bool)] = np.inf
    return np.asarray(gaps.min(1).argsort(kind="stable")[:count])


def nearest(one: Floats, others: Floats) -> Ints:
    """The rows of `others`, nearest first."""
    points = _directions(np.concatenate([one[None], others]))
    return np.asarray(_squared_distances(points[:1], points[1:])[0].argsort())


def _directions(signatures: Floats) -> Floats:
    """Of length one: a deep and a shallow fault of a kind are alike, and wild values cannot take over."""
    spread = signatures.std(0)
    scaled = signatures / (spread + 0.1 * np.median(spread) + 1e-3 * spread.mean() + 1e-6)
    scaled /= np.sqrt(np.einsum("nd,nd->n", scaled, scaled))[:, None] + TINY
    return np.asarray(scaled)


def _squared_distances(a: Floats, b: Floats) -> Floats:
    """Rounding can leave one a little below zero."""
    squares = (-2 * a) @ b.T
    squares += (a * a).sum(1)[:, None]
    squares += (b * b).sum(1)
    return np.asarray(squares)
