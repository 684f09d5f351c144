"""Sorts more rows than fit in memory, in a temporary database that is no part of the state folder."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing

from gridcls.errors import UserError

Cell = tuple[int, int, int, float, int]  # time, source, channel, value, row


def sorted_cells(cells: Iterable[Cell], batch_size: int) -> Iterator[list[Cell]]:
    """In batches, by time, source, channel and row. A value that was NaN comes back as None."""
    try:
        with closing(sqlite3.connect("", check_same_thread=False)) as db:
            db.execute("CREATE TABLE cells (time INT, source INT, channel INT, value REAL, row INT)")
            db.executemany("INSERT INTO cells VALUES (?, ?, ?, ?, ?)", cells)
            ordered = db.execute("SELECT * FROM cells ORDER BY time, source, channel, row")
            while batch := ordered.fetchmany(batch_size):
                yield batch
    except sqlite3.OperationalError as error:
        raise UserError(
            f"Cannot sort the values on disk ({error}). Point TMPDIR at a disk with room."
        ) from None
