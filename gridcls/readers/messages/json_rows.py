"""JSON messages as rows of plain values.

A message takes the first of three ways that fits it: a typed decoder for one sample, one for arrays, and
a general walk for the rest (batches, bare NaN, numbers in quotes). All three give a row of the same
shape: the source fields, the tag if any, the time fields, then one value for each feed. The last two
ways add the sample rate.
"""

import json
from collections.abc import Sequence
from typing import Any

import msgspec

from gridcls.config.roles import CONTACTS
from gridcls.readers.mapping import Feed, Mapping
from gridcls.readers.messages.json_paths import look_up, split_path, typed
from gridcls.readers.messages.parsed import Refused
from gridcls.readers.names import shown

RATE_FIELD = "sample_rate_hz"
ABSENT = -1.2345e308  # a field that is not there, as against null, which is a dropout
UNFIT = (msgspec.DecodeError, UnicodeError, RecursionError)

Row = Sequence[Any]


class Rows:
    def __init__(self, mapping: Mapping, max_values: int) -> None:
        # Each costs Python hundreds of bytes, however short its text.
        given, self._max_objects = mapping.input, max(1024, max_values // max(128, len(mapping.channels)))
        sources = list(dict.fromkeys([given.source, "source"])) if given.source_from == "field" else []
        names = sources + ([given.tag] if given.tag else [])
        heads = names + list(dict.fromkeys([given.time, "time"]))
        # Where in a row the sources end, then the tag, then the times.
        self.sources, self.names, self.heads = len(sources), len(names), len(heads)
        self._head_paths = [split_path(name) for name in heads]
        self._batch = split_path(given.batch) if given.batch else None
        feeds = [Feed(given.value, 0, 1.0)] if given.tag else mapping.feeds
        paths = {
            feed: (feed.name,) if feed.name in mapping.channels else split_path(feed.name) for feed in feeds
        }
        named = [path for feed, path in paths.items() if feed.column not in mapping.optional]
        taken = {path[0] for path in (*named, *self._head_paths)}
        self.feeds = [feed for feed in feeds if feed.column not in mapping.optional or feed.name not in taken]
        self.optional = [feed.column in mapping.optional for feed in self.feeds]
        self._feed_paths = [paths[feed] for feed in self.feeds]
        self._contacts = {
            at for at, feed in enumerate(self.feeds) if mapping.channels[feed.column] in CONTACTS
        }
        self._under: dict[str, list[int]] = {}  # the feeds, by the key that their paths start with
        for at, path in enumerate(self._feed_paths):
            self._under.setdefault(path[0], []).append(at)

        head = [
            (path, str | int | None if at < len(names) else str | int | float | None, None)
            for at, path in enumerate(self._head_paths)
        ]
        single = [(path, float | None, ABSENT) for path in self._feed_paths]
        arrays = [(path, list[float | None] | float | None, ABSENT) for path in self._feed_paths]
        rate = ((RATE_FIELD,), float | None, None)
        # Each is a decoder, which raises one of UNFIT, and a function from its result to the row.
        self.single = (not self._batch and typed(head + single)) or (_never, tuple)
        self._arrays = (not self._batch and typed([*head, *arrays, rate])) or (_never, tuple)

    def block(self, value: bytes) -> Row | None:
        """The row of a message with arrays that needs no walk."""
        decode, fields = self._arrays
        try:
            row = fields(decode(value))
        except UNFIT:
            return None
        return row if list in map(type, row[self.heads :]) else None

    def walk(self, value: bytes) -> list[Row]:
        if len(value) > self._max_objects and value.count(b"{") + value.count(b"[") > self._max_objects:
            raise Refused("too_large", f"over {self._max_objects} objects and arrays in one message")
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
