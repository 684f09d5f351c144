"""What the readers of messages hand to the decoder."""

from dataclasses import dataclass, field
from typing import Protocol

from gridcls.signals.samples import Block, Floats, Ints

# `encode` starts its JSON with this, and puts the key in an Arrow schema's metadata. Such a message is
# in the signal's own names and units, so no mapping applies to it.
MARK = "gridcls"
JSON_MARK = b'{"gridcls":1,'


class KafkaRecord(Protocol):
    @property
    def topic(self) -> str: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes: ...
    @property
    def offset(self) -> int: ...


@dataclass(frozen=True, slots=True)
class Failure:
    """A message that was passed over. `detail` is short and safe to log."""

    offset: int
    reason: str
    detail: str


class Refused(Exception):
    """Ends the reading of one message."""

    def __init__(self, reason: str, detail: str) -> None:
        self.reason, self.detail = reason, detail


@dataclass(slots=True)
class Samples:
    """Single rows of many sources, in the order that they arrived."""

    offsets: Ints
    sources: list[str]
    time_ns: Ints
    values: Floats  # (n, channels), or (n, 1) with `columns`
    columns: list[int] | None = None  # with one value a message: the channel of each

    def take(self, rows: Ints) -> "Samples":
        sources, columns = (
            [self.sources[at] for at in rows],
            self.columns and [self.columns[at] for at in rows],
        )
        return Samples(self.offsets[rows], sources, self.time_ns[rows], self.values[rows], columns)


@dataclass(slots=True)
class Parsed:
    samples: list[Samples] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)

    def refuse(self, record: KafkaRecord, reason: str, detail: str) -> None:
        self.failures.append(Failure(record.offset, reason, detail))
