"""Every stored event in memory, as columns of numbers, so that a period of any length is counted at once.

SQL would take seconds over a million events, and a read that long would block the hub. So they are read
once, in short pages, and after that only the hours that `changed_hours` names. Rows are in order of their
incident's start, and those of one incident lie together.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from gridcls.incidents.summary import ISLAND
from gridcls.signals.rules import SLOW_CLASSES
from gridcls.signals.samples import SECOND
from gridcls.signals.severity import LEVELS
from gridcls.store import incidents
from gridcls.store.database import Store

_HOUR_NS = 3600 * SECOND  # as in the trigger `mark_changed_hour`
_END_NS = 2**63 - 1
_PAGE = 2000
_LEVEL = {level: at for at, level in enumerate(LEVELS)}
# An incident's own class is that of its last message, which holds while no other is due.
_SELECT = """
    SELECT first_ns, incidents.id, seq, area, source, start_ns, events.class, events.severity,
        events.measures, events.state = 'open', island NOT NULL,
        CASE WHEN due_at IS NULL THEN incidents.class END
    FROM incidents INDEXED BY incidents_by_start
    CROSS JOIN events INDEXED BY events_by_incident ON incident = incidents.id
    WHERE (first_ns, incidents.id) >= (?1, ?2) AND first_ns < ?4 AND (incidents.id != ?2 OR seq > ?3)
    ORDER BY first_ns, incidents.id, seq LIMIT ?5"""


class EventColumns(NamedTuple):
    first_ns: np.ndarray  # this and the next five are of the event's incident
    incident: np.ndarray  # the `seq` of its first event
    size: np.ndarray  # in events
    area: np.ndarray
    name: np.ndarray
    level: np.ndarray  # its place in LEVELS
    source: np.ndarray
    first_at_source: np.ndarray  # of its incident's events there
    start_ns: np.ndarray
    pu: np.ndarray  # NaN unless it is a voltage event that has ended
    peak_pu: np.ndarray  # NaN unless a phase swelled
    duration_s: np.ndarray
    gradual: np.ndarray  # an under- or overvoltage, and so no sag or swell

    def take(self, rows: slice | np.ndarray) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = slice(None) if rows.all() else np.flatnonzero(rows)
        return type(self)(*(column[rows] for column in self))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if not parts:
            return cls._make(np.empty(0, dtype) for dtype in "qqiiibi?qddd?")
        return cls._make(np.concatenate(columns) for columns in zip(*parts, strict=True))


class Names(dict[str, int]):
    """Numbers each name as it is first seen."""

    def __missing__(self, name: str) -> int:
        return self.setdefault(name, len(self))

    def numbers(self, names: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(self.__getitem__, names), np.int32)


class _Variation(msgspec.Struct, gc=False):
    residual_pu: float | None = None
    peak_pu: float | None = None
    duration_s: float | None = None
    category: str = ""


class IncidentIndex:
    def __init__(self, since_ns: int | None = None, until_ns: int | None = None) -> None:
        """It holds the incidents that start from `since_ns` to `until_ns`."""
        self._span = since_ns or 0, _END_NS if until_ns is None else until_ns + 1
        self._revision: int | None = None
        self.columns = EventColumns.joined([])
        self.areas, self.classes, self.sources = Names(), Names(), Names()

    def refresh(self, store: Store) -> None:
        # Read first, so that whatever changes meanwhile is read again next time.
        revision = store.value("SELECT max(revision) FROM changed_hours") or 0
        if revision == self._revision:
            return
        spans = [self._span]
        if self._revision is not None and revision > self._revision:  # else a backup was restored
            hours = store.rows("SELECT hour FROM changed_hours WHERE revision > ?", [self._revision])
            spans = sorted((hour * _HOUR_NS, (hour + 1) * _HOUR_NS) for (hour,) in hours)
        parts, kept = [], 0
        for first_ns, end_ns in spans:
            first, end = np.searchsorted(self.columns.first_ns, [first_ns, end_ns])
            parts.append(self.columns.take(slice(kept, first)))
            pages = _pages(store, max(first_ns, self._span[0]), min(end_ns, self._span[1]))
            parts += [self._columns(store, page) for page in pages]
            kept = end
        self.columns = EventColumns.joined([*parts, self.columns.take(slice(kept, None))])
        self._revision = revision

    def _columns(self, store: Store, rows: list[sqlite3.Row]) -> EventColumns:
        first_ns, ids, seq, area, source, start_ns, name, severity, measures, is_open, island, published = (
            zip(*rows, strict=True)
        )
        heads = np.flatnonzero([True, *map(str.__ne__, ids, ids[1:])])
        sizes = np.diff(heads, append=len(rows))
        own_names, sources = self.classes.numbers(name), self.sources.numbers(source)
        names = np.minimum.reduceat(own_names, heads)
        # The oldest rows have no severity.
        levels = np.minimum.reduceat(np.array([_LEVEL.get(one, -1) for one in severity], np.int8), heads)
        mixed = names != np.maximum.reduceat(own_names, heads)
        for at in np.flatnonzero(mixed | (levels < 0) | np.array(island, bool)[heads]):
            head = heads[at]
            if island[head]:
                names[at], levels[at] = self.classes[ISLAND], _LEVEL["critical"]
            elif published[head] and levels[at] >= 0:
                names[at] = self.classes[published[head]]
            elif whole := incidents.get(store, ids[head]):
                names[at], levels[at] = self.classes[whole.name], _LEVEL[whole.severity]
        incident = np.array(seq)[heads].repeat(sizes)
        first_at_source = np.zeros(len(rows), bool)
        first_at_source[np.unique(incident * len(self.sources) + sources, return_index=True)[1]] = True
        variations = msgspec.json.decode(f"[{','.join(measures)}]", type=list[_Variation])
        return EventColumns(
            first_ns=np.array(first_ns),
            incident=incident,
            size=sizes.astype(np.int32).repeat(sizes),
            area=self.areas.numbers(area),
            name=names.repeat(sizes),
            level=levels.clip(0).repeat(sizes),
            source=sources,
            first_at_source=first_at_source,
            start_ns=np.array(start_ns),
            pu=np.where(is_open, np.nan, np.array([one.residual_pu for one in variations], float)),
            peak_pu=np.array([one.peak_pu for one in variations], float),
            duration_s=np.array([one.duration_s for one in variations], float),
            gradual=np.array([one.category in SLOW_CLASSES for one in variations]),
        )


def incident_ids(store: Store, numbers: Iterable[int]) -> dict[int, str]:
    """For values of the column `incident`. One that retention has just dropped is left out."""
    listed = ", ".join(f"{number:d}" for number in numbers)
    return dict(map(tuple, store.rows(f"SELECT seq, incident FROM events WHERE seq IN ({listed})")))


def _pages(store: Store, first_ns: int, end_ns: int) -> Iterator[list[sqlite3.Row]]:
    """Each holds whole incidents."""
    rows: list[sqlite3.Row] = []
    after = [first_ns, "", 0]
    while len(page := store.rows(_SELECT, [*after, end_ns, _PAGE])) == _PAGE:
        after = list(page[-1][:3])
        whole = next(at for at, row in enumerate(page) if row[1] == after[1])
        if whole:
            yield rows + page[:whole]
            rows = []
        rows += page[whole:]
    if rows := rows + page:
        yield rows
