"""The samples kept for an item: an event, a window without one, or a labelled span."""

import numpy as np

from gridcls.records import Capture
from gridcls.signals.samples import Floats
from gridcls.store.database import Store


def save(store: Store, item: str, window: Floats, capture: Capture) -> None:
    # A capture that is only its window is not written twice.
    around = b"" if capture.values is window else to_blob(capture.values)
    store.execute(
        "INSERT OR REPLACE INTO captures VALUES (?, ?, ?, ?)",
        [item, capture.start_ns, to_blob(window), around],
    )


def exists(store: Store, item: str) -> bool:
    return bool(store.value("SELECT 1 FROM captures WHERE item = ?", [item]))


def window(store: Store, item: str) -> Floats | None:
    """What the model sees of the item. None once retention has dropped it."""
    blob = store.value("SELECT window FROM captures WHERE item = ?", [item])
    return None if blob is None else from_blob(store, blob)


def load(store: Store, item: str) -> Capture | None:
    """The item with the signal before and after it. None once retention has dropped it."""
    rows = store.rows("SELECT * FROM captures WHERE item = ?", [item])
    return (
        Capture(rows[0]["start_ns"], from_blob(store, rows[0]["samples"] or rows[0]["window"]))
        if rows
        else None
    )


def to_blob(values: Floats) -> bytes:
    return values.astype("<f4", copy=False).tobytes()


def from_blob(store: Store, blob: bytes) -> Floats:
    return np.frombuffer(blob, "<f4").reshape(-1, len(store.settings.signal.channels)).astype(np.float32)
