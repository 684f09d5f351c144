"""Arrow IPC messages as blocks.

Each call into pyarrow costs about as much as a small message is worth, so messages with one schema are
read as one stream. If that fails it is halved, until the bad message stands alone. Plain messages whose
headers pyarrow has accepted before do without it.
"""

import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pyarrow as pa

from gridcls.config.mapping import Input
from gridcls.config.roles import CONTACTS
from gridcls.readers.mapping import Mapping
from gridcls.readers.messages.arrow_framing import Outline, outline
from gridcls.readers.messages.arrow_layout import Layout
from gridcls.readers.messages.parsed import MARK, KafkaRecord, Parsed, Refused
from gridcls.readers.names import MAX_SOURCE_LENGTH, shown, source_name
from gridcls.readers.timestamps import BAD, BadTime
from gridcls.signals.samples import Block, Ints

MAX_COLUMNS = 2048
# The limit on learning keeps messages that all differ from costing twice.
_MAX_LAYOUTS, _LEARNED_AT_ONCE = 256, 4
_MAX_TEXT_BYTES = 4 * MAX_SOURCE_LENGTH
_NUMBERS = ("int", "uint", "halffloat", "float", "double", "null")
_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)

Message = tuple[KafkaRecord, Outline]


class ArrowReader:
    def __init__(self, mapping: Mapping, max_bytes: int) -> None:
        self._mapping, self._native = mapping, mapping.native
        self._max_bytes = max_bytes
        self._layouts: dict[tuple[bytes, int], Layout | None] = {}  # by a message's headers and size

    def read(self, records: Sequence[KafkaRecord], parsed: Parsed) -> None:
        alike: dict[tuple[bytes, int], list[Message]] = {}
        for record in records:
            try:
                shape = outline(record.value)
            except (ValueError, struct.error) as error:
                parsed.refuse(record, "undecodable", f"broken Arrow: {error}"[:120])
                continue
            if max(shape.size, shape.rows * self._mapping.usual) > self._max_bytes:
                parsed.refuse(record, "too_large", f"it expands to {shape.size} bytes in {shape.rows} rows")
            else:
                alike.setdefault((shape.headers, len(record.value)), []).append((record, shape))
        for key in [key for key in alike if key[0] and key not in self._layouts][:_LEARNED_AT_ONCE]:
            if len(self._layouts) >= _MAX_LAYOUTS:
                self._layouts.clear()
            self._layouts[key] = self._layout(alike[key][0][0].value)
        groups: dict[bytes, list[Message]] = {}
        for key, messages in alike.items():
            layout = self._layouts.get(key)
            blocks = layout.blocks([record for record, _ in messages]) if layout else [None] * len(messages)
            for message, block in zip(messages, blocks, strict=True):
                if block:
                    parsed.blocks.append(block)
                else:
                    groups.setdefault(message[1].schema, []).append(message)
        for group in groups.values():
            self._read_together(group, parsed)

    def _layout(self, message: bytes) -> Layout | None:
        """Whatever is wrong with the message is left for `_read_together` to name."""
        with suppress(Refused, pa.ArrowException, OSError, ValueError):
            table, mapping, channels = self._open(whole := pa.py_buffer(message))
            given, time = mapping.input, _position(table, mapping.input.time, "time")
            source = _position(table, given.source, "source") if given.source_from == "field" else None
            if channels and table.num_rows and time is not None:
                return Layout(whole, table, mapping, channels, time, source)
        return None

    def _open(self, stream: bytes | pa.Buffer) -> tuple[pa.Table, Mapping, dict[int, tuple[int, float]]]:
        """With the column and the factor of each channel that it has."""
        reader = pa.ipc.open_stream(stream, options=_OPTIONS)
        names = reader.schema.names
        if len(names) > MAX_COLUMNS:
            raise Refused("too_large", f"it has {len(names)} columns, and the limit is {MAX_COLUMNS}")
        marked = MARK.encode() in (reader.schema.metadata or {})
        mapping = self._native if marked else self._mapping
        table = reader.read_all()
        channels = {
            column: (places[0], factor)
            for column, (places, factor) in mapping.match(names).items()
            if column not in mapping.optional
            or str(table.schema.types[places[0]]).startswith(_types(mapping, column))
        }
        return table, mapping, channels

    def _read_together(self, group: list[Message], parsed: Parsed) -> None:
        try:
            try:
                if len(group) == 1 or sum(shape.size for _, shape in group) <= self._max_bytes:
                    parsed.blocks += self._blocks(group)
                    return
            except (pa.ArrowException, OSError, ValueError) as error:
                raise Refused("undecodable", f"broken Arrow: {shown(str(error))}") from None
        except Refused as refusal:
            if len(group) == 1:
                parsed.refuse(group[0][0], refusal.reason, refusal.detail)
                return
        self._read_together(group[: len(group) // 2], parsed)
        self._read_together(group[len(group) // 2 :], parsed)

    def _blocks(self, group: list[Message]) -> list[Block]:
        if len(group) > 1 and any(shape.has_dictionary for _, shape in group):
            raise Refused("undecodable", "in one stream, a message could use another's dictionary")
        stream = b"".join([group[0][1].schema, *(shape.batches for _, shape in group)])
        table, mapping, channels = self._open(stream)
        counts = np.array([shape.rows for _, shape in group])
        if not channels or not counts.all():
            raise Refused("no_channels", "it has no rows, or none of signal.channels: check input.channels")

        wanted = mapping.columns(channels)
        roles = tuple(mapping.channels[column] for column in wanted)
        values = np.full((table.num_rows, len(wanted)), np.nan, np.float32)
        for column, (place, factor) in channels.items():
            cells = _checked(table, place, "bad_value", _types(mapping, column))
            cells = cells.cast(pa.float64(), safe=False) if cells.null_count else cells
            values[:, wanted.index(column)] = mapping.scaled(cells.to_numpy(zero_copy_only=False), factor)
        times = _times(table, mapping)
        owner = np.repeat(np.arange(len(group)), counts)
        sources, codes = _sources(table, mapping.input, [record for record, _ in group], owner)

        key = owner * len(sources) + codes
        if (np.diff(key) < 0).any():
            order = np.argsort(key, kind="stable")
            key, codes, times, values = key[order], codes[order], times[order], values[order]
        starts = np.flatnonzero(np.diff(key, prepend=-1))
        offsets = [group[at][0].offset for at in owner[starts].tolist()]
        spans = pairwise([*starts.tolist(), len(times)])
        return [
            Block(sources[code], times[start:end], values[start:end], "", offset, offset, roles)
            for (start, end), code, offset in zip(spans, codes[starts].tolist(), offsets, strict=True)
        ]


def _types(mapping: Mapping, column: int) -> tuple[str, ...]:
    return _NUMBERS + ("bool",) * (mapping.channels[column] in CONTACTS)


def _checked(table: pa.Table, at: int, reason: str, kinds: tuple[str, ...]) -> pa.Array:
    column = table.column(at)
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if not str(kind).startswith(kinds) or pa.types.is_interval(kind):
        raise Refused(reason, f"the column {shown(table.schema.names[at])} has the type {shown(str(kind))}")
    if pa.types.is_string_view(kind):
        column = _without_views(column, reason)
    # Plain numbers hold no offsets to follow, and are checked far faster once they are in one piece.
    column.validate(full=not pa.types.is_primitive(column.type))
    whole = column.combine_chunks()
    whole.validate(full=True)
    return whole


def _without_views(column: pa.ChunkedArray, reason: str) -> pa.ChunkedArray:
    """Polars writes text so. Every row may point at one huge string, so lengths are checked first."""
    column.validate()
    is_coded, chunks = pa.types.is_dictionary(column.type), []
    for chunk in column.chunks:
        views = chunk.dictionary if is_coded else chunk
        lengths = np.frombuffer(views.buffers()[1] or b"", "<u4", 4 * len(views))[::4]
        if lengths.max(initial=0) > _MAX_TEXT_BYTES:
            raise Refused(reason, f"it has a name or a time of over {_MAX_TEXT_BYTES} bytes")
        chunk.validate(full=True)
        text = views.cast(pa.large_string())
        chunks.append(pa.DictionaryArray.from_arrays(chunk.indices, text) if is_coded else text)
    return pa.chunked_array(chunks)


def _position(table: pa.Table, *names: str) -> int | None:
    return next((table.schema.names.index(name) for name in names if name in table.schema.names), None)


def _times(table: pa.Table, mapping: Mapping) -> Ints:
    if (at := _position(table, mapping.input.time, "time")) is None:
        raise Refused("bad_time", "it has no time column: check input.time")
    column = _checked(table, at, "bad_time", ("timestamp", "int", "uint", "double", "string", "large_string"))
    if pa.types.is_dictionary(column.type):
        raise Refused("bad_time", "the time column is dictionary-encoded")
    try:
        times = mapping.clock.column(column)
    except BadTime as error:
        raise Refused("bad_time", f"a time {error}") from None
    if (times == BAD).any():
        raise Refused("bad_time", "not every row has a time between 1970 and 2200")
    return times


def _sources(
    table: pa.Table, given: Input, records: list[KafkaRecord], owner: Ints
) -> tuple[list[str], Ints]:
    """The names, and for each row its position among them."""
    at = _position(table, given.source, "source") if given.source_from == "field" else None
    if at is None:
        raw = [record.topic if given.source_from == "topic" else record.key for record in records]
        codes = owner
    else:
        column = _checked(table, at, "bad_source", ("string", "large_string", "int", "uint"))
        if column.null_count:
            raise Refused("bad_source", "a row has no source")
        if pa.types.is_dictionary(column.type):
            used, codes = np.unique(column.indices.to_numpy(), return_inverse=True)
            raw = column.dictionary.take(used).to_pylist()
        else:
            column = column.dictionary_encode()
            raw, codes = column.dictionary.to_pylist(), column.indices.to_numpy()
    numbers: dict[str, int] = {}
    renumbered = []
    for one in raw:
        if (name := source_name(one)) is None:
            raise Refused("bad_source", f"the source {shown(one)} is not text of 1 to 200 characters")
        renumbered.append(numbers.setdefault(name, len(numbers)))
    return list(numbers), np.array(renumbered, np.int64)[codes]
