"""Avro and line protocol rewritten as JSON, and wrapped keys as the names in them.

So one mapping serves all three, on JSON's fast path: writing and reading a sample again costs less than
walking it in Python would. Each line or contained record becomes a message with its original's offset.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from gridcls.config.avro import Avro
from gridcls.config.settings import Limits
from gridcls.readers.messages.arrow_framing import CONTINUE
from gridcls.readers.messages.avro_catalog import catalog, schema_id
from gridcls.readers.messages.avro_format import CONTAINER, AvroReader
from gridcls.readers.messages.line_protocol_format import is_line_protocol, metrics, with_plain_names
from gridcls.readers.messages.parsed import JSON_MARK, KafkaRecord, Parsed, Refused

AVRO, LINE_PROTOCOL = "Avro", "Influx line protocol"
_MAX_KEY_BYTES = 2**16
_MAX_GROWTH = 128
_OTHERS = b"{", b"\xaa", b"\xff"  # the first bytes of JSON, C37.118 and Arrow
_WRAPPERS = b"{\0"  # the first bytes of keys in JSON and in Avro
_encode = msgspec.json.Encoder().encode


class Rewritten(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes
    offset: int


class Transcoder:
    def __init__(self, avro: Avro, limits: Limits, source: str = "") -> None:
        self._source = source
        self._catalog, self._max_bytes = catalog(avro, limits.nesting), limits.message_bytes
        self._max_objects = max(1024, limits.message_bytes // 128)
        self._avro = AvroReader(self._catalog, limits.nesting, self._max_bytes, self._max_objects)

    def format_of(self, value: bytes | None) -> str | None:
        """None for a message that is left as it is."""
        if not value or len(value) > self._max_bytes or value.startswith((CONTINUE, JSON_MARK)):
            return None
        if self._catalog.bare or value.startswith((b"\0", CONTAINER)):
            return AVRO
        return LINE_PROTOCOL if not value.startswith(_OTHERS) and is_line_protocol(value) else None

    def objects(self, value: bytes, form: str) -> Iterator[Any]:
        """A part that cannot be read comes as its Refused. Raises RegistryDown."""
        try:
            yield from self._avro.objects(value) if form == AVRO else metrics(value, self._max_objects)
        except Refused as refusal:
            yield refusal

    def to_json(self, records: Sequence[KafkaRecord], parsed: Parsed) -> Sequence[KafkaRecord]:
        """Gives `records` itself if nothing had to change. Raises RegistryDown."""
        odd = {key for record in records if (key := record.key) and key[0] in _WRAPPERS}
        keys: dict[bytes | None, bytes | None] = {
            key: self._name_in(key) for key in odd if self._wrapped(key)
        }
        if not keys and not self._catalog.bare:
            values = [record.value for record in records]
            if values and all(values):
                least, most = min(values), max(values)
                if least[:1] == most[:1] and least.startswith(_OTHERS):
                    return records
        written: list[KafkaRecord] = []
        for record in records:
            topic, key, offset = record.topic, keys.get(record.key, record.key), record.offset
            if not (form := self.format_of(record.value)):
                written.append(record if key is record.key else Rewritten(topic, key, record.value, offset))
                continue
            written += [Rewritten(topic, key, text, offset) for text in self._texts(record, form, parsed)]
        return written

    def _texts(self, record: KafkaRecord, form: str, parsed: Parsed) -> list[bytes]:
        # Avro leaves its names out, so a few bytes can stand for any amount of text.
        texts, room = [], min(4 * self._max_bytes, 2**14 + _MAX_GROWTH * len(record.value))
        for one in self.objects(record.value, form):
            if isinstance(one, Refused):
                parsed.refuse(record, one.reason, one.detail)
                continue
            texts.append(text := _encode(one if form == AVRO else with_plain_names(one, self._source)))
            if (room := room - len(text)) < 0 or len(text) > self._max_bytes:
                parsed.refuse(record, "too_large", "written as JSON, it is too long for limits.message_bytes")
                return []
        return texts

    def _wrapped(self, key: bytes | None) -> bool:
        if not key or len(key) > _MAX_KEY_BYTES:
            return False
        return (
            b'"schema"' in key and b'"payload"' in key
            if key.startswith(b"{")
            else self._catalog.is_configured and schema_id(key) > 0
        )

    def _name_in(self, key: Any) -> bytes | None:
        """Kafka Connect writes a key as it does a value. A record's fields are joined by colons."""
        with suppress(Refused, ValueError, RecursionError, KeyError):
            inner = json.loads(key)["payload"] if key.startswith(b"{") else self._avro.framed(key)
            parts = list(inner.values()) if isinstance(inner, dict) else [inner]
            if all(type(part) in (str, int) for part in parts):
                return ":".join(map(str, parts)).encode()
        return None
