"""Puts one source's rows on the sample grid, in order, once each.

Rows that follow on are released at once, so allowing for lateness costs time only behind a hole.
Every choice is made row by row from the rows so far, so the way that they are batched changes nothing.
"""

import heapq
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gridcls.signals.samples import Floats, Ints
from gridcls.stream.plan import Plan

_SLICE = 2048
# Rows far ahead are believed once this many agree. Rows far behind need a whole window.
_ROWS_TO_BELIEVE = 4


class Run(NamedTuple):
    """Rows on consecutive slots. It starts where the last one ended, unless it comes after a break."""

    slot: int
    rows: Floats
    after_break: bool = False


@dataclass(slots=True)
class Aligner:
    triggered: bool
    next: int | None = None  # the slot after the last row released; None at the start of a stretch
    newest: int | None = None
    shift: float = 0.0
    waiting: dict[int, bytes] = field(default_factory=dict)  # behind a hole
    order: list[int] = field(default_factory=list)  # their slots, as a heap
    strays: list[tuple[int, int, bytes]] = field(
        default_factory=list
    )  # slot, time and row, far from the rest

    def expects(self, slot: int) -> bool:
        return slot == self.next and not self.waiting and not self.strays

    def advance(self, count: int) -> None:
        """Takes consecutive rows from the slot that it expects."""
        assert self.next is not None
        self.next += count
        self.newest = self.next - 1

    def push(self, time_ns: Ints, rows: Floats, plan: Plan, problems: Counter[str]) -> list[Run]:
        runs: list[Run] = []
        done = 0
        while done < len(rows):
            done += self._push_some(
                time_ns[done : done + _SLICE], rows[done : done + _SLICE], plan, problems, runs
            )
        return runs

    def flush(self, plan: Plan, problems: Counter[str]) -> list[Run]:
        """Stops waiting: no more rows will come in this stretch."""
        runs: list[Run] = []
        self._drop_strays(problems)
        while self.waiting:
            self._release(plan, problems, runs)
        return runs

    def _push_some(
        self, time_ns: Ints, rows: Floats, plan: Plan, problems: Counter[str], runs: list[Run]
    ) -> int:
        """Returns how many rows it took. It stops at a new stretch, whose slots may be shifted."""
        on_grid = plan.slots.of(time_ns, self.shift)
        slots, index = on_grid.tolist(), 0
        for end in [*(np.flatnonzero(np.diff(on_grid) != 1) + 1).tolist(), len(rows)]:
            while index < end:
                slot = slots[index]
                if self.expects(slot):
                    self.advance(end - index)
                    runs.append(Run(slot, rows[index:end]))
                    index = end
                    continue
                row, index = rows[index].tobytes(), index + 1
                if not self._is_stray(slot, plan):
                    self._drop_strays(problems)
                    self._place(slot, row, plan, problems, runs)
                elif self._believes(slot, int(time_ns[index - 1]), row, plan, problems):
                    self._restart(plan, problems, runs)
                    return index
        return index

    def _is_stray(self, slot: int, plan: Plan) -> bool:
        if self.newest is None or slot > self.newest + max(plan.lateness, plan.max_gap) + 1:
            return True
        return slot < self.newest - plan.lateness and (self.next is None or slot < self.next)

    def _place(self, slot: int, row: bytes, plan: Plan, problems: Counter[str], runs: list[Run]) -> None:
        if slot in self.waiting or (self.next is not None and slot < self.next):
            problems["duplicate"] += 1
            return
        self.waiting[slot] = row
        heapq.heappush(self.order, slot)
        self.newest = slot if self.newest is None else max(slot, self.newest)
        while self.order and (self.order[0] == self.next or self.newest - self.order[0] >= plan.lateness):
            self._release(plan, problems, runs)

    def _release(self, plan: Plan, problems: Counter[str], runs: list[Run]) -> None:
        """Gives up on the first hole, and releases the rows that follow it."""
        first, rows = self.order[0], list[bytes]()
        while self.order and self.order[0] == first + len(rows):
            rows.append(self.waiting.pop(heapq.heappop(self.order)))
        values = np.frombuffer(b"".join(rows), np.float32).reshape(len(rows), -1)
        hole = 0 if self.next is None else first - self.next
        if hole > plan.max_gap and not self.triggered:
            problems["gap"] += 1
        elif 0 < hole <= plan.max_gap:
            problems["dropped_frame"] += hole
            runs.append(Run(first - hole, np.full((hole, values.shape[1]), np.nan, np.float32)))
        runs.append(Run(first, values, self.next is None or hole > plan.max_gap))
        self.next = first + len(rows)

    def _believes(self, slot: int, time_ns: int, row: bytes, plan: Plan, problems: Counter[str]) -> bool:
        if self.strays and abs(slot - self.strays[-1][0]) > max(plan.lateness, plan.max_gap) + 1:
            self._drop_strays(problems)
        self.strays.append((slot, time_ns, row))
        behind = self.newest is not None and slot < self.newest
        return len(self.strays) >= (plan.window if behind else _ROWS_TO_BELIEVE)

    def _drop_strays(self, problems: Counter[str]) -> None:
        for slot, _, _ in self.strays:
            problems["late" if self.newest is not None and slot < self.newest else "clock_jump"] += 1
        self.strays = []

    def _restart(self, plan: Plan, problems: Counter[str], runs: list[Run]) -> None:
        strays, self.strays = self.strays, []
        runs += self.flush(plan, problems)
        # Records of a triggered source may come in any order, with any silence between.
        if self.newest is not None and not self.triggered:
            problems["clock_jump" if strays[0][0] < self.newest else "gap"] += 1
        times = np.array([time_ns for _, time_ns, _ in strays])
        self.next, self.newest, self.shift = None, None, plan.slots.shift(strays[0][1])
        for slot, (_, _, row) in zip(plan.slots.of(times, self.shift).tolist(), strays, strict=True):
            self._place(slot, row, plan, problems, runs)
