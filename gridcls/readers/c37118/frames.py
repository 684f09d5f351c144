"""What all frames share: a header, a checksum, and how to find them again after garbage."""

import re
import struct
from binascii import crc_hqx

SYNC = b"\xaa"
DATA, HEADER, CFG1, CFG2, COMMAND, CFG3 = range(6)
# After SYNC: type and version, FRAMESIZE, IDCODE, SOC, and FRACSEC under a byte of time quality.
HEAD = struct.Struct(">xBHHII")
CHECKSUM_BYTES = 2
MAX_BYTES = 0xFFFF

_SMALLEST = HEAD.size + CHECKSUM_BYTES
_SECOND_BYTES = bytes(kind << 4 | version for kind in range(6) for version in range(3))
_START = re.compile(b"\xaa(?:[" + re.escape(_SECOND_BYTES) + rb"]|\Z)")


def kind_of(frame: bytes) -> int:
    return frame[1] >> 4


def idcode_of(frame: bytes) -> int:
    return frame[4] << 8 | frame[5]


def framed(kind: int, version: int, idcode: int, soc: int, fracsec: int, body: bytes) -> bytes:
    """
    >>> framed(COMMAND, 1, 7734, 1149591600, 0x0F0BBFD0, bytes([0, 2])).hex()
    'aa4100121e36448560300f0bbfd00002ce00'
    """
    frame = SYNC + HEAD.pack(kind << 4 | version, _SMALLEST + len(body), idcode, soc, fracsec)[1:] + body
    return frame + crc_hqx(frame, 0xFFFF).to_bytes(2)


class Splitter:
    """Cuts bytes into frames whose checksum is right. It keeps less than one frame between calls."""

    __slots__ = ("_due", "_last", "_rest")

    def __init__(self) -> None:
        self._rest = b""
        # Where the next frame should start. A false start anywhere else belongs to a fault already counted.
        self._due = 0
        self._last = b""  # the last good frame's FRAMESIZE and IDCODE

    def feed(self, data: bytes, final: bool = False) -> tuple[list[bytes], list[str]]:
        """The frames, and a reason for each stretch that is none. With `final`, nothing continues `data`."""
        data, due, last = self._rest + data, self._due, self._last
        frames: list[bytes] = []
        faults: list[str] = []
        # Every false start costs a checksum of up to 64 kB, so bytes full of them are given up.
        at, end, patience = 0, len(data), 16 * len(data)
        unfinished: int | None = None
        while patience > 0 and (start := _START.search(data, at)):
            at = start.start()
            claim = data[at + 2 : at + 6]
            size = claim[0] << 8 | claim[1] if len(claim) == 4 else MAX_BYTES
            if unfinished is None and 0 <= due < at:
                faults.append("undecodable")
                due = -1
            if at + size > end and not final:
                if unfinished is None:
                    unfinished = at
                    if claim == last:
                        break
                # A wrong FRAMESIZE must not hold up the frames behind it, so the search goes on.
            elif unfinished is not None and last and claim[2:] != last[2:]:
                pass  # among so many measurements, a checksum alone would now and then fit by chance
            elif size < _SMALLEST or at + size > end:
                if at == due:
                    faults.append("undecodable" if size < _SMALLEST else "too_large")
                    due = -1
            elif crc_hqx(frame := data[at : at + size], 0xFFFF):
                patience -= size
                if at == due:
                    faults.append("bad_checksum")
                    due += size
            else:
                if unfinished == due:
                    faults.append("too_large")
                frames.append(frame)
                at = due = at + size
                unfinished, last = None, claim
                continue
            at += 1
        kept = end if unfinished is None else unfinished
        if 0 <= due < kept:
            faults.append("undecodable")
        self._rest, self._due, self._last = data[kept:], 0 if final else max(-1, due - kept), last
        return frames, faults
