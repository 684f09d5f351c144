"""The worker's side of Kafka: partitions that come and go, polling, and checkpoints.

Findings are handed on before the checkpoint that covers them is committed. So whatever goes wrong,
it is safe to drop a worker and start another: that repeats findings, and the hub knows repeats.
"""

import logging
import math
import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Protocol

from kafka import ConsumerRebalanceListener, TopicPartition, errors

from gridcls.config.settings import Settings
from gridcls.model.version import ModelVersion
from gridcls.store.records import Delivery
from gridcls.stream.kafka import client, topics
from gridcls.stream.kafka.checkpoints import Checkpoints, Pointer, Writing
from gridcls.stream.pace import Pace
from gridcls.stream.partition import Partition
from gridcls.stream.tally import Tally

log = logging.getLogger(__name__)

# A join that completes between two polls is thrown away, so polls are long until the group is stable.
_JOINING_POLL_MS = 2000
_LOOK_EVERY_S, _LOOK_AT_LATEST_S = 1.0, 5.0


class Outlet(Protocol):
    """Where a worker's findings go."""

    def deliver(self, deliveries: list[Delivery]) -> None: ...
    def confirm(self) -> None:
        """Returns once all that was delivered is safe."""


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    """It runs on the client's own thread, so it only leaves notes."""

    stable = False
    changed = False

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.stable = False

    def on_partitions_assigned(self, assigned: Any) -> None:
        self.stable = self.changed = True
        log.info(
            "Joined the group, with %s", ", ".join(f"{t}/{p}" for t, p in sorted(assigned)) or "no partition"
        )


@dataclass
class _Held:
    partition: Partition
    saved_at: float
    saved_offset: int
    side: int = 0
    writing: Writing | None = None
    end: int | None = None  # the partition's end when the broker was last asked


class Worker:
    def __init__(self, settings: Settings, outlet: Outlet, tally: Tally, closing: ExitStack) -> None:
        self._settings, self._outlet, self._tally = settings, outlet, tally
        kafka = settings.kafka
        self._consumer = client.closed_by(closing, client.consumer(kafka, kafka.group))
        counts = {topic: len(self._consumer.partitions_for_topic(topic)) for topic in kafka.input_topics}
        if missing := [topic for topic, count in counts.items() if not count]:
            raise client.Missing(
                f"The topic {missing[0]} does not exist, or this user may not read it. "
                "Check kafka.topic, or publish to it with `gridcls produce`."
            )
        client.ensure_topics(
            kafka, {topics.checkpoints(kafka): topics.checkpoints_options(max(counts.values()))}
        )
        # Clients of their own, so that neither events nor a fetch that waits for data queue up behind them.
        self._reader = client.closed_by(closing, client.consumer(kafka))
        self._checkpoints = Checkpoints(
            kafka, client.closed_by(closing, client.producer(kafka)), self._reader
        )
        self._listener = _Listener()
        self._consumer.subscribe(kafka.input_topics, listener=self._listener)
        self._held: dict[TopicPartition, _Held] = {}
        self._pace, self._looked_at = Pace(), 0.0

    @property
    def busy(self) -> bool:
        """Blocks are waiting, so chores should too."""
        return any(held.partition.inbox for held in self._held.values())

    def turn(self, model: ModelVersion | None) -> None:
        """One poll, and a share of the work that waits."""
        was_busy, came = self.busy, False
        polled, now = self._poll(was_busy), time.time()
        in_burst = self._pace.expects_burst(time.monotonic())
        for place, records in polled.items():
            came |= self._held[place].partition.add(records, in_burst, now)
            self._tally.took(len(records), now)
        partitions, since_s = [held.partition for held in self._held.values()], now - self._looked_at
        waiting = sum(len(partition.inbox) for partition in partitions)
        share = waiting / max(1, sum(len(partition.pipeline.sources) for partition in partitions))
        size = sum(partition.inbox.size for partition in partitions)
        most = self._pace.allowance(time.monotonic(), came, share, size)
        if since_s >= _LOOK_AT_LATEST_S or not self._listener.stable:
            most = math.inf
        if 0 < most < waiting:
            self._read(0, model)  # so that the urgent ones are reported before a slice is begun
        self._read(most, model)
        # The end of a burst is the best time, since it is furthest from the next.
        if not self.busy and since_s >= _LOOK_EVERY_S * (0.6 if was_busy else 1):
            self._looked_at = now
            self._look_around(model, now)

    def stop(self, model: ModelVersion | None) -> None:
        """Saves everything, so that the next start repeats nothing."""
        self._read(math.inf, model)
        self._commit(wait=True)
        for place, held in self._held.items():
            self._save(place, held, time.time())
        self._commit(wait=True)

    def _read(self, most: float, model: ModelVersion | None) -> None:
        reads = Partition.read([held.partition for held in self._held.values()], most, model, time.time())
        if deliveries := [read.delivery for read in reads if read.delivery]:
            self._outlet.deliver(deliveries)
        for read in reads:
            self._tally.read(read, time.time())
        if not self.busy:
            self._tally.read_all()

    def _poll(self, busy: bool) -> dict[TopicPartition, list[Any]]:
        listener = self._listener
        timeout_ms = 1000 * self._pace.timeout_s(busy) if busy or listener.stable else _JOINING_POLL_MS
        try:
            polled: dict[TopicPartition, list[Any]] = self._consumer.poll(timeout_ms)
        except errors.NoOffsetForPartitionError:
            listener.changed, polled = True, {}
        except errors.OffsetOutOfRangeError as error:
            polled = {}
            if not listener.changed:
                for place in error.args[0]:
                    self._skip_lost(place)
        if listener.changed or polled.keys() - self._held.keys():
            listener.changed = False
            self._reassign()
            return {}
        return polled

    def _reassign(self) -> None:
        """State follows from the log alone, so that of a partition which stays is still good."""
        assigned = self._consumer.assignment()
        self._held = {place: self._held.get(place) or self._take_up(place) for place in sorted(assigned)}
        for place, held in self._held.items():
            try:
                self._consumer.seek(place, held.partition.offset)
            except (ValueError, KeyError):  # revoked meanwhile; the listener will say what comes next
                return

    def _take_up(self, place: TopicPartition) -> _Held:
        name, now = f"{place.topic}/{place.partition}", time.time()
        committed = self._consumer.committed(place, metadata=True, timeout_ms=topics.TIMEOUT_MS)
        pointer = Pointer.of(committed) if committed else None
        offset = committed.offset if committed else self._oldest(place)
        partition = Partition(self._settings, name, offset)
        if pointer:
            try:
                partition.restore(self._checkpoints.read(pointer), now)
            except ValueError as error:
                offset = min(offset, max(pointer.rewind, self._oldest(place)))
                log.warning(
                    "The checkpoint of %s cannot be used: %s. Starting afresh at offset %d.",
                    name,
                    error,
                    offset,
                )
                partition = Partition(self._settings, name, offset)
        # Spread out, so that no pause has to hold the checkpoints of all partitions.
        early_s = self._settings.kafka.checkpoint_interval_s * (place.partition * 0.618 % 1)
        return _Held(partition, now - early_s, offset, 1 - pointer.side if pointer else 0)

    def _oldest(self, place: TopicPartition) -> int:
        return int(self._reader.beginning_offsets([place], topics.TIMEOUT_MS)[place])

    def _skip_lost(self, place: TopicPartition) -> None:
        held, oldest = self._held[place], self._oldest(place)
        partition = held.partition
        if (lost := oldest - partition.offset) > 0:
            log.error("%d messages of %s were deleted before they were read.", lost, partition.name)
            partition.lose(lost)
            self._tally.problems["offsets_lost"] += lost
            partition.offset = oldest
        else:
            log.error(
                "%s ends before offset %d: it was made anew. Starting again.",
                partition.name,
                partition.offset,
            )
            self._held[place] = _Held(Partition(self._settings, partition.name, oldest), 0.0, -1, held.side)
        self._consumer.seek(place, oldest)

    def _look_around(self, model: ModelVersion | None, now: float) -> None:
        # A dead broker looks like silence, and only a request that must be answered tells them apart.
        places = [*self._held] or [TopicPartition(self._settings.kafka.topic, 0)]
        ends = self._reader.end_offsets(places, topics.TIMEOUT_MS)
        deliveries, lag, lag_s = [], 0, 0.0
        for place, held in self._held.items():
            partition, position = held.partition, self._position(place, held)
            # Messages that came in the last second say nothing about a source's silence.
            caught_up = held.end is not None and position >= held.end
            held.end = max(ends[place], self._high_watermark(place))
            partition.arrivals.look(position, ends[place], held.end, now)
            lag += max(0, held.end - position)
            lag_s = max(lag_s, partition.arrivals.lag_s(position, now))
            if health := partition.health(now):
                deliveries.append(health)
            if caught_up and (settled := partition.settle(model, now)):
                self._tally.previewed(settled[0], now)
                deliveries.append(settled[1])
        if deliveries:
            self._outlet.deliver(deliveries)
        self._tally.holding([held.partition for held in self._held.values()], lag, lag_s)
        self._commit(wait=False)
        for place, held in self._held.items():
            if not held.writing and now - held.saved_at >= self._settings.kafka.checkpoint_interval_s:
                self._save(place, held, now)

    def _high_watermark(self, place: TopicPartition) -> int:
        """Unlike `end_offsets`, it does not stop at an open transaction."""
        try:
            return int(self._consumer.highwater(place) or 0)
        except (ValueError, KeyError, errors.KafkaError):  # revoked meanwhile
            return 0

    def _position(self, place: TopicPartition, held: _Held) -> int:
        """Transaction markers take up offsets too, so the client can be ahead of the last message."""
        try:
            position = self._consumer.position(place, timeout_ms=0) if self._listener.stable else None
        except (ValueError, KeyError, errors.KafkaError):
            position = None
        return max(position or 0, held.partition.offset)

    def _save(self, place: TopicPartition, held: _Held, now: float) -> None:
        partition, held.saved_at = held.partition, now
        if partition.offset == held.saved_offset:
            return
        if health := partition.health(now, at_once=True):
            self._outlet.deliver([health])
        self._outlet.confirm()
        rewind = max(0, held.saved_offset)
        held.writing = self._checkpoints.write(
            place, partition.offset, partition.checkpoint(), held.side, rewind
        )

    def _commit(self, wait: bool) -> None:
        for held in self._held.values():
            writing = held.writing
            if not writing or not (wait or (writing.done and self._listener.stable)):
                continue
            held.writing = None
            try:
                self._consumer.commit(writing.commit(), timeout_ms=topics.TIMEOUT_MS)
            except (errors.CommitFailedError, errors.RebalanceInProgressError):
                held.saved_at = 0.0  # the group is changing; whoever has the partition next repeats the work
            else:
                held.saved_offset, held.side = writing.offset, 1 - writing.side
