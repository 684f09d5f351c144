"""The messages of one partition as blocks.

- Nothing raises but a schema registry's outage, and a bad message changes nothing for any other.
- A source's rows come out in the order that they arrived, the same however the records are batched.
- Single rows are held until their hop is whole, because a block for each would cost more than all else.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from operator import attrgetter

import msgspec
import numpy as np

from gridcls.config.detection import FurtherSignal, SignalSettings
from gridcls.config.mapping import Input
from gridcls.config.roles import ROLES
from gridcls.config.settings import Settings
from gridcls.readers.mapping import Mapping
from gridcls.readers.messages.arrow_format import ArrowReader
from gridcls.readers.messages.arrow_framing import CONTINUE
from gridcls.readers.messages.block_spacing import UNSTATED, BlockSpacing, Spacing
from gridcls.readers.messages.c37118_format import C37118Reader
from gridcls.readers.messages.frame_assembly import Assembler, Open, PartialFrame
from gridcls.readers.messages.json_format import JsonReader
from gridcls.readers.messages.json_paths import too_deep
from gridcls.readers.messages.json_rows import RATE_FIELD
from gridcls.readers.messages.parsed import JSON_MARK, Failure, KafkaRecord, Parsed, Samples
from gridcls.readers.messages.sparse import MAX_HOLES, SMALL_BYTES, SparseCheck
from gridcls.readers.messages.transcoder import Transcoder
from gridcls.signals.sample_grid import Slots
from gridcls.signals.samples import SECOND, Block, joined
from gridcls.wire import Checkpointed

__all__ = ["Decoded", "Decoder", "Failure"]

MAX_HELD_ROWS = 4096
_RECORDS_AT_ONCE = 2048  # keeps the values of a large poll in the processor's cache

Released = dict[str, list[bytearray | Block]]


@dataclass(slots=True)
class Decoded:
    blocks: list[Block]
    failures: list[Failure]


class _HeldRows(Checkpointed):
    hop: int
    rows: bytearray


class _DecoderState(Checkpointed):
    channels: list[str]
    origin: str
    held: dict[str, _HeldRows]
    # Channel bits are text, since they can outgrow msgpack's integers.
    frames: dict[str, tuple[str, bool, list[tuple[int, int, int, str, list[float]]]]]
    spacing: dict[str, Spacing]
    c37118: bytes


class Decoder:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._limits, rate_hz = settings, settings.limits, settings.signal.sample_rate_hz
        self._slots, self._hop = Slots(rate_hz), settings.hop_samples
        mapping, size = Mapping.of(settings), settings.limits.message_bytes
        self._mapping, self._channels = mapping, list(mapping.channels)
        self._json = self._marked = JsonReader(mapping, size)
        if settings.input != Input():
            self._marked = JsonReader(mapping.native, size)
        self._usual = JsonReader(mapping, size, usual=True)
        self._sparse = SparseCheck(settings)
        self._transcoder = Transcoder(settings.avro, settings.limits, settings.input.source)
        self._arrow = ArrowReader(mapping, size)
        self.c37118 = C37118Reader(settings)
        self._spacing = BlockSpacing(self._expected_rate, settings.limits.sources)
        lateness_s = settings.quality.lateness_s
        patience = min(max(2, round(lateness_s * rate_hz)), MAX_HELD_ROWS)
        patience_ns = round((lateness_s - 0.5 / rate_hz) * SECOND)
        self._assembler = Assembler(len(self._channels), patience, patience_ns, settings.limits.sources)
        self._row = np.dtype([("time", "<i8"), ("offset", "<i8"), ("values", "<f4", (len(self._channels),))])
        self._held: dict[str, _HeldRows] = {}
        self._origin = ""

    def decode(self, records: Sequence[KafkaRecord], origin: str) -> Decoded:
        self._origin = origin
        binary, records = self.c37118.own(records)
        released: Released = {}
        failures: dict[int, Failure] = {}
        for start in range(0, len(records), _RECORDS_AT_ONCE):
            parsed = self._parse(records[start : start + _RECORDS_AT_ONCE])
            self._pass_on(parsed, released)
            for failure in parsed.failures:
                failures.setdefault(failure.offset, failure)
        blocks, refused = self.c37118.read(binary, origin)
        refused += failures.values()
        return Decoded(self._blocks(released) + blocks, sorted(refused, key=attrgetter("offset")))

    def peek(self, records: Sequence[KafkaRecord]) -> list[Block] | None:
        """Their blocks, or None if they hold single samples. Nothing is kept."""
        parsed = self._parse(records)
        return None if parsed.samples or self.c37118.own(records)[0] else parsed.blocks

    def pending(self, sources: Iterable[str] | None = None) -> list[Block]:
        """What is held back, of all sources by default. It stays held."""
        names = list(dict.fromkeys([*self._held, *self._assembler.open] if sources is None else sources))
        waiting: Released = {name: [self._held[name].rows] for name in names if name in self._held}
        frames = self._assembler.unfinished(names)
        for name, row in zip(frames.sources, self._pack(frames), strict=True):
            waiting.setdefault(name, []).append(bytearray(row))
        return self._blocks(waiting) + self.c37118.pending(None if sources is None else names, self._origin)

    def forget(self, source: str) -> None:
        self._held.pop(source, None)
        self._assembler.open.pop(source, None)
        self._spacing.sources.pop(source, None)

    def state(self) -> bytes:
        frames = {
            name: (
                hex(waiting.seen),
                waiting.settled,
                [(f.slot, f.time_ns, f.offset, hex(f.present), f.values) for f in waiting.frames.values()],
            )
            for name, waiting in self._assembler.open.items()
        }
        return msgspec.msgpack.encode(
            _DecoderState(
                self._channels, self._origin, self._held, frames, self._spacing.sources, self.c37118.state()
            )
        )

    def restore(self, state: bytes) -> None:
        """Raises ValueError if the state is damaged, or was saved with other channels."""
        saved = msgspec.msgpack.decode(state, type=_DecoderState)
        if saved.channels != self._channels:
            raise ValueError(f"the decoder's state has the channels {saved.channels}")
        self._origin, self._held, self._assembler.open = saved.origin, saved.held, {}
        for name, (seen, settled, rows) in saved.frames.items():
            frames = {
                at: PartialFrame(slot, at, offset, int(bits, 16), values)
                for slot, at, offset, bits, values in rows
            }
            self._assembler.open[name] = Open(
                frames, int(seen, 16), settled, {frame.slot: frame for frame in frames.values()}
            )
        self._spacing.sources = saved.spacing
        self.c37118.restore(saved.c37118)

    def keep_configurations(self, state: bytes) -> None:
        """Only that part of a state, which holds under any settings and may never be sent again."""
        self.c37118.restore(msgspec.msgpack.decode(state, type=_DecoderState).c37118, with_frames=False)

    @np.errstate(over="ignore", invalid="ignore")  # a huge value becomes infinite
    def _parse(self, records: Sequence[KafkaRecord]) -> Parsed:
        parsed = Parsed()
        if not (records := self._transcoder.to_json(records, parsed)):
            return parsed
        texts, values = records, [record.value for record in records]
        arrows: list[KafkaRecord] = []
        size, largest = self._limits.message_bytes, max(map(len, values)) if all(values) else math.inf
        if largest > size or max(values) >= CONTINUE:
            texts = []
            for record in records:
                if not record.value:
                    parsed.refuse(record, "undecodable", "the message is empty")
                elif len(record.value) > size:
                    parsed.refuse(
                        record, "too_large", f"{len(record.value)} bytes, over limits.message_bytes"
                    )
                else:
                    (arrows if record.value.startswith(CONTINUE) else texts).append(record)
        # It skips no field, so no depth can hide from it.
        if self._usual.depth <= self._limits.nesting:
            texts = self._usual.read(texts, parsed)
        if deep := set(too_deep([record.value for record in texts], self._limits.nesting)):
            for at in deep:
                parsed.refuse(texts[at], "too_deep", f"over limits.nesting, {self._limits.nesting} levels")
            texts = [record for at, record in enumerate(texts) if at not in deep]
        if self._marked is not self._json:
            self._marked.read([record for record in texts if record.value.startswith(JSON_MARK)], parsed)
            texts = [record for record in texts if not record.value.startswith(JSON_MARK)]
        self._json.read(texts, parsed)
        self._arrow.read(arrows, parsed)
        if largest > SMALL_BYTES or len(values) > MAX_HOLES:
            self._sparse.refuse(records, parsed)
        return parsed

    def _pass_on(self, parsed: Parsed, released: Released) -> None:
        """Takes single rows and blocks in the order of their messages."""
        parts = [
            part if part.columns is None else self._assembler.add(part, self._slots.of(part.time_ns))
            for part in parsed.samples
        ]
        offsets: list[int] = []
        rows: Iterable[tuple[str, bytes, int, bool]] = iter(())
        if parts:
            samples = parts[0] if len(parts) == 1 else _in_order(parts)
            hops, places = np.divmod(self._slots.of(samples.time_ns), self._hop)
            ends = (places == self._hop - 1).tolist()
            rows = zip(samples.sources, self._pack(samples), hops.tolist(), ends, strict=True)
            offsets = samples.offsets.tolist() if parsed.blocks else []
        taken = 0
        for block in sorted(parsed.blocks, key=attrgetter("first_offset")):
            if offsets and (before := bisect_right(offsets, block.first_offset)) > taken:
                self._hold(islice(rows, before - taken), released)
                taken = before
            if block.rate_hz == UNSTATED and not self._spacing.space(block):
                parsed.failures.append(Failure(block.first_offset, "wrong_rate", f"it needs {RATE_FIELD}"))
                continue
            ready = released.setdefault(block.source, [])
            if held := self._held.pop(block.source, None):
                ready.append(held.rows)
            ready.append(block)
        self._hold(rows, released)

    def _expected_rate(self, block: Block) -> tuple[float | None, bool]:
        settings, own = self._settings, self._settings.source(block.source)
        if own.sample_rate_hz:
            return own.sample_rate_hz, False
        if block.channels == self._mapping.usual_channels:
            return settings.signal.sample_rate_hz, not settings.is_triggered(block.source)
        signals: dict[str, SignalSettings | FurtherSignal] = {settings.signal.kind: settings.signal}
        for kind, signal in [*signals.items(), *settings.signals.items()]:
            if not set(block.channels or ()).isdisjoint(ROLES.get(kind) or signal.channels or ()):
                return signal.sample_rate_hz, (
                    signal.triggered if own.triggered is None else own.triggered
                ) is False
        return None, False

    def _hold(self, rows: Iterable[tuple[str, bytes, int, bool]], released: Released) -> None:
        holding = self._held
        most = min(2 * self._hop, MAX_HELD_ROWS) * self._row.itemsize
        for source, row, hop, ends_hop in rows:
            held = holding.get(source)
            if held is None:
                if len(holding) >= self._limits.sources:
                    for name, other in holding.items():
                        released.setdefault(name, []).append(other.rows)
                    holding.clear()
                held = holding[source] = _HeldRows(hop, bytearray())
            packed = held.rows
            packed += row
            if ends_hop or hop != held.hop or len(packed) >= most:
                released.setdefault(source, []).append(packed)
                del holding[source]

    def _pack(self, samples: Samples) -> list[bytes]:
        rows = np.empty(len(samples.sources), self._row)
        rows["time"], rows["offset"], rows["values"] = samples.time_ns, samples.offsets, samples.values
        packed: list[bytes] = rows.view(f"V{self._row.itemsize}").tolist()
        return packed

    def _blocks(self, released: Released) -> list[Block]:
        """One block for each source, unless its rate or its channels differ from one message to the next."""
        unpacked = self._unpack(released)
        pieces: dict[str, list[Block]] = {}
        for parts in released.values():
            for part in parts:
                whole = next(unpacked) if isinstance(part, bytearray) else part
                whole.origin = self._origin
                for block in self._mapping.sources(whole):
                    pieces.setdefault(block.source, []).append(block)
        blocks: list[Block] = []
        for own in pieces.values():
            if len(own) == 1:
                blocks += own
            else:
                runs = (list(run) for _, run in groupby(own, attrgetter("channels", "rate_hz")))
                blocks += [joined(run) if run[1:] else run[0] for run in runs]
        return blocks

    def _unpack(self, released: Released) -> Iterator[Block]:
        """A block for each of the released parts that are rows."""
        packed = [part for parts in released.values() for part in parts if type(part) is bytearray]
        rows, mapping = np.frombuffer(b"".join(packed), self._row), self._mapping
        times, offsets, values, channels = rows["time"].copy(), rows["offset"], rows["values"], None
        if np.isnan(values[:, mapping.usual :]).all():
            values, channels = values[:, : mapping.usual], mapping.usual_channels
        values, start = values.copy(), 0
        for source, parts in released.items():
            for part in parts:
                if isinstance(part, bytearray):
                    span = slice(start, start := start + len(part) // self._row.itemsize)
                    first, last = offsets.item(span.start), offsets.item(start - 1)
                    yield Block(source, times[span], values[span], "", first, last, channels)


def _in_order(parts: list[Samples]) -> Samples:
    columns = zip(*((part.offsets, part.time_ns, part.values) for part in parts), strict=True)
    offsets, time_ns, values = map(np.concatenate, columns)
    sources = [source for part in parts for source in part.sources]
    return Samples(offsets, sources, time_ns, values).take(np.argsort(offsets, kind="stable"))
