"""Messages for the events and incidents topics. Each stays until the broker has it."""

import sqlite3
from typing import Literal

from gridcls.store.database import Store

Table = Literal["outbox", "incident_outbox"]


def add(store: Store, key: str, body: str) -> None:
    store.execute("INSERT INTO outbox (key, body) VALUES (?, ?)", [key, body])


def add_incident(store: Store, key: str, body: str) -> None:
    """It replaces a message of the same incident that still waits."""
    store.execute("INSERT OR REPLACE INTO incident_outbox (key, body) VALUES (?, ?)", [key, body])


def after(store: Store, seq: int, most: int, table: Table = "outbox") -> list[sqlite3.Row]:
    return store.rows(f"SELECT seq, key, body FROM {table} WHERE seq > ? ORDER BY seq LIMIT ?", [seq, most])


def remove_until(store: Store, seq: int, table: Table = "outbox") -> None:
    store.execute(f"DELETE FROM {table} WHERE seq <= ?", [seq])


def keep_newest_incidents(store: Store, most: int) -> None:
    sql = "SELECT seq FROM incident_outbox ORDER BY seq DESC LIMIT 1 OFFSET ?"
    if seq := store.value(sql, [most]):
        remove_until(store, seq, "incident_outbox")
