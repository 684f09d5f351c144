"""The worker's side of Kafka: partitions that come and go, polling, and checkpoints.

Findings are handed on before the checkpoint that covers them is committed. So whatever goes wrong,
it is safe to drop a worker and start another: that repeats findings, and the hub knows repeats.
"""

import logging
import math
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any, Protocol

from kafka import ConsumerRebalanceListener, TopicPartition, errors

from gridcls.config.roles import Kind
from gridcls.config.settings import Settings
from gridcls.model.version import ModelVersion
from gridcls.records import Delivery
from gridcls.stream.detect.engine import Engine
from gridcls.stream.kafka import client, fetcher, topics
from gridcls.stream.kafka.checkpoints import Checkpoints
from gridcls.stream.kafka.recovery import Assignment, Recovery
from gridcls.stream.metrics.worker_metrics import WorkerMetrics
from gridcls.stream.worker.burst_scheduler import (
    BLOCKS_A_TURN_OF_BACKLOG,
    URGENT_BLOCKS_A_TURN,
    WIDE_SOURCES,
    BurstScheduler,
)
from gridcls.stream.worker.partition import Partition
from gridcls.stream.worker.read_queue import Urgency
from gridcls.stream.worker.schema_wait import SchemaWait

log = logging.getLogger(__name__)

# A join that completes between two polls is thrown away, so polls are long until the group is stable.
_JOINING_POLL_MS = 2000
_LOOK_EVERY_S, _LOOK_NEAR_A_BURST_S, _LOOK_AT_LATEST_S = 1.0, 3.0, 5.0
_TOPIC_IDS_EVERY_S = 5.0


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


class Worker:
    def __init__(
        self, settings: Settings, outlet: Outlet, metrics: WorkerMetrics, closing: ExitStack
    ) -> None:
        self._settings, self._outlet, self._metrics = settings, outlet, metrics
        kafka = settings.kafka
        self._consumer = client.closed_by(
            closing, client.consumer(kafka, kafka.group, settings.limits.message_bytes)
        )
        counts = {topic: len(self._consumer.partitions_for_topic(topic)) for topic in kafka.input_topics}
        if missing := [topic for topic, count in counts.items() if not count]:
            raise client.Missing(
                f"The topic {missing[0]} does not exist, or this user may not read it. "
                "Check kafka.topic, or publish to it with `gridcls produce`."
            )
        client.ensure_topics(kafka, {topics.checkpoints(kafka): {"num_partitions": max(counts.values())}})
        # Clients of their own, so that neither events nor a fetch that waits for data queue up behind them.
        self._reader = client.closed_by(closing, client.consumer(kafka))
        self._checkpoints = Checkpoints(
            kafka, client.closed_by(closing, client.producer(kafka)), self._reader
        )
        closing.callback(self._checkpoints.close)
        admin = client.admin_client(kafka)
        closing.callback(admin.close)
        self._recovery = Recovery(settings, metrics, self._checkpoints, self._reader, admin)
        self._engine = Engine(settings)
        self._schemas = SchemaWait(settings, self._consumer)
        self._listener = _Listener()
        self._consumer.subscribe(kafka.input_topics, listener=self._listener)
        self._held: dict[TopicPartition, Assignment] = {}
        self._scheduler, self._looked_at, self._ids_checked_at = BurstScheduler(), 0.0, 0.0
        self._allowance = 0.0  # without a limit, nothing more is polled until all has been read

    @property
    def has_time(self) -> bool:
        """For chores, which would now keep no event waiting."""
        return not (self._busy or self._scheduler.is_burst_near(time.monotonic()))

    @property
    def _busy(self) -> bool:
        return any(held.partition.read_queue for held in self._held.values())

    @property
    def _urgency(self) -> Urgency:
        return max((held.partition.read_queue.urgency for held in self._held.values()), default=Urgency.QUIET)

    def turn(self, models: Mapping[Kind, ModelVersion]) -> None:
        """One poll, unless that can wait. Then a slice of the urgent blocks, or of the rest, or of both."""
        self._engine.models, was_busy = models, self._busy
        if not was_busy or (self._allowance < math.inf and self._urgency < Urgency.DUE):
            self._allowance = self._receive(was_busy)
        urgency = self._urgency
        if urgency is Urgency.DUE or (urgency and self._allowance):
            self._read(URGENT_BLOCKS_A_TURN, urgency)
        # In the same turn, or the quiet sources would starve while every poll brings a disturbed one.
        if not urgency or (self._allowance and not self._urgency):
            self._read(self._quiet_slice())
        now = time.time()
        # The end of a burst is the best time, since it is furthest from the next.
        wait_s = _LOOK_EVERY_S * (0.6 if was_busy else 1) if self.has_time else _LOOK_NEAR_A_BURST_S
        if not self._busy and now - self._looked_at >= wait_s:
            self._looked_at = now
            self._look_around(now)
            self._check_topic_ids(now)

    def stop(self) -> None:
        """Saves everything, so that the next start repeats nothing."""
        self._read(math.inf)
        self._commit(wait=True)
        for place, held in self._held.items():
            self._save(place, held, time.time())
            self._commit(wait=True)
        self._checkpoints.flush()

    def _quiet_slice(self) -> float:
        if self._allowance == math.inf:
            return BLOCKS_A_TURN_OF_BACKLOG
        # In a wide disturbance, the sources that are yet to be read take as long as the urgent ones.
        disturbed = sum(len(held.partition.read_queue.disturbed) for held in self._held.values())
        return min(self._allowance, URGENT_BLOCKS_A_TURN) if disturbed > WIDE_SOURCES else self._allowance

    def _receive(self, busy: bool) -> float:
        """Polls, and says how many blocks to read before the next poll."""
        polled, now, came = self._poll(busy), time.time(), False
        in_burst = self._scheduler.expects_burst(time.monotonic())
        for place, fetched in polled.items():
            if records := self._schemas.readable(place, fetched):
                came |= self._held[place].partition.add(records, in_burst, now)
                self._held[place].leader_epoch = records[-1].leader_epoch
                self._metrics.polled(len(records), now)
            if len(records) < len(fetched):
                self._hold(place, self._held[place])
        partitions, since_s = [held.partition for held in self._held.values()], now - self._looked_at
        waiting = sum(len(partition.read_queue) for partition in partitions)
        share = waiting / max(1, sum(len(partition.sources) for partition in partitions))
        size = sum(partition.read_queue.size for partition in partitions)
        most = self._scheduler.allowance(time.monotonic(), came, share, size)
        return most if since_s < _LOOK_AT_LATEST_S and self._listener.stable else math.inf

    def _read(self, most: float, urgency: Urgency = Urgency.QUIET) -> None:
        partitions = [held.partition for held in self._held.values()]
        reads = Partition.read(partitions, most, self._engine, time.time(), urgency)
        if deliveries := [read.delivery for read in reads if read.delivery]:
            self._outlet.deliver(deliveries)
        for read in reads:
            self._metrics.read(read, time.time())
        if not self._busy:
            self._metrics.read_all()

    def _poll(self, busy: bool) -> dict[TopicPartition, list[Any]]:
        listener = self._listener
        timeout_ms = 1000 * self._scheduler.timeout_s(busy) if busy or listener.stable else _JOINING_POLL_MS
        try:
            polled: dict[TopicPartition, list[Any]] = self._consumer.poll(timeout_ms)
        except errors.NoOffsetForPartitionError:
            listener.changed, polled = True, {}
        except errors.OffsetOutOfRangeError as error:
            polled = {}
            self._relocate(dict.fromkeys(error.args[0]))
        except errors.LogTruncationError as error:
            polled = {}
            self._relocate(error.divergent_offsets)
        if listener.changed or polled.keys() - self._held.keys():
            listener.changed = False
            self._reassign()
            return {}
        return polled

    def _reassign(self) -> None:
        """State follows from the log alone, so that of a partition which stays is still good."""
        assigned = self._consumer.assignment()
        commits = {
            place: self._consumer.committed(place, metadata=True, timeout_ms=topics.TIMEOUT_MS)
            for place in assigned - self._held.keys()
        }
        known = self._held | self._recovery.take_up(commits)
        self._held = {}
        for place in sorted(assigned):
            self._hold(place, known[place])

    def _hold(self, place: TopicPartition, held: Assignment) -> None:
        self._held[place] = held
        # It may have been revoked meanwhile. The listener will say what comes next.
        with suppress(ValueError, KeyError):
            fetcher.seek(self._consumer, place, held.partition.offset, held.leader_epoch)

    def _relocate(self, divergent: dict[TopicPartition, Any]) -> None:
        if self._listener.changed:
            return  # the positions were the client's, and are about to be replaced
        self._read(math.inf)  # state may be dropped, and messages must not go with it
        for place in divergent.keys() & self._held.keys():
            self._hold(place, self._recovery.out_of_range(place, self._held[place], divergent[place]))

    def _check_topic_ids(self, now: float) -> None:
        """Fetches name a topic and not its id, so they pass into a new one that has grown long enough."""
        if abs(now - self._ids_checked_at) >= _TOPIC_IDS_EVERY_S:
            self._ids_checked_at = now
            for place, held in self._recovery.made_anew(self._held).items():
                self._hold(place, held)

    def _look_around(self, now: float) -> None:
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
            if caught_up and (settled := partition.settle(self._engine, now)):
                self._metrics.previewed(settled[0], now)
                deliveries.append(settled[1])
        if deliveries:
            self._outlet.deliver(deliveries)
        self._metrics.holding([held.partition for held in self._held.values()], lag, lag_s, now)
        self._schemas.retry(self._held)
        self._metrics.stats.awaiting_schemas = len(self._schemas.waiting)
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

    def _position(self, place: TopicPartition, held: Assignment) -> int:
        """Transaction markers take up offsets too, so the client can be ahead of the last message."""
        try:
            position = self._consumer.position(place, timeout_ms=0) if self._listener.stable else None
        except (ValueError, KeyError, errors.KafkaError):
            position = None
        return max(position or 0, held.partition.offset)

    def _save(self, place: TopicPartition, held: Assignment, now: float) -> None:
        partition, held.saved_at = held.partition, now
        if held.mark == held.saved:
            return
        if health := partition.health(now, at_once=True):
            self._outlet.deliver([health])
        self._outlet.confirm()
        held.writing = self._checkpoints.write(
            place, held.mark, partition.checkpoint(), held.side, held.rewind
        )

    def _commit(self, wait: bool) -> None:
        for place, held in self._held.items():
            writing = held.writing
            if not writing or not (wait or (writing.done and self._listener.stable)):
                continue
            held.writing = None
            try:
                commit = writing.commit()
            except errors.RetriableError as error:
                if wait:
                    raise
                # Starting again would have to wait for that partition, and find no events meanwhile.
                log.error("The checkpoint of %s was not written (%s). Going on.", held.partition.name, error)
                continue
            try:
                self._consumer.commit({place: commit}, timeout_ms=topics.TIMEOUT_MS)
            except (errors.CommitFailedError, errors.RebalanceInProgressError):
                held.saved_at = 0.0  # the group is changing; whoever has the partition next repeats the work
            else:
                held.saved, held.rewind, held.side = writing.mark, commit.offset, 1 - writing.side
                self._checkpoints.copy_commit(place, commit)
