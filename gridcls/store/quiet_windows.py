"""A bounded set of windows in which no event was found, for each kind of signal."""

from gridcls.records import Capture, QuietWindow
from gridcls.signals.samples import SECOND
from gridcls.store import captures
from gridcls.store.database import Store, from_row

CAPACITY = {"quiet": 1000, "doubt": 200}
# An oscillation that grows slowly is found minutes after it can first be seen in a window.
_GROWING_NS = 300 * SECOND


def add(store: Store, samples: list[QuietWindow]) -> list[QuietWindow]:
    """Returns those that were not there before."""
    new = []
    for sample in samples:
        own = store.of_kind(sample.signal_kind)
        row = [sample.id, sample.source, sample.start_ns, sample.end_ns, sample.kind, own.kind_key]
        if store.execute("INSERT OR IGNORE INTO samples VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).rowcount:
            captures.save(own, sample.id, sample.window, Capture(sample.start_ns, sample.window))
            new.append(sample)
    for signal_kind, kind in {(sample.signal_kind, sample.kind) for sample in new}:
        _trim(store.of_kind(signal_kind), kind)
    return new


def unlabelled(store: Store, kind: str) -> list[QuietWindow]:
    """Oldest first, without those that a label covers or that an oscillation grew out of."""
    rows = store.rows(
        """SELECT sample.*, window FROM samples AS sample JOIN captures ON item = sample.id
           WHERE kind = ? AND sample.signal_kind = ? AND NOT EXISTS (
               SELECT 1 FROM current_labels AS label WHERE label.source = sample.source
               AND label.start_ns < sample.end_ns AND label.end_ns >= sample.start_ns)
           AND NOT EXISTS (
               SELECT 1 FROM events WHERE events.source = sample.source AND conditions LIKE '%"oscillation"%'
               AND events.start_ns BETWEEN sample.start_ns AND sample.end_ns + ?)
           ORDER BY sample.start_ns, sample.id""",
        [kind, store.kind_key, _GROWING_NS],
    )
    return [
        from_row(QuietWindow, row, window=captures.from_blob(store, row["window"]), signal_kind=store.kind)
        for row in rows
    ]


def _trim(store: Store, kind: str) -> None:
    """Keeps each source's newest windows in turn, so that a busy source cannot crowd out the rest."""
    surplus = store.rows(
        """SELECT id FROM (SELECT id, start_ns,
                                  row_number() OVER (PARTITION BY source ORDER BY seq DESC) AS turn
                           FROM samples WHERE kind = ? AND signal_kind = ?)
           ORDER BY turn, start_ns DESC, id LIMIT -1 OFFSET ?""",
        [kind, store.kind_key, CAPACITY[kind]],
    )
    for (item,) in surplus:
        store.execute("DELETE FROM samples WHERE id = ?", [item])
        store.execute(
            "DELETE FROM captures WHERE item = ?1 AND NOT EXISTS (SELECT 1 FROM labels WHERE item = ?1)",
            [item],
        )
