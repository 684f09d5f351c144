"""The topics that gridcls keeps for itself, and what reading and writing them have in common."""

from collections.abc import Iterator
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, TopicPartition, errors

from gridcls.config.kafka import Kafka

# Well under the megabyte that brokers accept by default.
PIECE_BYTES = 900_000
TIMEOUT_MS = 10_000
_MINUTE_MS = 60_000

REPORTS_OPTIONS = {"num_partitions": 1}
MODELS_OPTIONS = {"num_partitions": 1, "configs": {"cleanup.policy": "compact", "segment.bytes": str(2**25)}}


def reports(kafka: Kafka) -> str:
    return f"{kafka.group}-reports"


def models(kafka: Kafka) -> str:
    return f"{kafka.group}-models"


def checkpoints(kafka: Kafka) -> str:
    return f"{kafka.group}-checkpoints"


def checkpoints_options(partitions: int) -> dict[str, Any]:
    # The lag keeps a committed checkpoint readable, should a worker that lost its partition overwrite it.
    configs = {
        "cleanup.policy": "compact",
        "min.compaction.lag.ms": str(5 * _MINUTE_MS),
        "segment.ms": str(10 * _MINUTE_MS),
        "segment.bytes": str(2**27),
    }
    return {"num_partitions": partitions, "configs": configs}


def pieces(blob: bytes) -> list[bytes]:
    return [blob[first : first + PIECE_BYTES] for first in range(0, len(blob), PIECE_BYTES)]


def read_until(consumer: KafkaConsumer, partition: TopicPartition, end: int) -> Iterator[Any]:
    """The records from the consumer's position up to, but without, the offset `end`."""
    while (position := consumer.position(partition, timeout_ms=TIMEOUT_MS)) is None or position < end:
        records = consumer.poll(TIMEOUT_MS).get(partition, [])
        if not records and consumer.position(partition, timeout_ms=TIMEOUT_MS) == position:
            raise errors.KafkaTimeoutError(f"{partition.topic} does not answer")
        yield from (record for record in records if record.offset < end)


def confirm(producer: KafkaProducer, sent: list[Any]) -> None:
    """Returns when the broker has all that was sent, and empties the list. Raises KafkaError otherwise."""
    if sent:
        producer.flush(TIMEOUT_MS / 1000)
    for future in sent:
        future.get(TIMEOUT_MS / 1000)
    sent.clear()
