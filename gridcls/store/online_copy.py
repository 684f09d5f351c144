"""Copies the database while others write to it.

With a rollback journal, a reader blocks every writer, and SQLite's own backup either reads all under one lock
or starts again after each write. So the two tables that fill a store, events and captures, are copied in
short reads. One last read then takes all the other tables, and the rows of those two that they depend on.
Nothing is written while a lock is held, so a slow disk under the copy holds nobody up.

The copy has all that was stored when it began, unless retention has dropped it since.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from gridcls.errors import UserError
from gridcls.store.database import BUSY_TIMEOUT_S

BATCH_ROWS, BATCH_BYTES = 5000, 8 * 2**20
_PASSES = 3  # each takes what came during the one before, so that little is left for the last read

Rows = dict[str, list[sqlite3.Row]]  # by table


def snapshot(source: Path, target: Path, before_unlocking: Callable[[list[str]], None]) -> None:
    """`before_unlocking` gets the manifest of each model version, while none can be pruned.

    The source is not migrated, so that the version which wrote it can read the copy.
    """
    address = f"{source.absolute().as_uri()}?mode=rw"
    with (
        closing(sqlite3.connect(address, BUSY_TIMEOUT_S, isolation_level=None, uri=True)) as live,
        closing(sqlite3.connect(target)) as copy,
    ):
        live.row_factory = sqlite3.Row
        with _reading(live):
            schema, version = _schema(live), live.execute("PRAGMA user_version").fetchone()[0]
        # A copy that fails is thrown away, so it needs no journal.
        for pragma in ("auto_vacuum = INCREMENTAL", "journal_mode = OFF", "cache_size = -50000"):
            copy.execute(f"PRAGMA {pragma}")
        copy.execute(f"PRAGMA user_version = {version}")
        for kind, _, sql in schema:
            if kind != "trigger":
                copy.execute(sql)

        reached = {"events": 0, "captures": 0}
        for table in [*reached] * _PASSES:
            end = live.execute(f"SELECT max(rowid) FROM {table}").fetchall()[0][0] or 0
            while reached[table] < end:
                with _reading(live):
                    rows, last = _batch(live, table, reached[table])
                _write(copy, rows)
                copy.commit()  # gigabytes flushed at once would hold up the writers' own flushes
                reached[table] = last or end

        unfinished = copy.execute("SELECT id FROM events WHERE state = 'open' OR provisional").fetchall()
        with _reading(live):
            if _schema(live) != schema:
                raise UserError("The state was upgraded during the backup. Run it again.")
            tables = [name for kind, name, _ in schema if kind == "table"]
            rows = _rest(live, copy, tables, reached, [item for (item,) in unfinished])
            before_unlocking([row["manifest"] for row in rows["versions"] if not row["pruned"]])
        counters = rows.pop("sqlite_sequence")
        _write(copy, rows)
        copy.execute("DELETE FROM sqlite_sequence")
        _write(copy, {"sqlite_sequence": counters})
        if "merged_incidents" in tables:
            _follow_merges(copy)
        for kind, _, sql in schema:
            if kind == "trigger":
                copy.execute(sql)
        copy.commit()


@contextmanager
def _reading(live: sqlite3.Connection) -> Iterator[None]:
    live.execute("BEGIN")
    try:
        yield
    finally:
        live.rollback()


def _schema(live: sqlite3.Connection) -> list[sqlite3.Row]:
    sql = "SELECT type, name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%' ORDER BY type != 'table'"
    return live.execute(sql).fetchall()


def _select(table: str) -> str:
    # Retention goes by the order of the captures, which only their rowid holds.
    return "SELECT rowid, * FROM captures" if table == "captures" else f"SELECT * FROM {table}"


def _batch(live: sqlite3.Connection, table: str, after: int) -> tuple[Rows, int | None]:
    """The next rows of events or captures, and the last one's rowid."""
    rows, size = [], 0
    sql = f"{_select(table)} WHERE rowid > ? ORDER BY rowid LIMIT ?"
    with closing(live.execute(sql, [after, BATCH_ROWS])) as cursor:
        for row in cursor:
            rows.append(row)
            if (
                table == "captures"
                and (size := size + len(row["window"]) + len(row["samples"])) > BATCH_BYTES
            ):
                break
    found = {table: rows} | ({"incidents": _incidents(live, rows)} if table == "events" else {})
    return found, rows[-1][0] if rows else None


def _rest(
    live: sqlite3.Connection,
    copy: sqlite3.Connection,
    tables: list[str],
    reached: dict[str, int],
    unfinished: list[str],
) -> Rows:
    """The small tables whole, and the events and captures that are new or may have changed."""
    rows = {
        table: live.execute(_select(table)).fetchall()
        for table in [*tables, "sqlite_sequence"]
        if table not in (*reached, "incidents")
    }
    for table, last in reached.items():
        rows[table] = live.execute(f"{_select(table)} WHERE rowid > ?", [last]).fetchall()
    rows["events"] += _having(live, "events", "id", unfinished)
    merged = [row for row in rows.get("merged_incidents", ()) if _holds_incident(copy, row["id"])]
    rows["incidents"] = _incidents(live, rows["events"] + merged)
    # A capture can take the rowid of one that was deleted, and so be passed over.
    needed = {row["item"] for row in rows["labels"] + rows["review"]} | {row["id"] for row in rows["samples"]}
    lacking = [
        item
        for item in needed
        if not copy.execute("SELECT 1 FROM captures WHERE item = ?", [item]).fetchall()
    ]
    rows["captures"] += _having(live, "captures", "item", [*unfinished, *lacking])
    return rows


def _holds_incident(copy: sqlite3.Connection, incident: str) -> bool:
    return bool(copy.execute("SELECT 1 FROM incidents WHERE id = ?", [incident]).fetchall())


def _follow_merges(copy: sqlite3.Connection) -> None:
    """An incident may have been merged into another after its events were copied."""
    sql = "SELECT id, incident FROM merged_incidents WHERE id IN (SELECT id FROM incidents)"
    for absorbed, into in copy.execute(sql).fetchall():
        copy.execute("UPDATE events SET incident = ? WHERE incident = ?", [into, absorbed])
        copy.execute("DELETE FROM incidents WHERE id = ?", [absorbed])


def _incidents(live: sqlite3.Connection, events: list[sqlite3.Row]) -> list[sqlite3.Row]:
    return _having(live, "incidents", "id", list({row["incident"] for row in events}))


def _having(live: sqlite3.Connection, table: str, key: str, values: Sequence[Any]) -> list[sqlite3.Row]:
    sql = f"{_select(table)} WHERE {key} = ?"
    return [row for value in values for row in live.execute(sql, [value])]


def _write(copy: sqlite3.Connection, tables: Rows) -> None:
    for table, rows in tables.items():
        if rows:
            names = [f'"{name}"' for name in rows[0].keys()]  # noqa: SIM118 (a row yields its values)
            marks = ", ".join("?" * len(names))
            copy.executemany(f"INSERT OR REPLACE INTO {table} ({', '.join(names)}) VALUES ({marks})", rows)
