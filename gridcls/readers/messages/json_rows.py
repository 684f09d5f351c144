"""JSON messages as rows of plain values.

A message takes the first way that fits it: a typed decoder for one sample, for arrays or for a batch of
samples, and a general walk for the rest (batches of arrays, numbers in quotes). All give rows of the same
shape: the source fields, the tag if any, the time fields, then one value for each feed. All but the first
add the sample rate.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from gridcls.config.mapping import Input
from gridcls.config.roles import CONTACTS
from gridcls.readers.mapping import Feed, Mapping
from gridcls.readers.messages.json_paths import Field, look_up, record_type, split_path, typed
from gridcls.readers.messages.parsed import Refused
from gridcls.readers.names import shown

RATE_FIELD = "sample_rate_hz"
ABSENT = -1.2345e308  # a field that is not there, as against null, which is a dropout
UNFIT = (msgspec.DecodeError, UnicodeError, RecursionError)

Row = Sequence[Any]
_Time = str | int | float | None
_UNSAID = object()
_MAX_NANS = 2**14


class Rows:
    def __init__(self, mapping: Mapping, max_values: int, usual: bool = False) -> None:
        """With `usual`, its decoders take only the fields that the config names, which is faster."""
        # Each costs Python hundreds of bytes, however short its text.
        given, self._max_objects = mapping.input, max(1024, max_values // max(128, len(mapping.channels)))
        sources = list(dict.fromkeys([given.source, "source"])) if given.source_from == "field" else []
        names = sources + ([given.tag] if given.tag else [])
        heads = names + list(dict.fromkeys([given.time, "time"]))
        # Where in a row the sources end, then the tag, then the times.
        self.sources, self.names, self.heads = len(sources), len(names), len(heads)
        self._head_paths = [split_path(name) for name in heads]
        keys = [RATE_FIELD, *(path[-1] for path in self._head_paths)]
        self._head_keys = tuple(f'"{key}"'.encode() for key in keys)
        self._batch = split_path(given.batch) if given.batch else None
        feeds = [Feed(given.value, 0, 1.0)] if given.tag else mapping.feeds
        paths = {
            feed: (feed.name,) if feed.name in mapping.channels else split_path(feed.name) for feed in feeds
        }
        named = [path for feed, path in paths.items() if feed.column not in mapping.optional]
        taken = {path[0] for path in (*named, *self._head_paths)}
        self.feeds = [
            feed for feed in feeds if feed.column not in mapping.optional or not (usual or feed.name in taken)
        ]
        self.optional = [feed.column in mapping.optional for feed in self.feeds]
        self._feed_paths = [paths[feed] for feed in self.feeds]
        self.depth = 1 + max(map(len, self._head_paths + self._feed_paths))  # of its fields' arrays
        self._contacts = {
            at for at, feed in enumerate(self.feeds) if mapping.channels[feed.column] in CONTACTS
        }
        self._under: dict[str, list[int]] = {}  # the feeds, by the key that their paths start with
        for at, path in enumerate(self._feed_paths):
            self._under.setdefault(path[0], []).append(at)

        named_by: list[Field] = [(path, str | int | None, None) for path in self._head_paths[: len(names)]]
        times = self._head_paths[len(names) :]
        head = [*named_by, *((path, _Time, None) for path in times)]
        timed = [*named_by, *((path, _Time | list[_Time], None) for path in times)]
        single = [(path, float | None, ABSENT) for path in self._feed_paths]
        arrays = [(path, list[float | None] | float | None, ABSENT) for path in self._feed_paths]
        rate, marked = ((RATE_FIELD,), float | None, None), usual and given == Input()
        # Each is a decoder, which raises one of UNFIT, and a function from its result to the row.
        self.single = (not self._batch and typed(head + single, usual, marked)) or (_never, tuple)
        self._arrays = (not self._batch and typed([*timed, *arrays, rate], usual, marked)) or (_never, tuple)
        self._items = _never if usual else self._batch_decoder(head, [*single, rate])

    def _batch_decoder(self, head: list[Field], cells: list[Field]) -> Callable[[bytes], list[Row]]:
        # An item takes what it does not say from the object around the list.
        inner = [(path, kind, _UNSAID) for path, kind, _ in head] if self._batch else head
        # A number in a path may stand for a place in the list itself.
        if any(key.isdecimal() for path in self._head_paths for key in path):
            return _never
        if not (item := record_type(inner + cells)):
            return _never
        kind, fields = item
        if not self._batch:
            bare = msgspec.json.Decoder(list[kind]).decode  # type: ignore[valid-type]
            return lambda value: list(map(fields, bare(value)))
        if not (outer := typed([*head, (self._batch, list[kind], None)])):  # type: ignore[valid-type]
            return _never

        def rows(value: bytes) -> list[Row]:
            *around, items = outer[1](outer[0](value))
            return [
                [
                    *[far if own is _UNSAID else own for own, far in zip(row, around, strict=False)],
                    *row[len(head) :],
                ]
                for row in map(fields, items or ())
            ]

        return rows

    def block(self, value: bytes) -> Row | None:
        """The row of a message with arrays that needs no walk."""
        decode, fields = self._arrays
        try:
            row = fields(decode(value))
        except UNFIT:
            return None
        return row if list in map(type, row[self.heads :]) else None

    def batch(self, value: bytes) -> list[Row]:
        """The rows of a message with many single samples, if it needs no walk."""
        self._count_objects(value)
        try:
            return self._items(value)
        except UNFIT:
            return []

    def with_nulls(self, value: bytes) -> bytes:
        """Python writes a dropout as a bare NaN, which is no JSON. As null, the typed decoders take it."""
        *before, last = value.split(b"NaN", _MAX_NANS)
        if not before or b"\\" in value:
            return value
        # Inside a string it is text, and a source, a time or a rate of NaN is refused.
        if any(part.count(b'"') % 2 or part.rstrip(b": \t\r\n").endswith(self._head_keys) for part in before):
            return value
        return b"null".join([*before, last])

    def sample(self, value: bytes) -> Row | None:
        decode, fields = self.single
        try:
            return fields(decode(value))
        except UNFIT:
            return None

    def _count_objects(self, value: bytes) -> None:
        if len(value) > self._max_objects and value.count(b"{") + value.count(b"[") > self._max_objects:
            raise Refused("too_large", f"over {self._max_objects} objects and arrays in one message")

    def walk(self, value: bytes) -> list[Row]:
        """Only for a message that `batch` has not refused."""
        try:
            message = json.loads(value.decode("utf-8-sig"))
        except (ValueError, RecursionError):
            raise Refused("undecodable", f"in no format that gridcls reads: {shown(value)}") from None
        inside = look_up(message, self._batch, message) if self._batch else message
        items = inside if isinstance(inside, list) else [inside]
        if not items or not all(isinstance(item, dict) for item in items):
            raise Refused("undecodable", f"not a JSON object or a list of them: {shown(value)}")
        around = [look_up(message, path) for path in self._head_paths]
        rows: list[Row] = []
        for item in items:
            row = [look_up(item, path, outer) for path, outer in zip(self._head_paths, around, strict=True)]
            row[: self.names] = [
                cell if type(cell) in (str, int) else _no_name(cell) for cell in row[: self.names]
            ]
            cells: list[Any] = [ABSENT] * len(self.feeds)
            for at in [at for key in item if key in self._under for at in self._under[key]]:
                cell = look_up(item, self._feed_paths[at], ABSENT)
                if at in self._contacts:
                    cell = [_bit(one) for one in cell] if type(cell) is list else _bit(cell)
                try:
                    cells[at] = [_number(one) for one in cell] if type(cell) is list else _number(cell)
                except Refused:
                    if not self.optional[at]:
                        raise
            rows.append([*row, *cells, _number(item.get(RATE_FIELD))])
        return rows


def _never(value: bytes) -> Any:
    raise msgspec.DecodeError


def _no_name(cell: Any) -> str | None:
    return None if cell is None else ""


def _bit(cell: Any) -> Any:
    return int(cell) if type(cell) is bool else cell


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
