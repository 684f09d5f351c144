"""Messages for the events topic. Each is written with its event, and stays until the broker has it."""

import sqlite3

from gridcls.store.database import Store


def add(store: Store, key: str, body: str) -> None:
    store.execute("INSERT INTO outbox (key, body) VALUES (?, ?)", [key, body])


def after(store: Store, seq: int, most: int) -> list[sqlite3.Row]:
    return store.rows("SELECT seq, key, body FROM outbox WHERE seq > ? ORDER BY seq LIMIT ?", [seq, most])


def remove_until(store: Store, seq: int) -> None:
    store.execute("DELETE FROM outbox WHERE seq <= ?", [seq])
