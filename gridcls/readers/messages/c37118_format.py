"""Messages of raw IEEE C37.118 frames. A stream is the frames with one key and one IDCODE.

Data frames are held as bytes until their hop is whole. Then those of all streams with the same layout are
decoded together.
"""

import logging
from binascii import crc_hqx
from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec

from gridcls.config.settings import Settings
from gridcls.readers.c37118 import frames
from gridcls.readers.c37118.circuits import mapped_names
from gridcls.readers.c37118.configuration import Configuration, Fragments, parse
from gridcls.readers.c37118.held_frames import Described, HeldFrames, Ready, decoded
from gridcls.readers.c37118.sources import SourceLayout, station_names
from gridcls.readers.messages.parsed import Failure, KafkaRecord, Refused
from gridcls.signals.samples import Block
from gridcls.wire import Checkpointed

log = logging.getLogger(__name__)

# In one partition. Beyond these, or limits.sources, the streams that have been silent longest are forgotten.
MAX_CONFIGURATION_BYTES = 2**25
_MAX_KEY_BYTES, _STREAM_BYTES = 512, 512
_MAX_HELD_FRAMES = 512
_SYNC, _LAST_VERSION = frames.SYNC[0], 2
_DETAILS = {
    "bad_checksum": "a C37.118 frame whose checksum is wrong",
    "too_large": "a C37.118 frame that claims more bytes than there are",
    "undecodable": "bytes that are no C37.118 frame",
}

StreamId = tuple[bytes, int]


class _Saved(Checkpointed):
    stream: StreamId
    configuration: bytes
    stations: list[str]
    fragments: Fragments
    held: HeldFrames | None


class _Stream(msgspec.Struct):
    fragments: Fragments
    described: Described | None = None
    held: HeldFrames | None = None

    @property
    def size(self) -> int:
        raw = self.described.configuration.raw if self.described else b""
        return _STREAM_BYTES + len(raw) + self.fragments.size


class C37118Reader:
    def __init__(self, settings: Settings, *, quiet: bool = False) -> None:
        phasors = settings.of_kind("phasor")
        self._hop_s = phasors.hop_samples / phasors.signal.sample_rate_hz
        self._most_sources, self.quiet = settings.limits.sources, quiet
        self._most_bytes = settings.limits.message_bytes
        self._beside_bare_avro = bool(settings.avro.schemas and settings.avro.schemas.is_file())
        self._mapped, self._keyed = mapped_names(settings.input), settings.input.source_from == "key"
        self._streams: dict[StreamId, _Stream] = {}  # the longest silent first
        self._stations: set[str] = set()
        self._by_source: dict[str, _Stream] = {}
        self._bytes = 0

    def own(self, records: Sequence[KafkaRecord]) -> tuple[Sequence[KafkaRecord], Sequence[KafkaRecord]]:
        """The messages that are for this reader, and the others."""
        most = self._most_bytes
        mine = [
            one for one in records if (value := one.value) and value[:1] == frames.SYNC and len(value) <= most
        ]
        if self._beside_bare_avro:  # which can start with any byte
            mine = [one for one in mine if frames.Splitter().feed(one.value, final=True)[0]]
        if len(mine) == len(records):
            return mine, []
        taken = set(map(id, mine))
        return mine, [one for one in records if id(one) not in taken] if mine else records

    def read(self, records: Sequence[KafkaRecord], origin: str) -> tuple[list[Block], list[Failure]]:
        ready: Ready = {}
        failures: list[Failure] = []
        for record in records:
            key, value, offset = _key(record), record.value, record.offset
            name, at = (key, int.from_bytes(value[4:6])), 0
            if (known := self._streams.get(name)) and known.described:
                # The bridge starts every message with the same configuration, which needs no second look.
                at = len(raw) if value.startswith(raw := known.described.configuration.raw) else 0
                if (at := self._hold(name, known, value, at, offset, ready)) == len(value):
                    continue
            found, faults = frames.Splitter().feed(value[at:], final=True)
            failures += [Failure(offset, reason, _DETAILS[reason]) for reason in faults]
            for frame in found:
                try:
                    if (kind := frame[1] >> 4) == frames.DATA:
                        self._take(key, frame, offset, ready)
                    elif kind in (frames.CFG2, frames.CFG3):
                        self._configure((key, frames.idcode_of(frame)), frame, ready)
                except Refused as refused:
                    failures.append(Failure(offset, refused.reason, refused.detail))
        return decoded(ready, origin), failures

    def learn(self, records: Iterable[KafkaRecord]) -> None:
        """Takes only the configurations from them."""
        for record in (record for record in records if self.own([record])[0]):
            for frame in frames.Splitter().feed(record.value, final=True)[0]:
                if frames.kind_of(frame) in (frames.CFG2, frames.CFG3):
                    with suppress(Refused):
                        self._configure((_key(record), frames.idcode_of(frame)), frame, {})

    def pending(self, sources: Iterable[str] | None, origin: str) -> list[Block]:
        """What is held back, of all sources by default. It stays held."""
        names = self._by_source.keys() & (self._by_source if sources is None else sources)
        streams = map(self._by_source.__getitem__, sorted(names))
        held = {stream.described: stream.held for stream in streams if stream.described and stream.held}
        return [block for block in decoded(held, origin) if block.source in names]

    def notes(self) -> list[str]:
        """The phasors that were guessed at or left out."""
        described = (stream.described for stream in self._streams.values())
        return [note for one in described if one for note in one.layout.notes(one.stations)]

    def configurations(self) -> dict[StreamId, Configuration]:
        return {name: one.described.configuration for name, one in self._streams.items() if one.described}

    def stations(self) -> list[str]:
        """Their names, as they would be if each stream were alone."""
        return [
            station
            for (key, idcode), own in self.configurations().items()
            for station in station_names(own, _text(key), idcode, (), keyed=False)
        ]

    def state(self) -> bytes:
        saved = []
        for name, stream in self._streams.items():
            one = stream.described
            raw, stations = (one.configuration.raw, one.stations) if one else (b"", [])
            saved.append(_Saved(name, raw, stations, stream.fragments, stream.held))
        return msgspec.msgpack.encode(saved)

    def restore(self, state: bytes, *, with_frames: bool = True) -> None:
        """Raises ValueError if the state is damaged."""
        self._streams, self._stations, self._by_source, self._bytes = {}, set(), {}, 0
        for saved in msgspec.msgpack.decode(state, type=list[_Saved]):
            stream = self._streams[saved.stream] = _Stream(
                saved.fragments, held=saved.held if with_frames else None
            )
            if saved.configuration:
                parts, faults = frames.Splitter().feed(saved.configuration, final=True)
                if faults:
                    raise ValueError("a saved C37.118 configuration is damaged")
                configuration = parse(parts)
                # Without its frames it is a fresh start, perhaps with other settings for the names.
                stations = saved.stations if with_frames else self._named(saved.stream, configuration)
                self._enter(stream, self._describe(configuration, stations))
            self._bytes += stream.size

    def _take(self, key: bytes, frame: bytes, offset: int, ready: Ready) -> None:
        _, size, idcode, _, _ = frames.HEAD.unpack_from(frame)
        stream = self._streams.get(name := (key, idcode))
        if not stream or not (described := stream.described):
            raise Refused("no_configuration", f"a data frame of IDCODE {idcode}, before any configuration")
        configuration = described.configuration
        if size != configuration.data_bytes:
            detail = f"a data frame of IDCODE {idcode} with {size} bytes, not {configuration.data_bytes}"
            raise Refused("stale_configuration", detail)
        if not self._hold(name, stream, frame, 0, offset, ready):
            raise Refused("bad_time", f"a data frame of IDCODE {idcode} whose FRACSEC is over its TIME_BASE")

    def _hold(self, name: StreamId, stream: _Stream, data: bytes, at: int, offset: int, ready: Ready) -> int:
        """Takes the stream's own sound data frames from `at` on, and returns where anything else starts."""
        assert stream.described
        configuration, hop_frames, held = (
            stream.described.configuration,
            stream.described.hop_frames,
            stream.held,
        )
        size, time_base = configuration.data_bytes, configuration.time_base
        while len(frame := data[at : at + size]) == size:
            kind, claimed, idcode, soc, fracsec = frames.HEAD.unpack_from(frame)
            fraction = (fracsec & 0xFFFFFF) / time_base
            if frame[0] != _SYNC or kind > _LAST_VERSION or claimed != size or idcode != name[1]:
                break
            if fraction > 1 or crc_hqx(frame, 0xFFFF):
                break
            hop, place = divmod(round((soc + fraction) * configuration.rate_hz), hop_frames)
            if held is None:
                held = stream.held = HeldFrames(bytearray(), offset, offset, hop)
                self._streams[name] = self._streams.pop(name)
            held.frames += frame
            held.last_offset = offset
            if place == hop_frames - 1 or hop != held.hop or len(held.frames) >= _MAX_HELD_FRAMES * size:
                _release(stream, ready)
                held = None
            at += size
        return at

    def _configure(self, name: StreamId, frame: bytes, ready: Ready) -> None:
        if stream := self._streams.pop(name, None):
            self._bytes -= stream.size
        stream = self._streams[name] = stream or _Stream(Fragments([]))
        try:
            if new := stream.fragments.add(
                frame, stream.described.configuration if stream.described else None
            ):
                self._leave(stream, ready)
                described = self._describe(new, self._named(name, new))
                if len(described.sources) > self._most_sources:
                    raise Refused("too_many_sources", "a configuration with more than limits.sources")
                self._enter(stream, described)
                for note in () if self.quiet else described.layout.notes(described.stations):
                    log.warning("%s", note)
        finally:
            self._bytes += stream.size
            while self._bytes > MAX_CONFIGURATION_BYTES or len(self._by_source) > self._most_sources:
                oldest = self._streams.pop(next(iter(self._streams)))
                self._bytes -= oldest.size
                self._leave(oldest, ready)

    def _named(self, name: StreamId, configuration: Configuration) -> list[str]:
        return station_names(configuration, _text(name[0]), name[1], self._stations, self._keyed)

    def _describe(self, configuration: Configuration, stations: list[str]) -> Described:
        layout = SourceLayout(configuration, self._mapped)
        sources = [stations[source.station] + source.suffix for source in layout.sources]
        hop_frames = max(1, round(self._hop_s * configuration.rate_hz))
        return Described(configuration, layout, stations, sources, hop_frames)

    def _enter(self, stream: _Stream, described: Described) -> None:
        stream.described = described
        self._stations.update(described.stations)
        self._by_source.update(dict.fromkeys(described.sources, stream))

    def _leave(self, stream: _Stream, ready: Ready) -> None:
        _release(stream, ready)
        if stream.described:
            self._stations.difference_update(stream.described.stations)
            for source in stream.described.sources:
                self._by_source.pop(source, None)
        stream.described = None


def _key(record: KafkaRecord) -> bytes:
    return (record.key or b"")[:_MAX_KEY_BYTES]


def _text(key: bytes) -> str:
    return key.decode(errors="backslashreplace")


def _release(stream: _Stream, ready: Ready) -> None:
    held, stream.held = stream.held, None
    if held and stream.described and (earlier := ready.setdefault(stream.described, held)) is not held:
        earlier.frames += held.frames
        earlier.last_offset = held.last_offset
