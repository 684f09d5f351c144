"""Which waiting item is worth a label most, and which is worth least. Arrays in, values out."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gridcls.signals.samples import Floats, Ints
from gridcls.store.review import Entry


def rank(
    entries: Sequence[Entry], waiting: Floats, seen: Floats, seen_classes: Sequence[str | None]
) -> tuple[Floats, list[str]]:
    """The worth of each entry, and why. `waiting` and `seen` are sketches; `seen` needs no new label."""
    if not len(seen):
        return -distances(waiting, np.median(waiting, axis=0)[None])[:, 0], ["typical"] * len(entries)
    gaps = distances(waiting, seen)
    counts = Counter(seen_classes)
    margin = np.array([entry.margin or 0.0 for entry in entries], np.float32)
    rarity = np.array([1 / (1 + counts[entry.best]) for entry in entries], np.float32)
    return gaps.min(1) * (1.2 - margin) * rarity**0.5, ["novel"] * len(entries)


def redundant(waiting: Floats, count: int) -> Ints:
    """The `count` rows that lie nearest to a later row. Of two twins, the newer stays."""
    gaps = distances(waiting, waiting)
    gaps[np.tril_indices(len(waiting))] = np.inf
    return np.argsort(gaps.min(1), kind="stable")[:count]


def distances(a: Floats, b: Floats) -> Floats:
    squares = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T
    return np.asarray(np.sqrt(np.maximum(squares, 0)))


def nearest(one: Floats, others: Floats) -> Ints:
    return distances(one[None], others)[0].argsort()
