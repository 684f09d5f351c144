"""The rows of JSON messages as samples and blocks. All that can wait is done once, for the whole poll."""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain, compress, groupby, repeat, starmap
from operator import is_not, itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcls.readers.mapping import Feed, Mapping
from gridcls.readers.messages.block_spacing import UNSTATED, steps
from gridcls.readers.messages.json_rows import ABSENT, RATE_FIELD, UNFIT, Row, Rows
from gridcls.readers.messages.parsed import KafkaRecord, Parsed, Refused, Samples
from gridcls.readers.names import shown, source_name, split_tag
from gridcls.readers.timestamps import BAD, END_S, BadTime
from gridcls.signals.samples import SECOND, Block, Floats, Ints

_BYTES_AT_ONCE = 2**20  # of blocks, which can expand to many times their size
_NO_CHANNELS = "it has none of signal.channels: check input.channels"

# A row with arrays: its shape, its message, its heads, and its doubles feed by feed.
# The shape is how many samples it has, at what rate, and which of the feeds.
Shape = tuple[int, float, tuple[bool, ...]]
Packed = tuple[Shape, KafkaRecord, Row, bytes]


class JsonReader:
    def __init__(self, mapping: Mapping, max_values: int, usual: bool = False) -> None:
        self._mapping, self._input, self._usual = mapping, mapping.input, usual
        self._rows, self._max_values = Rows(mapping, max_values, usual), max_values
        self.depth = self._rows.depth
        self._source_name = lru_cache(maxsize=2**17, typed=True)(source_name)
        self._tag = lru_cache(maxsize=2**17, typed=True)(self._read_tag)

    def read(self, records: Sequence[KafkaRecord], parsed: Parsed) -> Sequence[KafkaRecord]:
        """A `usual` reader stops at the first message that has other fields, and returns the rest."""
        cells: list[Any] = []
        owners: list[KafkaRecord] = []
        packed: list[Packed] = []
        rows, block, size, done = self._rows, None, 0, len(records)
        decode, fields = rows.single
        for at, record in enumerate(records):
            # No message fits both decoders, and one that fails is slow. So the last that fitted goes first.
            if not (block := block and rows.block(record.value)):
                try:
                    cells += fields(decode(record.value))
                    owners.append(record)
                    continue
                except UNFIT:
                    block = rows.block(record.value)
            if self._usual and not block:
                done = at
                break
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
        return records[done:]

    def _walk(self, record: KafkaRecord, cells: list[Any], owners: list[KafkaRecord]) -> list[Packed]:
        """Adds single samples to `cells`, and returns blocks."""
        if (value := self._rows.with_nulls(record.value)) is not record.value:
            if sample := self._rows.sample(value):
                cells += sample
                owners.append(record)
                return []
            if block := self._rows.block(value):
                return [self._pack(record, block)]
        if not (rows := self._rows.batch(value)):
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
        absent = raw == ABSENT
        has_gaps = bool(absent.any())
        empty = absent.all(axis=1) if has_gaps else np.zeros(len(owners), bool)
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
            feeds = self._rows.feeds
            if has_gaps:
                there = ~absent.all(axis=0)
                raw, feeds = raw[:, there], list(compress(feeds, there.tolist()))
            sources = list(map(self._source_name, named))
            values = self._values(raw, feeds, range(len(self._mapping.channels)))

        bad = times == BAD
        if not all(sources):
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
        if rate_hz is not None and not 0 < rate_hz < SECOND:
            raise Refused("wrong_rate", f"{RATE_FIELD} is {rate_hz:g}")
        cells = row[heads:-1]
        there = tuple(map(is_not, cells, repeat(ABSENT)))
        try:
            own = list(compress(cells, there))
            if 0 < (count := len(own[0])) <= self._max_values // max(len(own), self._mapping.usual):
                doubles = b"".join(starmap(_packer(count), own))
                return (count, rate_hz or UNSTATED, there), record, row[:heads], doubles
        except (struct.error, TypeError, IndexError):
            pass  # a null, a plain number, or arrays of different lengths
        named = [cell for cell, optional in zip(cells, self._rows.optional, strict=True) if not optional]
        deciding = named if named.count(ABSENT) < len(named) else cells
        lengths = {len(cell) for cell in deciding if type(cell) is list} or {1}
        count = max(lengths)
        if len(lengths) > 1:
            raise Refused("bad_value", f"its arrays differ in length, from {min(lengths)} to {count}")
        if not (count and any(there)):
            raise Refused("no_channels", _NO_CHANNELS if count else "its arrays are empty")
        there = tuple(len(cell) == count if type(cell) is list else cell is not ABSENT for cell in cells)
        if count > self._max_values // max(sum(there), self._mapping.usual):
            raise Refused("too_large", f"{count} samples in one message")
        arrays = [cell if type(cell) is list else [cell] * count for cell in compress(cells, there)]
        doubles = b"".join([_doubles(array).data for array in arrays])
        return (count, rate_hz or UNSTATED, there), record, row[:heads], doubles

    def _blocks(self, packed: list[Packed], parsed: Parsed) -> None:
        _, owners, heads, _ = zip(*packed, strict=True)
        named, stamps = self._heads(list(map(list, zip(*heads, strict=True))), owners)
        first = 0
        for (count, rate_hz, there), group in groupby(packed, itemgetter(0)):
            feeds = list(compress(self._rows.feeds, there))
            wanted = self._mapping.columns({feed.column for feed in feeds})
            channels = tuple(self._mapping.channels[column] for column in wanted)
            raw = np.frombuffer(b"".join(map(itemgetter(3), group))).reshape(-1, len(feeds), count)
            own = slice(first, first := first + len(raw))
            after = steps(count, rate_hz) if rate_hz else np.zeros(count, np.int64)
            times, cells = (
                self._all_times(stamps[own], after),
                self._values(raw.swapaxes(1, 2), feeds, wanted),
            )
            timed = ((times.min(axis=1) >= 0) & (times[:, -1] < END_S * SECOND)).tolist()
            columns = owners[own], named[own], stamps[own], timed, times, cells
            for record, name, stamp, is_timed, time_ns, values in zip(*columns, strict=True):
                try:
                    if (source := self._source_name(name)) is None:
                        raise Refused("bad_source", _bad_source(name))
                    time_ns = time_ns if is_timed else self._times(stamp, after)
                    each_timed = count == 1 or (type(stamp) is list and len(stamp) == count)
                    stated = rate_hz or (None if each_timed else UNSTATED)
                    parsed.blocks.append(
                        Block(source, time_ns, values, "", record.offset, record.offset, channels, stated)
                    )
                except Refused as refusal:
                    parsed.refuse(record, refusal.reason, refusal.detail)

    def _heads(self, columns: list[list[Any]], owners: Sequence[KafkaRecord]) -> tuple[list[Any], list[Any]]:
        """Each row's source and time, as the message gives them."""
        rows = self._rows
        named = _first(columns[: rows.sources]) if rows.sources else [None] * len(owners)
        if not all(named):
            named = [
                self._outside(r) if name is None else name for name, r in zip(named, owners, strict=True)
            ]
        return named, _first(columns[rows.names :])

    def _all_times(self, stamps: list[Any], after: Ints) -> Ints:
        """Of many blocks at once. One with a BAD among them needs `_times`, which knows more forms."""
        lists = [stamp for stamp in stamps if type(stamp) is list and len(stamp) == len(after)]
        if len(lists) == len(stamps):
            return self._mapping.clock.many(list(chain.from_iterable(lists))).reshape(len(stamps), -1)
        return self._mapping.clock.many(stamps)[:, None] + after

    def _times(self, stamp: Any, after: Ints) -> Ints:
        if type(stamp) is list and len(stamp) == len(after):
            times = self._mapping.clock.many(stamp)
        else:
            times = self._time(stamp) + after
        if times.min() < 0 or times[-1] >= END_S * SECOND:
            raise Refused("bad_time", "not every sample has a time between 1970 and 2200")
        return times

    def _values(self, raw: NDArray[np.float64], feeds: list[Feed], columns: Sequence[int]) -> Floats:
        """From (..., feeds) to (..., columns)."""
        values = np.full((*raw.shape[:-1], len(columns)), np.nan, np.float32)
        if [(column, factor) for _, column, factor in feeds] == [(at, 1.0) for at in columns[: len(feeds)]]:
            absent = raw == ABSENT
            values[..., : len(feeds)] = np.where(absent, np.nan, raw) if absent.any() else raw
            return values
        for at, (_, column, factor) in reversed(list(enumerate(feeds))):
            cells = raw[..., at]
            np.copyto(
                values[..., columns.index(column)], self._mapping.scaled(cells, factor), where=cells != ABSENT
            )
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
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}d").pack


def _first(columns: list[list[Any]]) -> list[Any]:
    """Row by row, the first of one or two columns that is not null."""
    if len(columns) == 1 or all(columns[0]):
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
