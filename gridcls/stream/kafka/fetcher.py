"""Unpacks what a poll has fetched, within limits. The client's own limits count only the bytes on the wire.

A poll returns about `POLL_BYTES` once decompressed, and one message more at most.

This extends private classes of kafka-python, whose minor version is pinned for that reason.
"""

import struct
from collections.abc import Iterator
from typing import Any

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.consumer.fetcher import Fetcher, IsolationLevel
from kafka.errors import CorruptRecordError
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.util import calc_crc32c

from gridcls.stream.kafka.record_batches import HEADER, Header, Oversize, Record, Run, runs

__all__ = ["Oversize", "limit", "seek"]

POLL_BYTES = 8 * 2**20
_LENGTH = struct.Struct(">8xi")  # of the rest of a batch, in every format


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
        part = _PartitionRecords(offset, place, batches._buffer, self.message_bytes, **options)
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
    """One partition's share of a fetch. It does the client's work, but for a run of records at a time."""

    stop_at: int
    bytes_read: int

    def __init__(
        self, offset: int, place: TopicPartition, fetched: bytes, message_bytes: int, **options: Any
    ) -> None:
        super().__init__(offset, place, None, **options)
        self._message_bytes, self._run = message_bytes, list[Record]()
        self.record_iterator = self._runs(memoryview(fetched))

    def take(self, n: int) -> list[Record]:
        # An error is raised by the next call, so that the records before it are not lost.
        self._maybe_raise_next_inline_exception()
        records: list[Record] = []
        try:
            while len(records) < n and (self._run or self._next_run(must=not records)):
                taken = self._run[: n - len(records)]
                del self._run[: len(taken)]
                records += taken
                self.next_fetch_offset = taken[-1].offset + 1
        except Exception as error:
            if not records:
                raise
            self._next_inline_exception = error
        self.records_read += len(records)
        return records

    def _next_run(self, must: bool) -> bool:
        if must or self.bytes_read < self.stop_at:
            for run, size in self.record_iterator:
                self.bytes_read += size
                if run[0].offset < self.fetch_offset:  # a fetch starts with a whole batch
                    run = [record for record in run if record.offset >= self.fetch_offset]
                if run:
                    self._run = run
                    return True
        return False

    def _runs(self, fetched: memoryview) -> Iterator[Run]:
        at, place = 0, self.topic_partition
        while at + _LENGTH.size <= len(fetched):
            if (end := at + _LENGTH.size + _LENGTH.unpack_from(fetched, at)[0]) > len(fetched):
                break  # the broker cuts the last one short
            if end - at < MemoryRecords.MIN_SLICE:
                raise CorruptRecordError(f"A batch of {place} is too short to be one")
            batch, at = fetched[at:end], end
            if batch[MemoryRecords.MAGIC_OFFSET] < 2:
                yield from self._legacy(batch)
                continue
            header = Header._make(HEADER.unpack_from(batch))
            if calc_crc32c(batch[DefaultRecordBatch.ATTRIBUTES_OFFSET :]) != header.crc:
                raise CorruptRecordError(f"The batch of {place} at {header.base_offset} failed its crc check")
            self.leader_epoch = header.leader_epoch
            if self._is_data(header, batch):
                yield from runs(place, header, batch[HEADER.size :], self._message_bytes)
            # Compaction may have removed its last records.
            self.next_fetch_offset = header.base_offset + header.last_offset_delta + 1
        self.drain()

    def _is_data(self, header: Header, batch: memoryview) -> bool:
        """Not a transaction's marker, nor part of one that was aborted."""
        is_marker = header.attributes & DefaultRecordBatch.CONTROL_MASK
        if header.producer_id < 0 or self.isolation_level != IsolationLevel.READ_COMMITTED:
            return not is_marker
        self._consume_aborted_transactions_up_to(header.base_offset + header.last_offset_delta)
        if is_marker:
            if self._contains_abort_marker(DefaultRecordBatch(batch)):
                self.aborted_producer_ids.discard(header.producer_id)
            return False
        in_transaction = header.attributes & DefaultRecordBatch.TRANSACTIONAL_MASK
        return not (in_transaction and header.producer_id in self.aborted_producer_ids)

    def _legacy(self, data: memoryview) -> Iterator[Run]:
        """The formats from before Kafka 0.11 are left to the client."""
        place, batch = self.topic_partition, MemoryRecords(data).next_batch()
        if not batch.validate_crc():
            raise CorruptRecordError(f"The batch of {place} at {batch.base_offset} failed its crc check")
        for old in batch:
            if not old.validate_crc():
                raise CorruptRecordError(f"The record of {place} at {old.offset} failed its crc check")
            record = Record(
                place[0], place[1], self.leader_epoch, old.offset, old.timestamp, old.key, old.value
            )
            yield [record], old.size_in_bytes
