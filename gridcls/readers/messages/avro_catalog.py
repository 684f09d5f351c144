"""Avro schemas by their ids, from files and from the registry, in a bounded cache for the whole process."""

import time
from collections import Counter, deque
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from gridcls.config.avro import Avro
from gridcls.errors import UserError
from gridcls.readers.messages.avro_registry import Registry, RegistryDown
from gridcls.readers.messages.avro_schema import MAX_SCHEMA_BYTES, Schema
from gridcls.readers.messages.parsed import KafkaRecord, Refused

MAX_WEIGHT = 200_000  # about 60 MB
MAX_UNKNOWN = 65_536  # more than a poll has messages and keys
ASK_AGAIN_S = 30.0
FLOOD = 32  # unknown ids within that time
_RETRY_S = 1.0


def schema_id(framed: bytes | None) -> int:
    """The id in Confluent's framing, or 0. No schema has that id, and a small binary key starts with it."""
    return int.from_bytes(framed[1:5]) if framed and framed[:1] == b"\0" and len(framed) >= 5 else 0


class Catalog:
    def __init__(self, avro: Avro, nesting: int) -> None:
        """Raises UserError if a file or a secret is wrong. It connects to nothing."""
        self._path, self._nesting = avro.schemas, nesting
        self._registry = Registry(avro, avro.registry_url) if avro.registry_url else None
        self._known: dict[int, Schema] = {}
        self._weight = 0
        self._unknown: dict[int, tuple[str, float]] = {}  # why, and when to ask again
        self._missed_at: deque[float] = deque(maxlen=FLOOD)
        self._outage, self.retry_at = "", 0.0
        self.is_configured = bool(avro.schemas or avro.registry_url)
        self.bare: Schema | None = None  # for messages that carry no id
        if self._path:
            self._check_files(self._path)

    def get(self, number: int) -> Schema:
        """Raises Refused. After `fetch` it seldom needs a request, but may raise RegistryDown."""
        if number not in self._known and number not in self._unknown:
            self._look_up(number)
        if schema := self._known.get(number):
            return schema
        raise Refused("unknown_schema", f"Avro schema {number}: {self._unknown[number][0]}")

    def fetch(self, records: Sequence[KafkaRecord]) -> None:
        """Looks up the schemas of a poll's messages and keys, in their order. Raises RegistryDown."""
        for number, count in Counter([one for record in records for one in self._ids(record)]).items():
            if not number or number in self._known:
                continue
            now = time.monotonic()
            if number in self._unknown:
                if now >= self._unknown[number][1]:
                    self._look_up(number)
            elif count == 1 and len(self._missed_at) == FLOOD and now - self._missed_at[0] < ASK_AGAIN_S:
                # Another binary format is on the topic, with a new "id" in each message. A real one returns.
                self._note_unknown(number, "it came amid many unknown ids, so it was not looked up", now)
            else:
                self._look_up(number)

    def answered(self, records: Sequence[KafkaRecord]) -> int:
        """How many of them, from the first, `fetch` has nothing left to ask about."""
        open_ = (at for at, record in enumerate(records) if not all(map(self._has_answer, self._ids(record))))
        return next(open_, len(records))

    def _ids(self, record: KafkaRecord) -> tuple[int, int]:
        return 0 if self.bare else schema_id(record.value), schema_id(record.key)

    def _has_answer(self, number: int) -> bool:
        unknown = self._unknown.get(number)
        return not number or number in self._known or bool(unknown and time.monotonic() < unknown[1])

    def _look_up(self, number: int) -> None:
        try:
            schema = self._find(number)
        except ValueError as error:
            self._missed_at.append(now := time.monotonic())
            self._note_unknown(number, str(error), now + ASK_AGAIN_S)
            return
        self._unknown.pop(number, None)
        self._weight += schema.weight
        while self._weight > MAX_WEIGHT and self._known:
            self._weight -= self._known.pop(next(iter(self._known))).weight
        self._known[number] = schema

    def _note_unknown(self, number: int, why: str, ask_at: float) -> None:
        if len(self._unknown) >= MAX_UNKNOWN:
            self._unknown.clear()
        self._unknown[number] = why, ask_at

    def _find(self, number: int) -> Schema:
        if self._path:
            file = self._path / f"{number}.avsc" if self._path.is_dir() else self._path
            if file.stem == str(number) and file.exists():
                return self._from_file(file)
        if not self._registry:
            raise ValueError(f"it needs avro.registry_url, or {number}.avsc in the folder avro.schemas")
        if (began := time.monotonic()) < self.retry_at:
            raise RegistryDown(self._outage)
        try:
            own, *others = self._registry.texts(number)
        except RegistryDown as error:
            # A registry that hangs must leave most of the time to the partitions that do not need it.
            now = time.monotonic()
            self._outage, self.retry_at = str(error), now + max(_RETRY_S, 4 * (now - began))
            raise
        return Schema(own, others, self._nesting)

    def _from_file(self, file: Path) -> Schema:
        """Named types may be defined in the files beside it that have no id."""
        try:
            beside = [one for one in sorted(file.parent.glob("*.avsc")) if not one.stem.isdecimal()]
            own, others = _text(file), [_text(one) for one in beside if one != file]
        except OSError as error:
            raise ValueError(f"{error.filename} cannot be read ({error.strerror})") from None
        try:
            return Schema(own, (), self._nesting)
        except ValueError:
            return Schema(own, others, self._nesting)

    def _check_files(self, path: Path) -> None:
        files = [one for one in path.glob("*.avsc") if one.stem.isdecimal()] if path.is_dir() else [path]
        if not files and not self._registry:
            raise UserError(
                f"avro.schemas, {path}, has no file named by a schema's id, such as 7.avsc. "
                "For messages that carry no id, give the schema's file in place of its folder."
            )
        for file in files:
            try:
                schema = self._from_file(file)
            except ValueError as error:
                raise UserError(f"Cannot use the Avro schema {file}: {error}.") from None
            self.bare = None if file.stem.isdecimal() else schema


def _text(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(MAX_SCHEMA_BYTES + 1)


# Partitions and connections come and go, and an outage of the registry must not meet an empty cache.
catalog = lru_cache(maxsize=1)(Catalog)
