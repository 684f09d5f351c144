"""The rows of JSON messages as samples and blocks. All that can wait is done once, for the whole poll."""

import math
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain, groupby, starmap
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcls.readers.mapping import Feed, Mapping
from gridcls.readers.messages.json_rows import ABSENT, RATE_FIELD, UNFIT, Row, Rows
from gridcls.readers.messages.parsed import KafkaRecord, Parsed, Refused, Samples
from gridcls.readers.names import shown, source_name, split_tag
from gridcls.readers.timestamps import BAD, END_S, BadTime
from gridcls.signals.samples import SECOND, Block, Floats, Ints

_BYTES_AT_ONCE = 2**20  # of blocks, which can expand to many times their size
_NO_CHANNELS = "it has none of signal.channels: check input.channels"

# A row with arrays: how many samples it has, its message, its heads, and its doubles feed by feed.
Packed = tuple[int, KafkaRecord, Row, bytes]


class JsonReader:
    def __init__(self, mapping: Mapping, rate_hz: float, max_values: int) -> None:
        self._mapping, self._input, self._rate_hz = mapping, mapping.input, rate_hz
        self._rows, self._max_samples = Rows(mapping, max_values), max_values // len(mapping.channels)
        self._native = self._rows.feeds == [Feed(role, at, 1.0) for at, role in enumerate(mapping.channels)]
        self._source_name = lru_cache(maxsize=2**17, typed=True)(source_name)
        self._tag = lru_cache(maxsize=2**17, typed=True)(self._read_tag)

    def read(self, records: Sequence[KafkaRecord], parsed: Parsed) -> None:
        cells: list[Any] = []
        owners: list[KafkaRecord] = []
        packed: list[Packed] = []
        rows, block, size = self._rows, None, 0
        decode, fields = rows.single
        for record in records:
            # No message fits both decoders, and one that fails is slow. So the last that fitted goes first.
            if not (block := block and rows.block(record.value)):
                try:
                    cells += fields(decode(record.value))
                    owners.append(record)
                    continue
                except UNFIT:
                    block = rows.block(record.value)
            try:
                more = [self._pack(record, block)] if block else self._walk(record, cells, owners)
            except Refused as refusal:
                parsed.refuse(record, refusal.reason, refusal.detail)
                continue
            for one in more:
                packed.append(one)
                size += len(one[-1])
            if size > _BYTES_AT_ONCE:
                self._blocks(packed, parsed)
                packed, size = [], 0
        if owners:
            parsed.samples.append(self._samples(cells, owners, parsed))
        if packed:
            self._blocks(packed, parsed)

    def _walk(self, record: KafkaRecord, cells: list[Any], owners: list[KafkaRecord]) -> list[Packed]:
        """Adds single samples to `cells`, and returns blocks."""
        rows = self._rows.walk(record.value)
        # One block makes every item of its batch a block, which keeps them in order.
        if any(list in map(type, row[self._rows.heads :]) for row in rows):
            return [self._pack(record, row) for row in rows]
        for row in rows:
            cells += row[:-1]
            owners.append(record)
        return []

    def _samples(self, cells: list[Any], owners: list[KafkaRecord], parsed: Parsed) -> Samples:
        width, heads = self._rows.heads + len(self._rows.feeds), []
        for taken in range(self._rows.heads):
            heads.append(cells[:: width - taken])
            del cells[:: width - taken]
        raw = _doubles(cells).reshape(len(owners), -1)
        named, stamps = self._heads(heads, owners)
        times = self._mapping.clock.many(stamps)
        empty = (raw == ABSENT).all(axis=1)
        wanted, columns = np.ones(len(owners), bool), None
        if self._input.tag:
            tags = list(map(self._tag, heads[self._rows.sources], named))
            sources, columns = [tag[0] for tag in tags], [tag[1] for tag in tags]
            # A historian's topic carries many other points, which are no fault.
            wanted = np.array(columns) >= 0
            empty |= np.array([tag is None for tag in heads[self._rows.sources]])
            factors = np.array([[tag[2]] for tag in tags])
            values = self._mapping.scaled(np.where(raw == ABSENT, np.nan, raw), factors).astype(np.float32)
        else:
            sources, values = list(map(self._source_name, named)), self._values(raw)

        bad = times == BAD
        if None in sources:
            bad |= np.array([source is None for source in sources])
        for at in np.flatnonzero(empty | (bad & wanted)).tolist():
            if empty[at]:
                parsed.refuse(owners[at], "no_channels", _NO_CHANNELS)
            elif sources[at] is None:
                parsed.refuse(owners[at], "bad_source", _bad_source(named[at]))
            else:
                try:
                    times[at], bad[at] = self._time(stamps[at]), False
                except Refused as refusal:
                    parsed.refuse(owners[at], refusal.reason, refusal.detail)
        offsets = np.array([record.offset for record in owners], np.int64)
        samples, keep = Samples(offsets, sources, times, values, columns), wanted & ~empty & ~bad  # type: ignore[arg-type]
        return samples if keep.all() else samples.take(np.flatnonzero(keep))

    def _pack(self, record: KafkaRecord, row: Row) -> Packed:
        """At once, while its numbers are in the processor's cache."""
        heads, rate_hz = self._rows.heads, row[-1]
        if self._input.tag:
            raise Refused("bad_value", f"input.tag is set, so {self._input.value} must be one number")
        if rate_hz not in (self._rate_hz, None) and not math.isclose(rate_hz, self._rate_hz, rel_tol=1e-6):
            raise Refused("wrong_rate", f"{RATE_FIELD} is {rate_hz:g}, and the config has {self._rate_hz:g}")
        cells = row[heads:-1]
        try:
            if 0 < (count := len(cells[0])) <= self._max_samples:
                return count, record, row[:heads], b"".join(starmap(_packer(count), cells))
        except (struct.error, TypeError):
            pass  # a null, a plain number, or arrays of different lengths
        lengths = {len(cell) for cell in cells if type(cell) is list} or {1}
        count = max(lengths)
        if len(lengths) > 1:
            raise Refused("bad_value", f"its arrays differ in length, from {min(lengths)} to {count}")
        if not count or (count == 1 and cells.count(ABSENT) == len(cells)):
            raise Refused("no_channels", _NO_CHANNELS if count else "its arrays are empty")
        if count > self._max_samples:
            raise Refused("too_large", f"{count} samples in one message")
        flat = list(chain.from_iterable([cell if type(cell) is list else [cell] * count for cell in cells]))
        return count, record, row[:heads], _doubles(flat).tobytes()

    def _blocks(self, packed: list[Packed], parsed: Parsed) -> None:
        _, owners, heads, _ = zip(*packed, strict=True)
        named, stamps = self._heads(list(map(list, zip(*heads, strict=True))), owners)
        starts, first = self._mapping.clock.many(stamps), 0
        for count, group in groupby(packed, itemgetter(0)):
            raw = np.frombuffer(b"".join(map(itemgetter(3), group))).reshape(-1, len(self._rows.feeds), count)
            own = slice(first, first := first + len(raw))
            times = starts[own, None] + steps(count, self._rate_hz)
            timed = ((starts[own] != BAD) & (times[:, -1] < END_S * SECOND)).tolist()
            columns = owners[own], named[own], stamps[own], timed, times, self._values(raw.swapaxes(1, 2))
            for record, name, stamp, is_timed, time_ns, values in zip(*columns, strict=True):
                try:
                    if (source := self._source_name(name)) is None:
                        raise Refused("bad_source", _bad_source(name))
                    time_ns = time_ns if is_timed else self._times(stamp, count)
                    parsed.blocks.append(Block(source, time_ns, values, "", record.offset, record.offset))
                except Refused as refusal:
                    parsed.refuse(record, refusal.reason, refusal.detail)

    def _heads(self, columns: list[list[Any]], owners: Sequence[KafkaRecord]) -> tuple[list[Any], list[Any]]:
        """Each row's source and time, as the message gives them."""
        rows = self._rows
        named = _first(columns[: rows.sources]) if rows.sources else [None] * len(owners)
        if None in named:
            named = [
                self._outside(r) if name is None else name for name, r in zip(named, owners, strict=True)
            ]
        return named, _first(columns[rows.names :])

    def _times(self, stamp: Any, count: int) -> Ints:
        if type(stamp) is list and len(stamp) == count:
            times = self._mapping.clock.many(stamp)
        else:
            times = self._time(stamp) + steps(count, self._rate_hz)
        if times.min() < 0 or times[-1] >= END_S * SECOND:
            raise Refused("bad_time", "not every sample has a time between 1970 and 2200")
        return times

    def _values(self, raw: NDArray[np.float64]) -> Floats:
        """From (..., feeds) to (..., channels)."""
        if self._native:
            values = raw.astype(np.float32, order="C")
            values[raw == ABSENT] = np.nan
            return values
        values = np.full((*raw.shape[:-1], len(self._mapping.channels)), np.nan, np.float32)
        for at, (_, column, factor) in reversed(list(enumerate(self._rows.feeds))):
            cells = raw[..., at]
            np.copyto(values[..., column], self._mapping.scaled(cells, factor), where=cells != ABSENT)
        return values

    def _time(self, stamp: Any) -> int:
        match stamp:  # seconds and nanoseconds, as VILLASnode writes them
            case [int(seconds), int(rest)] if 0 <= seconds < END_S and 0 <= rest < SECOND:
                return seconds * SECOND + rest
        try:
            return self._mapping.clock.one(stamp)
        except BadTime as error:
            problem = "is missing: check input.time" if stamp is None else f"{shown(stamp)} {error}"
            raise Refused("bad_time", f"the time {problem}") from None

    def _outside(self, record: KafkaRecord) -> str | bytes | None:
        return record.topic if self._input.source_from == "topic" else record.key

    def _read_tag(self, tag: str | int | None, named: Any) -> tuple[str | None, int, float]:
        """The source, the channel (-1 if it is none of ours) and the factor."""
        source, name = split_tag(str(tag), self._input.tag_pattern) or (named, str(tag))
        for column, (_, factor) in self._mapping.match([name]).items():
            return source_name(source), column, factor
        return None, -1, 1.0


@lru_cache(maxsize=32)
def steps(count: int, rate_hz: float) -> Ints:
    """The time of each of a block's samples after its first."""
    after: Ints = np.rint(np.minimum(np.arange(count) * (SECOND / rate_hz), 1e18)).astype(np.int64)
    return after


@lru_cache(maxsize=32)
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}d").pack


def _first(columns: list[list[Any]]) -> list[Any]:
    """Row by row, the first of one or two columns that is not null."""
    if len(columns) == 1 or None not in columns[0]:
        return columns[0]
    return [second if first is None else first for first, second in zip(*columns, strict=True)]


def _doubles(cells: list[Any]) -> NDArray[np.float64]:
    try:
        return np.frombuffer(struct.Struct(f"{len(cells)}d").pack(*cells))
    except struct.error:  # a null, which only the slower conversion takes
        return np.array(cells, np.float64)


def _bad_source(name: object) -> str:
    if name is None:
        return "it has no source field and no key: check input.source and input.source_from"
    return f"the source {shown(name)} is not text of 1 to 200 characters"
