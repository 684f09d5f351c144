"""Gives frames their own times again, where a logger or an export has spoilt the timestamps.

Each source is judged once, by its first rows, and only a regular pattern is mended. Ordinary rows, with their
jitter, holes and duplicates, pass untouched, and blocks keep their order.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from gridcls.errors import UserError
from gridcls.readers.files.stamp_faults import Fault, StampsUnusable, diagnose, repeated
from gridcls.readers.names import shown
from gridcls.signals.sample_grid import Slots
from gridcls.signals.samples import Block, Floats, Ints

log = logging.getLogger(__name__)

_FIRST_ROWS, _LEAST_ROWS = 1280, 48  # five seconds at 240 frames a second; and enough to judge at all
_HELD_CELLS, _BLOCK_CELLS = 8_000_000, 200  # while sources wait to be judged; a block's own weight
_SLACK = 0.02  # of a frame, for the rounding of a timestamp that is right


@dataclass
class _Repair:
    fault: Fault
    slot: int | None = None  # of the latest frame
    last: tuple[Ints, Floats] | None = None  # the latest row, as the file has it
    grid: Slots = field(init=False)

    def __post_init__(self) -> None:
        self.grid, self.slot = Slots(self.fault.rate_hz or 1), self.fault.slot_before

    def apply(self, block: Block, rejected: Counter[str]) -> Block:
        times, values = block.time_ns, block.values
        if self.fault.padded:
            filled = ~np.isnan(values).all(axis=1)
            times, values = times[filled], values[filled]
        if self.fault.repeats and len(times):
            before = self.last or (np.full(1, -1), np.full_like(values[:1], np.inf))
            again = repeated(np.concatenate([before[1], values]))
            if self.fault.repeats == "rows":
                again &= np.diff(times, prepend=before[0]) == 0
            self.last = times[-1:].copy(), values[-1:].copy()
        else:
            again = np.zeros(len(times), bool)
        if self.fault.rate_hz:
            times, again = self._restamp(times, again)
        if count := int(again.sum()):
            rejected["duplicate"] += count
        return replace(block, time_ns=times[~again], values=values[~again])

    def _restamp(self, times: Ints, again: np.ndarray) -> tuple[Ints, np.ndarray]:
        """Each frame follows the one before, but strays from its stamp no further than the fault explains."""
        earliest, passed = self.grid.of(times, _SLACK - 0.5), self.grid.of(times, 0.5 - _SLACK)
        slots, slot = [], -1 if self.slot is None else self.slot
        for row, (low, floor) in enumerate(zip(earliest.tolist(), passed.tolist(), strict=True)):
            if slot > low + 2 * self.fault.reach:  # the clock has stepped back
                slot = low - 1
            if not again[row]:
                slot = min(max(slot + 1, low), low + self.fault.reach)
            elif floor > slot:  # a whole frame has gone by, so the value has really stood still
                slot, again[row] = floor, False
            slots.append(self.grid.time_ns(slot))
        self.slot = slot
        return np.array(slots, np.int64), again


class FrameTimes:
    """For one table. `one_device` says whether rows of a source that share a time may be its frames."""

    def __init__(
        self, path: Path, phasors: list[int], one_device: Callable[[], bool], rejected: Counter[str]
    ) -> None:
        """`phasors` are the columns that only a phasor has."""
        self._path, self._phasors, self._one_device, self._rejected = path, phasors, one_device, rejected
        self._repairs: dict[str, _Repair | None] = {}
        self._said: set[str] = set()

    def mend(self, blocks: Iterable[Block]) -> Iterator[Block]:
        held: list[Block] = []
        rows: Counter[str] = Counter()
        short: set[str] = set()
        cells = 0
        for block in blocks:
            held.append(block)
            cells += block.values.size + _BLOCK_CELLS
            if block.source not in self._repairs:
                rows[block.source] += len(block.time_ns)
                (short.add if rows[block.source] < _FIRST_ROWS else short.discard)(block.source)
            if not short or cells > _HELD_CELLS:
                yield from self._release(held)
                held, rows, short, cells = [], Counter(), set(), 0
        yield from self._release(held)

    def _release(self, held: list[Block]) -> Iterator[Block]:
        new: dict[str, list[Block]] = {}
        for block in held:
            if block.source not in self._repairs:
                new.setdefault(block.source, []).append(block)
        for source, blocks in new.items():
            times = np.concatenate([block.time_ns for block in blocks])[:_FIRST_ROWS]
            values = np.concatenate([block.values[:_FIRST_ROWS] for block in blocks])[:_FIRST_ROWS]
            if len(times) >= _LEAST_ROWS and not np.isnan(values).all():
                self._repairs[source] = self._judge(blocks[0], times, values)
        for block in held:
            repair = self._repairs.get(block.source)
            if len((block := repair.apply(block, self._rejected) if repair else block).time_ns):
                yield block

    def _judge(self, first: Block, times: Ints, values: Floats) -> _Repair | None:
        phasor = not np.isnan(values[:, self._phasors]).all()
        try:
            fault = diagnose(times, values, phasor, self._one_device)
        except StampsUnusable as error:
            raise UserError(f"{self._path}: the timestamps of {shown(first.source)} {error}.") from None
        if fault and fault.note and fault.note not in self._said:
            self._said.add(fault.note)
            log.warning("%s: %s has %s.", self._path, shown(first.source), fault.note)
        return _Repair(fault) if fault else None
