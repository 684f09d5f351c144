"""Limits on what a poll decompresses. The client's own limits count only the bytes on the wire.

- A message's size is checked before it is decompressed. One that is too large comes with an `Oversize` value.
- A poll returns about `POLL_BYTES`, and one message more at most.
- What is refused follows from the log alone, and not from where a fetch began.

This extends private classes of kafka-python, whose minor version is pinned for that reason.
"""

from collections.abc import Iterator
from typing import Any

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint

from gridcls.stream.kafka import compression

POLL_BYTES = 8 * 2**20
# To reach the message behind an oversize one, that must be decompressed and dropped. This bounds the time.
BATCH_BYTES = 2**30
_ENVELOPE_BYTES = 2**16  # for a message's key and headers
_MAX_HEADERS = 16  # millions of empty ones fit in a message, and each would cost a hundred bytes
_HEAD_BYTES = 21  # a record's length, attributes, timestamp and offset at their longest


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


def limit(consumer: KafkaConsumer, message_bytes: int) -> None:
    """Call it before the first poll."""
    consumer._fetcher.__class__ = _Fetcher
    consumer._fetcher.message_bytes = message_bytes


def seek(consumer: KafkaConsumer, place: TopicPartition, offset: int, leader_epoch: int) -> None:
    """With the epoch of the message before `offset`, the broker can tell if its log has since diverged."""
    consumer.seek(place, offset)
    consumer._subscription.seek(place, OffsetAndMetadata(offset, "", leader_epoch))


class _Fetcher(Fetcher):  # type: ignore[misc]
    message_bytes: int
    _room: int

    def fetched_records(self, *arguments: Any, **options: Any) -> Any:
        self._room = POLL_BYTES
        return super().fetched_records(*arguments, **options)

    def PartitionRecords(self, offset: int, place: TopicPartition, batches: Any, **options: Any) -> Any:
        part = _PartitionRecords(offset, place, _Batches(batches._buffer, self.message_bytes), **options)
        # The client would forget the epoch after an empty fetch, and then miss a truncation.
        part.leader_epoch = self._subscriptions.assignment[place].position.leader_epoch
        return part

    def _append(self, drained: Any, part: Any, max_records: int, update_offsets: bool) -> int:
        before = part.bytes_read
        part.stop_at = before + self._room
        count: int = super()._append(drained, part, max_records, update_offsets)
        self._room -= part.bytes_read - before
        return count if self._room > 0 else max_records  # the poll ends when it has `max_records`


class _PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    stop_at: int

    def take(self, n: int) -> list[Any]:
        # An error is raised by the next call, so that the records before it are not lost.
        self._maybe_raise_next_inline_exception()
        records = []
        try:
            for record in self.record_iterator:
                records.append(record)
                if len(records) >= n or self.bytes_read >= self.stop_at:
                    break
        except Exception as error:
            if not records:
                raise
            self._next_inline_exception = error
        return records


class _Batches(MemoryRecords):  # type: ignore[misc]
    def __init__(self, data: bytes, message_bytes: int) -> None:
        super().__init__(data)
        self._message_bytes = message_bytes

    def next_batch(self) -> Any:
        """Transaction markers, and the formats from before Kafka 0.11, are left to the client."""
        data = self._next_slice
        if not data or len(data) < _Batch.HEADER_STRUCT.size or data[self.MAGIC_OFFSET] != 2:
            return super().next_batch()
        if data[_Batch.ATTRIBUTES_OFFSET + 1] & _Batch.CONTROL_MASK:
            return super().next_batch()
        self._cache_next()
        return _Batch(data, self._message_bytes)


class _Batch(DefaultRecordBatch):  # type: ignore[misc]
    def __init__(self, buffer: memoryview, message_bytes: int) -> None:
        super().__init__(buffer)
        self._message_bytes = message_bytes

    def __iter__(self) -> Iterator[DefaultRecord]:
        left, rest = self.records_count, b""
        try:
            for record in self._records():
                left -= 1
                yield record
            return
        except compression.TooLarge as error:
            rest = Oversize(max(error.size, self._message_bytes + 1))
        except (*compression.ERRORS, LookupError, ValueError):
            # Its checksum was right, so another fetch would bring the same. Empty values are counted as bad.
            pass
        for offset in range(max(self.base_offset, self.next_offset - left), self.next_offset):
            yield DefaultRecord(0, offset, self.max_timestamp, self.timestamp_type, None, rest, [])

    def _records(self) -> Iterator[DefaultRecord]:
        chunks = compression.CODECS[self.compression_type](bytes(memoryview(self._buffer)[self._pos :]))
        base_offset, base_time, kind = self.base_offset, self.first_timestamp, self.timestamp_type
        appended_at = self.max_timestamp if kind == self.LOG_APPEND_TIME else None
        most, data, at, expanded = self._message_bytes, b"", 0, 0
        for _ in range(self.records_count):
            if expanded > BATCH_BYTES:
                raise compression.TooLarge(expanded)
            if at + _HEAD_BYTES > len(data):
                data, at = _read_on(chunks, data, at, _HEAD_BYTES), 0
            size, start = decode_varint(data, at)
            expanded += size
            if size <= most + _ENVELOPE_BYTES and start + size > len(data):
                data, start = _read_on(chunks, data, start, size), 0
            time_delta, at = decode_varint(data, start + 1)
            offset_delta, at = decode_varint(data, at)
            if size <= most + _ENVELOPE_BYTES:
                key, value, headers = _fields(data, at, start + size, most)
            else:
                key, value, headers = None, Oversize(size), []
            at = start + size  # beyond `data`, it is reached only if another record follows
            timestamp = base_time + time_delta if appended_at is None else appended_at
            yield DefaultRecord(size, base_offset + offset_delta, timestamp, kind, key, value, headers)


def _read_on(chunks: Iterator[bytes], data: bytes, at: int, size: int) -> bytes:
    """The stream from `at` on: `size` bytes or more, unless it ends. `at` may lie beyond `data`."""
    while at > len(data):
        if (chunk := next(chunks, None)) is None:
            raise ValueError("the batch ends inside a record")
        at, data = at - len(data), chunk
    parts, have = [data[at:]], len(data) - at
    while have < size and (chunk := next(chunks, None)) is not None:
        parts.append(chunk)
        have += len(chunk)
    return b"".join(parts)


def _fields(
    data: bytes, at: int, end: int, message_bytes: int
) -> tuple[bytes | None, bytes | None, list[tuple[str, bytes | None]]]:
    key, at = _field(data, at)
    value, at = _field(data, at)
    count, at = decode_varint(data, at)
    if not at <= end <= len(data):
        raise ValueError("a record's fields outrun it")
    headers: list[tuple[str, bytes | None]] = []
    while count > 0 and len(headers) < _MAX_HEADERS:
        name, at = _field(data, at)
        content, at = _field(data, at)
        headers.append(((name or b"").decode(errors="replace"), content))
        count -= 1
    return key, Oversize(len(value)) if value and len(value) > message_bytes else value, headers


def _field(data: bytes, at: int) -> tuple[bytes | None, int]:
    size, at = decode_varint(data, at)
    return (None, at) if size < 0 else (data[at : at + size], at + size)
