"""Publishes recordings and simulations to the input topic."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from kafka import errors

from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.readers.messages.encoder import Form, encode
from gridcls.signals.samples import SECOND, Block
from gridcls.stream.kafka import client, topics

# The client buffers without limit, so a fast reader waits for the broker this often.
_UNCONFIRMED_BYTES, _UNCONFIRMED_MESSAGES = 2**24, 20_000


def publish(blocks: Iterable[Block], settings: Settings, form: Form, partitions: int) -> tuple[int, int]:
    """Returns the numbers of rows and of messages."""
    kafka, rows, messages, size = settings.kafka, 0, 0, 0
    client.ensure_topics(kafka, {kafka.topic: {"num_partitions": partitions}})
    with ExitStack() as closing:
        producer = client.closed_by(closing, client.producer(kafka))
        sent = []
        try:
            for block in blocks:
                for message in encode(block, settings, form):
                    sent.append(producer.send(kafka.topic, message, block.source.encode()))
                    messages, size = messages + 1, size + len(message)
                rows += len(block.time_ns)
                if size > _UNCONFIRMED_BYTES or len(sent) > _UNCONFIRMED_MESSAGES:
                    topics.confirm(producer, sent)
                    size = 0
            topics.confirm(producer, sent)
        except errors.KafkaError as error:
            raise UserError(
                f"Kafka did not take all messages ({error}). Check the broker, and publish again."
            ) from None
    return rows, messages


def in_time_order(blocks: Iterable[Block], piece_s: float) -> Iterator[Block]:
    """Short pieces, as devices would send them. Sources that a file has side by side are interleaved."""
    side_by_side: dict[str, Block] = {}
    for block in blocks:
        if block.source in side_by_side:
            yield from _merged(side_by_side.values(), piece_s)
            side_by_side = {}
        side_by_side[block.source] = block
    yield from _merged(side_by_side.values(), piece_s)


def paced(blocks: Iterable[Block], gap_s: float) -> Iterator[Block]:
    """Each block when its last sample is due. A step of more than `gap_s`, either way, takes no time."""
    due, newest_ns = time.monotonic(), None
    for block in blocks:
        first_ns, last_ns = int(block.time_ns[0]), int(block.time_ns[-1])
        if newest_ns is None or first_ns - newest_ns > gap_s * SECOND or newest_ns - last_ns > gap_s * SECOND:
            newest_ns = first_ns
        if last_ns > newest_ns:
            due, newest_ns = due + (last_ns - newest_ns) / SECOND, last_ns
            time.sleep(max(0.0, due - time.monotonic()))
        yield block


def _merged(blocks: Iterable[Block], piece_s: float) -> Iterator[Block]:
    pieces = []
    for block in blocks:
        period = block.time_ns // round(piece_s * SECOND)
        starts = np.flatnonzero(np.diff(period, prepend=period[:1] - 1))
        # A source's own rows keep their order, even where its clock steps back.
        turns = np.maximum.accumulate(period)[starts].tolist()
        for turn, first, end in zip(
            turns, starts.tolist(), [*starts[1:].tolist(), len(period)], strict=False
        ):
            pieces.append(
                (turn, replace(block, time_ns=block.time_ns[first:end], values=block.values[first:end]))
            )
    return (piece for _, piece in sorted(pieces, key=lambda item: item[0]))
