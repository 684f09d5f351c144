"""The C37.118 frames of a packet capture, on any port, among any other traffic."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

import dpkt

from gridcls.readers.c37118 import frames
from gridcls.readers.files.packets import Packet, packets
from gridcls.readers.files.tcp_reassembly import TcpReassembly

_MAX_FLOWS = 4096
_WAITING_BYTES, _ALL_WAITING_BYTES = 2**20, 2**26  # behind a missing segment


class CapturedFrame(NamedTuple):
    """In the form of a Kafka record."""

    key: bytes  # the sender's address, and the server's port
    value: bytes
    offset: int  # the packet's number
    topic: str = ""


@dataclass(slots=True)
class _Flow:
    key: bytes
    number: int  # of its first packet
    tcp: TcpReassembly | None
    syn: int | None = None
    splitter: frames.Splitter = field(default_factory=frames.Splitter)
    found: int = 0
    faults: Counter[str] = field(default_factory=Counter)


def captured_frames(
    path: Path, rejected: Counter[str], report: Callable[[float], None]
) -> Iterator[CapturedFrame]:
    flows = _Flows(rejected)
    for packet in packets(path, report):
        yield from flows.add(packet)
    yield from flows.end()


class _Flows:
    def __init__(self, rejected: Counter[str]) -> None:
        self._flows: dict[tuple[bytes, int, bytes, int, bool], _Flow] = {}  # the longest silent first
        self._newest: dict[bytes, _Flow] = {}
        self._spans: dict[bytes, tuple[int, bytes, bytes]] = {}  # each stream's latest flow, and its times
        self._rejected, self._waiting_bytes, self._number = rejected, 0, 0

    def add(self, packet: Packet) -> Iterator[CapturedFrame]:
        segment, self._number = packet.transport, packet.number
        is_tcp = isinstance(segment, dpkt.tcp.TCP)
        syn = is_tcp and bool(segment.flags & dpkt.tcp.TH_SYN)
        if not (segment.data or syn):
            return
        name = packet.sender, segment.sport, packet.receiver, segment.dport, is_tcp
        flow = self._flows.pop(name, None)
        if not flow or (syn and flow.syn != segment.seq):
            if flow:
                yield from self._close(flow)
            flow = _new_flow(packet, is_tcp, syn)
            # What waits in an earlier connection of the same device comes before anything in this one.
            if earlier := self._newest.get(flow.key):
                yield from self._drain(earlier)
            self._newest[flow.key] = flow
        self._flows[name] = flow
        if tcp := flow.tcp:
            before = tcp.waiting_bytes
            pieces = tcp.add(segment.seq + syn, segment.data)
            while tcp.waiting_bytes > _WAITING_BYTES:
                pieces += tcp.skip()
            self._waiting_bytes += tcp.waiting_bytes - before
        yield from self._split(flow, pieces if tcp else [segment.data])
        while len(self._flows) > _MAX_FLOWS or self._waiting_bytes > _ALL_WAITING_BYTES:
            yield from self._close(self._flows.pop(next(iter(self._flows))))

    def end(self) -> Iterator[CapturedFrame]:
        for flow in self._flows.values():
            yield from self._close(flow)

    def _drain(self, flow: _Flow) -> Iterator[CapturedFrame]:
        if flow.tcp and flow.tcp.waiting_bytes:
            self._waiting_bytes -= flow.tcp.waiting_bytes
            yield from self._split(flow, flow.tcp.finish()[:-1])

    def _close(self, flow: _Flow) -> Iterator[CapturedFrame]:
        yield from self._drain(flow)
        yield from self._split(flow, [b""])
        if self._newest.get(flow.key) is flow:
            del self._newest[flow.key]
        if flow.found > 1:  # in a gigabyte of other traffic, one checksum fits by chance
            self._rejected.update(flow.faults)

    def _split(self, flow: _Flow, pieces: list[bytes]) -> Iterator[CapturedFrame]:
        for piece in pieces:
            found, faults = flow.splitter.feed(piece, final=not piece)
            flow.found += len(found)
            flow.faults.update(faults)
            for frame in found:
                if frames.kind_of(frame) != frames.DATA or not self._is_copy(flow, frame):
                    yield CapturedFrame(flow.key, frame, self._number)

    def _is_copy(self, flow: _Flow, frame: bytes) -> bool:
        """Whether the device has sent this moment to another client, which would look like a step back."""
        if len(self._spans) > _MAX_FLOWS:
            self._spans.clear()
        stream, stamp = flow.key + frame[4:6], frame[6:10] + frame[11:14]
        leader, first, last = self._spans.get(stream) or (flow.number, stamp, stamp)
        if leader != flow.number and first <= stamp <= last:
            return True
        self._spans[stream] = flow.number, min(first, stamp), stamp
        return False


def _new_flow(packet: Packet, is_tcp: bool, syn: bool) -> _Flow:
    """A device stays the same whatever port a client picks. Without a handshake, that is the higher one."""
    segment, port = packet.transport, min(packet.transport.sport, packet.transport.dport)
    if syn:
        port = segment.sport if segment.flags & dpkt.tcp.TH_ACK else segment.dport
    key = f"{ip_address(packet.sender)}:{port}".encode()
    if not is_tcp:
        return _Flow(key, packet.number, None)
    first = segment.seq + 1 if syn else None
    return _Flow(key, packet.number, TcpReassembly(first), segment.seq if syn else None)
