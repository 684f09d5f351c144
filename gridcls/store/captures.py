"""The samples kept for an item: an event, a window without one, or a labelled span.

Its window is in the common form of its kind, and the samples around it are in the source's own. A source that
is too slow to fill the model's window gets none: stretched to fit, it would teach a wrong time scale.
"""

from dataclasses import dataclass

import msgspec
import numpy as np

from gridcls.config.settings import MIN_WINDOW_SAMPLES
from gridcls.records import Capture
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal
from gridcls.store.database import Store


@dataclass(slots=True)
class StoredCapture(Capture):
    signal: Signal  # always known


def save(store: Store, item: str, window: Floats, capture: Capture) -> None:
    """As of the store's kind."""
    # A capture that is only its window is not written twice.
    around = b"" if capture.values is window else to_blob(capture.values)
    signal = capture.signal and msgspec.json.encode(capture.signal).decode()
    seen = to_blob(window) if not capture.signal or window_samples(store, capture.signal) else b""
    store.execute(
        "INSERT OR REPLACE INTO captures VALUES (?, ?, ?, ?, ?, ?)",
        [item, capture.start_ns, seen, around, store.kind_key, signal],
    )


def window_samples(store: Store, own: Signal) -> int:
    """How many of a source's samples span its model's window. 0 if they are too few."""
    common = store.of_kind(own.kind).settings
    samples = common.window_s * own.sample_rate_hz
    if own.kind == "waveform":  # the same number of cycles
        samples *= common.signal.nominal_frequency_hz / own.nominal_frequency_hz
    return round(samples) if samples + 1 >= MIN_WINDOW_SAMPLES else 0


def exists(store: Store, item: str) -> bool:
    return bool(store.value("SELECT 1 FROM captures WHERE item = ?", [item]))


def store_of(store: Store, item: str) -> Store:
    """The store as the item's kind sees it. Without a capture, that is the kind of `[signal]`."""
    return store.of_kind(store.value("SELECT signal_kind FROM captures WHERE item = ?", [item]))


def window(store: Store, item: str) -> Floats | None:
    """What the model sees of the item. None if it has no window of this kind, or retention has dropped it."""
    sql = "SELECT window FROM captures WHERE item = ? AND signal_kind = ?"
    blob = store.value(sql, [item, store.kind_key])
    return from_blob(store, blob) if blob else None


def load(store: Store, item: str) -> StoredCapture | None:
    """The item with the signal before and after it. None once retention has dropped it."""
    for row in store.rows("SELECT * FROM captures WHERE item = ?", [item]):
        if row["signal"]:
            signal = msgspec.json.decode(row["signal"], type=Signal)
        else:
            signal = Signal.of(store.of_kind(row["signal_kind"]).settings)
        values = _rows(row["samples"] or row["window"], len(signal.channels))
        return StoredCapture(row["start_ns"], values, signal)
    return None


def to_blob(values: Floats) -> bytes:
    return values.astype("<f4", copy=False).tobytes()


def from_blob(store: Store, blob: bytes) -> Floats:
    """A window of the store's kind."""
    return _rows(blob, len(store.settings.signal.channels))


def _rows(blob: bytes, channels: int) -> Floats:
    return np.frombuffer(blob, "<f4").reshape(-1, channels).astype(np.float32)
