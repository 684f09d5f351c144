"""Joins events into incidents. An event's incident never changes, and incidents are never merged."""

from gridcls.signals.samples import SECOND, stable_id
from gridcls.store.database import Store


def join(store: Store, source: str, onset_ns: int) -> str:
    """The id of the nearest incident that can take this onset, or of a new one."""
    limits = store.settings.incidents
    values = {
        "area": store.settings.source(source).area,
        "at": onset_ns,
        "gap": round(limits.join_gap_s * SECOND),
        "longest": round(limits.max_length_s * SECOND),
    }
    # Events come in any order, since sources lag and files are sorted by source.
    incident: str | None = store.value(
        """SELECT id FROM incidents
           WHERE area = :area AND first_ns BETWEEN :at - :longest AND :at + :gap
           AND last_ns + :gap >= :at AND last_ns - :at <= :longest
           ORDER BY max(first_ns - :at, :at - last_ns, 0), first_ns LIMIT 1""",
        values,
    )
    # Rounded, so that the id seldom depends on which source's event came first.
    grain_ns = max(1, min(SECOND, round(limits.join_gap_s * SECOND), round(limits.max_length_s * SECOND)))
    incident = incident or stable_id("i", store.settings.source(source).area, onset_ns // grain_ns * grain_ns)
    store.execute(
        """INSERT INTO incidents VALUES (:id, :area, :at, :at) ON CONFLICT (id)
           DO UPDATE SET first_ns = min(first_ns, :at), last_ns = max(last_ns, :at)""",
        values | {"id": incident},
    )
    return incident


def is_empty(store: Store, incident: str) -> bool:
    return not store.value("SELECT 1 FROM events WHERE incident = ?", [incident])


def drop_if_empty(store: Store, incident: str | None) -> None:
    sql = "DELETE FROM incidents WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM events WHERE incident = ?1)"
    store.execute(sql, [incident])
