"""Where a worker goes on in a partition: when it is assigned, and when the log is not as it was left.

| the log | goes on at | state |
|---|---|---|
| is as committed, or as in the commit's copy | that offset | restored |
| has no commit and no copy | its oldest message | new |
| has a commit that was set by hand | that offset | new |
| starts after the offset (retention) | its oldest message, counting the loss | kept |
| was truncated (an unclean election) | the truncation | kept |
| belongs to a topic that was made anew | its start | new |
"""

import logging
import time
from dataclasses import dataclass

from kafka import KafkaAdminClient, KafkaConsumer, OffsetAndMetadata, TopicPartition, errors

from gridcls.config.settings import Settings
from gridcls.stream.kafka import admin, topics
from gridcls.stream.kafka.checkpoints import Checkpoints, Mark, Pointer, Writing
from gridcls.stream.kafka.look_back import with_configurations
from gridcls.stream.metrics.worker_metrics import WorkerMetrics
from gridcls.stream.worker.partition import Partition

log = logging.getLogger(__name__)


@dataclass
class Assignment:
    """A partition that is assigned to this worker."""

    partition: Partition
    topic_id: str | None
    rewind: int  # the offset of the last commit, or where reading began
    leader_epoch: int = -1
    saved: Mark | None = None
    saved_at: float = 0.0
    side: int = 0
    writing: Writing | None = None
    end: int | None = None  # the partition's end when the broker was last asked

    @property
    def mark(self) -> Mark:
        return Mark(self.partition.offset, self.topic_id, self.leader_epoch)


@dataclass
class Recovery:
    settings: Settings
    metrics: WorkerMetrics
    checkpoints: Checkpoints
    reader: KafkaConsumer
    admin_client: KafkaAdminClient

    def take_up(
        self, commits: dict[TopicPartition, OffsetAndMetadata | None]
    ) -> dict[TopicPartition, Assignment]:
        if not commits:
            return {}
        ids, taken = self._topic_ids(), {}
        copies = self.checkpoints.copied_commits([place for place, commit in commits.items() if not commit])
        for place, commit in commits.items():
            if copy := copies.get(place):
                log.warning(
                    "The group has no offset for %s/%d: it expired or was deleted. "
                    "The checkpoint topic has offset %d.",
                    *place,
                    copy.offset,
                )
            held = taken[place] = self._resume(place, commit or copy, ids.get(place.topic))
            if copy:
                held.saved = None  # so that the group has it again
            # Spread out, so that no pause has to hold the checkpoints of all partitions.
            early_s = self.settings.kafka.checkpoint_interval_s * (place.partition * 0.618 % 1)
            held.saved_at = time.time() - early_s
        return taken

    def made_anew(self, assigned: dict[TopicPartition, Assignment]) -> dict[TopicPartition, Assignment]:
        """Replacements for the partitions whose topic has another id by now."""
        try:
            ids = self._topic_ids()
        except errors.RetriableError:
            return {}  # one broker of many may be restarting
        return {
            place: self._start_again(place, ids[place.topic], held.side)
            for place, held in assigned.items()
            if held.topic_id and ids.get(place.topic, held.topic_id) != held.topic_id
        }

    def out_of_range(
        self, place: TopicPartition, held: Assignment, divergent: OffsetAndMetadata | None
    ) -> Assignment:
        """The log has no message to follow the last one read. The broker may have said where it diverges."""
        partition, oldest, topic_id = (
            held.partition,
            topics.oldest(self.reader, place),
            self._topic_ids().get(place.topic),
        )
        if held.topic_id and topic_id and topic_id != held.topic_id:
            return self._start_again(place, topic_id, held.side)
        if (lost := oldest - partition.offset) > 0:
            log.error("%d messages of %s were deleted before they were read.", lost, partition.name)
            partition.lose(lost)
            self.metrics.count_problems({"offsets_lost": lost})
            partition.offset, held.leader_epoch = oldest, -1
        elif held.topic_id and held.leader_epoch >= 0:
            end = divergent.offset if divergent else topics.end(self.reader, place)
            log.error(
                "%s was truncated at offset %d, after it was read up to %d. Going on from the truncation.",
                partition.name,
                end,
                partition.offset,
            )
            partition.offset = min(partition.offset, end)
            held.leader_epoch = divergent.leader_epoch if divergent else -1
        else:
            # Nothing shows that this is the log that was read before, and rereading is the safe mistake.
            return self._start_again(place, topic_id, held.side)
        return held

    def _resume(
        self, place: TopicPartition, commit: OffsetAndMetadata | None, topic_id: str | None
    ) -> Assignment:
        if not commit:
            held = self._fresh(place, topics.oldest(self.reader, place), topic_id, 0)
            log.info("%s is new to this group. Starting at offset %d.", held.partition.name, held.rewind)
            return held
        if not (pointer := Pointer.of(commit)):
            held = self._fresh(place, commit.offset, topic_id, 0)
            held.partition.look_back(with_configurations(self.reader, place, commit.offset))
            return held
        side = 1 - pointer.side
        if pointer.topic_id and topic_id and pointer.topic_id != topic_id:
            return self._start_again(place, topic_id, side)
        held = self._fresh(place, commit.offset, topic_id or pointer.topic_id, side)
        checkpoint = b""
        try:
            checkpoint = self.checkpoints.read(pointer)
            held.partition.restore(checkpoint, time.time())
        except ValueError as error:
            offset = min(commit.offset, max(pointer.rewind, topics.oldest(self.reader, place)))
            log.warning(
                "The checkpoint of %s cannot be used: %s. Starting afresh at offset %d.",
                held.partition.name,
                error,
                offset,
            )
            held = self._fresh(place, offset, held.topic_id, side)
            held.partition.keep_configurations(checkpoint)
            held.partition.look_back(with_configurations(self.reader, place, offset))
        else:
            held.leader_epoch = pointer.leader_epoch
            held.saved = Mark(commit.offset, pointer.topic_id, pointer.leader_epoch)
        return held

    def _start_again(self, place: TopicPartition, topic_id: str | None, side: int) -> Assignment:
        """At 0, so that what retention has already taken from the new topic is counted."""
        log.error("%s/%d is not the log that was read before: it was made anew. Starting again.", *place)
        return self._fresh(place, 0, topic_id, side)

    def _fresh(self, place: TopicPartition, offset: int, topic_id: str | None, side: int) -> Assignment:
        partition = Partition(self.settings, f"{place.topic}/{place.partition}", offset)
        return Assignment(partition, topic_id, offset, side=side)

    def _topic_ids(self) -> dict[str, str]:
        return admin.topic_ids(self.admin_client, self.settings.kafka.input_topics)
