"""Labels with their samples as one file, so that another site can train on them."""

import functools
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from gridcls.errors import UserError
from gridcls.labeling import importing
from gridcls.labeling.importing import ImportResult
from gridcls.model.sealed_file import SealedFile, header_of
from gridcls.readers.names import MAX_SOURCE_LENGTH
from gridcls.records import Capture, Cut
from gridcls.signals.samples import Floats, Span
from gridcls.signals.signal import Signal
from gridcls.signals.window_converter import WindowConverter
from gridcls.signals.windows import is_whole
from gridcls.store import captures, labels
from gridcls.store.database import Store

_SEALED = SealedFile("labels", 1024, "`gridcls label export --samples`")

_Time = Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)]


class _Samples(msgspec.Struct):
    signal: Signal
    values: bytes  # little-endian float32, row by row

    def rows(self) -> Floats:
        return np.frombuffer(self.values, "<f4").reshape(-1, len(self.signal.channels)).astype(np.float32)


class _Entry(msgspec.Struct):
    item: Annotated[str, msgspec.Meta(pattern=r"\A[a-z][\w-]{1,63}\Z")]
    source: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_SOURCE_LENGTH)]
    start_ns: _Time
    end_ns: _Time
    label: str
    window: _Samples  # in its site's common form
    capture: _Samples  # in its source's own
    capture_start_ns: _Time


def export_labels(store: Store) -> tuple[bytes, int]:
    """The file, and how many labels it has: those that a model could learn from. Nobody's name or note."""
    entries = []
    for own in store.each_kind():
        for example in labels.examples(own):
            if capture := captures.load(own, (label := example.label).item):
                window = _Samples(Signal.of(own.settings), captures.to_blob(example.window))
                around = _Samples(capture.signal, captures.to_blob(capture.values))
                where = label.item, label.source, label.start_ns, label.end_ns
                entries.append(_Entry(*where, example.name, window, around, capture.start_ns))
    try:
        return _SEALED.seal(msgspec.msgpack.encode(entries)), len(entries)
    except ValueError as error:
        raise UserError(
            f"Cannot export {len(entries):,} labels: {error}. Export the model instead."
        ) from None


def is_sealed(path: Path) -> bool:
    """Whether gridcls wrote it for another site. A pipe holds a table, and can be read only once."""
    return path.is_file() and "gridcls" in header_of(path)


def import_labels(store: Store, path: Path, who: str | None) -> tuple[ImportResult, int]:
    """All or nothing. Also returns how many labels the file has."""
    try:
        payload = _SEALED.read(path)
    except ValueError as error:
        raise UserError(str(error)) from None
    try:
        entries = msgspec.msgpack.decode(payload, type=list[_Entry])
        found = {Span(e.source, e.start_ns, e.end_ns, e.label): _cut(store, e) for e in entries}
    except (msgspec.MsgspecError, ValueError) as error:
        raise UserError(f"{path} cannot be read ({error}). Export it again.") from None
    return importing.import_cuts(store, found, who), len(entries)


def _cut(store: Store, entry: _Entry) -> Cut | str:
    """In this site's common form, or why it cannot be."""
    signal, window = entry.window.signal, entry.window.rows()
    capture = Capture(entry.capture_start_ns, entry.capture.rows(), entry.capture.signal)
    if not (len(window) and len(capture.values)) or entry.capture.signal.kind != signal.kind:
        raise ValueError(f"the samples of {entry.item} do not fit together")
    if signal.kind not in store.settings.kinds:
        return f"this config reads no {signal.kind} signals"
    common = store.of_kind(signal.kind).settings
    try:
        converted = _converter(signal, len(window), Signal.of(common), common.window_samples)(window[None])[0]
    except ValueError as error:
        # The capture is longer, and may have further channels.
        converted = importing.window_at(store, capture, entry.capture.signal, entry.start_ns)
        if converted is None:
            return f"its samples do not fit this site's: {error}"
    if not is_whole(converted):
        return "too many of its samples are missing"
    return Cut(entry.item, entry.source, converted, capture, signal.kind)


_converter = functools.lru_cache(maxsize=8)(WindowConverter)
