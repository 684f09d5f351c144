"""Writes blocks as IEEE C37.118 frames and as packet captures. It shares no code with the reader."""

import socket
import struct
from binascii import crc_hqx
from dataclasses import dataclass, field
from typing import NamedTuple

import dpkt
import numpy as np

from gridcls.signals.samples import SECOND, Block

INT_RECTANGULAR, INT_POLAR, FLOAT_RECTANGULAR, FLOAT_POLAR = 0, 1, 10, 11  # the floats have a float frequency
_COMPONENTS = {"1": 1, "a": 4, "b": 5, "c": 6}


class Record(NamedTuple):
    value: bytes
    offset: int
    key: bytes | None = None
    topic: str = "in"


def records(values, key=None):
    return [Record(value, offset, key) for offset, value in enumerate(values)]


def frame(kind, idcode, body, version=1, soc=0, fracsec=0):
    head = struct.pack(">BBHHII", 0xAA, kind << 4 | version, len(body) + 16, idcode, soc, fracsec)
    return head + body + struct.pack(">H", crc_hqx(head + body, 0xFFFF))


@dataclass
class Pmu:
    """A station that sends the block, whose channels may repeat for further circuits."""

    block: Block
    channels: list
    format: int = FLOAT_POLAR
    idcode: int = 1
    nominal_hz: int = 60
    names: list | None = None  # of its phasors; by default their roles
    headroom: float = 1.25  # of an integer, over the largest magnitude
    angle_offset: float = 0.0
    analogs: int = 0
    digitals: int = 0
    changes: int = 0

    def __post_init__(self):
        self.columns = [at for at, role in enumerate(self.channels) if role.endswith("_mag")]
        self.roles = [self.channels[at][:2] for at in self.columns]
        self.names = self.names or [role.upper() for role in self.roles]
        largest = np.nanmax(self.block.values[:, self.columns], axis=0).astype(float)
        self.factors = np.ceil(1e5 * self.headroom * largest / 32767)  # in 1e-5 volts or amperes

    def described(self, third):
        def text(name):
            return bytes([len(name.encode())]) + name.encode() if third else name.encode()[:16].ljust(16)

        body = text(self.block.source) + struct.pack(">H", self.idcode) + bytes(16 * third)
        body += struct.pack(">4H", self.format, len(self.roles), self.analogs, self.digitals)
        body += b"".join(map(text, [*self.names, *["ANALOG"] * self.analogs, *["BIT"] * 16 * self.digitals]))
        for role, factor in zip(self.roles, self.factors, strict=True):
            current = role[0] == "i"
            if third:
                kind = 8 * current | _COMPONENTS[role[1]]
                body += struct.pack(">HBBff", 0, kind, 0, factor * 1e-5, self.angle_offset)
            else:
                body += struct.pack(">I", current << 24 | int(factor))
        body += (struct.pack(">ff", 1, 0) if third else struct.pack(">I", 1)) * self.analogs
        body += b"\0\0\xff\xff" * self.digitals + struct.pack(">fffcii", 47, 8, 400, b"P", 0, 0) * third
        return body + struct.pack(">HH", self.nominal_hz == 50, self.changes)

    def rows(self):
        """Its bytes in each data frame."""
        values, count = self.block.values.astype(float), len(self.block.values)

        def column(role, otherwise):
            return (
                values[:, self.channels.index(role)] if role in self.channels else np.full(count, otherwise)
            )

        first, second = values[:, self.columns], np.radians(values[:, [at + 1 for at in self.columns]])
        if not self.format & 2:
            first = first / (self.factors * 1e-5)
            second = (second + self.angle_offset + np.pi) % (2 * np.pi) - np.pi
        if not self.format & 1:
            first, second = first * np.cos(second), first * np.sin(second)
        elif not self.format & 2:
            second = second * 1e4
        hz, rocof = column("freq", self.nominal_hz), column("rocof", 0)
        frequency = np.c_[hz, rocof] if self.format & 8 else np.c_[1000 * (hz - self.nominal_hz), 100 * rocof]
        parts = [
            _packed(column("stat", 0), False),
            _packed(np.stack([first, second], axis=2), self.format & 2),
            _packed(frequency, self.format & 8),
            _packed(np.full((count, self.analogs), 77), self.format & 4),
            _packed(np.full((count, self.digitals), 0x1234), False),
        ]
        return np.hstack([part.reshape(count, -1).view(np.uint8) for part in parts])


def _packed(values, floats):
    integers = np.rint(np.nan_to_num(values, nan=-0x8000)).astype(np.int64)
    return np.ascontiguousarray(values, ">f4") if floats else integers.astype(">u2", order="C")


@dataclass
class Stream:
    pmus: list
    rate: int = 30  # as DATA_RATE
    idcode: int = 7
    time_base: int = 1_000_000

    def configuration(self, number=2, fragment_bytes=60_000):
        """A list of frames."""
        body = struct.pack(">IH", self.time_base, len(self.pmus))
        body += b"".join(pmu.described(number == 3) for pmu in self.pmus) + struct.pack(">h", self.rate)
        if number == 2:
            return [frame(3, self.idcode, body)]
        parts = [body[at : at + fragment_bytes] for at in range(0, len(body), fragment_bytes)]
        indexes = [*range(1, len(parts)), 0xFFFF] if parts[1:] else [0]
        return [
            frame(5, self.idcode, at.to_bytes(2) + part, 2) for at, part in zip(indexes, parts, strict=True)
        ]

    def data(self):
        soc, rest = np.divmod(self.pmus[0].block.time_ns, SECOND)
        stamps = zip(soc.tolist(), np.rint(rest / SECOND * self.time_base).astype(int).tolist(), strict=True)
        rows = np.hstack([pmu.rows() for pmu in self.pmus])
        return [frame(0, self.idcode, row.tobytes(), 1, *at) for row, at in zip(rows, stamps, strict=True)]

    def frames(self, number=2):
        return self.configuration(number) + self.data()


def stream_of(*recordings, idcode=7, **options):
    """From the recordings of tests.grids."""
    pmus = [
        Pmu(one.block(), one.channels, idcode=at + 1, nominal_hz=one.nominal, **options)
        for at, one in enumerate(recordings)
    ]
    return Stream(pmus, round(recordings[0].rate), idcode)


@dataclass
class Wire:
    """The packets from one device to one client."""

    sender: str = "192.0.2.7"
    port: int = 4712
    client_port: int = 50_000
    first: int = 2**32 - 2000  # so that sequence numbers wrap
    _datagrams: int = field(default=0, init=False)

    def tcp(self, data, segment_bytes=1460, handshake=True):
        def segment(sequence, flags, payload):
            ports = {"sport": self.port, "dport": self.client_port}
            return self._ip(6, bytes(dpkt.tcp.TCP(seq=sequence % 2**32, flags=flags, data=payload, **ports)))

        starts = range(0, len(data), segment_bytes)
        opening = [segment(self.first - 1, 0x12, b"")] * handshake
        return opening + [segment(self.first + at, 0x18, data[at : at + segment_bytes]) for at in starts]

    def udp(self, frames, most=1480):
        packets = []
        for one in frames:
            whole = struct.pack(">4H", self.port, self.client_port, 8 + len(one), 0) + one
            self._datagrams += 1
            for at in range(0, len(whole), most):
                packets.append(self._ip(17, whole[at : at + most], at, at + most < len(whole)))
        return packets

    def _ip(self, protocol, payload, start=0, more=False):
        if ":" in self.sender:
            if start or more:
                protocol, payload = (
                    44,
                    struct.pack(">BxHI", protocol, start | more, self._datagrams) + payload,
                )
            ends = (socket.inet_pton(socket.AF_INET6, host) for host in (self.sender, "2001:db8::1"))
            return struct.pack(">IHBB", 6 << 28, len(payload), protocol, 64) + b"".join(ends) + payload
        head = 0x4500, 20 + len(payload), self._datagrams, more << 13 | start // 8, 64, protocol, 0
        ends = socket.inet_aton(self.sender) + socket.inet_aton("192.0.2.1")
        return struct.pack(">4HBBH", *head) + ends + payload


LINKS = {
    "ethernet": (1, lambda kind: bytes(12) + kind),
    "vlan": (1, lambda kind: bytes(12) + b"\x81\0\0\x05" + kind),
    "cooked": (113, lambda kind: struct.pack(">3H8x", 0, 1, 6) + kind),
    "cooked vlan": (113, lambda kind: struct.pack(">3H8x", 0, 1, 6) + b"\x81\0\0\x05" + kind),
    "cooked 2": (276, lambda kind: kind + struct.pack(">2xIHBB8x", 1, 1, 0, 6)),
    "loopback": (0, lambda kind: b"\2\0\0\0"),
    "raw": (101, lambda kind: b""),
}


def write_capture(path, packets, link="ethernet"):
    number, header = LINKS[link]
    with path.open("wb") as file:
        writer = (dpkt.pcapng if path.suffix == ".pcapng" else dpkt.pcap).Writer(file, 2**18, number)
        for at, packet in enumerate(packets):
            writer.writepkt(
                header(b"\x86\xdd" if packet[0] >> 4 == 6 else b"\x08\0") + packet, 1.7e9 + at / 30
            )
    return path


def joined(blocks):
    """Each source's blocks as one."""
    sources = {}
    for block in blocks:
        sources.setdefault(block.source, []).append(block)
    return {
        name: Block(
            name,
            np.concatenate([block.time_ns for block in own]),
            np.concatenate([block.values for block in own]),
            channels=own[0].channels,
            rate_hz=own[0].rate_hz,
            nominal_hz=own[0].nominal_hz,
        )
        for name, own in sources.items()
    }
