"""The incidents that alert now, with what their alerts say."""

import json
from dataclasses import dataclass, field
from typing import Any

from gridcls.signals.samples import SECOND
from gridcls.signals.severity import LEVELS, Level
from gridcls.store import mutes
from gridcls.store.database import Store
from gridcls.store.paging import ACTIVE_NS, SAME_NS, SCRAPED_NS, TOLD_BY

# What is found late gives one ticket, but only once a source has had time to show that its clock is slow.
_MISSED_AFTER_NS, _MISSED_FOR_NS = 20 * SECOND, 1800 * SECOND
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
    start_ns: int = 0  # of that event, or else its own
    worst_source: str = ""
    measures: dict[str, Any] = field(default_factory=dict)
    acknowledged: bool = False
    beyond_mute: str = ""  # where `source` is muted, the gravest source that is not


def active(store: Store, now_ns: int, most: int) -> tuple[dict[str, int], list[Active]]:
    """How many there are of each severity, or `muted`; and the gravest, of which the newest come first."""
    rows = store.rows(
        f"""SELECT incident, max(seq) AS newest, min(muted) AS muted,
               CASE WHEN incident IN ({_ISLANDS}) THEN 0
               ELSE min(CASE severity WHEN 'critical' THEN 0 WHEN 'warning' THEN 1 ELSE 2 END) END AS level
           FROM events INDEXED BY events_by_activity WHERE active_at > 0 AND active_at > ? AND NOT backlog
           GROUP BY incident ORDER BY level, newest DESC""",
        [now_ns - ACTIVE_NS],
    )
    loud = [row for row in rows if not (row["muted"] and mutes.silences(store, row["incident"]))]
    counts: dict[str, int] = {level: sum(LEVELS[row["level"]] == level for row in loud) for level in LEVELS}
    described = [_describe(store, row["incident"], LEVELS[row["level"]], now_ns) for row in loud[:most]]
    return counts | ({"muted": len(rows) - len(loud)} if len(loud) < len(rows) else {}), described


def missed(store: Store, now_ns: int) -> int:
    """Critical incidents that were lately found too late to page."""
    rows = store.rows(
        f"""SELECT DISTINCT incident FROM events INDEXED BY events_by_activity
           WHERE active_at > 0 AND active_at > ? AND stored_at < ?
           AND backlog AND (severity = 'critical' OR incident IN ({_ISLANDS}))""",
        [now_ns - _MISSED_FOR_NS, now_ns - _MISSED_AFTER_NS],
    )
    return sum(not mutes.silences(store, incident) for (incident,) in rows)


def _describe(store: Store, incident: str, level: Level, now_ns: int) -> Active:
    values = {"incident": incident, "level": level}
    (summary,) = store.rows(
        """SELECT area, count(DISTINCT source) AS sources, min(lowest_pu) AS lowest_pu,
               min(start_ns) AS start_ns, worst_source, incidents.measures, acknowledged_by
           FROM events JOIN incidents ON incidents.id = incident
           WHERE incident = :incident AND NOT backlog""",
        values,
    )
    pages = store.rows(
        """SELECT CASE kind WHEN 'island' THEN kind ELSE class END AS class, source, kind, raised_at, onset_ns
           FROM escalations LEFT JOIN events ON events.id = event
           WHERE escalations.incident = :incident ORDER BY escalations.seq DESC""",
        values,
    )
    # Of pages that one notification may carry together, the gravest is named.
    lately = [
        page for page in pages if page["source"] and page["raised_at"] > pages[0]["raised_at"] - SAME_NS
    ]
    lead = min(lately, key=lambda page: list(TOLD_BY).index(page["kind"]), default=None)
    start_ns = lead["onset_ns"] if lead and len(pages) > 1 else summary["start_ns"]
    if lead is None or (len(pages) == 1 and lead["kind"] == "voltage"):
        # The gravest event stands in for an incident whose own class has yet to be worked out.
        own = "SELECT class, worst_source AS source FROM incidents WHERE id = :incident AND severity = :level"
        (lead,) = store.rows(own, values) or store.rows(
            """SELECT class, source FROM events WHERE incident = :incident AND NOT backlog
               ORDER BY severity IS NOT :level, lowest_pu IS NULL, lowest_pu, rule_class IS NULL, seq
               LIMIT 1""",
            values,
        )
    # Whoever acknowledged it may not have seen a page that is still on its way.
    delivered = not pages or pages[0]["raised_at"] < now_ns - SCRAPED_NS
    return Active(
        *(incident, summary["area"], level, len(pages), lead["class"], lead["source"]),
        sources=summary["sources"],
        residual_pu=summary["lowest_pu"],
        start_ns=start_ns,
        worst_source=summary["worst_source"] or lead["source"],
        measures=json.loads(summary["measures"] or "{}"),
        acknowledged=delivered and summary["acknowledged_by"] is not None,
        beyond_mute=_beyond_mute(store, incident) if mutes.of_source(store, lead["source"]) else "",
    )


def _beyond_mute(store: Store, incident: str) -> str:
    """Without it, the page would read like that of the planned outage."""
    sql = """SELECT source FROM events WHERE incident = ? AND NOT muted
             ORDER BY severity != 'critical', severity != 'warning', lowest_pu IS NULL, lowest_pu, seq
             LIMIT 1"""
    return str(store.value(sql, [incident]) or "")
