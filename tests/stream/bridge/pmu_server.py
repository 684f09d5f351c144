"""A C37.118 device on loopback, which does what the test tells it, and a bridge to read it."""

import re
import socket
from binascii import crc_hqx

from tests.launch import launch
from tests.sites import Daemon

DATA_OFF, DATA_ON, SEND_CFG2, SEND_CFG3 = 1, 2, 5, 6


class PmuServer:
    def __init__(self, udp=False):
        self._udp, self._peer, self._connection = udp, None, None
        self._socket = socket.socket(type=socket.SOCK_DGRAM if udp else socket.SOCK_STREAM)
        self._socket.bind(("127.0.0.1", 0))
        self._socket.settimeout(90)
        self.address = f"127.0.0.1:{self._socket.getsockname()[1]}"
        if not udp:
            self._socket.listen()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
        self._socket.close()

    def serve(self, stream, until=DATA_ON, numbers=(2, 3)):
        """Answers requests for the configuration, until that command comes."""
        while True:
            if not (command := self._receive()):
                self.hang_up()
                continue
            assert (len(command), command[1] >> 4, crc_hqx(command, 0xFFFF)) == (18, 4, 0)
            assert int.from_bytes(command[4:6]) == stream.idcode
            if (number := {SEND_CFG2: 2, SEND_CFG3: 3}.get(command[15])) in numbers:
                self.send(*stream.configuration(number, fragment_bytes=200))
            if command[15] == until:
                return

    def send(self, *frames):
        for frame in frames:
            if self._udp:
                self._socket.sendto(frame, self._peer)
            else:
                self._connection.sendall(frame)

    def hang_up(self):
        if self._connection:
            self._connection.close()
        self._connection = None

    def _receive(self):
        if self._udp:
            command, self._peer = self._socket.recvfrom(100)
            return command
        if not self._connection:
            self._connection, _ = self._socket.accept()
            self._connection.settimeout(90)
        return self._connection.recv(18)


class Bridge(Daemon):
    def __init__(self, site, *arguments, folder=None):
        self.role, self.ended, self._log = "bridge", False, site.folder / f"bridge-{len(site.daemons)}.log"
        self.process = launch(["bridge", *arguments], folder or site.folder, {}, self._log, self._log)
        site.daemons.append(self)
        found = site.wait_for(lambda: re.search(r"http://127.0.0.1:(\d+)/metrics", self.log), "the bridge")
        self.port = int(found[1])
