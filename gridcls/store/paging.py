"""Which incidents are active now, and when one that has paged must page again."""

import time
from dataclasses import dataclass, replace

from gridcls.records import Event
from gridcls.signals.rules import OFF_NOMINAL
from gridcls.signals.samples import SECOND
from gridcls.signals.severity import LEVELS, Level
from gridcls.store import events
from gridcls.store.database import Store

ACTIVE_NS = 300 * SECOND
# What is found late gives one ticket, but only once a source has had time to show that its clock is slow.
_MISSED_AFTER_NS, _MISSED_FOR_NS = 20 * SECOND, 1800 * SECOND
# The kinds of emergency, the gravest first, each with the kinds whose page also tells of it.
_TOLD_BY = {
    "blackout": ("blackout",),
    "frequency": ("frequency",),
    "island": ("frequency", "island"),
    "voltage": ("blackout", "voltage"),
    "oscillation": ("oscillation",),
    "class": ("blackout", "frequency", "island", "voltage", "oscillation", "class"),
}
# Onsets this close are one emergency. A blackout at a source that had none is news much sooner.
_SAME_NS, _SAME_BLACKOUT_NS = 30 * SECOND, 5 * SECOND
# Sources notice these minutes apart.
_SAME_SLOW_NS = {"island": 3600 * SECOND, "oscillation": 3600 * SECOND}
_SCRAPED_NS = 120 * SECOND  # by then a page has reached Prometheus
_ISLANDS = (
    "SELECT id FROM incidents INDEXED BY incidents_with_island WHERE island IS NOT NULL AND changed_at > 0"
)


@dataclass(frozen=True)
class Active:
    """An incident with an event that is under way, or was in the past five minutes."""

    id: str
    area: str
    severity: Level
    escalation: int  # how often it has paged
    name: str  # the class and the source of the event that it last paged for, or else its own
    source: str
    sources: int
    residual_pu: float | None  # the lowest of its events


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
    sql = "SELECT * FROM escalations WHERE incident = ? AND raised_at > ? ORDER BY seq"
    for page in store.rows(sql, [absorbed, time.time_ns() - _SCRAPED_NS]):
        if event := events.get(store, page["event"]):
            _page(store, replace(event, incident=into), page["kind"], page["onset_ns"])


def _page(store: Store, event: Event, kind: str, at_ns: int) -> None:
    if not _is_told(store, event, kind, at_ns):
        store.execute(
            "INSERT INTO escalations VALUES (NULL, ?, ?, ?, ?, ?)",
            [event.incident, event.id, kind, at_ns, time.time_ns()],
        )


def _is_told(store: Store, event: Event, kind: str, at_ns: int) -> bool:
    reach_ns = _SAME_SLOW_NS.get(kind, _SAME_NS)
    if kind == "blackout" and not store.value(
        """SELECT 1 FROM events INDEXED BY events_by_source WHERE source = ? AND start_ns BETWEEN ? AND ?
           AND rule_class = 'interruption' AND id != ?""",
        [event.source, at_ns - _SAME_NS, at_ns, event.id],
    ):
        reach_ns = _SAME_BLACKOUT_NS
    rows = store.rows(
        "SELECT kind FROM escalations WHERE incident = ? AND onset_ns BETWEEN ? AND ?",
        [event.incident, at_ns - reach_ns, at_ns + reach_ns],
    )
    return any(row["kind"] in _TOLD_BY[kind] for row in rows)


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


def active(store: Store, now_ns: int, most: int) -> tuple[dict[str, int], list[Active]]:
    """How many there are of each severity; and the gravest, of which the newest come first."""
    rows = store.rows(
        f"""SELECT incident, max(seq) AS newest, CASE WHEN incident IN ({_ISLANDS}) THEN 0
               ELSE min(CASE severity WHEN 'critical' THEN 0 WHEN 'warning' THEN 1 ELSE 2 END) END AS level
           FROM events INDEXED BY events_by_activity WHERE active_at > 0 AND active_at > ? AND NOT backlog
           GROUP BY incident ORDER BY level, newest DESC""",
        [now_ns - ACTIVE_NS],
    )
    counts: dict[str, int] = {level: sum(LEVELS[row["level"]] == level for row in rows) for level in LEVELS}
    return counts, [_describe(store, row["incident"], LEVELS[row["level"]]) for row in rows[:most]]


def missed(store: Store, now_ns: int) -> int:
    """Critical incidents that were lately found too late to page."""
    return int(
        store.value(
            f"""SELECT count(DISTINCT incident) FROM events INDEXED BY events_by_activity
               WHERE active_at > 0 AND active_at > ? AND stored_at < ?
               AND backlog AND (severity = 'critical' OR incident IN ({_ISLANDS}))""",
            [now_ns - _MISSED_FOR_NS, now_ns - _MISSED_AFTER_NS],
        )
    )


def _describe(store: Store, incident: str, level: Level) -> Active:
    values = {"incident": incident, "level": level}
    (summary,) = store.rows(
        """SELECT area, count(DISTINCT source), min(lowest_pu)
           FROM events JOIN incidents ON incidents.id = incident
           WHERE incident = :incident AND NOT backlog""",
        values,
    )
    pages = store.rows(
        """SELECT CASE kind WHEN 'island' THEN kind ELSE class END AS class, source, kind, raised_at
           FROM escalations LEFT JOIN events ON events.id = event
           WHERE escalations.incident = :incident ORDER BY escalations.seq DESC""",
        values,
    )
    # Of pages that one notification may carry together, the gravest is named.
    lately = [
        page for page in pages if page["source"] and page["raised_at"] > pages[0]["raised_at"] - _SAME_NS
    ]
    lead = min(lately, key=lambda page: list(_TOLD_BY).index(page["kind"]), default=None)
    if lead is None or (len(pages) == 1 and lead["kind"] == "voltage"):
        # The gravest event stands in for an incident whose own class has yet to be worked out.
        own = "SELECT class, worst_source AS source FROM incidents WHERE id = :incident AND severity = :level"
        (lead,) = store.rows(own, values) or store.rows(
            """SELECT class, source FROM events WHERE incident = :incident AND NOT backlog
               ORDER BY severity IS NOT :level, lowest_pu IS NULL, lowest_pu, rule_class IS NULL, seq
               LIMIT 1""",
            values,
        )
    return Active(incident, summary[0], level, len(pages), lead["class"], lead["source"], *summary[1:])
