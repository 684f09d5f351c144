"""Reads each of a broker's responses from the socket straight into a buffer of its size.

The client would ask for 4 kB at a time and then copy it six times, which costs more than decompressing it.
This extends private classes of kafka-python, whose minor version is pinned for that reason.
"""

import ssl
from typing import Any

from kafka.errors import KafkaConnectionError, KafkaProtocolError
from kafka.net.compat import KafkaNetClient
from kafka.net.connection import KafkaConnection
from kafka.net.manager import KafkaConnectionManager
from kafka.protocol.frame import KafkaBytes

_SIZE_BYTES, _SMALL_BYTES = 4, 2**16
_NOTHING_YET = BlockingIOError, InterruptedError, ssl.SSLWantReadError, ssl.SSLWantWriteError


def read_in_place(net: KafkaNetClient) -> None:
    """Call it before the first connection."""
    net._manager.__class__ = _Manager


class _Manager(KafkaConnectionManager):  # type: ignore[misc]
    async def _connect(self, node: Any, connection: Any, *arguments: Any, **options: Any) -> None:
        connection.__class__ = _Connection
        await super()._connect(node, connection, *arguments, **options)


class _Connection(KafkaConnection):  # type: ignore[misc]
    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        # The transport hands whatever it has received to the parser, unseen.
        receiver = _Receiver(transport._sock, self.parser)
        transport._sock_recv, self.parser.receive_bytes = receiver.receive, receiver.parse


class _Response(KafkaBytes):  # type: ignore[misc]
    def read(self, size: int | None = None) -> Any:
        """The body of a large response is not copied. SASL needs real bytes, and its responses are small."""
        if size is None and len(self) > _SMALL_BYTES:
            return memoryview(self)[self.tell() :]
        return super().read(size)


class _Receiver:
    def __init__(self, socket: Any, parser: Any) -> None:
        self._socket, self._parser = socket, parser
        self._buffer = self._size = _Response(_SIZE_BYTES)
        self._filled = 0

    def receive(self) -> tuple[list[_Response], Exception | None]:
        """The responses that are whole by now, and what has ended the connection."""
        whole: list[_Response] = []
        try:
            while count := self._socket.recv_into(memoryview(self._buffer)[self._filled :]):
                self._filled += count
                if self._filled < len(self._buffer):
                    continue
                self._filled = 0
                if self._buffer is self._size:
                    size = int.from_bytes(self._size, signed=True)
                    self._parser._validate_frame_size(size)
                    self._buffer = _Response(size)
                else:
                    whole.append(self._buffer)
                    self._buffer = self._size
        except _NOTHING_YET:
            return whole, None
        except KafkaProtocolError as error:
            return whole, error
        except (OSError, ValueError) as error:
            return whole, KafkaConnectionError(error)
        return whole, KafkaConnectionError("socket disconnected")

    def parse(self, responses: list[_Response]) -> list[Any]:
        return [self._parser._process_response(response) for response in responses]
