"""Publishes from a thread of its own, so that the device is read while the broker is away."""

import logging
import threading
import time
from collections import deque
from contextlib import ExitStack

from kafka import KafkaProducer, errors

from gridcls.config.kafka import Kafka
from gridcls.errors import UserError
from gridcls.stream.bridge.metrics import BridgeMetrics
from gridcls.stream.bridge.session import Batch
from gridcls.stream.kafka import client, topics
from gridcls.stream.kafka.diagnosis import Unreachable

log = logging.getLogger(__name__)

_UNCONFIRMED_BYTES = 2**22
_OVERHEAD_BYTES = 200  # of a batch in memory
_RETRY_S, _DRAIN_S = 1.0, 5.0


class Publisher:
    """Keeps the order. A full buffer drops its oldest frames, since the newest are those that can page."""

    def __init__(
        self, kafka: Kafka, key: str, partitions: int, buffer_bytes: int, metrics: BridgeMetrics
    ) -> None:
        self._kafka, self._key, self._partitions, self._metrics = kafka, key.encode(), partitions, metrics
        self._buffer: deque[tuple[Batch, int]] = deque()  # each with the time that it came, in milliseconds
        self._sending: list[tuple[Batch, int]] = []
        self._room, self._bytes, self._closing, self._dropping = buffer_bytes, 0, False, False
        self._changed = threading.Condition()
        self._failure: Exception | None = None
        metrics.buffer_bytes.set_function(lambda: self._bytes)

    def start(self, stopping: threading.Event) -> None:
        """It sets `stopping` at a failure that waiting cannot mend."""
        self._thread = threading.Thread(target=self._run, args=(stopping,), name="publisher", daemon=True)
        self._thread.start()

    def put(self, batch: Batch) -> None:
        self._metrics.received(batch.frames)
        with self._changed:
            self._buffer.append((batch, round(1000 * time.time())))
            self._bytes += len(batch.data) + _OVERHEAD_BYTES
            while self._bytes > self._room:
                self._metrics.drop("buffer_full", self._oldest()[0].frames)
                if not self._dropping:
                    log.error("The buffer is full, so the oldest frames are dropped until Kafka takes more.")
                self._dropping = True
            self._changed.notify()

    def close(self) -> None:
        """Waits a little for what is buffered. Raises what has stopped the thread."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join(_DRAIN_S)
        with self._changed:
            if left := sum(batch.frames for batch, _ in [*self._sending, *self._buffer]):
                log.error("%d frames had not reached Kafka, and are lost.", left)
        if self._failure:
            raise self._failure

    def _oldest(self) -> tuple[Batch, int]:
        self._bytes -= len(self._buffer[0][0].data) + _OVERHEAD_BYTES
        return self._buffer.popleft()

    def _run(self, stopping: threading.Event) -> None:
        kafka, complained = self._kafka, False
        while True:
            try:
                client.ensure_topics(kafka, {kafka.topic: {"num_partitions": self._partitions}})
                with ExitStack() as closing:
                    producer = client.closed_by(closing, client.producer(kafka))
                    self._metrics.broker_up.set(1)
                    log.info("Publishing to %s at %s.", kafka.topic, kafka.bootstrap_servers)
                    complained = False
                    self._publish(producer)
                return
            except (errors.AuthorizationError, errors.MessageSizeTooLargeError) as error:
                self._failure = UserError(
                    f"Kafka refuses messages to {kafka.topic} ({type(error).__name__}). Check that this "
                    "user may write to it, and that its max.message.bytes is at least 1000000."
                )
            except (errors.KafkaError, Unreachable) as error:
                self._metrics.broker_up.set(0)
                if not complained:
                    log.warning("Frames are buffered until Kafka answers. %s", error)
                complained = True
                time.sleep(_RETRY_S)
                continue
            except Exception as error:  # `close` raises it, in the main thread
                self._failure = error
            stopping.set()
            return

    def _publish(self, producer: KafkaProducer) -> None:
        while self._sending or self._take():
            sent = [
                producer.send(self._kafka.topic, batch.configuration + batch.data, self._key, timestamp_ms=at)
                for batch, at in self._sending
            ]
            topics.confirm(producer, sent)
            self._metrics.published.inc(sum(batch.frames for batch, _ in self._sending))
            self._sending = []

    def _take(self) -> bool:
        """Waits for batches to send. False once it is closed and there are none."""
        with self._changed:
            self._changed.wait_for(lambda: self._buffer or self._closing)
            size = 0
            while self._buffer and size < _UNCONFIRMED_BYTES:
                self._sending.append(taken := self._oldest())
                size += len(taken[0].configuration) + len(taken[0].data)
            self._dropping &= bool(self._buffer)
        return bool(size)
