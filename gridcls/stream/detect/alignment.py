"""Puts one source's rows on the sample grid, in order, once each.

Rows that follow on are released at once, so allowing for lateness costs time only behind a hole.
Every choice is made row by row from the rows so far, so the way that they are batched changes nothing.
"""

import heapq
from collections import Counter
from typing import NamedTuple

import numpy as np
from msgspec import field

from gridcls.config.roles import MAX_CHANNELS
from gridcls.signals.samples import Floats, Ints
from gridcls.stream.detect.parameters import Parameters
from gridcls.wire import Checkpointed

_SLICE = 2048
# A jump of the clock is believed once this many rows agree. Behind, they must also differ from the rows that
# had their slots, or else last a whole window: the same values again are only a repeat.
_ROWS_TO_BELIEVE = 4
_HOLE = bytes(2)
_MIXERS = np.random.default_rng(0).integers(0, 2**32, MAX_CHANNELS, np.uint32) | np.uint32(1)


def digests(rows: Floats) -> bytes:
    """Two bytes a row, which are never those of a hole."""
    mixed = np.einsum("rc,c->r", rows.view(np.uint32), _MIXERS[: rows.shape[1]])
    return bytes((mixed >> 16 | 1).astype("<u2").tobytes())


class Run(NamedTuple):
    """Rows on consecutive slots. It starts where the last one ended, unless it comes after a break."""

    slot: int
    rows: Floats
    after_break: bool = False


class Aligner(Checkpointed):
    triggered: bool
    next: int | None = None  # the slot after the last row released; None at the start of a segment
    newest: int | None = None
    shift: float = 0.0
    waiting: dict[int, bytes] = field(default_factory=dict)  # behind a hole
    order: list[int] = field(default_factory=list)  # their slots, as a heap
    following: bytes = b""  # more of them, in order up to `newest`, which need no entries of their own yet
    strays: list[tuple[int, int, bytes]] = field(default_factory=list)  # slot, time and row, out of place
    conflicts: int = 0  # those of them whose slots had other values
    recent: bytearray = field(default_factory=bytearray)  # the digests of the rows before `next`

    def expects(self, slot: int) -> bool:
        return slot == self.next and not self.waiting and not self.strays

    def expects_all(self, time_ns: Ints, params: Parameters) -> bool:
        """Whether these rows follow straight on. For a clock off the grid, whose slots only it can tell."""
        slots = params.slots.of(time_ns, self.shift)
        return self.expects(slots.item(0)) and bool((slots[1:] - slots[:-1] == 1).all())

    def expected_ns(self, params: Parameters) -> int | None:
        """The time of a row that would follow straight on."""
        if self.next is None or not self.expects(self.next):
            return None
        return params.slots.time_ns(self.next) + round(self.shift * params.slots.time_ns(1))

    def advance(self, digested: bytes, params: Parameters) -> None:
        """Takes consecutive rows from the slot that it expects."""
        assert self.next is not None
        self.next += len(digested) // 2
        self.newest = self.next - 1
        self._remember(digested, params)

    def opens(self, slot: int, time_ns: int, rows: Floats, params: Parameters) -> bool:
        """Takes the first rows of a source, on consecutive slots, if all must wait, as `push` would."""
        if self.newest is not None or self.strays or params.slots.shift(time_ns):
            return False
        if not _ROWS_TO_BELIEVE <= len(rows) <= params.lateness:
            return False
        self.waiting, self.order, self.following = {slot: rows[0].tobytes()}, [slot], rows[1:].tobytes()
        self.newest = slot + len(rows) - 1
        return True

    def push(self, time_ns: Ints, rows: Floats, params: Parameters, problems: Counter[str]) -> list[Run]:
        runs: list[Run] = []
        done = 0
        while done < len(rows):
            done += self._push_some(
                time_ns[done : done + _SLICE], rows[done : done + _SLICE], params, problems, runs
            )
        return runs

    def flush(self, params: Parameters, problems: Counter[str]) -> list[Run]:
        """Stops waiting: no more rows will come in this segment."""
        runs: list[Run] = []
        if self._stepped_back():
            self._restart(params, problems, runs)
        self._drop_strays(params, problems)
        while self.waiting:
            self._release(params, problems, runs)
        return runs

    def _push_some(
        self, time_ns: Ints, rows: Floats, params: Parameters, problems: Counter[str], runs: list[Run]
    ) -> int:
        """Returns how many rows it took. It stops at a new segment, whose slots may be shifted."""
        on_grid = params.slots.of(time_ns, self.shift)
        index = 0
        for end in [*(np.flatnonzero(np.diff(on_grid) != 1) + 1).tolist(), len(rows)]:
            while index < end:
                slot = on_grid.item(index)
                if self.expects(slot):
                    self.advance(digests(rows[index:end]), params)
                    runs.append(Run(slot, rows[index:end]))
                    index = end
                    continue
                if self.waiting and not self.strays and self.newest == slot - 1:
                    count = min(end - index, self.order[0] + params.lateness + 1 - slot)
                    self.following += rows[index : index + count].tobytes()
                    self.newest, index = slot + count - 1, index + count
                    self._release_due(params, problems, runs)
                    continue
                self._list_following()
                row, index = rows[index].tobytes(), index + 1
                conflicts = self._conflicts(slot, row)
                if not (conflicts or self._is_stray(slot, params)):
                    self._drop_strays(params, problems)
                    self._place(slot, row, params, problems, runs)
                elif self._stepped_back() and not self._follows_strays(slot, params):
                    self._restart(params, problems, runs)
                    return index - 1
                elif self._believes(slot, int(time_ns[index - 1]), row, conflicts, params, problems):
                    self._restart(params, problems, runs)
                    return index
        return index

    def _list_following(self) -> None:
        if not self.following:
            return
        assert self.newest is not None
        rows, size = self.following, len(self.waiting[self.order[0]])
        slots = range(self.newest + 1 - len(rows) // size, self.newest + 1)
        self.waiting.update(
            zip(slots, (rows[at : at + size] for at in range(0, len(rows), size)), strict=True)
        )
        self.order += slots  # each is larger than all before it, so the heap stays one
        self.following = b""

    def _remember(self, digested: bytes, params: Parameters) -> None:
        self.recent += digested
        del self.recent[: -2 * (params.lateness + params.window + 1)]

    def _conflicts(self, slot: int, row: bytes) -> bool:
        """Whether its slot has had other values."""
        if slot in self.waiting:
            return self.waiting[slot] != row
        if self.next is None or not 0 <= (at := len(self.recent) - 2 * (self.next - slot)) < len(self.recent):
            return False
        return self.recent[at : at + 2] not in (_HOLE, digests(np.frombuffer(row, np.float32)[None]))

    def _is_stray(self, slot: int, params: Parameters) -> bool:
        if self.newest is None or slot > self.newest + max(params.lateness, params.max_gap) + 1:
            return True
        return slot < self.newest - params.lateness and (self.next is None or slot < self.next)

    def _place(
        self, slot: int, row: bytes, params: Parameters, problems: Counter[str], runs: list[Run]
    ) -> None:
        if slot in self.waiting or (self.next is not None and slot < self.next):
            problems["duplicate"] += 1
            return
        self.waiting[slot] = row
        heapq.heappush(self.order, slot)
        self.newest = slot if self.newest is None else max(slot, self.newest)
        self._release_due(params, problems, runs)

    def _release_due(self, params: Parameters, problems: Counter[str], runs: list[Run]) -> None:
        assert self.newest is not None
        while self.order and (self.order[0] == self.next or self.newest - self.order[0] >= params.lateness):
            self._release(params, problems, runs)

    def _release(self, params: Parameters, problems: Counter[str], runs: list[Run]) -> None:
        """Gives up on the first hole, and releases the rows that follow it."""
        first, rows = self.order[0], list[bytes]()
        while self.order and self.order[0] == first + len(rows):
            rows.append(self.waiting.pop(heapq.heappop(self.order)))
        if not self.order:
            rows.append(self.following)
            self.following = b""
        values = np.frombuffer(b"".join(rows), np.float32).reshape(-1, len(rows[0]) // 4)
        hole = 0 if self.next is None else first - self.next
        if hole > params.max_gap and not self.triggered:
            problems["gap"] += 1
        elif 0 < hole <= params.max_gap:
            problems["dropped_frame"] += hole
            runs.append(Run(first - hole, np.full((hole, values.shape[1]), np.nan, np.float32)))
        runs.append(Run(first, values, self.next is None or hole > params.max_gap))
        self.next = first + len(values)
        self._remember(_HOLE * min(hole, params.lateness + params.window) + digests(values), params)

    def _follows_strays(self, slot: int, params: Parameters) -> bool:
        return abs(slot - self.strays[-1][0]) <= max(params.lateness, params.max_gap) + 1

    def _stepped_back(self) -> bool:
        """For strays after which the stream does not go on where it was: they were not merely late."""
        if len(self.strays) < _ROWS_TO_BELIEVE or self.newest is None:
            return False
        return self.strays[-1][0] < self.newest - len(self.recent) // 2

    def _believes(
        self, slot: int, time_ns: int, row: bytes, conflicts: bool, params: Parameters, problems: Counter[str]
    ) -> bool:
        if self.strays and not self._follows_strays(slot, params):
            self._drop_strays(params, problems)
        if conflicts and self.strays and slot == self.strays[-1][0]:
            problems["duplicate"] += 1  # a clock that stands still has not been set
            return False
        self.strays.append((slot, time_ns, row))
        self.conflicts += conflicts
        behind = self.newest is not None and slot <= self.newest
        needed = params.window if behind and self.conflicts < _ROWS_TO_BELIEVE else _ROWS_TO_BELIEVE
        return len(self.strays) >= needed

    def _drop_strays(self, params: Parameters, problems: Counter[str]) -> None:
        for slot, _, _ in self.strays:
            if self.newest is None or slot > self.newest:
                problems["clock_jump"] += 1
            else:
                problems["late" if slot < self.newest - params.lateness else "duplicate"] += 1
        self.strays, self.conflicts = [], 0

    def _restart(self, params: Parameters, problems: Counter[str], runs: list[Run]) -> None:
        strays, self.strays, self.conflicts = self.strays, [], 0
        runs += self.flush(params, problems)
        # Records of a triggered source may come in any order, with any silence between.
        if self.newest is not None and not self.triggered:
            problems["clock_jump" if strays[0][0] <= self.newest else "gap"] += 1
        times = np.array([time_ns for _, time_ns, _ in strays])
        self.next, self.newest, self.shift = None, None, params.slots.shift(strays[0][1])
        self.recent.clear()
        for slot, (_, _, row) in zip(params.slots.of(times, self.shift).tolist(), strays, strict=True):
            self._place(slot, row, params, problems, runs)
