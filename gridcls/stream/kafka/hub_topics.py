"""The topics between workers and their hub: reports go one way, and model versions the other."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from kafka import KafkaProducer, TopicPartition, errors

from gridcls import wire
from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.model.version import Manifest
from gridcls.records import Delivery, Finding
from gridcls.stream.kafka import client, topics

log = logging.getLogger(__name__)


@dataclass
class _DeliveryMessage:
    shape: dict[str, Any]  # so that a worker with other settings cannot put its windows in the store
    delivery: Delivery


@dataclass
class _ModelPiece:
    manifest: Manifest | None  # None: no version is active
    number: int
    count: int
    weights: bytes


def ensure(settings: Settings) -> None:
    kafka = settings.kafka
    if 2 * 4 * settings.window_samples * len(settings.signal.channels) > topics.PIECE_BYTES - 50_000:
        raise UserError(
            "A window of this size does not fit a Kafka message. Shorten it, or run without --role."
        )
    names = topics.reports(kafka), topics.models(kafka)
    client.ensure_topics(kafka, {name: {"num_partitions": 1} for name in names})


class ReportWriter:
    """A worker's outlet."""

    def __init__(self, settings: Settings, closing: ExitStack) -> None:
        self._settings = settings
        self._producer = client.closed_by(closing, client.producer(settings.kafka))
        self._sent: list[Any] = []

    def deliver(self, deliveries: list[Delivery]) -> None:
        topic = topics.reports(self._settings.kafka)
        self._sent = [future for future in self._sent if not future.succeeded()]
        for delivery in deliveries:
            self._sent += [
                self._producer.send(topic, message, partition=0) for message in self._messages(delivery)
            ]

    def confirm(self) -> None:
        topics.confirm(self._producer, self._sent)

    def _messages(self, delivery: Delivery) -> Iterator[bytes]:
        message = wire.pack(_DeliveryMessage(self._settings.shape, delivery))
        lists: dict[str, list[Any]] = {
            "findings": delivery.findings,
            "samples": delivery.samples,
            "health": delivery.health,
        }
        if len(message) <= topics.PIECE_BYTES:
            yield message
        elif sum(map(len, lists.values())) > 1:
            half = sum(map(len, lists.values())) // 2
            first: dict[str, Any] = {}
            rest: dict[str, Any] = {}
            for name, items in lists.items():
                first[name], rest[name], half = items[:half], items[half:], max(0, half - len(items))
            yield from self._messages(replace(delivery, **first))
            yield from self._messages(replace(delivery, **rest))
        else:
            findings = [_shortened(finding) for finding in delivery.findings]
            yield wire.pack(
                _DeliveryMessage(self._settings.shape, replace(delivery, findings=findings, configs={}))
            )


class ReportReader:
    """The hub's inlet. Its position is kept in the store, with what it has read."""

    offset: int

    def __init__(self, settings: Settings, offset: int | None, closing: ExitStack) -> None:
        self._settings = settings
        self._place = TopicPartition(topics.reports(settings.kafka), 0)
        self._consumer = client.closed_by(closing, client.consumer(settings.kafka))
        self._asker = client.closed_by(closing, client.consumer(settings.kafka))
        self._consumer.assign([self._place])
        self._seek(offset)

    def poll(self) -> list[Delivery]:
        try:
            records = self._consumer.poll(200, max_records=200).get(self._place, [])
        except errors.OffsetOutOfRangeError:
            log.error("Workers' reports from offset %d on were deleted before they were read.", self.offset)
            self._seek(None)
            return []
        except errors.LogTruncationError as error:
            divergent = error.divergent_offsets[self._place]
            self._seek(divergent.offset if divergent else None)
            log.error("Workers' reports were truncated. Going on at offset %d.", self.offset)
            return []
        deliveries = []
        for record in records:
            self.offset = record.offset + 1
            report = _unpacked(record, _DeliveryMessage, "report")
            if report and (differences := self._settings.differences(report.shape)):
                log.error("Passed over a report from a worker with another signal: %r", differences)
            elif report:
                deliveries.append(report.delivery)
        return deliveries

    def lag(self) -> int:
        return max(0, topics.end(self._asker, self._place) - self.offset)

    def _seek(self, offset: int | None) -> None:
        self.offset = topics.oldest(self._asker, self._place) if offset is None else offset
        self._consumer.seek(self._place, self.offset)


def publish_model(
    producer: KafkaProducer, settings: Settings, manifest: Manifest | None, weights: bytes
) -> None:
    """Pieces are keyed by their number, so that compaction leaves the newest version and no other."""
    pieces = list(topics.pieces(weights)) or [b""]
    sent = [
        producer.send(
            topics.models(settings.kafka),
            key=str(number).encode(),
            value=wire.pack(_ModelPiece(manifest, number, len(pieces), piece)),
            partition=0,
        )
        for number, piece in enumerate(pieces)
    ]
    topics.confirm(producer, sent)


class ModelReader:
    """Follows the models topic. `newest` is the last version whose pieces have all come."""

    def __init__(self, settings: Settings, closing: ExitStack) -> None:
        self.newest: tuple[Manifest | None, bytes] = None, b""
        self.heard = False  # a hub has said which version is active, if only that none is
        self._pieces: list[_ModelPiece] = []
        self._consumer = client.closed_by(closing, client.consumer(settings.kafka))
        place = TopicPartition(topics.models(settings.kafka), 0)
        self._consumer.assign([place])
        self._consumer.seek(place, topics.oldest(self._consumer, place))
        # To the end first: a worker must not name events under an old version, or under none.
        for record in topics.read_until(self._consumer, place, topics.end(self._consumer, place)):
            self._take(record)

    def poll(self, timeout_ms: int = 0) -> None:
        for records in self._consumer.poll(timeout_ms).values():
            for record in records:
                self._take(record)

    def _take(self, record: Any) -> None:
        if not (piece := _unpacked(record, _ModelPiece, "model")):
            return
        if piece.number == 0:
            self._pieces = []
        if piece.number == len(self._pieces) and all(
            other.manifest == piece.manifest for other in self._pieces
        ):
            self._pieces.append(piece)
        if len(self._pieces) == piece.count:
            self.heard = True
            self.newest, self._pieces = (piece.manifest, b"".join(part.weights for part in self._pieces)), []


def _unpacked(record: Any, kind: type[wire.T], what: str) -> wire.T | None:
    try:
        return wire.unpack(record.value or b"", kind)
    except ValueError as error:
        log.error(
            "Passed over %s offset %d, which is no %s: %r", record.topic, record.offset, what, str(error)
        )
        return None


def _shortened(finding: Finding) -> Finding:
    """With as much of its capture as fits in one message beside its window."""
    assert finding.capture  # a window alone always fits
    values = finding.capture.values
    rows = (topics.PIECE_BYTES - 50_000 - finding.window.nbytes) // values[0].nbytes
    return replace(finding, capture=replace(finding.capture, values=values[:rows]))
