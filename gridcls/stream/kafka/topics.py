"""The topics that gridcls keeps for itself, and what reading and writing them have in common."""

from collections.abc import Iterator, Mapping
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, TopicPartition, errors

from gridcls.config.kafka import Kafka

# Well under the megabyte that brokers accept by default.
PIECE_BYTES = 900_000
TIMEOUT_MS = 10_000
_MINUTE_MS = 60_000

_MESSAGE_BYTES = 1_000_000  # a piece, with its envelope
_EVENT_BYTES = 2**16

# Kafka's own default, which a broker may have lowered.
_ROOMY = {"max.message.bytes": 1_048_588}
# Confluent Cloud refuses segments under 50 MiB.
_CONFIGS: dict[str, Mapping[str, object]] = {
    "events": {},
    "incidents": {},
    "reports": {"cleanup.policy": "delete", **_ROOMY},
    "models": {"cleanup.policy": "compact", "segment.bytes": 2**26, **_ROOMY},
    "checkpoints": {
        "cleanup.policy": "compact",
        # This keeps a committed checkpoint readable, should a worker that lost its partition overwrite it.
        "min.compaction.lag.ms": 5 * _MINUTE_MS,
        "segment.ms": 10 * _MINUTE_MS,
        "segment.bytes": 2**27,
        **_ROOMY,
    },
}


def reports(kafka: Kafka) -> str:
    return f"{kafka.group}-reports"


def models(kafka: Kafka) -> str:
    return f"{kafka.group}-models"


def checkpoints(kafka: Kafka) -> str:
    return f"{kafka.group}-checkpoints"


def incidents(kafka: Kafka) -> str:
    """Empty where none are published."""
    if kafka.incidents_topic is not None:
        return kafka.incidents_topic
    name = f"{kafka.group}-incidents"
    return "" if name in (kafka.events_topic, *kafka.input_topics) else name


def role(kafka: Kafka, name: str) -> str | None:
    """Its key in `kafka.topic_configs`. None for an input topic."""
    own = {reports(kafka): "reports", models(kafka): "models", checkpoints(kafka): "checkpoints"}
    return (own | {incidents(kafka): "incidents", kafka.events_topic: "events"}).get(name)


def configs(kafka: Kafka, name: str) -> dict[str, str]:
    """The settings to create the topic with."""
    if not (kind := role(kafka, name)):
        return {}
    merged = {**_CONFIGS[kind], **getattr(kafka.topic_configs, kind)}
    return {key: str(value) for key, value in merged.items() if value != ""}


def problems(kafka: Kafka, name: str, actual: Mapping[str, str | None]) -> Iterator[str]:
    """Which of the `actual` settings of one of gridcls's topics would lose or block what is written to it."""
    kind = role(kafka, name)
    needed = _EVENT_BYTES if kind in ("events", "incidents") else _MESSAGE_BYTES
    if (size := int(actual.get("max.message.bytes") or needed)) < needed:
        yield f"max.message.bytes is {size}; it must be at least {needed}"
    policy = actual.get("cleanup.policy") or ""
    if kind == "reports" and "compact" in policy:
        yield f"cleanup.policy is {policy}; it must be delete, since reports have no keys"
    # A site whose cluster cannot compact says so in the config.
    chosen = configs(kafka, name).get("cleanup.policy", policy)
    if kind in ("checkpoints", "models") and "delete" in policy and "delete" not in chosen:
        yield f"cleanup.policy is {policy}; it must be compact, or retention deletes {kind} that are in use"


def pieces(blob: bytes) -> Iterator[bytes]:
    return (blob[first : first + PIECE_BYTES] for first in range(0, len(blob), PIECE_BYTES))


def oldest(consumer: KafkaConsumer, place: TopicPartition) -> int:
    return int(consumer.beginning_offsets([place], TIMEOUT_MS)[place])


def end(consumer: KafkaConsumer, place: TopicPartition) -> int:
    return int(consumer.end_offsets([place], TIMEOUT_MS)[place])


def read_until(consumer: KafkaConsumer, partition: TopicPartition, until: int) -> Iterator[Any]:
    """The records from the consumer's position up to, but without, the offset `until`."""
    while (position := consumer.position(partition, timeout_ms=TIMEOUT_MS)) is None or position < until:
        records = consumer.poll(TIMEOUT_MS).get(partition, [])
        if not records and consumer.position(partition, timeout_ms=TIMEOUT_MS) == position:
            raise errors.KafkaTimeoutError(f"{partition.topic} does not answer")
        yield from (record for record in records if record.offset < until)


def confirm(producer: KafkaProducer, sent: list[Any]) -> None:
    """Returns when the broker has all that was sent, and empties the list. Raises KafkaError otherwise."""
    if sent:
        producer.flush(TIMEOUT_MS / 1000)
    for future in sent:
        future.get(TIMEOUT_MS / 1000)
    sent.clear()
