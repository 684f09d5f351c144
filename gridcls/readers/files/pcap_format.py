"""Packet captures of IEEE C37.118."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from gridcls.config.settings import Settings
from gridcls.readers.c37118 import frames
from gridcls.readers.c37118.configuration import Fragments
from gridcls.readers.files.captured_frames import CapturedFrame, captured_frames
from gridcls.readers.files.table_columns import OtherFile
from gridcls.readers.messages.c37118_format import MAX_CONFIGURATION_BYTES, C37118Reader, StreamId
from gridcls.readers.messages.parsed import Refused
from gridcls.signals.samples import Block

SUFFIXES = (".pcap", ".pcapng")
_BYTES_AT_ONCE = 2**20
_MAX_STREAMS = 65_536


class PacketCapture:
    def __init__(self, path: Path, settings: Settings, earlier: dict[StreamId, bytes] | None = None) -> None:
        """A long capture comes in parts. `earlier` has their configurations, and gets this one's."""
        self.path, self.reader = path, C37118Reader(settings)
        self._earlier = {} if earlier is None else earlier

    def blocks(self, rejected: Counter[str], report: Callable[[float], None]) -> Iterator[Block]:
        """Their offsets are packet numbers. Raises OtherFile if there are none."""
        own, any_read = Counter[str](), False
        for batch in self._batches(own, report):
            blocks, failures = self.reader.read(batch, str(self.path))
            own.update(failure.reason for failure in failures)
            any_read |= bool(blocks)
            self._earlier |= {stream: one.raw for stream, one in self.reader.configurations().items()}
            yield from blocks
        rejected.update(own)
        yield from (rest := self.reader.pending(None, str(self.path)))
        if any_read or rest:
            return
        if lacking := own["no_configuration"] + own["stale_configuration"]:
            raise OtherFile(
                f"{self.path} has {lacking:,} C37.118 data frames, but no configuration frame that explains "
                "them. Give the part of the capture with the connection's start before it."
            )
        raise OtherFile(f"{self.path} has no whole C37.118 data frame. Capture the device's port, with -s 0.")

    def _batches(
        self, rejected: Counter[str], report: Callable[[float], None]
    ) -> Iterator[list[CapturedFrame]]:
        batch, size, seen = list[CapturedFrame](), 0, set[StreamId]()
        later: dict[StreamId, bytes] | None = None
        for frame in captured_frames(self.path, rejected, report):
            kind, stream = frames.kind_of(frame.value), (frame.key, frames.idcode_of(frame.value))
            if (
                stream not in seen
                and kind in (frames.DATA, frames.CFG2, frames.CFG3)
                and len(seen) < _MAX_STREAMS
            ):
                seen.add(stream)
                if kind == frames.DATA:  # the capture began in mid-stream
                    later = self._earlier | first_configurations(self.path) if later is None else later
                    batch += [frame._replace(value=later[stream])] if stream in later else []
            batch.append(frame)
            if (size := size + len(frame.value)) >= _BYTES_AT_ONCE:
                yield batch
                batch, size = [], 0
        yield batch


def first_configurations(path: Path) -> dict[StreamId, bytes]:
    """Each stream's first, unless the data frame before it announced a change."""
    found: dict[StreamId, bytes] = {}
    fragments: dict[StreamId, Fragments] = {}
    before: dict[StreamId, bytes] = {}
    room = MAX_CONFIGURATION_BYTES
    for key, frame, *_ in captured_frames(path, Counter(), lambda _: None):
        kind, stream = frames.kind_of(frame), (key, frames.idcode_of(frame))
        if stream in found:
            continue
        if kind == frames.DATA:
            room -= len(frame) + 200 * (stream not in before) - len(before.get(stream, b""))
            before[stream] = frame
        elif kind in (frames.CFG2, frames.CFG3):
            room -= len(frame) + 200
            try:
                if whole := fragments.setdefault(stream, Fragments([])).add(frame, None):
                    last = before.get(stream, b"")
                    changed = len(last) == whole.data_bytes and whole.change_flags(last)
                    found[stream] = b"" if changed else whole.raw
            except Refused:
                pass  # it is counted when it is read
        if room < 0:
            break
    return {stream: raw for stream, raw in found.items() if raw}
