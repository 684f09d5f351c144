"""Everything that the screen shows of one item, read from the store in one go."""

from dataclasses import dataclass

from gridcls.labeling import labels
from gridcls.labeling.review import ranking
from gridcls.labeling.review.queue import Pick
from gridcls.labeling.review.rescoring import NEAREST
from gridcls.records import Capture, Event
from gridcls.reports.channel_groups import Panel, panels
from gridcls.store import captures, events, review
from gridcls.store.database import Store
from gridcls.store.labels import Label
from gridcls.store.review import Advice

MOST_SOURCES = 200  # of one incident, to step through


@dataclass(frozen=True)
class Example:
    label: Label
    capture: Capture | None


@dataclass(frozen=True)
class Case:
    """In a blind case, `advice` and `alike` are empty, and the page shows no event's class."""

    pick: Pick
    subject: labels.Subject  # the picked item, or another event of its incident
    event: Event | None  # the same, unless it is a doubtful window
    incident: list[Event]  # in order of onset
    incident_size: int
    capture: Capture | None
    panels: list[Panel]
    advice: Advice | None
    alike: list[Example]
    alike_by_model: bool  # else by their sketches

    @property
    def suggestion(self) -> str | None:
        """What accepting would say."""
        if self.pick.blind:
            return None
        if self.advice:
            return self.advice.guess.best
        return self.event.name if self.event and self.event.decided_by != "detector" else None


def load(store: Store, pick: Pick, item: str | None = None) -> Case | None:
    """None if the item has just been dropped."""
    item = item or pick.item
    event = events.get(store, item)
    subject = event or labels.stretch(store, item)
    if subject is None:
        return None
    capture = captures.load(store, item)
    advice, by_model, alike = None, [], []
    if not pick.blind:
        advice = review.advice(store, item) or (
            Advice(event.model, event.guess) if event and event.guess else None
        )
        by_model = _examples(store, advice.nearest or []) if advice else []
        alike = by_model or _examples(store, _nearest_sketches(store, item))
    return Case(
        pick,
        subject,
        event,
        events.where(store, f"incident = ? ORDER BY start_ns, id LIMIT {MOST_SOURCES}", [pick.incident]),
        store.value("SELECT count(*) FROM events WHERE incident = ?", [pick.incident]),
        capture,
        panels(capture.values, store.settings.signal) if capture else [],
        advice,
        alike,
        bool(by_model),
    )


def _examples(store: Store, items: list[str]) -> list[Example]:
    named = [label for item in items if (label := labels.holding(store, item)) and label.name]
    return [Example(label, captures.load(store, label.item)) for label in named[:NEAREST]]


def _nearest_sketches(store: Store, item: str) -> list[str]:
    own = review.sketch_of(store, item)
    named = [answer for answer in review.answered(store) if answer.name and answer.item != item]
    if not (own and named):
        return []
    stacked = review.stack([own, *(answer.sketch for answer in named)], len(own) // 4)
    return [named[at].item for at in ranking.nearest(stacked[0], stacked[1:])[:NEAREST]]
