"""Configuration frames 2 and 3, without which a data frame means nothing."""

import math
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from gridcls.readers.c37118 import frames
from gridcls.readers.messages.parsed import Refused
from gridcls.wire import Checkpointed

# With its fragments. The bridge must fit it into one Kafka message, beside the data.
MAX_BYTES = 640 * 2**10
MAX_PHASORS = 512  # of one station
POLAR, FLOAT_PHASORS, FLOAT_ANALOGS, FLOAT_FREQUENCY = 1, 2, 4, 8
_LAST_FRAGMENT = 0xFFFF
_STAT_CHANGE = 0x04  # in its first byte
_COMPONENTS = ("zero", "positive", "negative", "", "a", "b", "c", "")


class Phasor(NamedTuple):
    name: str
    is_current: bool
    component: str  # only configuration 3 states it
    scale: float  # volts or amperes for each step of an integer
    angle_offset: float  # radians to take from an integer's angle


class Station(NamedTuple):
    name: str
    idcode: int
    format: int
    phasors: tuple[Phasor, ...]
    nominal_hz: float
    changes: int  # CFGCNT
    start: int  # of its STAT in a data frame, in bytes


@dataclass(frozen=True, eq=False)
class Configuration:
    raw: bytes  # its frame, or all its fragments
    body: bytes  # those without their headers, whose times change whenever it is repeated
    time_base: int
    stations: tuple[Station, ...]
    rate_hz: float
    data_bytes: int  # the size of a data frame

    @cached_property
    def _stats(self) -> list[int]:
        return [station.start for station in self.stations]

    def change_flags(self, frame: bytes) -> list[int]:
        """The places of the STAT words that announce another configuration."""
        return [at for at in self._stats if frame[at] & _STAT_CHANGE]

    def outranks(self, other: "Configuration") -> bool:
        """Whether the other is only this one as frame 2, which has shorter names and states no phases."""
        if (frames.kind_of(self.raw), frames.kind_of(other.raw)) != (frames.CFG3, frames.CFG2):
            return False
        return self._outline() == other._outline() and all(
            math.isclose(own.scale, theirs.scale, rel_tol=1e-4, abs_tol=1e-5)
            for here, there in zip(self.stations, other.stations, strict=True)
            for own, theirs in zip(here.phasors, there.phasors, strict=True)
        )

    def _outline(self) -> object:
        stations = [
            station._replace(name="", phasors=(Phasor("", False, "", 0, 0),) * len(station.phasors))
            for station in self.stations
        ]
        return self.time_base, self.rate_hz, self.data_bytes, stations


class Fragments(Checkpointed):
    """Gathers one stream's configuration frames. Frame 3 may come in several, numbered by CONT_IDX."""

    parts: list[bytes]
    size: int = 0

    def add(self, frame: bytes, current: Configuration | None) -> Configuration | None:
        """The configuration that the frame completes, if that says anything new. Raises Refused."""
        index = int.from_bytes(frame[14:16]) if frames.kind_of(frame) == frames.CFG3 else 0
        parts = [frame]
        if index:
            parts, size = (self.parts, self.size) if index > 1 else ([], 0)
            self.parts, self.size = [], 0
            if index != len(parts) + 1 and not (index == _LAST_FRAGMENT and parts):
                raise Refused("undecodable", "a fragment of a configuration, without those before it")
            if size + len(frame) > MAX_BYTES:
                raise Refused("too_large", f"a configuration of over {MAX_BYTES // 1024} kB")
            parts.append(frame)
            if index != _LAST_FRAGMENT:
                self.parts, self.size = parts, size + len(frame)
                return None
        if current and current.body == _body(parts):
            return None
        found = parse(parts)
        return None if current and current.outranks(found) else found


def parse(parts: list[bytes]) -> Configuration:
    """Raises Refused."""
    third = frames.kind_of(parts[0]) == frames.CFG3
    fields = _Fields(_body(parts), third)
    time_base, count = fields.take("IH")
    stations, size = [], frames.HEAD.size
    for _ in range(count):
        station, own_bytes = _station(fields, third, size)
        stations.append(station)
        if (size := size + own_bytes) + frames.CHECKSUM_BYTES > frames.MAX_BYTES:
            raise Refused("too_large", "a configuration with more channels than a data frame can hold")
    (rate,) = fields.take("h")
    if not (time_base := time_base & 0xFFFFFF) or not rate or not stations:
        raise Refused("undecodable", "a configuration whose TIME_BASE, NUM_PMU or DATA_RATE is 0")
    rate_hz = float(rate) if rate > 0 else -1 / rate  # a negative rate counts seconds between frames
    size += frames.CHECKSUM_BYTES
    return Configuration(b"".join(parts), fields.body, time_base, tuple(stations), rate_hz, size)


def _body(parts: list[bytes]) -> bytes:
    start = frames.HEAD.size + 2 * (frames.kind_of(parts[0]) == frames.CFG3)
    return b"".join(part[start : -frames.CHECKSUM_BYTES] for part in parts)


class _Fields:
    def __init__(self, body: bytes, counted_names: bool) -> None:
        self.body, self._counted_names, self._at = body, counted_names, 0

    def take(self, layout: str) -> tuple[Any, ...]:
        start, self._at = self._at, self._at + struct.calcsize(f">{layout}")
        if self._at > len(self.body):
            raise Refused("too_large", "a configuration that claims more than its frame holds")
        return struct.unpack_from(f">{layout}", self.body, start)

    def name(self) -> str:
        raw: bytes = self.take(f"{self.take('B')[0] if self._counted_names else 16}s")[0]
        return raw.partition(b"\0")[0].decode(errors="replace").strip()


def _station(fields: _Fields, third: bool, start: int) -> tuple[Station, int]:
    """With the bytes that it has in a data frame."""
    name = fields.name()
    idcode, form, count, analogs, digitals = fields.take("H16x4H" if third else "5H")
    if count > MAX_PHASORS:
        raise Refused("too_large", f"a station with {count} phasors, and the limit is {MAX_PHASORS}")
    names = [fields.name() for _ in range(count + analogs + 16 * digitals)]
    phasors = []
    for channel in names[:count]:
        if third:
            kind, scale, offset = fields.take("2xBxff")
            phasor = Phasor(channel, bool(kind & 8), _COMPONENTS[kind & 7], scale, offset)
        else:
            (unit,) = fields.take("I")
            phasor = Phasor(channel, bool(unit >> 24), "", (unit & 0xFFFFFF) * 1e-5, 0.0)
        # Floats come in volts, amperes and radians, whatever the factors say.
        phasors.append(phasor._replace(scale=1.0, angle_offset=0.0) if form & FLOAT_PHASORS else phasor)
    # Passed over: the analogs' factors, the digital masks and, in frame 3, the place, class and delays.
    passed = 4 * digitals + (8 * analogs + 21 if third else 4 * analogs)
    nominal, changes = fields.take(f"{passed}xHH")
    widths = (FLOAT_PHASORS, 2 * count), (FLOAT_FREQUENCY, 2), (FLOAT_ANALOGS, analogs)
    size = 2 + sum(values * (4 if form & flag else 2) for flag, values in widths) + 2 * digitals
    return Station(name, idcode, form, tuple(phasors), 50.0 if nominal & 1 else 60.0, changes, start), size
