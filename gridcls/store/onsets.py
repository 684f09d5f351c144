"""Questions about when events began, answered without loading the events, of which there may be millions."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from gridcls.store.database import Store

_PAGE = 50_000  # rows counted under one lock, for which writers wait


class Onset(NamedTuple):
    start_ns: int
    id: str
    source: str
    end_ns: int
    name: str


@dataclass
class Census:
    classes: Counter[str] = field(default_factory=Counter)
    sources: set[str] = field(default_factory=set)
    with_model: int = 0  # found while a model was active


def either_side(
    store: Store, source: str, at_ns: int, reach_ns: int = 2**63 - 1, count: int = 1
) -> list[Onset]:
    """The last events to start up to a time and the first after it, earliest first. "" is any source."""
    test = "source = :source AND" if source else ""
    select = f"SELECT start_ns, id, source, end_ns, class FROM events WHERE {test} start_ns BETWEEN"
    rows = store.rows(
        f"""SELECT * FROM ({select} :at - :reach AND :at ORDER BY start_ns DESC, id LIMIT :count) UNION ALL
            SELECT * FROM ({select} :at + 1 AND :at + :reach ORDER BY start_ns, id LIMIT :count)""",
        {"source": source, "at": at_ns, "reach": reach_ns, "count": count},
    )
    return sorted(map(Onset._make, rows))


def nearest(store: Store, source: str, at_ns: int, reach_ns: int, count: int) -> list[Onset]:
    """The events that start nearest to a time, nearest first, then earliest."""
    found = either_side(store, source, at_ns, reach_ns, count)
    return sorted(found, key=lambda onset: abs(onset.start_ns - at_ns))[:count]


def census(store: Store, since_ns: int, until_ns: int) -> Census:
    """Of the events that start in a period, both ends included."""
    found = Census()
    while since_ns <= until_ns:
        sql = "SELECT start_ns FROM events WHERE start_ns >= ? ORDER BY start_ns LIMIT 1 OFFSET ?"
        last_ns = min(store.value(sql, [since_ns, _PAGE]) or until_ns, until_ns)
        for source, name, count, with_model in store.rows(
            """SELECT source, class, count(*), count(model) FROM events INDEXED BY events_by_time
               WHERE start_ns BETWEEN ? AND ? GROUP BY source, class""",
            [since_ns, last_ns],
        ):
            found.classes[name] += count
            found.sources.add(source)
            found.with_model += with_model
        since_ns = last_ns + 1
    return found
