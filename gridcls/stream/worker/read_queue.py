"""One partition's messages between the poll and the engine. Those that may decide an event go first.

PMUs keep time together, so a whole fleet's hops end at once, and the model needs a good part of a second
for them. Sources are independent: reading some early changes when their events are reported, not what.
"""

import enum
import math
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import msgspec

from gridcls.config.settings import Settings
from gridcls.readers.messages.decoder import Decoder, Failure
from gridcls.signals.samples import SECOND, Block
from gridcls.signals.windows import lead
from gridcls.stream.worker.backlog import Clocks

_WORTH_PUTTING_OFF_BYTES = 1000


class Urgency(enum.IntEnum):
    QUIET = 0
    DISTURBED = 1  # its event may get worse
    DUE = 2  # its event may be announced or end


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
        self, name: str, decoder: Decoder, settings: Settings, known: Container[str], clocks: Clocks
    ) -> None:
        """`known` names the sources that have been read before."""
        self._name, self._decoder, self._known, self._clocks = name, decoder, known, clocks
        self._rate_hz = settings.signal.sample_rate_hz
        self._long_rows = settings.window_samples - lead(settings.window_samples) - settings.hop_samples
        # Kept up by whoever reads what is taken: the time of the next row, and whether an event is due.
        self.disturbed: dict[str, int | None] = {}
        self.due: set[str] = set()
        self._undecoded: list[Any] = []
        self._sources: dict[str, _Waiting] = {}  # the longest waiting first
        self._urgent: dict[Urgency, dict[str, None]] = {Urgency.DUE: {}, Urgency.DISTURBED: {}}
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

    @property
    def urgency(self) -> Urgency:
        """Of the most urgent source that waits."""
        return next((urgency for urgency, names in self._urgent.items() if names), Urgency.QUIET)

    def add(self, records: Sequence[Any], in_burst: bool, now: float) -> bool:
        """Says whether they brought work. Single samples bring none until their hop is whole."""
        if in_burst and self._are_keyed_blocks(records):
            urgent, quiet = list[Any](), list[Any]()
            for record in records:
                (urgent if _named(record) in self.disturbed else quiet).append(record)
            if self._may_overtake(urgent):
                self._undecoded += quiet
                self._undecoded_bytes += sum([len(record.value) for record in quiet])
                self._decode(urgent, now)
                return True
        return self._decode([*self._release(), *records], now)

    def take(self, most: float, urgency: Urgency, now: float) -> Taken:
        """All the blocks of one source after another, until there are `most`. A quiet turn takes any."""
        if urgency is Urgency.QUIET and most > len(self._sources):
            self._decode(self._release(most - len(self._sources)), now)
        taken, blocks = dict[str, _Waiting](), list[Block]()
        for name in self._urgent.get(urgency, self._sources):
            if len(blocks) >= most:
                break
            taken[name] = self._sources[name]
            blocks += taken[name].blocks
        for name in taken:
            del self._sources[name]
        for names in self._urgent.values():
            for name in names.keys() & taken.keys():
                del names[name]
        failures, self._failures = self._failures, []
        self._bytes -= sum([block.values.nbytes for block in blocks])
        return Taken(blocks, {name: source.arrived_at for name, source in taken.items()}, failures)

    def _are_keyed_blocks(self, records: Sequence[Any]) -> bool:
        """Whether all are slow to decode, and have keys that name known sources."""
        known = self._known
        return all(len(r.value or b"") >= _WORTH_PUTTING_OFF_BYTES and _named(r) in known for r in records)

    def _may_overtake(self, records: Sequence[Any]) -> bool:
        """A key can mislead. But rows that follow straight on pass no earlier ones of their source."""
        blocks = self._decoder.peek(records) if records else []
        return blocks is not None and all(
            (expected_ns := self.disturbed.get(block.source))
            and abs(block.time_ns.item(0) - expected_ns) < self._half_step_ns(block)
            for block in blocks
        )

    def _half_step_ns(self, block: Block) -> float:
        span_ns = block.time_ns.item(-1) - block.time_ns.item(0)
        return span_ns / len(block.time_ns) / 2 if span_ns else SECOND / self._rate_hz / 2

    def _release(self, most: float = math.inf) -> list[Any]:
        """The oldest of those that were put off."""
        records = self._undecoded[: int(min(most, len(self._undecoded)))]
        del self._undecoded[: len(records)]
        self._undecoded_bytes -= sum([len(record.value) for record in records])
        return records

    def _decode(self, records: Sequence[Any], now: float) -> bool:
        if not records:
            return False
        decoded = self._decoder.decode(records, self._name)
        self._failures += decoded.failures
        for block in decoded.blocks:
            arrived_at = self._clocks.hear(block, records, now)
            self._sources.setdefault(block.source, _Waiting(now, arrived_at, [])).blocks.append(block)
            self._bytes += block.values.nbytes
            # A long message can hold a whole event. Short ones that have piled up are just a backlog.
            is_long = len(block.time_ns) > self._long_rows and block.first_offset == block.last_offset
            is_long &= (
                block.source in self._known
            )  # new sources keep their order, since their room is limited
            if is_long or block.source in self.disturbed:
                is_due = is_long or block.source in self.due
                self._urgent[Urgency.DUE if is_due else Urgency.DISTURBED][block.source] = None
        return bool(decoded.blocks)


def _named(record: Any) -> str:
    return bytes.decode(record.key or b"", errors="replace")
