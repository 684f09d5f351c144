"""One partition's messages between the poll and the engine. Those that may decide an event go first.

PMUs keep time together, so a whole fleet's hops end at once, and the model needs a good part of a second
for them. Sources are independent: reading some early changes when their events are reported, not what.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from gridcls.readers.messages.decoder import Decoder, Failure
from gridcls.signals.samples import Block
from gridcls.stream.detect.engine import Engine
from gridcls.stream.worker.backlog import Arrivals, Clocks

_WORTH_PUTTING_OFF_BYTES = 1000
_OFFSET = attrgetter("offset")


class Taken(NamedTuple):
    blocks: list[Block]
    arrived_at: dict[str, float]  # for each of their sources, when its first block was whole
    failures: list[Failure]


class _Waiting(msgspec.Struct, gc=False):
    added_at: float
    arrived_at: float
    blocks: list[Block]


class ReadQueue:
    def __init__(
        self, name: str, decoder: Decoder, engine: Engine, arrivals: Arrivals, clocks: Clocks
    ) -> None:
        self._arrivals, self._clocks = arrivals, clocks
        self._name, self._decoder, self._engine = name, decoder, engine
        self._undecoded: list[Any] = []
        self._sources: dict[str, _Waiting] = {}  # the longest waiting first
        self._urgent: list[str] = []
        self._failures: list[Failure] = []
        self._bytes = self._undecoded_bytes = 0

    def __len__(self) -> int:
        """About the number of sources that wait."""
        return len(self._sources) + len(self._undecoded)

    @property
    def size(self) -> int:
        """In bytes."""
        return self._bytes + self._undecoded_bytes

    @property
    def since(self) -> float:
        """When the oldest decoded block came."""
        return next((source.added_at for source in self._sources.values()), math.inf)

    def add(self, records: Sequence[Any], in_burst: bool, now: float) -> bool:
        """Says whether they brought work. Single samples bring none until their hop is whole."""
        if in_burst and self._are_keyed_blocks(records):
            urgent, quiet = list[Any](), list[Any]()
            for record in records:
                (urgent if self._engine.is_disturbed(_named(record)) else quiet).append(record)
            if self._may_overtake(urgent):
                self._undecoded += quiet
                self._undecoded_bytes += sum([len(record.value) for record in quiet])
                self._decode(urgent, now)
                return True
        return self._decode([*self._release(), *records], now)

    def take(self, most: float, now: float) -> Taken:
        """The blocks of urgent sources, then of the others in turn, until there are `most`."""
        if most > 0:
            self._decode(self._release(), now)
        taken = {name: self._sources.pop(name) for name in dict.fromkeys(self._urgent)}
        blocks = [block for source in taken.values() for block in source.blocks]
        for name, source in self._sources.items():
            if len(blocks) >= most:
                break
            taken[name] = source
            blocks += source.blocks
        for name in taken:
            self._sources.pop(name, None)
        failures, self._failures, self._urgent = self._failures, [], []
        self._bytes -= sum([block.values.nbytes for block in blocks])
        return Taken(blocks, {name: source.arrived_at for name, source in taken.items()}, failures)

    def _are_keyed_blocks(self, records: Sequence[Any]) -> bool:
        """Whether all are slow to decode, and have keys that name known sources."""
        known = self._engine.sources
        return all(len(r.value or b"") >= _WORTH_PUTTING_OFF_BYTES and _named(r) in known for r in records)

    def _may_overtake(self, records: Sequence[Any]) -> bool:
        """A key can mislead. But rows that follow straight on pass no earlier ones of their source."""
        blocks = self._decoder.peek(records) if records else []
        return blocks is not None and all(
            self._engine.is_disturbed(block.source) and self._engine.expects(block) for block in blocks
        )

    def _release(self) -> list[Any]:
        records, self._undecoded, self._undecoded_bytes = self._undecoded, [], 0
        return records

    def _decode(self, records: Sequence[Any], now: float) -> bool:
        if not records:
            return False
        decoded = self._decoder.decode(records, self._name)
        self._failures += decoded.failures
        engine, params = self._engine, self._engine.params
        for block in decoded.blocks:
            self._sources.setdefault(
                block.source, _Waiting(now, self._hear(block, records, now), [])
            ).blocks.append(block)
            self._bytes += block.values.nbytes
            # A long block can hold a whole event. New sources keep their order, since their room is limited.
            is_long = len(block.time_ns) + params.hop > params.tail and block.source in engine.sources
            if is_long or engine.is_disturbed(block.source):
                self._urgent.append(block.source)
        return bool(decoded.blocks)

    def _hear(self, block: Block, records: Sequence[Any], now: float) -> float:
        """Sets the block's timestamps against the arrival of its own messages, and returns the last."""
        triggered = self._engine.params.settings.is_triggered(block.source)
        for row, offset in ((0, block.first_offset), (-1, block.last_offset))[not triggered :]:
            # Rows that were held over from an earlier poll are dated by this one.
            record = records[min(bisect_left(records, offset, key=_OFFSET), len(records) - 1)]
            arrived_at = self._arrivals.at(offset, record.timestamp, now)
            self._clocks.hear(block.source, block.time_ns.item(row), arrived_at, triggered)
        return arrived_at


def _named(record: Any) -> str:
    return bytes.decode(record.key or b"", errors="replace")
