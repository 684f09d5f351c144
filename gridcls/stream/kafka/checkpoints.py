"""Workers' state, kept on a topic so that any worker can take a partition up exactly where it was left.

The state is written first, in pieces. The group's commit then names it, so that an offset and its state
change together, and a worker that has lost the partition cannot change either.
"""

import hashlib
from dataclasses import dataclass
from typing import Any

import msgspec
from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition, errors

from gridcls.config.kafka import Kafka
from gridcls.stream.kafka import topics


class Pointer(msgspec.Struct):
    """The metadata of a commit."""

    partition: int
    first: int
    last: int
    sha256: str
    side: int  # checkpoints take two sets of keys in turn, so that compaction spares the committed one
    rewind: int  # where to start without the state: early enough to see again what it held

    @staticmethod
    def of(committed: OffsetAndMetadata) -> "Pointer | None":
        """None for an offset that someone has set by hand."""
        try:
            return msgspec.json.decode(committed.metadata or "", type=Pointer)
        except msgspec.DecodeError:
            return None


@dataclass
class Writing:
    """A checkpoint on its way to the broker."""

    source: TopicPartition
    offset: int
    sha256: str
    side: int
    rewind: int
    sent: list[Any]

    @property
    def done(self) -> bool:
        return all(future.is_done for future in self.sent)

    def commit(self) -> dict[TopicPartition, OffsetAndMetadata]:
        places = [future.get(topics.TIMEOUT_MS / 1000) for future in self.sent]
        pointer = Pointer(
            places[0].partition, places[0].offset, places[-1].offset, self.sha256, self.side, self.rewind
        )
        return {self.source: OffsetAndMetadata(self.offset, msgspec.json.encode(pointer).decode(), -1)}


class Checkpoints:
    def __init__(self, kafka: Kafka, producer: KafkaProducer, reader: KafkaConsumer) -> None:
        self._topic, self._producer, self._reader = topics.checkpoints(kafka), producer, reader
        self._partitions = len(producer.partitions_for(self._topic))

    def write(self, source: TopicPartition, offset: int, state: bytes, side: int, rewind: int) -> Writing:
        sha256 = hashlib.sha256(state).hexdigest()
        sent = [
            self._producer.send(
                self._topic,
                key=f"{source.topic}/{source.partition}/{side}/{number}".encode(),
                value=piece,
                headers=[("sha256", sha256.encode())],
                partition=source.partition % self._partitions,
            )
            for number, piece in enumerate(topics.pieces(state))
        ]
        return Writing(source, offset, sha256, side, rewind, sent)

    def read(self, pointer: Pointer) -> bytes:
        """Raises ValueError if the checkpoint is no longer there, or not whole."""
        place = TopicPartition(self._topic, pointer.partition)
        self._reader.assign([place])
        try:
            if (
                pointer.partition >= self._partitions
                or pointer.last >= self._reader.end_offsets([place], topics.TIMEOUT_MS)[place]
            ):
                raise errors.OffsetOutOfRangeError
            self._reader.seek(place, pointer.first)
            records = topics.read_until(self._reader, place, pointer.last + 1)
            state = b"".join(r.value for r in records if r.headers == [("sha256", pointer.sha256.encode())])
        except errors.OffsetOutOfRangeError:
            raise ValueError("it has been deleted") from None
        finally:
            self._reader.assign([])
        if hashlib.sha256(state).hexdigest() != pointer.sha256:
            raise ValueError("its checksum differs")
        return state
