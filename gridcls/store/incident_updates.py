"""Which incidents the daemon must look at again, and their messages for the incidents topic.

An incident is marked as due in the transaction that changes it, and the mark is cleared in the one that
writes its message. So a crash loses no message, and a burst of events costs one message.
"""

import json
import sqlite3
import time

from gridcls.records import Event, Incident
from gridcls.signals.samples import SECOND, stable_id
from gridcls.signals.severity import LEVELS
from gridcls.store import incidents, outbox, paging
from gridcls.store.database import Store

_AT_ONCE = 200
# Reading an incident takes time for each event, so a large one waits longer for more changes to gather.
_WAIT_AN_EVENT_NS = SECOND // 1000
# Without any new event, a capped one may end, or other sources may prove to have kept their frequency.
_AGAIN_NS, _ISLAND_WATCH_NS = 5 * SECOND, 120 * SECOND
_CHANGED = f"""changed_at = :now,
    due_at = min(coalesce(due_at, 9e18), :now + (joined - 1) * {_WAIT_AN_EVENT_NS})"""


def note_event(store: Store, event: Event, live: bool) -> None:
    """An incident that only replays have found is never published."""
    alerted = len(LEVELS) - LEVELS.index(event.severity) if live and not event.backlog else 0
    if alerted > store.value("SELECT alerted FROM incidents WHERE id = ?", [event.incident]):
        paging.reopen(store, event.incident)
    store.execute(
        f"""UPDATE incidents SET {_CHANGED}, alerted = max(alerted, :alerted)
            WHERE id = :id AND (:live OR changed_at > 0)""",
        {"id": event.incident, "now": time.time_ns(), "alerted": alerted, "live": live},
    )


def acknowledge(store: Store, incident: str, who: str | None) -> None:
    """None takes it back."""
    store.execute(
        """UPDATE incidents SET acknowledged_by = ?, acknowledged_at = ?,
               due_at = CASE WHEN changed_at > 0 THEN 0 END WHERE id = ?""",
        [who, who and time.time_ns(), incident],
    )


def note_merge(store: Store, absorbed: sqlite3.Row, into: str) -> None:
    sql = f"UPDATE incidents SET {_CHANGED} WHERE id = :id AND changed_at > 0"
    store.execute(sql, {"id": into, "now": time.time_ns()})
    if absorbed["published"]:
        body = {"id": absorbed["id"], "area": absorbed["area"], "state": "merged", "merged_into": into}
        outbox.add_incident(store, absorbed["id"], json.dumps(body))


def publish_due(store: Store) -> int:
    """Writes the messages of those that have changed, and pages for islands. Returns how many changed."""
    now, changed = time.time_ns(), 0
    sql = "SELECT id, changed_at FROM incidents WHERE due_at <= ? ORDER BY due_at LIMIT ?"
    if not store.value(sql, [now, 1]):
        return 0
    with store.transaction():
        for row in store.rows(sql, [now, _AT_ONCE]):
            if island := incidents.look_for_island(store, row["id"]):
                paging.escalate_island(store, row["id"], island)
            due_at = None
            if incident := incidents.get(store, row["id"]):
                changed += _publish(store, incident)
                if _may_change(incident, now - row["changed_at"]):
                    due_at = now + _AGAIN_NS + len(incident.ranked) * _WAIT_AN_EVENT_NS
            store.execute("UPDATE incidents SET due_at = ? WHERE id = ?", [due_at, row["id"]])
    return changed


def _publish(store: Store, incident: Incident) -> bool:
    """Unless its last message said the same."""
    body = json.dumps(fields := incident.to_json())
    changed = store.execute(
        """UPDATE incidents SET published = :digest, class = :class, severity = :severity,
               worst_source = :worst_source, measures = :measures
           WHERE id = :id AND published IS NOT :digest""",
        fields | {"digest": stable_id("", body, 0), "measures": json.dumps(incident.measures)},
    ).rowcount
    if changed:
        outbox.add_incident(store, incident.id, body)
    return bool(changed)


def _may_change(incident: Incident, quiet_ns: int) -> bool:
    return incident.state == "open" or ("settled_hz" in incident.measures and quiet_ns < _ISLAND_WATCH_NS)
