"""Operators' labels. Rows are only ever added: a correction is a new one.

`time_shift` alone changes a row, when it moves an item to another time. A label is of its capture's kind. The
classes are the same for all kinds, and what a model learns from is of the store's kind alone.
"""

import time
from dataclasses import dataclass, field
from typing import Any, Literal

from gridcls.records import ItemSpan
from gridcls.signals.samples import Floats, Span, iso
from gridcls.store import captures
from gridcls.store.database import Store, from_row

Verdict = Literal["class", "unsure", "bad_data", "withdrawn"]
# For a row of the table in braces. Any word of an operator's, "unsure" and "bad data" too, covers it.
NOT_COVERED = """NOT EXISTS (
    SELECT 1 FROM current_labels AS label WHERE label.source = {0}.source
    AND label.start_ns <= {0}.end_ns AND label.end_ns >= {0}.start_ns)"""


@dataclass(frozen=True)
class Label:
    item: str  # the id of an event, a sample or a span; its capture goes by the same id
    source: str
    start_ns: int
    end_ns: int
    verdict: Verdict
    name: str | None  # the class, where the verdict is "class"
    who: str
    how: str
    note: str = ""
    given_at: int = field(default_factory=time.time_ns)
    seq: int = 0  # set by the store; grows with each label

    @property
    def span(self) -> ItemSpan:
        return ItemSpan(self.item, self.source, self.start_ns, self.end_ns)

    def to_json(self) -> dict[str, Any]:
        """What was said, without the item."""
        said = {"label": self.name, "verdict": self.verdict}
        return said | {"who": self.who, "when": iso(self.given_at), "how": self.how, "note": self.note}


@dataclass(frozen=True)
class Example:
    """A label with the window that the model learns it from."""

    label: Label
    name: str
    window: Floats
    group: str  # its incident: examples of one group are never on both sides of a split

    @property
    def is_event(self) -> bool:
        """Whether gridcls found an event there, be that stored or only cut from a recording."""
        return self.label.item.startswith("e")


def add(store: Store, label: Label) -> None:
    store.execute(
        """INSERT INTO labels (item, source, start_ns, end_ns, verdict, class, who, how, note, given_at,
                               signal_kind)
           VALUES (:item, :source, :start_ns, :end_ns, :verdict, :name, :who, :how, :note, :given_at,
                   coalesce((SELECT signal_kind FROM captures WHERE item = :item), ''))""",
        vars(label),
    )


def current(store: Store) -> list[Label]:
    """The label that holds for each item, oldest first."""
    return [from_row(Label, row) for row in store.rows("SELECT * FROM current_labels ORDER BY seq")]


def classes_in_use(store: Store) -> list[str]:
    """In order of first use."""
    rows = store.rows(
        """SELECT class FROM (SELECT class, min(seq) AS first FROM labels GROUP BY class) AS used
           WHERE EXISTS (SELECT 1 FROM current_labels WHERE class = used.class) ORDER BY first"""
    )
    return [row[0] for row in rows]


def every(store: Store) -> list[Label]:
    """Corrections and withdrawals too, oldest first."""
    return [from_row(Label, row) for row in store.rows("SELECT * FROM labels ORDER BY seq")]


def history(store: Store, item: str) -> list[Label]:
    return [
        from_row(Label, row) for row in store.rows("SELECT * FROM labels WHERE item = ? ORDER BY seq", [item])
    ]


def without_event(store: Store, source: str, at_ns: int, reach_ns: int) -> list[Label]:
    """The labels that hold for items which start near a time and are no events. "" is any source."""
    rows = store.rows(
        f"""SELECT * FROM current_labels WHERE {"source = :source AND" if source else ""}
            start_ns BETWEEN :at - :reach AND :at + :reach
            AND NOT EXISTS (SELECT 1 FROM events WHERE id = item)""",
        {"source": source, "at": at_ns, "reach": reach_ns},
    )
    return [from_row(Label, row) for row in rows]


def examples(store: Store) -> list[Example]:
    """Every label that names a class and has its samples, oldest first."""
    rows = store.rows(
        """SELECT label.*, window, coalesce(incident, label.item) AS incident
           FROM current_labels AS label JOIN captures USING (item) LEFT JOIN events ON events.id = label.item
           WHERE verdict = 'class' AND label.signal_kind = ? AND length(window) > 0 ORDER BY label.seq""",
        [store.kind_key],
    )
    return [
        Example(from_row(Label, r), r["class"], captures.from_blob(store, r["window"]), r["incident"])
        for r in rows
    ]


def newest_seq(store: Store) -> int:
    return int(store.value("SELECT max(seq) FROM labels WHERE signal_kind = ?", [store.kind_key]) or 0)


def classes_at(store: Store, seq: int) -> dict[str, str]:
    """The class that each item had when that label was the newest."""
    sql = "SELECT item, class FROM labels WHERE signal_kind = ? AND seq <= ? ORDER BY seq"
    newest = {row[0]: row[1] for row in store.rows(sql, [store.kind_key, seq])}
    return {item: name for item, name in newest.items() if name}


def any_taken_back(store: Store, seq: int) -> bool:
    """Whether an item that had a class up to that label has since been given another, or none."""
    sql = """SELECT 1 FROM labels AS later JOIN labels AS earlier USING (item)
             WHERE later.seq > ?1 AND earlier.seq <= ?1 AND earlier.verdict = 'class'
             AND later.class IS NOT earlier.class AND later.signal_kind = ?2 LIMIT 1"""
    return bool(store.value(sql, [seq, store.kind_key]))


def given_at(store: Store, seq: int) -> int:
    """When the first label from that number on was given."""
    sql = "SELECT given_at FROM labels WHERE signal_kind = ? AND seq >= ? ORDER BY seq LIMIT 1"
    return int(store.value(sql, [store.kind_key, seq]))


def count_new(store: Store, after_seq: int, most: int) -> int:
    """How many later labels hold and name a class."""
    sql = """SELECT count(*) FROM (SELECT 1 FROM current_labels
                                   WHERE signal_kind = ? AND seq > ? AND verdict = 'class' LIMIT ?)"""
    return int(store.value(sql, [store.kind_key, after_seq, most]))


def unlabelled_events(store: Store, most: int) -> list[tuple[str, str, Floats]]:
    """The id, incident and window of the newest events that have ended and that no label covers."""
    # By way of the kind's captures: a rare kind's would be far apart among millions of events.
    rows = store.rows(
        f"""SELECT id, incident, window FROM (
                SELECT id, incident, source, events.start_ns, end_ns
                FROM captures CROSS JOIN events ON id = item
                WHERE signal_kind = ? AND state != 'open' ORDER BY seq DESC LIMIT -1
            ) AS newest CROSS JOIN captures ON item = id
            WHERE length(window) > 0 AND {NOT_COVERED.format("newest")} LIMIT ?""",
        [store.kind_key, most],
    )
    return [(item, group, captures.from_blob(store, blob)) for item, group, blob in rows]


def imported_item(store: Store, row: Span) -> str | None:
    """What a row of a labels file went to when it was last imported."""
    sql = "SELECT item FROM imported_rows WHERE source = ? AND start_ns = ?"
    item: str | None = store.value(sql, [row.source, row.start_ns])
    return item


def note_import(store: Store, row: Span, item: str) -> None:
    store.execute("INSERT OR REPLACE INTO imported_rows VALUES (?, ?, ?)", [row.source, row.start_ns, item])
