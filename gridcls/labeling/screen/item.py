"""Everything that the screen shows of one item, read from the store in one go."""

from dataclasses import dataclass, replace

from gridcls.labeling import labels
from gridcls.labeling.review.nearest import nearest_labelled
from gridcls.labeling.review.queue import Pick
from gridcls.labeling.review.rescoring import NEAREST
from gridcls.records import Event, Subject
from gridcls.reports.channel_groups import ChannelGroup
from gridcls.reports.quantities import telling_first
from gridcls.signals.samples import NORMAL
from gridcls.store import captures, events, incidents, review
from gridcls.store.captures import StoredCapture
from gridcls.store.database import Store
from gridcls.store.labels import Label
from gridcls.store.renames import Renames
from gridcls.store.review import LatestGuess

MOST_SOURCES = 200  # of one incident, to step through


@dataclass(frozen=True)
class NearestExample:
    label: Label
    capture: StoredCapture | None
    event: Event | None


@dataclass(frozen=True)
class ReviewItem:
    """For a blind pick, `latest` and `alike` are empty, and the page shows no event's class."""

    pick: Pick
    subject: Subject  # the picked item, or another event of its incident
    event: Event | None  # the same, unless it is a doubtful window
    incident: list[Event]  # in order of onset
    incident_size: int
    capture: StoredCapture | None
    window_s: float  # of its kind
    channel_groups: list[ChannelGroup]
    latest: LatestGuess | None
    alike: list[NearestExample]
    alike_by_model: bool  # else by their signatures
    renamed: Renames
    zone: str

    @property
    def suggestion(self) -> str | None:
        """What accepting would say."""
        if self.pick.blind:
            return None
        if self.latest:
            # A limit was crossed, so calling that a false alarm takes the key of `normal` itself.
            overruled = self.latest.guess.best == NORMAL and self.event and self.event.rule_class
            return self.renamed(overruled or self.latest.guess.best)
        return self.renamed(self.event.name) if self.event and self.event.decided_by != "detector" else None


def at_worst_source(store: Store, pick: Pick) -> Pick:
    """Where the incident is easiest to name. Of the pick's kind, since it is that model's turn."""
    incident, of_kind = incidents.get(store, pick.incident), captures.store_of(store, pick.item)
    for event in incident.ranked if incident else ():
        is_ready = event.state != "open" and captures.exists(store, event.id)
        if is_ready and captures.store_of(store, event.id) is of_kind:
            return replace(pick, item=event.id)
    return pick


def load(store: Store, pick: Pick, item: str | None = None) -> ReviewItem | None:
    """None if the item has just been dropped."""
    item = item or pick.item
    event = events.get(store, item)
    subject = event or events.item_span(store, item)
    if subject is None:
        return None
    capture, store = captures.load(store, item), captures.store_of(store, item)
    latest, by_model, alike, renamed = None, [], [], Renames.of(store)
    if not pick.blind:
        latest = review.latest(store, item) or (
            LatestGuess(event.model, event.guess) if event and event.guess else None
        )
        latest = latest and replace(latest, guess=renamed.guess(latest.guess))
        by_model = _examples(store, latest.nearest or []) if latest else []
        alike = by_model or _examples(store, [label.item for label in nearest_labelled(store, item)])
    return ReviewItem(
        pick,
        subject,
        event,
        *events.of_incident(store, pick.incident, MOST_SOURCES),
        capture,
        store.settings.window_s,
        telling_first(capture, event) if capture else [],
        latest,
        alike,
        bool(by_model),
        renamed,
        store.settings.display.time_zone,
    )


def _examples(store: Store, items: list[str]) -> list[NearestExample]:
    named = [label for item in items if (label := labels.holding(store, item)) and label.name]
    return [
        NearestExample(label, captures.load(store, label.item), events.get(store, label.item))
        for label in named[:NEAREST]
    ]
