"""The TCP and UDP packets of a pcap or pcapng file."""

import logging
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import dpkt

from gridcls.errors import UserError

log = logging.getLogger(__name__)

_MAX_RECORD_BYTES = 2**24
_MAX_DATAGRAMS, _MAX_FRAGMENTS = 32, 128  # that are being put together
_PCAPNG = b"\n\r\r\n"
_TRANSPORTS = {dpkt.ip.IP_PROTO_TCP: dpkt.tcp.TCP, dpkt.ip.IP_PROTO_UDP: dpkt.udp.UDP}


def _raw_ip(data: bytes) -> Any:
    return dpkt.ip6.IP6(data) if data[0] >> 4 == 6 else dpkt.ip.IP(data)


def _cooked(header: Any) -> Callable[[bytes], Any]:
    """As Ethernet, since dpkt looks for VLAN tags only there."""
    return lambda data: (
        dpkt.ethernet.Ethernet(
            bytes(12) + header(data[: header.__hdr_len__]).ethtype.to_bytes(2) + data[header.__hdr_len__ :]
        ).data
    )


# By the link types' numbers in files, which are not dpkt's DLT constants on every system.
_LINKS: dict[int, Callable[[bytes], Any]] = {
    1: lambda data: dpkt.ethernet.Ethernet(data).data,
    113: _cooked(dpkt.sll.SLL),
    276: _cooked(dpkt.sll2.SLL2),
    **dict.fromkeys((0, 108), lambda data: _raw_ip(data[4:])),  # loopback
    **dict.fromkeys((12, 14, 101, 228, 229), _raw_ip),
}


class Packet(NamedTuple):
    number: int  # from 1, as Wireshark counts
    sender: bytes
    receiver: bytes
    transport: Any  # dpkt's TCP or UDP


class _Damaged(Exception):
    pass


def packets(path: Path, report: Callable[[float], None]) -> Iterator[Packet]:
    """`report` gets the share that is done. A file that breaks off is read up to there, with a warning."""
    datagrams: dict[object, dict[int, tuple[bytes, bool]]] = {}
    unknown_links: set[int] = set()
    size, number = path.stat().st_size, 0
    with path.open("rb") as file:
        magic = file.read(4)
        file.seek(0)
        if magic != _PCAPNG and int.from_bytes(magic) not in dpkt.pcap.MAGIC_TO_PKT_HDR:
            raise UserError(
                f"{path} is not a pcap or pcapng file. Save it as one, with Wireshark or editcap."
            )
        try:
            for number, (link, data) in enumerate((_pcapng if magic == _PCAPNG else _pcap)(file), 1):
                if not number % 4096:
                    report(file.tell() / size)
                if link not in _LINKS:
                    unknown_links.add(link)
                elif packet := _packet(number, link, data, datagrams):
                    yield packet
        except (_Damaged, struct.error, dpkt.UnpackError):
            log.warning("%s is cut off or damaged after packet %d, and was read up to there.", path, number)
    if unknown_links:
        log.warning("%s: packets of the link types %s were passed over.", path, sorted(unknown_links)[:5])


def _read(file: BinaryIO, count: int) -> bytes:
    """dpkt's own readers believe any length, and take the first interface's link type for all."""
    if not 0 <= count <= _MAX_RECORD_BYTES or len(data := file.read(count)) < count:
        raise _Damaged
    return data


def _pcap(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    head = _read(file, dpkt.pcap.FileHdr.__hdr_len__)
    record = dpkt.pcap.MAGIC_TO_PKT_HDR[int.from_bytes(head[:4])]
    link = (dpkt.pcap.FileHdr if head[0] == 0xA1 else dpkt.pcap.LEFileHdr)(head).linktype & 0xFFFF
    while head := file.read(record.__hdr_len__):
        yield link, _read(file, record(head).caplen)


def _pcapng(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    order, links = "<", list[int]()
    while head := file.read(12):
        if head.startswith(_PCAPNG):
            order, links = ">" if head[8:9] == b"\x1a" else "<", []
        kind, length, first = struct.unpack(f"{order}3I", head)
        body = _read(file, length - 12)
        if kind == dpkt.pcapng.PCAPNG_BT_IDB:
            links.append(struct.unpack_from(f"{order}H", head, 8)[0])
        elif kind == dpkt.pcapng.PCAPNG_BT_EPB and first < len(links):
            yield links[first], body[16 : 16 + struct.unpack_from(f"{order}I", body, 8)[0]]
        elif kind == dpkt.pcapng.PCAPNG_BT_SPB and links:
            yield links[0], body[:-4][:first]


def _packet(
    number: int, link: int, data: bytes, datagrams: dict[object, dict[int, tuple[bytes, bool]]]
) -> Packet | None:
    try:
        ip = _LINKS[link](data)
        if isinstance(ip, dpkt.ip.IP):
            identity, start, more = ip.id, 8 * ip.offset, ip.mf
        elif isinstance(ip, dpkt.ip6.IP6):
            part = ip.extension_hdrs.get(dpkt.ip.IP_PROTO_FRAGMENT)
            identity, start, more = (part.id, 8 * part.frag_off, part.m_flag) if part else (0, 0, 0)
        else:
            return None
        if ip.p not in _TRANSPORTS:
            return None
        transport = ip.data
        if start or more:  # a concentrator's datagrams are often larger than the link carries
            name = ip.src, ip.dst, identity
            if not (whole := _reassembled(datagrams, name, start, bytes(ip.data), bool(more))):
                return None
            transport = _TRANSPORTS[ip.p](whole)
    except Exception:  # dpkt raises all kinds at malformed packets, which are like those that never came
        return None
    return None if isinstance(transport, bytes) else Packet(number, ip.src, ip.dst, transport)


def _reassembled(
    datagrams: dict[object, dict[int, tuple[bytes, bool]]], name: object, start: int, data: bytes, more: bool
) -> bytes | None:
    parts = datagrams.setdefault(name, {})
    parts[start] = data, more
    whole, more = b"", True
    while more and (part := parts.get(len(whole))) and part[0]:
        whole, more = whole + part[0], part[1]
    if not more or len(parts) > _MAX_FRAGMENTS:
        del datagrams[name]
    elif len(datagrams) > _MAX_DATAGRAMS:
        del datagrams[next(iter(datagrams))]
    return None if more else whole
