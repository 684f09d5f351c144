"""When an incident pages, and when one that has paged must page again."""

import time
from dataclasses import replace

from gridcls.records import Event
from gridcls.signals.rules import OFF_NOMINAL
from gridcls.signals.samples import SECOND
from gridcls.signals.severity import LEVELS, is_graver
from gridcls.store import events, mutes
from gridcls.store.database import Store

ACTIVE_NS = 300 * SECOND
# The kinds of emergency, the gravest first, each with the kinds whose page also tells of it.
TOLD_BY = {
    "blackout": ("blackout",),
    "frequency": ("frequency",),
    "island": ("frequency", "island"),
    "voltage": ("blackout", "voltage"),
    "oscillation": ("oscillation",),
    "class": ("blackout", "frequency", "island", "voltage", "oscillation", "class"),
}
# Onsets this close are one emergency. A blackout at a source that had none is news much sooner.
SAME_NS, _SAME_BLACKOUT_NS = 30 * SECOND, 5 * SECOND
# Sources notice these minutes apart.
_SAME_SLOW_NS = {"island": 3600 * SECOND, "oscillation": 3600 * SECOND}
SCRAPED_NS = 120 * SECOND  # by then a page has reached Prometheus


def emergencies(store: Store, event: Event) -> list[str]:
    """The kinds of emergency that the event pages for."""
    if event.backlog or event.severity != "critical":
        return []
    lowest_pu = 1.0 if event.lowest_pu is None else event.lowest_pu
    kinds = {
        "blackout": "interruption" in event.conditions,
        "frequency": any(name in event.conditions for name in OFF_NOMINAL),
        "voltage": lowest_pu < store.settings.metrics.severity.critical_below_pu,
    }
    other = "oscillation" if "oscillation" in event.conditions else "class"
    return [kind for kind, applies in kinds.items() if applies] or [other]


def escalate(store: Store, event: Event, before: Event | None) -> None:
    """Pages for what is new in the event, unless its incident has just paged for the like."""
    known = emergencies(store, before) if before else []
    at_ns = event.end_ns if before and not before.backlog else event.start_ns
    for kind in emergencies(store, event):
        if kind not in known:
            _page(store, event, kind, at_ns)


def escalate_island(store: Store, incident: str, island: list[str]) -> None:
    """In the name of one of its sources. Where they had no event, in that of another."""
    own = set(island)
    live = (event for event in events.all_of_incident(store, incident) if not event.backlog)
    if event := min(live, key=lambda one: (one.source not in own, one.start_ns), default=None):
        _page(store, event, "island", event.start_ns)
        keep_active(store, event.id)
        store.execute("UPDATE incidents SET alerted = ? WHERE id = ?", [len(LEVELS), incident])


def hand_over(store: Store, absorbed: str, into: str) -> None:
    """A page so new that it may not have gone out is raised again, unless the other incident tells of it."""
    _limit_acknowledgement(store, absorbed, into)
    sql = "SELECT * FROM escalations WHERE incident = ? AND raised_at > ? ORDER BY seq"
    for page in store.rows(sql, [absorbed, time.time_ns() - SCRAPED_NS]):
        if event := events.get(store, page["event"]):
            _page(store, replace(event, incident=into), page["kind"], page["onset_ns"])


def _limit_acknowledgement(store: Store, absorbed: str, into: str) -> None:
    """That of one of the two must not end the alert for an emergency that only the other told of."""
    sql = "SELECT acknowledged_at FROM incidents WHERE id = ?"
    brought, standing = store.value(sql, [absorbed]), store.value(sql, [into])
    if standing is None or brought not in (None, standing):  # neither has one, or each has its own
        return
    acknowledged, other = (into, absorbed) if brought is None else (absorbed, into)
    for page in store.rows("SELECT * FROM escalations WHERE incident = ?", [other]):
        event = events.get(store, page["event"])
        if event and not _is_told(
            store, replace(event, incident=acknowledged), page["kind"], page["onset_ns"]
        ):
            reopen(store, into)
            return


def renew(store: Store, incident: str) -> None:
    """So that `hand_over` takes all its pages for new."""
    store.execute("UPDATE escalations SET raised_at = ? WHERE incident = ?", [time.time_ns(), incident])


def reopen(store: Store, incident: str | None) -> None:
    """An acknowledgement is of the incident as it was."""
    sql = "UPDATE incidents SET acknowledged_by = NULL, acknowledged_at = NULL, due_at = 0"
    store.execute(f"{sql} WHERE id = ? AND acknowledged_by NOT NULL", [incident])


def follow_mutes(store: Store, event: Event, before: Event | None) -> None:
    """For an event that the daemon has just stored."""
    assert event.incident
    if mutes.covers(store, event):
        mutes.mark(store, event.incident, event.source)
    elif before and (
        is_graver(event.severity, before.severity) or emergencies(store, event) != emergencies(store, before)
    ):
        wake(store, event.id)


def wake(store: Store, event_id: str) -> None:
    """For an event that goes on. Once its mute has ended it pages, even if it had paged before the mute."""
    event = events.get(store, event_id) if mutes.is_marked(store, event_id) else None
    if not (event and event.incident) or mutes.of_source(store, event.source):
        return
    if mutes.silences(store, event.incident) and (kinds := emergencies(store, event)):
        _raise(store, event, kinds[0], event.start_ns)
    mutes.unmark(store, event_id)


def _page(store: Store, event: Event, kind: str, at_ns: int) -> None:
    if not _is_told(store, event, kind, at_ns):
        _raise(store, event, kind, at_ns)


def _raise(store: Store, event: Event, kind: str, at_ns: int) -> None:
    store.execute(
        "INSERT INTO escalations VALUES (NULL, ?, ?, ?, ?, ?)",
        [event.incident, event.id, kind, at_ns, time.time_ns()],
    )
    reopen(store, event.incident)


def _is_told(store: Store, event: Event, kind: str, at_ns: int) -> bool:
    reach_ns = _SAME_SLOW_NS.get(kind, SAME_NS)
    if kind == "blackout" and not store.value(
        """SELECT 1 FROM events INDEXED BY events_by_source WHERE source = ? AND start_ns BETWEEN ? AND ?
           AND rule_class = 'interruption' AND id != ?""",
        [event.source, at_ns - SAME_NS, at_ns, event.id],
    ):
        reach_ns = _SAME_BLACKOUT_NS
    rows = store.rows(
        "SELECT kind FROM escalations WHERE incident = ? AND onset_ns BETWEEN ? AND ?",
        [event.incident, at_ns - reach_ns, at_ns + reach_ns],
    )
    return any(row["kind"] in TOLD_BY[kind] for row in rows)


def keep_active(store: Store, event_id: str) -> None:
    store.execute("UPDATE events SET active_at = ? WHERE id = ?", [time.time_ns(), event_id])


def found_late(store: Store, source: str, since_ns: int, until_ns: int) -> list[Event]:
    """The source's events that the daemon has just taken for old news, and that ended in this span."""
    return events.where(
        store,
        """source = ? AND start_ns BETWEEN ? AND ? AND end_ns >= ? AND backlog AND active_at > ?
           ORDER BY start_ns""",
        [source, since_ns - 3600 * SECOND, until_ns, since_ns, time.time_ns() - ACTIVE_NS],
    )
