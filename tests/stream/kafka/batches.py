"""Record batches of any decompressed size, built and sent without ever holding that much."""

import functools
import gzip
import struct
import time
from contextlib import closing

import lz4.frame
import zstandard
from kafka import KafkaAdminClient
from kafka.codec import snappy_encode
from kafka.protocol.producer import ProduceRequest
from kafka.record.util import calc_crc32c, encode_varint

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
MIB = 2**20
_SPACES = b" " * MIB


def varint(number):
    encoded = bytearray()
    encode_varint(number, encoded.append)
    return bytes(encoded)


def _pieces(messages):
    for number, message in enumerate(messages):
        value, mebibytes, headers = message if isinstance(message, tuple) else (message, 0, 0)
        size = len(value) + mebibytes * MIB
        head, tail = b"\0\0" + varint(number) + varint(-1) + varint(size), varint(headers) + b"\0\0" * headers
        yield varint(len(head) + size + len(tail)) + head + value
        yield from [_SPACES] * mebibytes
        yield tail


def _compressed(codec, pieces):
    if codec == "lz4":  # Kafka reads only one frame
        stream = lz4.frame.LZ4FrameCompressor(block_linked=False)
        return b"".join([stream.begin(), *map(stream.compress, pieces), stream.flush()])
    compress = {
        "none": bytes,
        "gzip": gzip.compress,
        "snappy": lambda piece: snappy_encode(piece)[16:],
        "zstd": zstandard.compress,
    }[codec]
    header = snappy_encode(b"") if codec == "snappy" else b""
    return header + b"".join(map(functools.cache(compress), pieces))


def batch(codec, messages, payload=None):
    """A message is its value, or `(value, MiB of spaces to pad it with, number of empty headers)`."""
    now, count = round(time.time() * 1000), len(messages)
    body = struct.pack(">hiqqqhii", CODECS.index(codec), count - 1, now, now, -1, -1, -1, count)
    body += _compressed(codec, _pieces(messages)) if payload is None else payload
    return struct.pack(">qiibI", 0, len(body) + 9, -1, 2, calc_crc32c(body)) + body


def send(broker, topic, *batches):
    with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:

        async def produce(records):
            request = ProduceRequest(
                acks=1, timeout_ms=30_000, topic_data=[(topic, [(0, records)])], version=8
            )
            return await admin._manager.send(request)

        for records in batches:
            (answer,) = admin._manager.run(produce, records).responses[0].partition_responses
            assert not answer.error_code, answer
