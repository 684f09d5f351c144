"""A broker's responses, as they come through a socket."""

import socket
from contextlib import closing

import pytest
from kafka.errors import InvalidReceiveError, KafkaConnectionError
from kafka.protocol.parser import KafkaProtocol

from gridcls.stream.kafka.responses import _Receiver


@pytest.fixture
def ends():
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    with closing(ours), closing(theirs):
        yield _Receiver(ours, KafkaProtocol(receive_message_max_bytes=100_000)), theirs


@pytest.mark.parametrize("step", [3, 1000, 30_000])
def test_responses_come_whole_however_they_are_cut(ends, step):
    (receiver, broker), sent, received = ends, [b"a", bytes(range(256)) * 300, b"last"], []
    stream = b"".join(len(one).to_bytes(4) + one for one in sent)
    for at in range(0, len(stream), step):
        broker.sendall(stream[at : at + step])
        whole, error = receiver.receive()
        assert error is None
        received += whole
    assert [bytes(one.read(1)) + bytes(one.read()) for one in received] == sent


@pytest.mark.parametrize(
    ("size", "kind"), [(-1, InvalidReceiveError), (100_001, InvalidReceiveError), (9, KafkaConnectionError)]
)
def test_a_wrong_size_or_an_early_end_closes_the_connection(ends, size, kind):
    receiver, broker = ends
    broker.sendall(size.to_bytes(4, signed=True) + b"short")
    broker.shutdown(socket.SHUT_WR)
    whole, error = receiver.receive()
    assert (whole, type(error)) == ([], kind)
