"""JSON messages as rows.

A message takes the first of three ways that fits it: a typed decoder for one sample, one for arrays, and
a general walk for the rest (batches, bare NaN, numbers in quotes). All three give a row of the same
shape: the source fields, the tag if any, the time fields, then one value for each feed.
"""

import json
import math
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain, compress, starmap
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from gridcls.signals.samples import SECOND, Block, Floats, Ints
from gridcls.stream.inputs.channels import Feed, Mapping
from gridcls.stream.inputs.json_shapes import look_up, split_path, typed
from gridcls.stream.inputs.names import shown, source_name, split_tag
from gridcls.stream.inputs.parsed import Parsed, Record, Refused, Samples
from gridcls.stream.inputs.times import BAD, END_S, BadTime

RATE_FIELD = "sample_rate_hz"
ABSENT = -1.2345e308  # a field that is not there, as against null, which is a dropout
_NO_CHANNELS = "it has none of signal.channels: check input.channels"
_UNFIT = (msgspec.DecodeError, UnicodeError, RecursionError)


class JsonReader:
    def __init__(self, mapping: Mapping, rate_hz: float, max_values: int) -> None:
        self._mapping, self._rate_hz, self._max_values = mapping, rate_hz, max_values
        given = self._input = mapping.input
        self._feeds = [Feed(given.value, 0, 1.0)] if given.tag else mapping.feeds
        self._native = self._feeds == [Feed(role, at, 1.0) for at, role in enumerate(mapping.channels)]
        sources = list(dict.fromkeys([given.source, "source"])) if given.source_from == "field" else []
        names = sources + ([given.tag] if given.tag else [])
        heads = names + list(dict.fromkeys([given.time, "time"]))
        self._sources, self._names, self._heads = len(sources), len(names), len(heads)
        self._head_paths = [split_path(name) for name in heads]
        self._feed_paths = [
            (name,) if name in mapping.channels else split_path(name) for name, _, _ in self._feeds
        ]
        self._batch = split_path(given.batch) if given.batch else None

        head = [
            (path, str | int | None if at < len(names) else str | int | float | None, None)
            for at, path in enumerate(self._head_paths)
        ]
        single = [(path, float | None, ABSENT) for path in self._feed_paths]
        arrays = [(path, list[float | None] | float | None, ABSENT) for path in self._feed_paths]
        self._single = None if self._batch else typed(head + single)
        self._arrays = None if self._batch else typed([*head, *arrays, ((RATE_FIELD,), float | None, None)])
        self._source_name = lru_cache(maxsize=2**17, typed=True)(source_name)
        self._tag = lru_cache(maxsize=2**17, typed=True)(self._read_tag)

    def read(self, records: Sequence[Record], parsed: Parsed) -> None:
        cells: list[Any] = []
        owners: list[Record] = []
        decode, fields = self._single or (_never, tuple)
        for record in records:
            try:
                cells += fields(decode(record.value))
                owners.append(record)
            except _UNFIT:
                self._read_other(record, cells, owners, parsed)
        if owners:
            parsed.samples.append(self._samples(cells, owners, parsed))

    def _read_other(self, record: Record, cells: list[Any], owners: list[Record], parsed: Parsed) -> None:
        try:
            decode, fields = self._arrays or (_never, tuple)
            try:
                rows: list[Sequence[Any]] = [fields(decode(record.value))]
            except _UNFIT:
                rows = self._walk(record.value)
            # One block makes every item of its batch a block, which keeps them in order.
            if any(list in map(type, row[self._heads : -1]) for row in rows):
                parsed.blocks += [self._block(record, row) for row in rows]
                return
        except Refused as refusal:
            parsed.refuse(record, refusal.reason, refusal.detail)
            return
        for row in rows:
            cells += row[:-1]
            owners.append(record)

    def _walk(self, value: bytes) -> list[Sequence[Any]]:
        try:
            message = json.loads(value.decode("utf-8-sig"))
        except (ValueError, RecursionError):
            raise Refused("undecodable", f"neither JSON nor Arrow: {shown(value)}") from None
        inside = look_up(message, self._batch, message) if self._batch else message
        items = inside if isinstance(inside, list) else [inside]
        if not items or not all(isinstance(item, dict) for item in items):
            raise Refused("undecodable", f"not a JSON object or a list of them: {shown(value)}")
        if len(items) * len(self._mapping.channels) > self._max_values:
            raise Refused("too_large", f"{len(items)} samples in one message")
        around = [look_up(message, path) for path in self._head_paths]
        rows: list[Sequence[Any]] = []
        for item in items:
            row = [look_up(item, path, outer) for path, outer in zip(self._head_paths, around, strict=True)]
            row[: self._names] = [
                cell if type(cell) in (str, int) else _no_name(cell) for cell in row[: self._names]
            ]
            for path in self._feed_paths:
                cell = look_up(item, path, ABSENT)
                row.append([_number(one) for one in cell] if type(cell) is list else _number(cell))
            rows.append([*row, _number(item.get(RATE_FIELD))])
        return rows

    def _samples(self, cells: list[Any], owners: list[Record], parsed: Parsed) -> Samples:
        width, heads = self._heads + len(self._feeds), []
        for taken in range(self._heads):
            heads.append(cells[:: width - taken])
            del cells[:: width - taken]
        raw = _doubles(cells).reshape(len(owners), -1)
        stamps = _first(heads[self._names :])
        times = self._mapping.clock.many(stamps)
        named = _first(heads[: self._sources]) if self._sources else [None] * len(owners)
        if None in named:
            named = [
                self._outside(r) if name is None else name for name, r in zip(named, owners, strict=True)
            ]
        empty = (raw == ABSENT).all(axis=1)
        wanted, columns = np.ones(len(owners), bool), None
        if self._input.tag:
            tags = list(map(self._tag, heads[self._sources], named))
            sources, columns = [tag[0] for tag in tags], [tag[1] for tag in tags]
            # A historian's topic carries many other points, which are no fault.
            wanted = np.array(columns) >= 0
            empty |= np.array([tag is None for tag in heads[self._sources]])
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
        keep = wanted & ~empty & ~bad
        if not keep.all():
            offsets, times, values = offsets[keep], times[keep], values[keep]
            sources, columns = list(compress(sources, keep)), columns and list(compress(columns, keep))
        return Samples(offsets, sources, times, values, columns)  # type: ignore[arg-type]

    def _block(self, record: Record, row: Sequence[Any]) -> Block:
        *cells, rate_hz = row[self._heads :]
        if self._input.tag:
            raise Refused("bad_value", f"input.tag is set, so {self._input.value} must be one number")
        if rate_hz is not None and not math.isclose(rate_hz, self._rate_hz, rel_tol=1e-6):
            raise Refused("wrong_rate", f"{RATE_FIELD} is {rate_hz:g}, and the config has {self._rate_hz:g}")
        lengths = {len(cell) for cell in cells if type(cell) is list} or {1}
        count = max(lengths)
        if len(lengths) > 1:
            raise Refused("bad_value", f"its arrays differ in length, from {min(lengths)} to {count}")
        if not count or (count == 1 and cells.count(ABSENT) == len(cells)):
            raise Refused("no_channels", _NO_CHANNELS if count else "its arrays are empty")
        if count * len(self._mapping.channels) > self._max_values:
            raise Refused("too_large", f"{count} samples in one message")
        named = _given(*row[: self._sources], self._outside(record))
        if (source := self._source_name(named)) is None:
            raise Refused("bad_source", _bad_source(named))
        stamp = _given(*row[self._names : self._heads])
        if type(stamp) is list and len(stamp) == count:
            times = self._mapping.clock.many(stamp)
        else:
            times = self._time(stamp) + steps(count, self._rate_hz)
        if times[-1] >= END_S * SECOND or (type(stamp) is list and times.min() < 0):
            raise Refused("bad_time", "not every sample has a time between 1970 and 2200")
        return Block(source, times, self._columns(cells, count), "", record.offset, record.offset)

    def _columns(self, cells: list[Any], count: int) -> Floats:
        """The values of a block, where a plain number stands for all its samples."""
        if self._native:
            try:
                packed = b"".join(starmap(_floats(count), cells))
                return np.ndarray((len(cells), count), np.float32, packed).T.copy()
            except (struct.error, TypeError, OverflowError):
                pass  # a null, a plain number or a huge one
        flat = list(chain.from_iterable([cell if type(cell) is list else [cell] * count for cell in cells]))
        return self._values(_doubles(flat).reshape(-1, count).T)

    def _values(self, raw: NDArray[np.float64]) -> Floats:
        if self._native:
            values = raw.astype(np.float32, order="C")
            values[raw == ABSENT] = np.nan
            return values
        values = np.full((len(raw), len(self._mapping.channels)), np.nan, np.float32)
        for cells, (_, column, factor) in reversed(list(zip(raw.T, self._feeds, strict=True))):
            np.copyto(values[:, column], self._mapping.scaled(cells, factor), where=cells != ABSENT)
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

    def _outside(self, record: Record) -> str | bytes | None:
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
def _floats(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}f").pack


def _never(value: bytes) -> Any:
    raise msgspec.DecodeError


def _no_name(cell: Any) -> str | None:
    return None if cell is None else ""


def _given(*cells: Any) -> Any:
    for cell in cells:
        if cell is not None:
            return cell
    return None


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


def _number(cell: Any) -> float | None:
    if cell is None or type(cell) is float:
        return cell
    try:
        if type(cell) is int:
            return float(cell)
        if type(cell) is str:
            return float(int(cell, 16) if cell[:2] in ("0x", "0X") else cell or "nan")
    except (ValueError, OverflowError):
        pass
    raise Refused("bad_value", f"{shown(cell)} is not a number")


def _bad_source(name: object) -> str:
    if name is None:
        return "it has no source field and no key: check input.source and input.source_from"
    return f"the source {shown(name)} is not text of 1 to 200 characters"
