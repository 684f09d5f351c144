"""Workers' state, kept on a topic so that any worker can take a partition up exactly where it was left.

The state is written first, in pieces. The group's commit then names it, so that an offset and its state
change together, and a worker that has lost the partition cannot change either. Last, the commit is
copied to the topic, because the broker forgets the commits of a group that has been empty for a week.
"""

import contextlib
import hashlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import msgspec
from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition, errors

from gridcls.config.kafka import Kafka
from gridcls.stream.kafka import topics

_PIECES_AT_ONCE, _DRAIN_S = 4, 2.0


class Pointer(msgspec.Struct):
    """The metadata of a commit."""

    partition: int
    first: int
    last: int
    sha256: str
    side: int  # checkpoints take two sets of keys in turn, so that compaction spares the committed one
    rewind: int  # where to start without the state: early enough to see again what it held
    # Which log the offset is in. Commits of release 0.1 have neither.
    topic_id: str | None = None
    leader_epoch: int = -1

    @staticmethod
    def of(committed: OffsetAndMetadata) -> "Pointer | None":
        """None for an offset that someone has set by hand."""
        try:
            return msgspec.json.decode(committed.metadata or "", type=Pointer)
        except msgspec.DecodeError:
            return None


class Mark(msgspec.Struct, frozen=True):
    """A place in an input partition's log."""

    offset: int
    topic_id: str | None
    leader_epoch: int  # of the message before it, or -1


class _CommitCopy(msgspec.Struct):
    offset: int
    metadata: str


@dataclass
class Writing:
    """A checkpoint on its way to the broker."""

    mark: Mark
    side: int
    rewind: int
    sending: Future[tuple[str, list[Any]]]  # gives its checksum, and the producer's futures for its pieces

    @property
    def done(self) -> bool:
        sending = self.sending
        return sending.done() and (
            bool(sending.exception()) or all(one.is_done for one in sending.result()[1])
        )

    def commit(self) -> OffsetAndMetadata:
        sha256, sent = self.sending.result()
        places, mark = [future.get(topics.TIMEOUT_MS / 1000) for future in sent], self.mark
        where = places[0].partition, places[0].offset, places[-1].offset
        pointer = Pointer(*where, sha256, self.side, self.rewind, mark.topic_id, mark.leader_epoch)
        return OffsetAndMetadata(mark.offset, msgspec.json.encode(pointer).decode(), -1)


class Checkpoints:
    def __init__(self, kafka: Kafka, producer: KafkaProducer, reader: KafkaConsumer) -> None:
        self._topic, self._producer, self._reader = topics.checkpoints(kafka), producer, reader
        self._partitions = len(producer.partitions_for(self._topic))
        self._sender = ThreadPoolExecutor(1, "checkpoints")  # one, so that they keep their order

    def write(self, source: TopicPartition, mark: Mark, state: bytes, side: int, rewind: int) -> Writing:
        """Returns at once. A thousand sources have tens of megabytes, for which no event should wait."""
        return Writing(mark, side, rewind, self._sender.submit(self._send_pieces, source, state, side))

    def close(self) -> None:
        """One that is under way ends when the producer is closed."""
        self._sender.shutdown(wait=False, cancel_futures=True)

    def copy_commit(self, source: TopicPartition, commit: OffsetAndMetadata) -> None:
        """Nothing waits for it. If it is lost, the copy before it only repeats a little more work."""
        self._send(source, "commit", msgspec.json.encode(_CommitCopy(commit.offset, commit.metadata)), [])

    def flush(self) -> None:
        self._producer.flush(topics.TIMEOUT_MS / 1000)

    def copied_commits(self, sources: list[TopicPartition]) -> dict[TopicPartition, OffsetAndMetadata]:
        """The last commit of each source that has had one. This reads their checkpoint partitions whole."""
        keys, found = {_key(source, "commit"): source for source in sources}, {}
        for partition in {source.partition % self._partitions for source in sources}:
            with self._reading(partition) as (place, first, end):
                self._reader.seek(place, first)
                for record in topics.read_until(self._reader, place, end):
                    if record.key in keys:
                        with contextlib.suppress(msgspec.DecodeError):
                            copy = msgspec.json.decode(record.value or b"", type=_CommitCopy)
                            found[keys[record.key]] = OffsetAndMetadata(copy.offset, copy.metadata, -1)
        return found

    def read(self, pointer: Pointer) -> bytes:
        """Raises ValueError if the checkpoint is no longer there, or not whole."""
        if pointer.partition >= self._partitions:
            raise ValueError("it has been deleted")
        with self._reading(pointer.partition) as (place, first, end):
            if pointer.first < first or pointer.last >= end:
                raise ValueError("it has been deleted")
            self._reader.seek(place, pointer.first)
            records = topics.read_until(self._reader, place, pointer.last + 1)
            state = b"".join(r.value for r in records if r.headers == [("sha256", pointer.sha256.encode())])
        if hashlib.sha256(state).hexdigest() != pointer.sha256:
            raise ValueError("its checksum differs")
        return state

    def _send_pieces(self, source: TopicPartition, state: bytes, side: int) -> tuple[str, list[Any]]:
        sha256 = hashlib.sha256(state).hexdigest()
        sent, draining = [], True
        for number, piece in enumerate(topics.pieces(state)):
            sent.append(self._send(source, f"{side}/{number}", piece, [("sha256", sha256.encode())]))
            if draining and number % _PIECES_AT_ONCE == _PIECES_AT_ONCE - 1:
                # The producer would otherwise hold a second copy of a large checkpoint.
                try:
                    self._producer.flush(_DRAIN_S)
                except errors.KafkaTimeoutError:
                    draining = False  # the other partitions must not wait for a broker that is away
        return sha256, sent

    def _send(self, source: TopicPartition, name: str, value: bytes, headers: list[Any]) -> Any:
        partition = source.partition % self._partitions
        return self._producer.send(
            self._topic, key=_key(source, name), value=value, headers=headers, partition=partition
        )

    @contextlib.contextmanager
    def _reading(self, partition: int) -> Iterator[tuple[TopicPartition, int, int]]:
        """Gives the partition's first offset and its end. One that is offline is not taken for lost."""
        place, reader = TopicPartition(self._topic, partition), self._reader
        reader.assign([place])
        try:
            yield place, topics.oldest(reader, place), topics.end(reader, place)
        except errors.RetriableError:
            raise errors.KafkaTimeoutError(
                f"waiting for {self._topic}/{partition}, which is offline"
            ) from None
        finally:
            reader.assign([])


def _key(source: TopicPartition, name: str) -> bytes:
    return f"{source.topic}/{source.partition}/{name}".encode()
