"""The records of one Kafka batch, decompressed a part at a time.

- A message's size is checked before it is decompressed. One that is too large comes with an `Oversize` value.
- What is refused follows from the batch alone, and not from where a fetch began.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.util import decode_varint

from gridcls.stream.kafka import compression

# To reach the message behind an oversize one, that must be decompressed and dropped. This bounds the time.
BATCH_BYTES = 2**30
HEADER = DefaultRecordBatch.HEADER_STRUCT
_RUN_BYTES, _RUN_RECORDS = 2**18, 4096
_ENVELOPE_BYTES = 2**16  # for a message's key and headers
_MAX_HEADERS = 16  # millions of empty ones fit in a message, and each would cost a hundred bytes
_HEAD_BYTES = 21  # a record's length, attributes, timestamp and offset at their longest

Headers = Sequence[tuple[str, bytes | None]]


class Oversize(bytes):
    """Stands for a value that was not read: it holds nothing, and its length is that of the real one.

    So the decoder refuses and counts it, in its place in the log, like any message that is too large.
    """

    size: int

    def __new__(cls, size: int) -> "Oversize":
        value = super().__new__(cls)
        value.size = size
        return value

    def __len__(self) -> int:
        return self.size


class Record(msgspec.Struct, gc=False):
    """With the names of the client's ConsumerRecord, which takes several times as long to make."""

    topic: str
    partition: int
    leader_epoch: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers = ()


class Header(NamedTuple):
    """Of a batch in the format of Kafka 0.11 and later."""

    base_offset: int
    length: int
    leader_epoch: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    first_timestamp: int
    max_timestamp: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    records: int


Place = tuple[str, int]
Run = tuple[list[Record], int]  # with their bytes


def runs(place: Place, header: Header, payload: memoryview, message_bytes: int) -> Iterator[Run]:
    """The batch's records, a few hundred kilobytes or one larger message at a time."""
    left, rest, run = header.records, b"", list[Record]()
    data, at, expanded = b"", 0, 0
    try:
        chunks = compression.CODECS[header.attributes & DefaultRecordBatch.CODEC_MASK](payload)
        while left > 0:
            if expanded > BATCH_BYTES:
                raise compression.TooLarge(expanded)
            if at + _HEAD_BYTES > len(data):
                data, at = _read_on(chunks, data, at, _HEAD_BYTES), 0
            size, start = _SHORT[data[at]][data[at + 1]] or _long(data, at)
            if size > message_bytes + _ENVELOPE_BYTES:
                run.append(_unread(place, header, data, at + start, size))
                end, taken = at + start + size, _HEAD_BYTES  # `end` is reached only if another record follows
            else:
                if at + start + size > len(data):
                    data, at = _read_on(chunks, data, at, start + size), 0
                end = _unpack(place, header, data, at, min(left, _RUN_RECORDS), message_bytes, run)
                if not run:
                    raise ValueError("the batch ends inside a record")
                taken = end - at
            left, expanded, at = left - len(run), expanded + end - at, end
            yield run, taken
            run = []
        return
    except compression.TooLarge as error:
        rest = Oversize(max(error.size, message_bytes + 1))
    except (*compression.ERRORS, LookupError, ValueError):
        # Its checksum was right, so another fetch would bring the same. Empty values are counted as bad.
        pass
    if run:
        yield run, sum(len(record.value or b"") for record in run)
    end = header.base_offset + header.last_offset_delta + 1
    for offset in range(max(header.base_offset, end - left + len(run)), end):
        yield [Record(*place, header.leader_epoch, offset, header.max_timestamp, None, rest)], 0


def _unpack(
    place: Place, header: Header, data: bytes, at: int, count: int, message_bytes: int, run: list[Record]
) -> int:
    """Adds the records that lie whole in `data` to `run`, and returns where they end. It calls no helper for
    a usual record, since that would double the cost of a small one."""
    (topic, partition), epoch, base_offset = place, header.leader_epoch, header.base_offset
    base_time, own_times = _clock(header)
    short, stop, last, largest = _SHORT, min(at + _RUN_BYTES, len(data) - 1), len(data), message_bytes
    for _ in range(count):
        if at >= stop:
            break
        size, width = short[data[at]][data[at + 1]] or _long(data, at, last)
        if (end := at + width + size) > last or size > largest + _ENVELOPE_BYTES:
            break
        at += width + 1  # past its attributes, which are unused
        time_delta, width = short[data[at]][data[at + 1]] or _long(data, at)
        at += width
        offset_delta, width = short[data[at]][data[at + 1]] or _long(data, at)
        at += width
        size, width = short[data[at]][data[at + 1]] or _long(data, at)
        at += width
        key = None if size < 0 else data[at : (at := at + size)]
        size, width = short[data[at]][data[at + 1]] or _long(data, at)
        at += width
        value = None if size < 0 else data[at : (at := at + size)]
        if at >= end:
            raise ValueError("a record's fields outrun it")
        if size > largest:
            value = Oversize(size)
        timestamp = base_time + time_delta if own_times else base_time
        headers = _headers(data, at) if data[at] else ()
        run.append(
            Record(topic, partition, epoch, base_offset + offset_delta, timestamp, key, value, headers)
        )
        at = end
    return at


def _unread(place: Place, header: Header, data: bytes, at: int, size: int) -> Record:
    base_time, own_times = _clock(header)
    time_delta, at = decode_varint(data, at + 1)
    offset, timestamp = header.base_offset + decode_varint(data, at)[0], base_time + time_delta * own_times
    return Record(*place, header.leader_epoch, offset, timestamp, None, Oversize(size))


def _clock(header: Header) -> tuple[int, bool]:
    """The batch's timestamp, and whether each record adds its own. It does not under LogAppendTime."""
    if header.attributes & DefaultRecordBatch.TIMESTAMP_TYPE_MASK:
        return header.max_timestamp, False
    return header.first_timestamp, True


def _read_on(chunks: Iterator[bytes], data: bytes, at: int, size: int) -> bytes:
    """The stream from `at` on: `size` bytes or more, unless it ends. `at` may lie beyond `data`."""
    while at > len(data):
        if (chunk := next(chunks, None)) is None:
            raise ValueError("the batch ends inside a record")
        at, data = at - len(data), chunk
    have = len(data) - at
    parts = [data[at:]] if have else []  # a chunk by itself is not copied
    while have < size and (chunk := next(chunks, None)) is not None:
        parts.append(chunk)
        have += len(chunk)
    return b"".join(parts)


def _headers(data: bytes, at: int) -> Headers:
    count, at = decode_varint(data, at)
    headers = []
    for _ in range(min(count, _MAX_HEADERS)):
        name, at = _field(data, at)
        content, at = _field(data, at)
        headers.append(((name or b"").decode(errors="replace"), content))
    return headers


def _field(data: bytes, at: int) -> tuple[bytes | None, int]:
    size, at = decode_varint(data, at)
    return (None, at) if size < 0 else (data[at : at + size], at + size)


def _long(data: bytes, at: int, cut_off: int | None = None) -> tuple[int, int]:
    """A varint and its bytes. One that `data` ends in has the value `cut_off`, if that is given."""
    try:
        value, end = decode_varint(data, at)
    except IndexError:
        if cut_off is None:
            raise
        return cut_off, 1
    return value, end - at


def _short_varints() -> list[list[tuple[int, int] | None]]:
    """By two bytes: the varint that they start with and its bytes, unless it is longer."""

    def signed(zigzag: int) -> int:
        return (zigzag >> 1) ^ -(zigzag & 1)

    table: list[list[tuple[int, int] | None]] = [[(signed(low), 1)] * 256 for low in range(128)]
    for low in range(128):
        table.append([*((signed(high << 7 | low), 2) for high in range(128)), *[None] * 128])
    return table


_SHORT = _short_varints()
