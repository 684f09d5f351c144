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
    # The item's own row leaves the queue once its incident is answered, so its signature is made afresh.
    named = [answer for answer in review.answered(store) if answer.name]
    if not named or (window := captures.window(store, item)) is None:
        return []
    own = signatures(window[None], store.settings)[0]
    named = [answer for answer in named if len(answer.signature) == own.nbytes]
    others = review.stack([answer.signature for answer in named], len(own))
    return [named[at].item for at in ranking.nearest(own, others)]
