"""Avro messages as plain objects: in Confluent's framing, bare, or as an object container."""

import io
import json
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from gridcls.readers.messages.avro_catalog import Catalog, schema_id
from gridcls.readers.messages.avro_schema import MISFIT, Allowance, Schema
from gridcls.readers.messages.parsed import Refused
from gridcls.readers.names import shown

CONTAINER = b"Obj\x01"
_MAX_EXPANSION = 100  # a poll has thousands of messages, so the limit on one is not enough
_SYNC = {"type": "fixed", "name": "sync", "size": 16}


def _record(**fields: Any) -> Schema:
    listed = [{"name": name, "type": kind} for name, kind in fields.items()]
    return Schema(json.dumps({"type": "record", "name": "r", "fields": listed}), (), 4)


_HEADER = _record(meta={"type": "map", "values": "bytes"}, sync=_SYNC)
_BLOCK = _record(count="long", data="bytes", sync=_SYNC)


class AvroReader:
    def __init__(self, catalog: Catalog, nesting: int, max_bytes: int, max_objects: int) -> None:
        self._catalog, self._max_bytes, self._max_objects = catalog, max_bytes, max_objects
        self._embedded = lru_cache(maxsize=4)(lambda text: Schema(text, (), nesting))

    def objects(self, value: bytes) -> list[Any]:
        """Raises Refused, and RegistryDown."""
        if value.startswith(CONTAINER):
            try:
                if objects := list(self._contained(value)):
                    return objects
                raise Refused("no_channels", "an Avro container without a record")
            except (*MISFIT, KeyError, zlib.error):
                raise Refused("undecodable", "a broken Avro container, or a wrong schema in it") from None
        if self._catalog.bare:
            return [self._datum(self._catalog.bare, value, 0, "in avro.schemas")]
        return [self.framed(value)]

    def framed(self, value: bytes) -> Any:
        # Registries count up from small ids, so a site without one is not told to fetch a huge one.
        if not (number := schema_id(value)) or (number >= 2**24 and not self._catalog.is_configured):
            raise Refused("undecodable", f"it starts as Avro does, and has no schema id: {shown(value)}")
        return self._datum(self._catalog.get(number), value, 5, number)

    def _datum(self, schema: Schema, value: bytes, start: int, name: int | str) -> Any:
        stream = io.BytesIO(value)
        stream.seek(start)
        try:
            datum = schema.read(stream, self._allowance(len(value)))
            # Avro has no checksum, so bytes left over are the only sign of another schema.
            if stream.tell() == len(value):
                return datum
        except MISFIT:
            pass
        raise Refused("undecodable", f"it does not fit the Avro schema {name}: {shown(value)}")

    def _contained(self, value: bytes) -> Iterator[Any]:
        room = min(self._max_bytes, _MAX_EXPANSION * len(value))
        stream, allowance = io.BytesIO(value), self._allowance(len(value))
        stream.seek(len(CONTAINER))
        header = _HEADER.read(stream, allowance)
        schema, codec = self._embedded(header["meta"]["avro.schema"]), header["meta"].get("avro.codec")
        if codec not in (None, b"null", b"deflate"):
            raise Refused("undecodable", f"an Avro container in {shown(codec)}: use deflate, or no codec")
        while stream.tell() < len(value):
            block = _BLOCK.read(stream, allowance)
            data = block["data"]
            if codec == b"deflate":
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, room + 1)
            if (room := room - len(data)) < 0:
                raise Refused("too_large", "an Avro container that expands too far")
            records = io.BytesIO(data)
            for _ in range(block["count"]):
                allowance.spend(1 + schema.weight // 64)
                yield schema.read(records, allowance)
            if block["sync"] != header["sync"] or records.tell() != len(data):
                raise ValueError

    def _allowance(self, size: int) -> Allowance:
        return Allowance(min(self._max_objects, 64 + 4 * size))
