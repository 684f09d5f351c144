"""Publishes the store's outbox to the events topic. A message leaves the outbox once the broker has it."""

from typing import Any

from kafka import KafkaProducer

from gridcls.store import outbox
from gridcls.store.database import Store
from gridcls.stream.kafka import topics

_IN_FLIGHT = 10_000


class Outbox:
    def __init__(self, store: Store, producer: KafkaProducer) -> None:
        self._store, self._producer = store, producer
        self._sent: list[Any] = []
        self._sent_seq = 0

    def send(self) -> None:
        for seq, key, body in outbox.after(self._store, self._sent_seq, _IN_FLIGHT - len(self._sent)):
            self._sent.append(
                self._producer.send(self._store.settings.kafka.events_topic, body.encode(), key.encode())
            )
            self._sent_seq = seq

    def clear(self) -> None:
        """Waits for what was sent."""
        self.send()
        if self._sent:
            topics.confirm(self._producer, self._sent)
            outbox.remove_until(self._store, self._sent_seq)
