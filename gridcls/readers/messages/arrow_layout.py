"""Plain Arrow messages, read where their values lie: one batch of one source, with no nulls or compression.

A producer's messages nearly all have the same headers, and so the same places for their columns. Those are
learned from one that pyarrow has read. What the headers do not settle, the times and the source, is checked
in every message.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gridcls.readers.mapping import Mapping
from gridcls.readers.messages.parsed import KafkaRecord
from gridcls.readers.names import MAX_SOURCE_LENGTH, source_name
from gridcls.readers.timestamps import BAD, BadTime
from gridcls.signals.samples import Block

_BYTES_AT_ONCE = 2**19  # stays in the processor's cache
_NUMBERS = {str(pa.from_numpy_dtype(code)): np.dtype(code) for code in "bhiqBHIQfd"}
_TEXT = {"string": "i4", "large_string": "i8"}  # by the type of their offsets

Place = tuple[int, np.dtype[Any]]  # of a column's first value in the message, with its type


class _Names(NamedTuple):
    """Where the source's name lies, and what must hold for all rows to have it."""

    offsets_at: int
    offset_type: str
    text_at: int
    length: int
    copies: int  # one in a dictionary, else one for each row
    indices_at: int = 0
    index_bytes: int = 0


class Layout:
    def __init__(
        self,
        message: pa.Buffer,
        table: pa.Table,
        mapping: Mapping,
        channels: dict[int, tuple[int, float]],
        time: int,
        source: int | None,
    ) -> None:
        """`table` is the message as pyarrow reads it. Raises ValueError if that is not plain."""
        table.validate()
        self._mapping, self._size, self._rows = mapping, message.size, table.num_rows
        wanted = mapping.columns(channels)
        self._roles = tuple(mapping.channels[column] for column in wanted)
        self._missing = [at for at, column in enumerate(wanted) if column not in channels]
        self._channels = [
            (wanted.index(column), _numbers(message, table.column(at)), factor)
            for column, (at, factor) in channels.items()
        ]
        self._time_type = kind = table.schema.types[time]
        if not (pa.types.is_timestamp(kind) or kind in (pa.int64(), pa.float64())):
            raise ValueError("the times need converting")
        self._time = _numbers(message, table.column(time), np.dtype("f8" if kind == pa.float64() else "i8"))
        self._source = None if source is None else _names(message, table.column(source))

    def blocks(self, records: Sequence[KafkaRecord]) -> list[Block | None]:
        """None for a message that needs a closer look."""
        step = max(1, _BYTES_AT_ONCE // self._size)
        return [
            block for at in range(0, len(records), step) for block in self._blocks(records[at : at + step])
        ]

    def _blocks(self, records: Sequence[KafkaRecord]) -> Sequence[Block | None]:
        data, shape = b"".join([record.value for record in records]), (len(records), self._rows)

        def column(at: int, kind: np.dtype[Any]) -> NDArray[Any]:
            return np.ndarray(shape, kind, data, at, (self._size, kind.itemsize))

        try:
            times = self._mapping.clock.ticks(column(*self._time).ravel(), self._time_type).reshape(shape)
        except BadTime:
            return [None] * len(records)
        values = np.empty((*shape, len(self._roles)), np.float32)
        for at in self._missing:
            values[..., at] = np.nan
        for at, place, factor in self._channels:
            values[..., at] = self._mapping.scaled(column(*place), factor)
        columns = records, map(self._name, records), (times.min(axis=1) != BAD).tolist(), times, values
        return [
            Block(name, time_ns, own, "", record.offset, record.offset, self._roles)
            if name and timed
            else None
            for record, name, timed, time_ns, own in zip(*columns, strict=True)
        ]

    def _name(self, record: KafkaRecord) -> str | None:
        """That of all its rows."""
        if self._source is None:
            return _source_name(record.topic if self._mapping.input.source_from == "topic" else record.key)
        value, (offsets_at, kind, text_at, length, copies, indices_at, index_bytes) = (
            record.value,
            self._source,
        )
        name = value[text_at : text_at + length]
        same = (
            value.startswith(_even_offsets(copies, length, kind), offsets_at)
            and value.startswith(name * copies, text_at)
            and value.startswith(bytes(index_bytes), indices_at)
        )
        return _source_name(name) if same else None


def _source_name(raw: bytes | str | None) -> str | None:
    return (source_name if raw and len(raw) > MAX_SOURCE_LENGTH else _remembered_name)(raw)


_remembered_name = lru_cache(maxsize=2**16)(source_name)


@lru_cache(maxsize=16)
def _even_offsets(rows: int, length: int, kind: str) -> bytes:
    return (np.arange(rows + 1, dtype=kind) * length).tobytes()


def _numbers(message: pa.Buffer, column: pa.ChunkedArray, kind: np.dtype[Any] | None = None) -> Place:
    if kind is None and (kind := _NUMBERS.get(str(column.type))) is None:
        raise ValueError("the column needs converting")
    (array,) = column.chunks
    return _places(message, array)[0], kind


def _names(message: pa.Buffer, column: pa.ChunkedArray) -> _Names:
    (texts,), indices = column.chunks, (0, 0)
    if pa.types.is_dictionary(column.type) and len(texts.dictionary) == 1:
        indices = _places(message, texts.indices)[0], len(texts) * texts.indices.type.byte_width
        texts = texts.dictionary
    if str(texts.type) not in _TEXT:
        raise ValueError("the names need converting")
    offsets_at, text_at = _places(message, texts)
    # So that as many names of that length fit in the column.
    length = min(texts.buffers()[2].size // len(texts), len(texts[0].as_py().encode()))
    return _Names(offsets_at, _TEXT[str(texts.type)], text_at, length, len(texts), *indices)


def _places(message: pa.Buffer, array: pa.Array) -> list[int]:
    """Those of its buffers. pyarrow points into the message, unless it had to unpack them."""
    array.validate(full=True)
    validity, *buffers = array.buffers()
    places = [-1 if buffer is None else buffer.address - message.address for buffer in buffers]
    if validity is not None or not all(0 <= at < message.size for at in places):
        raise ValueError("the column has nulls, or is packed")
    return places
