"""The topics between workers and their hub: reports go one way, and model versions the other."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from kafka import KafkaProducer, TopicPartition, errors

from gridcls import wire
from gridcls.config.roles import Kind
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
    further_shapes: dict[Kind, dict[str, Any]] = field(default_factory=dict)  # of the other kinds in it


@dataclass
class _ModelPiece:
    manifest: Manifest | None  # None: no version is active
    number: int
    count: int
    weights: bytes


@dataclass
class _FurtherPiece:
    """Wrapped, so that a worker which knows only one kind passes it over and keeps its model."""

    kind: Kind
    piece: _ModelPiece


def ensure(settings: Settings) -> None:
    kafka = settings.kafka
    values = max(
        own.window_samples * len(own.signal.channels) for own in map(settings.of_kind, settings.kinds)
    )
    if 2 * 4 * values > topics.PIECE_BYTES - 50_000:
        raise UserError(
            "A window of this size does not fit a Kafka message. Shorten it, or run without --role."
        )
    names = topics.reports(kafka), topics.models(kafka)
    client.ensure_topics(kafka, {name: {"num_partitions": 1} for name in names})


class ReportWriter:
    """A worker's outlet."""

    def __init__(self, settings: Settings, closing: ExitStack) -> None:
        self._settings, self._shapes = settings, _further_shapes(settings)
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

    def _packed(self, delivery: Delivery) -> bytes:
        kinds = {one.signal_kind for one in delivery.findings} | {one.signal_kind for one in delivery.samples}
        further = {kind: shape for kind, shape in self._shapes.items() if kind in kinds}
        return wire.pack(_DeliveryMessage(self._settings.shape, delivery, further))

    def _messages(self, delivery: Delivery) -> Iterator[bytes]:
        message = self._packed(delivery)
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
            yield self._packed(replace(delivery, findings=findings, configs={}))


class ReportReader:
    """The hub's inlet. Its position is kept in the store, with what it has read."""

    offset: int

    def __init__(self, settings: Settings, offset: int | None, closing: ExitStack) -> None:
        self._settings, self._shapes = settings, _further_shapes(settings)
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
                deliveries.append(self._fitting(report))
        return deliveries

    def lag(self) -> int:
        return max(0, topics.end(self._asker, self._place) - self.offset)

    def _fitting(self, report: _DeliveryMessage) -> Delivery:
        """Without the windows of a further kind for which the worker has other settings."""
        delivery = report.delivery
        for kind, shape in report.further_shapes.items():
            if shape != self._shapes.get(kind):
                log.error("Passed over the %s events of a worker with other settings: %r", kind, shape)
                delivery.findings = [one for one in delivery.findings if one.signal_kind != kind]
                delivery.samples = [one for one in delivery.samples if one.signal_kind != kind]
        return delivery

    def _seek(self, offset: int | None) -> None:
        self.offset = topics.oldest(self._asker, self._place) if offset is None else offset
        self._consumer.seek(self._place, self.offset)


def publish_model(
    producer: KafkaProducer,
    settings: Settings,
    manifest: Manifest | None,
    weights: bytes,
    kind: Kind | None = None,
) -> None:
    """Pieces are keyed by kind and number, so that compaction leaves each kind's newest version."""
    parts, sent = list(topics.pieces(weights)) or [b""], []
    for number, part in enumerate(parts):
        piece = _ModelPiece(manifest, number, len(parts), part)
        if kind and kind != settings.signal.kind:
            key, value = f"{kind}/{number}", wire.pack(_FurtherPiece(kind, piece))
        else:
            key, value = str(number), wire.pack(piece)
        sent.append(producer.send(topics.models(settings.kafka), value, key.encode(), partition=0))
    topics.confirm(producer, sent)


class ModelReader:
    """Follows the models topic. `newest` has each kind's last version whose pieces have all come."""

    def __init__(self, settings: Settings, closing: ExitStack) -> None:
        self.newest: dict[Kind, tuple[Manifest | None, bytes]] = {}
        self._usual_kind = settings.signal.kind
        self._pieces: dict[Kind, list[_ModelPiece]] = {}
        self._consumer = client.closed_by(closing, client.consumer(settings.kafka))
        place = TopicPartition(topics.models(settings.kafka), 0)
        self._consumer.assign([place])
        self._consumer.seek(place, topics.oldest(self._consumer, place))
        # To the end first: a worker must not name events under an old version, or under none.
        for record in topics.read_until(self._consumer, place, topics.end(self._consumer, place)):
            self._take(record)

    @property
    def heard(self) -> bool:
        """A hub has said which version is active, if only that none is."""
        return self._usual_kind in self.newest

    def poll(self, timeout_ms: int = 0) -> None:
        for records in self._consumer.poll(timeout_ms).values():
            for record in records:
                self._take(record)

    def _take(self, record: Any) -> None:
        if b"/" in (record.key or b""):
            if further := _unpacked(record, _FurtherPiece, "model"):
                self._add(further.kind, further.piece)
        elif piece := _unpacked(record, _ModelPiece, "model"):
            self._add(self._usual_kind, piece)

    def _add(self, kind: Kind, piece: _ModelPiece) -> None:
        pieces = self._pieces.setdefault(kind, [])
        if piece.number == 0:
            pieces.clear()
        if piece.number == len(pieces) and all(other.manifest == piece.manifest for other in pieces):
            pieces.append(piece)
        if len(pieces) == piece.count:
            self.newest[kind] = piece.manifest, b"".join(part.weights for part in self._pieces.pop(kind))


def _further_shapes(settings: Settings) -> dict[Kind, dict[str, Any]]:
    return {kind: settings.of_kind(kind).shape for kind in settings.kinds[1:]}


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
