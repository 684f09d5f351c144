"""The messages that may have the C37.118 configuration, for a worker that starts in mid-stream."""

from collections.abc import Iterator
from typing import Any

from kafka import KafkaConsumer, TopicPartition, errors

from gridcls.readers.c37118 import frames
from gridcls.stream.kafka import topics

MAX_MESSAGES, MAX_BYTES = 200_000, 2**27
_SAMPLE = 64


def with_configurations(reader: KafkaConsumer, place: TopicPartition, offset: int) -> Iterator[Any]:
    """Those just before `offset`. None, unless one of the last few starts with a bare data frame."""
    reader.assign([place])
    try:
        oldest, until = topics.oldest(reader, place), min(offset, topics.end(reader, place))

        def last(count: int) -> Iterator[Any]:
            reader.seek(place, max(oldest, until - count))
            return topics.read_until(reader, place, until)

        sample = [((one.value or b"")[:2], len(one.value or b"")) for one in last(_SAMPLE)]
        if any(
            head[:1] == frames.SYNC and head[1:] and frames.kind_of(head) == frames.DATA for head, _ in sample
        ):
            yield from last(min(MAX_MESSAGES, MAX_BYTES * len(sample) // sum(size for _, size in sample)))
    except errors.OffsetOutOfRangeError:
        return  # retention took them meanwhile
    finally:
        reader.assign([])
