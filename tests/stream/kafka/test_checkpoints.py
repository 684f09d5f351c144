"""Checkpoints on their way to the broker."""

import random
import threading
from contextlib import ExitStack

import pytest
from kafka import TopicPartition, errors

from gridcls.stream.kafka import client, topics
from gridcls.stream.kafka.checkpoints import Checkpoints, Mark, Pointer
from tests.sites import Site

PLACE, MARK = TopicPartition("in", 0), Mark(7, None, -1)


@pytest.fixture
def parts(broker, tmp_path):
    kafka = Site(tmp_path, broker).settings.kafka
    client.ensure_topics(kafka, {topics.checkpoints(kafka): {"num_partitions": 1}})
    with ExitStack() as closing:
        producer = client.closed_by(closing, client.producer(kafka))
        checkpoints = Checkpoints(kafka, producer, client.closed_by(closing, client.consumer(kafka)))
        closing.callback(checkpoints.close)
        yield checkpoints, producer


def test_the_worker_does_not_wait_while_a_large_one_is_sent(parts, monkeypatch):
    (checkpoints, producer), answers = parts, threading.Event()
    monkeypatch.setattr(producer, "flush", lambda _: answers.wait(30))
    state = random.Random(0).randbytes(5 * topics.PIECE_BYTES)
    writing = checkpoints.write(PLACE, MARK, state, 0, 0)
    assert not writing.done
    answers.set()
    assert checkpoints.read(Pointer.of(writing.commit())) == state


def test_one_that_could_not_be_sent_is_not_committed(parts):
    checkpoints, producer = parts
    producer.close()
    writing = checkpoints.write(PLACE, MARK, b"state", 0, 0)
    with pytest.raises(errors.KafkaError):
        writing.commit()
    assert writing.done
