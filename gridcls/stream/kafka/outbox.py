"""Publishes the store's outboxes. A message leaves its outbox once the broker has it."""

import logging
import time
from contextlib import ExitStack
from typing import Any

from kafka import KafkaProducer, errors

from gridcls.errors import UserError
from gridcls.store import outbox
from gridcls.store.database import Store
from gridcls.stream.kafka import client, topics

log = logging.getLogger(__name__)

_IN_FLIGHT = 10_000
RETRY_S = 300.0
WAITING_INCIDENTS = 10_000


class Outbox:
    def __init__(
        self, store: Store, producer: KafkaProducer, topic: str, table: outbox.Table = "outbox"
    ) -> None:
        self._store, self._producer, self._topic, self._table = store, producer, topic, table
        self._sent: list[Any] = []
        self._sent_seq = 0

    def send(self) -> None:
        room = _IN_FLIGHT - len(self._sent)
        for seq, key, body in outbox.after(self._store, self._sent_seq, room, self._table):
            self._sent.append(self._producer.send(self._topic, body.encode(), key.encode()))
            self._sent_seq = seq

    def clear(self) -> None:
        """Waits for what was sent."""
        self.send()
        if self._sent:
            topics.confirm(self._producer, self._sent)
            outbox.remove_until(self._store, self._sent_seq, self._table)


class IncidentOutbox:
    """Events and pages must go on where this topic is refused, so a failure here only postpones it.

    It has a producer of its own, since a refusal can leave a producer unusable.
    """

    def __init__(self, store: Store, connections: ExitStack) -> None:
        self._store, self._kafka = store, store.settings.kafka
        self._topic = topics.incidents(self._kafka)
        self._connection = connections.enter_context(ExitStack())
        self._outbox: Outbox | None = None
        self._retry_at = 0.0

    def clear(self) -> None:
        if self._topic and time.monotonic() >= self._retry_at:
            try:
                self._connected().clear()
                return
            except (UserError, errors.KafkaError) as error:
                self._postpone(error)
        outbox.keep_newest_incidents(self._store, WAITING_INCIDENTS if self._topic else 0)

    def _connected(self) -> Outbox:
        if not self._outbox:
            client.ensure_topics(self._kafka, {self._topic: {}})
            producer = client.closed_by(self._connection, client.producer(self._kafka))
            self._outbox = Outbox(self._store, producer, self._topic, "incident_outbox")
        return self._outbox

    def _postpone(self, error: Exception) -> None:
        self._connection.close()
        self._outbox, self._retry_at = None, time.monotonic() + RETRY_S
        if isinstance(error, errors.AuthorizationError):
            cause = "This user may not write to it. Grant it Write."
        else:
            cause = str(error) if isinstance(error, UserError) else f"Kafka failed ({error})."
        log.warning(
            "Incidents are not being published to %s; events and alerts are not affected. %s "
            'It is tried again every %.0f minutes. To do without it, set kafka.incidents_topic = "".',
            self._topic,
            cause,
            RETRY_S / 60,
        )
