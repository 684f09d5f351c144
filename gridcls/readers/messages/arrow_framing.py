"""What an Arrow IPC stream will expand to, read from its headers before anything is allocated.

pyarrow trusts the sizes that a compressed stream declares, and has no call that shows them. The field
numbers are those of Arrow's Message.fbs.
"""

import struct
from functools import lru_cache
from typing import NamedTuple

CONTINUE = b"\xff\xff\xff\xff"
_SCHEMA, _DICTIONARY, _BATCH = 1, 2, 3
_CACHED_BYTES = 8192
_FEW_PARTS = 3  # a schema, a dictionary and a batch
_int32, _int64 = struct.Struct("<i").unpack_from, struct.Struct("<q").unpack_from


class Outline(NamedTuple):
    schema: bytes
    batches: memoryview  # all that lies between the schema and the end mark
    rows: int
    size: int  # bytes, once decompressed
    has_dictionary: bool
    headers: bytes  # of all its parts, which settle where its values lie; empty if they are many or long


def outline(stream: bytes) -> Outline:
    """Raises ValueError or struct.error if it is no whole stream."""
    at = start = rows = size = 0
    headers: list[bytes] = []
    has_dictionary = False
    while at < len(stream):
        (length,) = _int32(stream, at + 4)
        if not stream.startswith(CONTINUE, at) or length < 0:
            raise ValueError("a part of the stream has no header")
        if not length:
            if at + 8 < len(stream):
                raise ValueError("there are bytes after the end of the stream")
            break
        body = at + 8 + length
        read = _cached_header if length < _CACHED_BYTES else _header
        kind, body_size, count, plain, packed = read(header := stream[at + 8 : body])
        if len(headers) <= _FEW_PARTS:
            headers.append(header)
        if (kind == _SCHEMA) != (at == 0) or body + body_size > len(stream):
            raise ValueError("the stream is cut short or out of order")
        size += plain
        for offset, stored in packed:
            size += max(stored, _int64(stream, body + offset)[0])
        at = body + body_size
        start = start or at
        rows += count if kind == _BATCH else 0
        has_dictionary |= kind == _DICTIONARY
    few = len(headers) <= _FEW_PARTS and sum(map(len, headers)) <= 2 * _CACHED_BYTES
    batches = memoryview(stream)[start:at]
    return Outline(stream[:start], batches, rows, size, has_dictionary, b"".join(headers) if few else b"")


def _header(data: bytes) -> tuple[int, int, int, int, tuple[tuple[int, int], ...]]:
    """A part's kind, body size, rows, plain bytes, and the place and size of each compressed buffer."""
    message = _follow(data, 0)
    kind = data[at] if (at := _field(data, message, 1)) else 0
    body_size = _int64(data, at)[0] if (at := _field(data, message, 3)) else 0
    # Before version 5, compression was declared elsewhere.
    version = struct.unpack_from("<h", data, at)[0] + 1 if (at := _field(data, message, 0)) else 1
    if kind not in (_SCHEMA, _DICTIONARY, _BATCH) or body_size < 0 or version < 5:
        raise ValueError("a part of the stream is not of Arrow 1.0 or later")
    if kind == _SCHEMA:
        return kind, body_size, 0, 0, ()
    batch = _follow(data, _field(data, message, 2))
    if kind == _DICTIONARY:
        batch = _follow(data, _field(data, batch, 1))
    rows = _int64(data, at)[0] if (at := _field(data, batch, 0)) else 0
    vector = _follow(data, _field(data, batch, 2))
    count = struct.unpack_from("<I", data, vector)[0]
    listed = struct.iter_unpack("<qq", data[vector + 4 : vector + 4 + 16 * count])
    buffers = tuple((offset, stored) for offset, stored in listed if stored)
    if rows < 0 or any(min(offset, stored) < 0 or offset + stored > body_size for offset, stored in buffers):
        raise ValueError("a buffer lies outside the stream")
    if _field(data, batch, 3):
        return kind, body_size, rows, 0, buffers
    return kind, body_size, rows, sum(stored for _, stored in buffers), ()


# A producer's messages nearly all have the same headers.
_cached_header = lru_cache(maxsize=512)(_header)


def _follow(data: bytes, at: int) -> int:
    return at + int(struct.unpack_from("<I", data, at)[0])


def _field(data: bytes, table: int, number: int) -> int:
    """Where a field of a flatbuffer table lies, or 0 if it is left out."""
    layout = table - _int32(data, table)[0]
    if layout < 0:
        raise ValueError("a header points outside itself")
    if 4 + 2 * number >= struct.unpack_from("<H", data, layout)[0]:
        return 0
    offset: int = struct.unpack_from("<H", data, layout + 4 + 2 * number)[0]
    if table + offset >= len(data):
        raise ValueError("a header points outside itself")
    return offset and table + offset
