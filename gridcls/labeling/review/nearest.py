"""The labelled examples that are most like an item, from other incidents than its own."""

from gridcls.labeling import labels
from gridcls.labeling.review import ranking
from gridcls.labeling.review.rescoring import NEAREST
from gridcls.labeling.review.signatures import signatures
from gridcls.store import captures, events, review
from gridcls.store.database import Store
from gridcls.store.labels import Label


def nearest_labelled(store: Store, item: str) -> list[Label]:
    """One of each incident. By the model where it has looked at the item, and after those by signature."""
    store = captures.store_of(store, item)
    latest = review.latest(store, item)
    found: list[Label] = []
    seen = {events.incident_of(store, item)}
    for other in [*((latest and latest.nearest) or ()), *_by_signature(store, item)]:
        incident = events.incident_of(store, other)
        if incident not in seen and (label := labels.holding(store, other)) and label.name:
            seen.add(incident)
            found.append(label)
            if len(found) == NEAREST:
                break
    return found


def _by_signature(store: Store, item: str) -> list[str]:
    named = [answer for answer in review.answered(store) if answer.name]
    if not (named and (own := _signature(store, item))):
        return []
    named = [answer for answer in named if len(answer.signature) == len(own)]
    stacked = review.stack([own, *(answer.signature for answer in named)], len(own) // 4)
    return [named[at].item for at in ranking.nearest(stacked[0], stacked[1:])]


def _signature(store: Store, item: str) -> bytes | None:
    """The item's own row leaves the queue once its incident is answered, and then it is made afresh."""
    if (stored := review.signature_of(store, item)) or (window := captures.window(store, item)) is None:
        return stored
    return bytes(signatures(window[None], store.settings)[0].astype("<f4").tobytes())
