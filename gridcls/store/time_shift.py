"""Moves what was stored of a recording to other times, as after a change of time zone.

Ids follow from times, so each item gets a new one, and whatever refers to it follows. This is the one place
where a label's row is changed: its item and its times, and never what was said.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from gridcls.errors import UserError
from gridcls.signals.samples import stable_id
from gridcls.store import events, joining
from gridcls.store.database import Store

_MOVED = "moved_spans"  # these name no recording, and must not be moved again with the next one
# Where an item's id is kept, and the times that move with it.
_SPAN = ("start_ns", "end_ns")
_PLACES = {
    "events": ("id", _SPAN),
    "samples": ("id", _SPAN),
    "captures": ("item", ("start_ns",)),
    "labels": ("item", _SPAN),
    "pool": ("item", _SPAN),
    "review": ("item", ()),
    "blind_checks": ("item", ()),
}


@dataclass(frozen=True)
class Item:
    id: str
    source: str
    start_ns: int
    config: str | None = None  # the id of the settings that an event was found under


def zones(store: Store) -> dict[str, str]:
    """The time zone of each config that events were found under."""
    rows = store.rows("SELECT id, settings FROM configs")
    return {key: json.loads(text)["input"]["time_zone"] or "UTC" for key, text in rows}


def events_from(store: Store, origins: set[str], configs: Iterable[str]) -> dict[str, list[Item]]:
    """By the name of their file, those that were found under one of these configs."""
    found: dict[str, list[Item]] = {}
    wanted, after = set(configs), 0
    sql = "SELECT seq, id, source, start_ns, trace FROM events WHERE seq > ? ORDER BY seq LIMIT 5000"
    while wanted and (page := store.rows(sql, [after])):
        for _, item, source, start_ns, text in page:
            trace = json.loads(text)
            if trace.get("config") in wanted and trace.get("origin") in origins:
                found.setdefault(trace["origin"], []).append(Item(item, source, start_ns, trace["config"]))
        after = page[-1]["seq"]
    return found


def windows_between(store: Store, source: str, first_ns: int, last_ns: int) -> list[Item]:
    """Quiet windows and labelled spans: the items that are no events."""
    test = "source = :source AND start_ns BETWEEN :first AND :last"
    rows = store.rows(
        f"""SELECT id, start_ns FROM samples WHERE {test} UNION SELECT item, start_ns FROM labels WHERE {test}
            AND NOT EXISTS (SELECT 1 FROM events WHERE id = item)""",
        {"source": source, "first": first_ns, "last": last_ns},
    )
    moved = set(store.fact(_MOVED) or ())
    return [
        Item(item, source, start_ns) for item, start_ns in dict(map(tuple, rows)).items() if item not in moved
    ]


def shift(store: Store, starts: dict[Item, int], zone: str | None) -> None:
    """Moves each item to its new start, all or nothing. One that stands there already takes its labels."""
    with store.transaction():
        # Out of the way first, since one item may be going to where another still is.
        left = {events.incident_of(store, item.id) for item in starts if item.config}
        for item, start_ns in starts.items():
            _rename(store, item.id, f"~{item.id}", start_ns - item.start_ns)
            store.execute("UPDATE events SET source = '', incident = '' WHERE id = ?", [f"~{item.id}"])
        for incident in left:
            joining.refit(store, incident)
        new_ids = {item.id: _settle(store, item, start_ns, zone) for item, start_ns in starts.items()}
        # An imported row goes to the nearest event again.
        gone = [row for row in store.rows("SELECT * FROM imported_rows") if row["item"] in new_ids]
        store.execute_many(
            "DELETE FROM imported_rows WHERE source = ? AND start_ns = ?", (row[:2] for row in gone)
        )
        for table, column in (("versions", "examples"), ("review", "nearest")):
            _rewrite(store, table, column, "1", [], lambda items: [new_ids.get(one, one) for one in items])
        spans = [new_ids[item.id] for item in starts if item.config is None]
        known = {row[0] for row in store.rows("SELECT item FROM labels UNION SELECT id FROM samples")}
        store.set_fact(_MOVED, sorted(known & {*spans, *(store.fact(_MOVED) or ())}))


def _settle(store: Store, item: Item, start_ns: int, zone: str | None) -> str:
    """Gives an item that was put aside its new id, and an event its incident."""
    aside, new_id = f"~{item.id}", stable_id(item.id[0], item.source, start_ns)
    if item.config is None:
        _rename(store, aside, new_id)
        return new_id
    (event,) = events.where(store, "id = ?", [aside])
    if there := events.same_disturbance(store, replace(event, source=item.source)):
        _check_has_moved(store, there.trace, zone)
        new_id = there.id
    incident = store.value("SELECT incident FROM events WHERE id = ?", [new_id])
    if incident is None:
        incident = joining.join(store, replace(event, source=item.source, incident=None))
        config = _in_zone(store, item.config, zone)
        store.execute(
            "UPDATE events SET source = ?, incident = ? WHERE id = ?", [item.source, incident, aside]
        )
        _rewrite(store, "events", "trace", "id = ?", [aside], lambda trace: trace | {"config": config})
    _rename(store, aside, new_id)
    store.execute(
        """UPDATE review SET incident = ?2, answered = EXISTS (SELECT 1 FROM current_labels WHERE item = ?1)
           WHERE item = ?1""",
        [new_id, incident],
    )
    return new_id


def _check_has_moved(store: Store, trace: dict[str, Any], zone: str | None) -> None:
    """An event whose own file has yet to be moved is another disturbance, and must not get these labels."""
    origin, own_zone = trace.get("origin", "/"), zones(store).get(trace.get("config", ""))
    if "/" not in origin and own_zone != (zone or "UTC"):  # Kafka's origins are "topic/partition"
        raise UserError(
            f"Nothing was changed: an event would land on one of {origin!r}, which was also read under the "
            "old time zone. Replay that file first, or in the same command."
        )


def _rename(store: Store, old: str, new: str, by_ns: int = 0) -> None:
    """Where the new id has a row already, that one stays. Labels are never dropped: an item has many."""
    for table, (key, times) in _PLACES.items():
        moves = "".join(f", {name} = {name} + :by" for name in times)
        values = {"old": old, "new": new, "by": by_ns}
        store.execute(f"UPDATE OR IGNORE {table} SET {key} = :new{moves} WHERE {key} = :old", values)
    for table, (key, _) in _PLACES.items():
        store.execute(f"DELETE FROM {table} WHERE {key} = ?", [old])
    store.execute("UPDATE review SET incident = ? WHERE incident = ?", [new, old])  # its own, where no event


def _in_zone(store: Store, config: str, zone: str | None) -> str:
    """The id of the same settings with another time zone."""
    settings = events.config(store, config)
    settings["input"]["time_zone"] = zone
    key = stable_id("c", text := json.dumps(settings), 0)
    events.keep_configs(store, {key: text})
    return key


def _rewrite(
    store: Store, table: str, column: str, condition: str, parameters: list[str], change: Callable[[Any], Any]
) -> None:
    """Changes a column of JSON."""
    sql = f"SELECT seq, {column} FROM {table} WHERE {column} IS NOT NULL AND {condition}"
    changed = [(json.dumps(change(json.loads(text))), seq) for seq, text in store.rows(sql, parameters)]
    store.execute_many(f"UPDATE {table} SET {column} = ? WHERE seq = ?", changed)
