"""The prototype pool: pseudo-labelled windows, bounded by class and by source. Each kind has its own."""

from dataclasses import dataclass

from gridcls.signals.samples import Floats
from gridcls.store import captures, labels
from gridcls.store.database import Store, from_row


@dataclass(frozen=True)
class PoolWindow:
    item: str  # the id of its event or sample
    name: str
    source: str
    start_ns: int
    end_ns: int
    confidence: float
    model: str  # the version that admitted it
    window: Floats
    seq: int = 0  # set by the store; grows with each entry


def add(store: Store, new: list[PoolWindow]) -> None:
    """Each source keeps its newest windows in turn, so that a busy one cannot crowd out the rest."""
    limits = store.settings.learning.pool
    with store.transaction():
        for entry in new:
            store.execute(
                "INSERT OR IGNORE INTO pool VALUES "
                "(NULL, :item, :name, :source, :start_ns, :end_ns, :confidence, :model, :window, :kind)",
                vars(entry) | {"window": captures.to_blob(entry.window), "kind": store.kind_key},
            )
        for name in {entry.name for entry in new}:
            store.execute(
                """DELETE FROM pool WHERE class = ?1 AND signal_kind = ?4 AND seq NOT IN (
                       SELECT seq FROM (
                           SELECT seq, row_number() OVER (PARTITION BY source ORDER BY seq DESC) AS turn
                           FROM pool WHERE class = ?1 AND signal_kind = ?4)
                       WHERE turn <= ?2 ORDER BY turn, seq DESC LIMIT ?3)""",
                [name, limits.per_source, limits.per_class, store.kind_key],
            )


def entries(store: Store) -> list[PoolWindow]:
    """Oldest first, without those that a label covers."""
    sql = f"SELECT * FROM pool WHERE signal_kind = ? AND {labels.NOT_COVERED.format('pool')} ORDER BY seq"
    rows = store.rows(sql, [store.kind_key])
    return [from_row(PoolWindow, row, window=captures.from_blob(store, row["window"])) for row in rows]


def counts(store: Store) -> dict[str, int]:
    """Windows held, by class, of all kinds together."""
    return {row[0]: row[1] for row in store.rows("SELECT class, count(*) FROM pool GROUP BY class")}


def newest_seq(store: Store) -> int:
    return int(store.value("SELECT max(seq) FROM pool WHERE signal_kind = ?", [store.kind_key]) or 0)


def purge(store: Store, name: str | None = None, source: str | None = None) -> int:
    """Removes the entries that match, or all. Returns how many."""
    sql = """DELETE FROM pool WHERE class = coalesce(?, class) COLLATE NOCASE
             AND source = coalesce(?, source) AND signal_kind = ?"""
    return store.execute(sql, [name, source, store.kind_key]).rowcount


def is_frozen(store: Store) -> bool:
    """A frozen pool admits nothing and moves no prototype. It is frozen for all kinds at once."""
    return bool(store.fact("pool_frozen"))


def set_frozen(store: Store, frozen: bool) -> None:
    store.set_fact("pool_frozen", frozen)
