"""Kafka's codecs as streams of small chunks, so that nothing has to be decompressed whole."""

import io
import struct
import zlib
from collections.abc import Callable, Iterator

import lz4.frame  # type: ignore[import-untyped]
import snappy  # type: ignore[import-untyped]
import zstandard

_CHUNK_BYTES = 2**19  # most batches are one chunk, and need no joining
_GZIP, _GZIP_INPUT_BYTES = zlib.MAX_WBITS | 16, 2**14
# A snappy block cannot be read in parts. One that fits a broker's default limit expands to 22 MB at most.
_SNAPPY_BLOCK_BYTES = 32 * 2**20
_XERIAL_MAGIC, _XERIAL_HEADER_BYTES = b"\x82SNAPPY\0", 16

# What the codecs raise on damaged data. lz4 has nothing narrower than RuntimeError.
ERRORS = (zlib.error, snappy.UncompressError, RuntimeError, zstandard.ZstdError, struct.error)


class TooLarge(Exception):
    """Reading on would take more memory or time than one batch is given."""

    def __init__(self, size: int) -> None:
        self.size = size


def _plain(data: memoryview) -> Iterator[bytes]:
    yield bytes(data)


def _gzip(data: memoryview) -> Iterator[bytes]:
    member = zlib.decompressobj(_GZIP)
    # zlib copies the input that it has left after every chunk, so it gets little at a time.
    for at in range(0, len(data), _GZIP_INPUT_BYTES):
        rest: bytes | memoryview = data[at : at + _GZIP_INPUT_BYTES]
        while (chunk := member.decompress(rest, _CHUNK_BYTES)) or member.eof:
            yield chunk
            rest = member.unconsumed_tail
            if member.eof:
                rest, member = member.unused_data, zlib.decompressobj(_GZIP)


def _snappy(data: memoryview) -> Iterator[bytes]:
    """Java frames its blocks. librdkafka sends a single bare one."""
    if data[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        yield _snappy_block(data)
        return
    at = _XERIAL_HEADER_BYTES
    while at < len(data):
        end = at + 4 + struct.unpack_from(">I", data, at)[0]
        yield _snappy_block(data[at + 4 : end])
        at = end


def _snappy_block(block: memoryview) -> bytes:
    size = 0  # a block starts with it, as an unsigned varint
    for place, byte in enumerate(block[:5]):
        size |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            break
    if size > _SNAPPY_BLOCK_BYTES:
        raise TooLarge(size)
    return bytes(snappy.decompress(bytes(block)))


def _lz4(data: memoryview) -> Iterator[bytes]:
    context, rest = lz4.frame.create_decompression_context(), data
    while True:
        chunk, used, _ = lz4.frame.decompress_chunk(context, rest, max_length=_CHUNK_BYTES)
        if not chunk and not used:
            return
        rest = rest[used:]
        yield chunk


def _zstd(data: memoryview) -> Iterator[bytes]:
    reader = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(data), read_across_frames=True)
    while chunk := reader.read(_CHUNK_BYTES):
        yield chunk


# By the codec's number in a batch's attributes.
CODECS: dict[int, Callable[[memoryview], Iterator[bytes]]] = dict(
    enumerate([_plain, _gzip, _snappy, _lz4, _zstd])
)
