"""Reads incidents. Each is worked out from its events as it is read, so it is never out of step with them."""

import json
import sqlite3
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from gridcls.errors import UserError
from gridcls.incidents import islands
from gridcls.incidents.summary import summarise
from gridcls.records import Event, Incident
from gridcls.signals.samples import SECOND
from gridcls.store import events, ids
from gridcls.store.database import Store

_PAGE = 2000
# A capped event is under way for as long as its source's reports of health, every few seconds, say so.
_HEARD_NS = 30 * SECOND
_OF_IT = "SELECT 1 FROM events INDEXED BY events_by_incident WHERE incident = incidents.id AND"
_LABELLED = """SELECT incident FROM current_labels AS label CROSS JOIN events ON events.id = item
               WHERE label.class NOT NULL"""
# For the lack of an event to mean something, a source must have watched for this long, with few gaps.
_WATCHED_NS, _WHOLE_SHARE, _LEAST_RATE_HZ = 15 * SECOND, 0.9, 1.0
_REPORTED_NS = 30 * SECOND  # after a change, by when a live source that saw it has said so
_RAGGED_END_NS = 2 * SECOND  # by which the sources of one recording may stop apart


def get(store: Store, incident: str) -> Incident | None:
    """Of an id that was merged, the incident that took it in."""
    rows = store.rows("SELECT * FROM incidents WHERE id = ?", [events.current_incident(store, incident)])
    return _incident(store, rows[0]) if rows else None


def find(store: Store, start_of_id: str) -> Incident:
    """The incident that a user means by an id, or by the start of one."""
    if not (found := get(store, ids.incident(store, start_of_id))):
        raise UserError(f"The incident {start_of_id!r} has just been dropped from the store.")
    return found


def select(store: Store, wanted: events.Filter, newest: int | None = None) -> Iterator[Incident]:
    """In order of onset. Read in pages, so that a slow reader never blocks the daemon."""

    def matching(row: sqlite3.Row) -> Incident | None:
        found = _incident(store, row)
        pairs = [(wanted.name, found.name), (wanted.label, found.label or "")] if found else []
        return found if all(not one or one.casefold() == own.casefold() for one, own in pairs) else None

    after = None
    if newest is not None:
        by_row = not (wanted.name or wanted.label)
        backwards = (row for row in _rows(store, wanted, None, "DESC") if by_row or matching(row))
        after = next(islice(backwards, newest, None), None)
    return islice(filter(None, map(matching, _rows(store, wanted, after, "ASC"))), newest)


def look_for_island(store: Store, incident: str, finished: bool = False) -> list[str]:
    """Returns its sources if it is new; it then stays on record. `finished` is after a recording's end."""
    rows = store.rows("SELECT area FROM incidents WHERE id = ? AND island IS NULL", [incident])
    if not (rows and (apart_hz := store.settings.incidents.island_hz)):
        return []
    if not store.value(
        "SELECT 1 FROM events WHERE incident = ? AND instr(measures, 'settled_hz')", [incident]
    ):
        return []  # as for a fault, whose events need then not be read
    beyond_ns = -_RAGGED_END_NS if finished else _REPORTED_NS
    island = islands.find(
        events.all_of_incident(store, incident),
        apart_hz,
        lambda event: _watching(store, rows[0]["area"], event, event.end_ns + beyond_ns),
    )
    if island:
        store.execute("UPDATE incidents SET island = ? WHERE id = ?", [json.dumps(island), incident])
    return island


def _watching(store: Store, area: str, event: Event, until_ns: int) -> set[str]:
    rows = store.rows(
        """SELECT source FROM sources WHERE first_ns <= :first AND last_ns >= :last
           AND kind != 'generic' AND NOT triggered AND NOT de_energised AND blind_to = ''
           AND rate_hz >= :rate AND samples >= :share * rate_hz * (last_ns - first_ns) / 1e9
           AND abs(nominal_hz - :hertz) < 5""",
        {
            "first": event.start_ns - _WATCHED_NS,
            "last": until_ns,
            "rate": _LEAST_RATE_HZ,
            "share": _WHOLE_SHARE,
            "hertz": event.measures["settled_hz"],
        },
    )
    return {source for (source,) in rows if store.settings.source(source).area == area}


def _rows(
    store: Store, wanted: events.Filter, after: sqlite3.Row | None, order: str
) -> Iterator[sqlite3.Row]:
    """Those that may match. Only the whole incident tells its class and its label."""
    tests: dict[str, Any] = {
        f"EXISTS ({_OF_IT} source = ?)": wanted.source,
        f"(island NOT NULL OR EXISTS ({_OF_IT} ? COLLATE NOCASE IN (class, rule_class)))": wanted.name,
        "id = ?": wanted.incident and events.current_incident(store, wanted.incident),
        "first_ns >= ?": wanted.since_ns,
        "first_ns <= ?": wanted.until_ns,
        f"(id IN ({_LABELLED})) = ?": wanted.labelled,
        f"id IN ({_LABELLED} AND label.class = ? COLLATE NOCASE)": wanted.label,
    }
    given = {test: value for test, value in tests.items() if value is not None}
    beyond = f"(first_ns, id) {'>' if order == 'ASC' else '<'} (?, ?)"
    while True:
        condition = " AND ".join([*[beyond] * (after is not None), *given]) or "1"
        page = store.rows(
            f"""SELECT id, area, island, first_ns, acknowledged_by FROM incidents WHERE {condition}
                ORDER BY first_ns {order}, id {order} LIMIT {_PAGE}""",
            [*([after["first_ns"], after["id"]] if after else []), *given.values()],
        )
        yield from page
        if len(page) < _PAGE:
            return
        after = page[-1]


def _incident(store: Store, row: sqlite3.Row) -> Incident | None:
    """None if it was merged or dropped since its row was read."""
    capped = False

    def own() -> Iterator[Event]:
        nonlocal capped
        for event in events.all_of_incident(store, row["id"]):
            capped |= event.state == "capped"
            yield event

    island = json.loads(row["island"]) if row["island"] else []
    found = summarise(row["id"], row["area"], island, own(), store.settings.metrics.severity)
    sql = "SELECT 1 FROM events WHERE incident = ? AND state = 'capped' AND +active_at > ?"
    if found and capped and store.value(sql, [row["id"], time.time_ns() - _HEARD_NS]):
        found.state = "open"
    if found:
        found.acknowledged_by = row["acknowledged_by"]
    return found
