"""Writes and reads event rows."""

import json
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from gridcls.records import Event, Guess, ItemSpan
from gridcls.signals.rules import OFF_NOMINAL
from gridcls.store import ids
from gridcls.store.database import Store, from_row

_SELECT = "SELECT *, (SELECT class FROM current_labels WHERE item = events.id) AS label FROM events"
_LABELLED = "id IN (SELECT item FROM current_labels WHERE class IS NOT NULL)"
_UNLABELLED = "NOT EXISTS (SELECT 1 FROM current_labels WHERE item = events.id AND class IS NOT NULL)"
_PAGE = 2000
# The columns that hold an event's attribute of the same name, as it is or as JSON.
_PLAIN = (
    *("id", "incident", "source", "start_ns", "end_ns", "state", "confidence", "decided_by", "rule_class"),
    *("model", "backlog", "severity", "lowest_pu"),
)
_JSON = ("measures", "guess", "trace", "conditions")


@dataclass(frozen=True)
class Filter:
    source: str | None = None
    name: str | None = None
    incident: str | None = None
    since_ns: int | None = None
    until_ns: int | None = None
    labelled: bool | None = None  # with an operator's class
    label: str | None = None  # with that one


def put(store: Store, event: Event, provisional: bool = False, live: bool = False) -> None:
    """Adds the event, or replaces what is known of it. Only what the daemon finds `live` can alert."""
    values: dict[str, Any] = {"class": event.name, "provisional": provisional}
    values |= {name: getattr(event, name) for name in _PLAIN}
    values |= {name: msgspec.json.encode(getattr(event, name)).decode() for name in _JSON}
    if live:
        values["active_at"] = time.time_ns()
    store.execute(
        f"INSERT INTO events ({', '.join(values)}, stored_at) VALUES ({'?, ' * len(values)}?) "
        f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in values)}",
        [*values.values(), time.time_ns()],
    )


def where(store: Store, condition: str, parameters: list[Any]) -> list[Event]:
    """`condition` is SQL written in this package; anything from outside goes in `parameters`."""
    return [_event(store, row) for row in store.rows(f"{_SELECT} WHERE {condition}", parameters)]


def get(store: Store, event_id: str) -> Event | None:
    return next(iter(where(store, "id = ?", [event_id])), None)


def item_span(store: Store, item: str) -> ItemSpan | None:
    """Where and when an item is, be it an event, a quiet window or a labelled span."""
    for key, table in (("id", "events"), ("id", "samples"), ("item", "labels")):
        for row in store.rows(f"SELECT {key}, source, start_ns, end_ns FROM {table} WHERE {key} = ?", [item]):
            return ItemSpan(*row)
    return None


def incident_of(store: Store, item: str) -> str:
    """An item that is no stored event is an incident of its own."""
    return str(store.value("SELECT incident FROM events WHERE id = ?", [item]) or item)


def of_incident(store: Store, incident: str, most: int) -> tuple[list[Event], int]:
    """Its first events in order of onset, and how many it has in all."""
    first = where(store, "incident = ? ORDER BY start_ns, id LIMIT ?", [incident, most])
    return first, store.value("SELECT count(*) FROM events WHERE incident = ?", [incident])


def all_of_incident(store: Store, incident: str) -> Iterator[Event]:
    """In the order in which they were stored, a page at a time."""
    sql, after = (
        f"{_SELECT} INDEXED BY events_by_incident WHERE incident = ? AND seq > ? ORDER BY seq LIMIT ?",
        0,
    )
    while True:
        page = store.rows(sql, [incident, after, _PAGE])
        yield from (_event(store, row) for row in page)
        if len(page) < _PAGE:
            return
        after = page[-1]["seq"]


def around(store: Store, event: Event, count: int) -> tuple[list[Event], list[Event]]:
    """So many events of its source from before its start, and so many from after."""
    test = "source = ? AND start_ns {} ? AND id != ? ORDER BY start_ns {} LIMIT ?"
    values = [event.source, event.start_ns, event.id, count]
    return where(store, test.format("<=", "DESC"), values), where(store, test.format(">", ""), values)


def current_incident(store: Store, incident: str) -> str:
    """The same id, or that of the incident into which this one was merged."""
    return str(store.value("SELECT incident FROM merged_incidents WHERE id = ?", [incident]) or incident)


def same_disturbance(store: Store, event: Event) -> Event | None:
    """A stored event that overlaps this one, which was therefore found again with another onset.

    Those marked as overlapping lie within a long event, or in times that a clock gave twice, and match none.
    """
    if "overlaps" in event.trace:
        return None
    earlier = where(
        store,
        """source = ? AND start_ns < ? AND trace NOT LIKE '%"overlaps":%' ORDER BY start_ns DESC LIMIT 1""",
        [event.source, event.end_ns],
    )
    return next((stored for stored in earlier if stored.end_ns > event.start_ns), None)


def is_provisional(store: Store, event_id: str) -> bool:
    return bool(store.value("SELECT provisional FROM events WHERE id = ?", [event_id]))


def left_open(store: Store, overdue_ns: int) -> list[Event]:
    """Open events whose source has sent samples this long after their start."""
    passed = "(SELECT max(last_ns) FROM sources WHERE source = events.source) > start_ns + ?"
    return where(store, f"state = 'open' AND {passed}", [overdue_ns])


def keep_configs(store: Store, configs: dict[str, str]) -> None:
    store.execute_many("INSERT OR IGNORE INTO configs VALUES (?, ?)", configs.items())


def config(store: Store, config_id: str | None) -> Any:
    """The settings that a trace names, as plain values, or None."""
    return json.loads(store.value("SELECT settings FROM configs WHERE id = ?", [config_id]) or "null")


def find(store: Store, start_of_id: str) -> Event:
    """The event that a user means by an id, or by the start of one."""
    (found,) = where(store, "id = ?", [ids.event(store, start_of_id)])
    return found


def select(store: Store, wanted: Filter, newest: int | None = None) -> Iterator[Event]:
    """In order of onset. Read in pages, so that a slow reader never blocks the daemon."""
    tests = {
        "source = ?": wanted.source,
        "class = ? COLLATE NOCASE": wanted.name,
        "incident = ?": wanted.incident and current_incident(store, wanted.incident),
        "start_ns >= ?": wanted.since_ns,
        "start_ns <= ?": wanted.until_ns,
        "id IN (SELECT item FROM current_labels WHERE class = ? COLLATE NOCASE)": wanted.label,
    }
    given = {test: value for test, value in tests.items() if value is not None}
    condition, parameters = " AND ".join(given) or "1", list(given.values())
    if wanted.labelled is not None:
        condition += f" AND {_LABELLED if wanted.labelled else _UNLABELLED}"
    if newest is not None:
        yield from reversed(
            where(store, f"{condition} ORDER BY start_ns DESC, id DESC LIMIT ?", [*parameters, newest])
        )
        return
    if wanted.labelled or wanted.label:
        # The labels lead to their events. They are walked once, and not again for each page.
        rows = store.rows(f"SELECT seq FROM events WHERE {condition} ORDER BY start_ns, id", parameters)
        for first in range(0, len(rows), _PAGE):
            numbers = ", ".join(str(row[0]) for row in rows[first : first + _PAGE])
            yield from where(store, f"seq IN ({numbers}) ORDER BY start_ns, id", [])
        return
    after: list[Any] = [-1, ""]
    while page := where(
        store,
        f"(start_ns, id) > (?, ?) AND {condition} ORDER BY start_ns, id LIMIT {_PAGE}",
        after + parameters,
    ):
        yield from page
        after = [page[-1].start_ns, page[-1].id]


def _event(store: Store, row: sqlite3.Row) -> Event:
    event = from_row(
        Event,
        row,
        measures=msgspec.json.decode(row["measures"]),
        guess=None if row["guess"] == "null" else msgspec.json.decode(row["guess"], type=Guess),
        trace=msgspec.json.decode(row["trace"]),
        backlog=bool(row["backlog"]),
        conditions=msgspec.json.decode(row["conditions"] or "[]"),
    )
    if row["severity"] is None:  # stored before either was, when only the measures told of other conditions
        limits, met = store.settings, set(event.conditions)
        off_hz = event.measures.get("frequency_hz", limits.signal.nominal_frequency_hz)
        if abs(off_hz := off_hz - limits.signal.nominal_frequency_hz) > limits.rules.frequency_hz:
            met.add(OFF_NOMINAL[off_hz > 0])
        met |= {"swell"} if "peak_pu" in event.measures else set()
        event.conditions = [*event.conditions, *sorted(met - {*event.conditions})]
        event.rate(limits.metrics.severity)
    return event
