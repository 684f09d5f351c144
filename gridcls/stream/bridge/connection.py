"""A TCP or UDP connection to one device, and the loop that keeps it up."""

import logging
import socket
import threading
import time
from contextlib import closing, suppress
from typing import Any, NamedTuple

from gridcls.errors import UserError
from gridcls.readers.c37118 import frames
from gridcls.stream.bridge.metrics import BridgeMetrics
from gridcls.stream.bridge.session import DATA_OFF, SEND_CFG3, Session

log = logging.getLogger(__name__)

_CONNECT_S, _TICK_S = 5.0, 0.02
_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.25, 10.0
_RECEIVE_BYTES, _UDP_BUFFER_BYTES = 2**16, 2**22


class Device(NamedTuple):
    host: str
    port: int
    udp: bool = False
    local_port: int = 0  # for UDP; 0 takes any

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class _Tcp:
    def __init__(self, device: Device) -> None:
        self.socket = socket.create_connection((device.host, device.port), _CONNECT_S)

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def receive(self) -> bytes:
        if data := self.socket.recv(_RECEIVE_BYTES):
            return data
        raise ConnectionError("the device closed the connection")


class _Udp:
    """Not a connected socket, since devices may send from another port than they listen on."""

    def __init__(self, device: Device) -> None:
        found = socket.getaddrinfo(device.host, device.port, type=socket.SOCK_DGRAM)
        family, *_, address = min(found, key=lambda one: one[0])  # devices seldom have IPv6
        self._address: tuple[Any, ...] = address
        with socket.socket(family, socket.SOCK_DGRAM) as route:
            route.connect(self._address)  # sends nothing, and tells which interface leads there
            host, _, *scope = route.getsockname()
        self.socket = socket.socket(family, socket.SOCK_DGRAM)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _UDP_BUFFER_BYTES)
        try:
            self.socket.bind((host, device.local_port, *scope))
        except OSError as error:
            self.socket.close()
            raise UserError(
                f"Cannot receive on UDP port {device.local_port} ({error.strerror}). Change --local-port."
            ) from None

    def send(self, data: bytes) -> None:
        self.socket.sendto(data, self._address)

    def receive(self) -> bytes:
        data, sender = self.socket.recvfrom(_RECEIVE_BYTES)
        return data if sender[0] == self._address[0] else b""


def keep_reading(device: Device, session: Session, metrics: BridgeMetrics, stopping: threading.Event) -> None:
    wait_s, complaint = _FIRST_WAIT_S, ""
    while not stopping.is_set():
        began = time.time()
        try:
            connection = _Udp(device) if device.udp else _Tcp(device)
            with closing(connection.socket):
                metrics.connections.inc()
                _converse(connection, session, stopping)
        except (OSError, UnicodeError) as error:
            if metrics.frame_at > began:
                wait_s, complaint = _FIRST_WAIT_S, ""
            if complaint != (complaint := str(getattr(error, "strerror", None) or error)):
                log.warning("No data from %s: %s. Trying again until there is.", device, complaint)
            stopping.wait(wait_s)
            wait_s = min(2 * wait_s, _LONGEST_WAIT_S)


def _converse(connection: _Tcp | _Udp, session: Session, stopping: threading.Event) -> None:
    connection.socket.settimeout(_TICK_S)
    session.begin(time.monotonic())
    try:
        while not stopping.is_set():
            if command := session.tick(time.monotonic()):
                connection.send(_command(command, session.idcode))
            with suppress(TimeoutError):
                session.receive(connection.receive(), time.monotonic())
            if session.is_silent(time.monotonic()):
                raise TimeoutError(_why_silent(session))
        with suppress(OSError):  # over UDP, it would go on sending for ever
            connection.send(_command(DATA_OFF, session.idcode))
    finally:
        session.end()


def _command(command: int, idcode: int) -> bytes:
    version = 2 if command == SEND_CFG3 else 1  # devices of 2005 may refuse any other than 1
    return frames.framed(frames.COMMAND, version, idcode, int(time.time()), 0, command.to_bytes(2))


def _why_silent(session: Session) -> str:
    if session.configuration:
        return "it has fallen silent"
    if session.other_idcode is not None:
        return f"its frames have the IDCODE {session.other_idcode}, so give that as --id"
    return f"it does not answer. Check that its IDCODE is {session.idcode}, and that it accepts this host"
