"""Mutes, and the events that fall under them.

An event is marked as it is stored, so what began and ended under a mute never alerts afterwards. An incident
alerts unless all its events are marked, so a mute hides nothing that another source has seen.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from gridcls.records import Event
from gridcls.signals.samples import SECOND, iso
from gridcls.store.database import Store, from_row

LONGEST_NS = 366 * 86_400 * SECOND
_KEPT = 10_000  # of those that have ended


@dataclass(frozen=True)
class Mute:
    source: str
    circuits: bool  # whether it covers the device's further circuits
    from_at: int
    until_at: int
    reason: str
    who: str

    def covers(self, source: str) -> bool:
        return source == self.source or (bool(self.circuits) and source.startswith(f"{self.source}/"))

    def to_json(self) -> dict[str, Any]:
        span = {"from": iso(self.from_at), "until": iso(self.until_at)}
        said = {"reason": self.reason, "who": self.who}
        return {"source": self.source, "circuits": bool(self.circuits), **span, **said}


def add(store: Store, given: list[Mute], active_since_at: int) -> None:
    """Each replaces its source's earlier mute, and takes in the events that have been active since then."""
    with store.transaction():
        for mute in given:
            end(store, [mute.source], mute.who)
            store.execute(
                "INSERT INTO mutes VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL)",
                [mute.source, mute.circuits, mute.from_at, mute.until_at, mute.reason, mute.who],
            )
        for incident, source in store.rows(
            """SELECT DISTINCT incident, source FROM events INDEXED BY events_by_activity
               WHERE active_at > 0 AND active_at > ?""",
            [active_since_at],
        ):
            if of_source(store, source):
                mark(store, incident, source)
        store.execute(
            """DELETE FROM mutes WHERE seq IN (
                   SELECT seq FROM mutes WHERE until_at <= ? ORDER BY seq DESC LIMIT -1 OFFSET ?)""",
            [time.time_ns(), _KEPT],
        )


def end(store: Store, sources: Iterable[str], who: str) -> None:
    with store.transaction():
        store.execute_many(
            "UPDATE mutes SET until_at = ?1, ended_by = ?2 WHERE source = ?3 AND until_at > ?1",
            [(time.time_ns(), who, source) for source in sources],
        )


def active(store: Store, now_ns: int) -> list[Mute]:
    """The first to end come first."""
    rows = store.rows("SELECT * FROM mutes WHERE until_at > ? ORDER BY until_at, source", [now_ns])
    return [from_row(Mute, row) for row in rows]


def ends(store: Store, sources: Iterable[str], now_ns: int) -> dict[str, int]:
    """When each muted name alerts again: those that were given, and their circuits among `sources`."""
    in_force = {mute.source: mute for mute in active(store, now_ns)}
    found = {name: mute.until_at for name, mute in in_force.items()}
    for source in sources if in_force else ():
        for name in _with_devices(source):
            if (mute := in_force.get(name)) and mute.covers(source):
                found[source] = max(found.get(source, 0), mute.until_at)
    return found


def ever_muted(store: Store) -> set[str]:
    return {source for (source,) in store.rows("SELECT DISTINCT source FROM mutes")}


def of_source(store: Store, source: str) -> Mute | None:
    """The one in force that lasts longest, be it the source's own or its device's."""
    return next(iter(_lasting(store, source, time.time_ns())), None)


def covers(store: Store, event: Event) -> bool:
    """What is read late goes by its own times, and what is live by the present."""
    if not event.backlog and of_source(store, event.source):
        return True
    return event.state == "closed" and any(
        mute.from_at <= event.start_ns for mute in _lasting(store, event.source, event.end_ns)
    )


def mark(store: Store, incident: str, source: str) -> None:
    """All the source's events in the incident, since its own earlier ones are no other source's word."""
    store.execute(
        """UPDATE events INDEXED BY events_by_source SET muted = 1
           WHERE source = ?2 AND incident = ?1 AND NOT muted
           AND start_ns >= (SELECT first_ns FROM incidents WHERE id = ?1)
           AND start_ns <= (SELECT last_ns FROM incidents WHERE id = ?1)""",
        [incident, source],
    )


def unmark(store: Store, event_id: str) -> None:
    store.execute("UPDATE events SET muted = 0 WHERE id = ?", [event_id])


def is_marked(store: Store, event_id: str) -> bool:
    return bool(store.value("SELECT muted FROM events WHERE id = ?", [event_id]))


def silences(store: Store, incident: str) -> bool:
    return not store.value("SELECT 1 FROM events WHERE incident = ? AND NOT muted LIMIT 1", [incident])


def _with_devices(source: str) -> list[str]:
    return [source, *(source[:at] for at, char in enumerate(source) if char == "/")]


def _lasting(store: Store, source: str, beyond_ns: int) -> list[Mute]:
    names = _with_devices(source)
    rows = store.rows(
        f"""SELECT * FROM mutes WHERE source IN ({", ".join("?" * len(names))}) AND until_at > ?
            ORDER BY until_at DESC""",
        [*names, beyond_ns],
    )
    return [mute for row in rows if (mute := from_row(Mute, row)).covers(source)]
