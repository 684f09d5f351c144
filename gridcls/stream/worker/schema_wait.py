"""Holds a partition back at the first message whose Avro schema the registry cannot give just now.

The message stays in Kafka, unread and uncommitted, and the other partitions go on.
"""

import logging
import time
from collections.abc import Container, Sequence
from contextlib import suppress
from typing import Any

from kafka import KafkaConsumer, TopicPartition

from gridcls.config.settings import Settings
from gridcls.readers.messages.avro_catalog import catalog
from gridcls.readers.messages.avro_registry import RegistryDown

log = logging.getLogger(__name__)

_LOG_EVERY_S = 60.0


class SchemaWait:
    def __init__(self, settings: Settings, consumer: KafkaConsumer) -> None:
        self._catalog, self._consumer = catalog(settings.avro, settings.limits.nesting), consumer
        self.waiting: dict[TopicPartition, float] = {}  # with when that was last logged

    def readable(self, place: TopicPartition, records: Sequence[Any]) -> Sequence[Any]:
        """If they are fewer than `records`, the partition is paused, and the caller has to seek back."""
        if not self._catalog.is_configured:
            return records
        try:
            self._catalog.fetch(records)
        except RegistryDown as error:
            if (count := self._catalog.answered(records)) < len(records):
                self._pause(place, records[count].offset, error)
                return records[:count]
        if self.waiting.pop(place, None) is not None:
            log.info("The schema registry answers again, and %s/%d is read on.", *place)
        return records

    def retry(self, held: Container[TopicPartition]) -> None:
        """Lets the messages that wait come again, when it is time."""
        self.waiting = {place: at for place, at in self.waiting.items() if place in held}
        if time.monotonic() >= self._catalog.retry_at:
            for place in self.waiting:
                with suppress(KeyError):  # revoked meanwhile
                    self._consumer.resume(place)

    def _pause(self, place: TopicPartition, offset: int, error: RegistryDown) -> None:
        with suppress(KeyError):
            self._consumer.pause(place)
        if place not in self.waiting or time.monotonic() - self.waiting[place] >= _LOG_EVERY_S:
            self.waiting[place] = time.monotonic()
            log.error("%s Nothing is lost: %s/%d waits at offset %d.", error, *place, offset)
