"""From blocks as they arrive to clean rows on the grid: masks, alignment and the count of what was wrong."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np
from numpy.typing import NDArray

from gridcls.signals import quality, zero_values
from gridcls.signals.checkpointed import Checkpointed
from gridcls.signals.samples import Block, Floats
from gridcls.stream.detect.alignment import Aligner, Run, digests
from gridcls.stream.detect.parameters import Plan


class Screened(msgspec.Struct, gc=False):
    """A block with its stateless masks applied."""

    block: Block
    rows: Floats
    reasons: NDArray[np.uint8]
    slot: int  # of its first row
    plain: bool  # on consecutive slots, with nothing masked or stalled
    missing: int  # values that came as NaN
    zeros: int  # the magnitudes that are exactly zero in its first row
    digests: bytes

    def pieces(self, most: int) -> Iterator["Screened"]:
        """For `Intake.push`, which looks only at their rows."""
        if len(self.rows) <= most:
            yield self
            return
        for first in range(0, len(self.rows), most):
            span = slice(first, first + most)
            block = replace(self.block, time_ns=self.block.time_ns[span], values=self.block.values[span])
            yield msgspec.structs.replace(
                self, block=block, rows=self.rows[span], reasons=self.reasons[span], plain=False
            )


def screen(blocks: list[Block], plan: Plan) -> list[Screened]:
    """All blocks in one pass, since with thousands of sources each block is only a few rows."""
    rows = np.concatenate([block.values for block in blocks], dtype=np.float32)
    slots = plan.slots.of(np.concatenate([block.time_ns for block in blocks]))
    ends = np.cumsum([len(block.time_ns) for block in blocks])
    starts = np.concatenate([[0], ends[:-1]])
    missing = np.add.reduceat(np.isnan(rows).ravel(), starts * rows.shape[1], dtype=np.int64)
    reasons = quality.mask(rows, plan.signal, plan.settings.quality.sentinels)

    at_zero = zero_values.patterns(rows == 0, plan.signal)

    odd = np.ones(len(rows), bool)
    odd[1:] = (
        (np.diff(slots) != 1) | (np.diff(at_zero) != 0) | quality.stalled(rows[1:], rows[:-1], plan.signal)
    )
    # A block's first row follows its own source's last, not the row before it here.
    odd[starts] = quality.stalled(rows[starts], np.full_like(rows[starts], np.nan), plan.signal)
    plain = ~np.logical_or.reduceat(odd | (reasons != 0), starts)
    spans = list(map(slice, starts.tolist(), ends.tolist()))
    own = map(rows.__getitem__, spans), map(reasons.__getitem__, spans)
    facts = (column.tolist() for column in (slots[starts], plain, missing, at_zero[starts]))
    digested = map(digests(rows).__getitem__, map(slice, (2 * starts).tolist(), (2 * ends).tolist()))
    return list(map(Screened, blocks, *own, *facts, digested))


class Intake(Checkpointed):
    """One source's share of that."""

    aligner: Aligner
    absent: list[int]  # channels that it has never sent, which are no fault
    freeze: quality.Freeze = msgspec.field(default_factory=quality.Freeze)
    zero_filter: zero_values.Zeros = msgspec.field(default_factory=zero_values.Zeros)
    last_row: bytes = b""  # to enter the zero filter
    released: int = 0  # the slot after the last row that left the filters

    def passes(self, screened: Screened, plan: Plan) -> bool:
        """Takes a block that needs no more work, as nearly all do, with the same effect as `push`."""
        aligner, count = self.aligner, len(screened.rows)
        if not (screened.plain and screened.missing == count * len(self.absent)):
            return False
        if self.zero_filter.held or screened.zeros != self.zero_filter.believed:
            return False
        if aligner.shift or not (aligner.expects(screened.slot) and self.freeze.passes(screened.rows)):
            return False
        aligner.advance(screened.digests, plan)
        self.last_row = self.freeze.last
        self.released += count
        return True

    def push(self, screened: Screened, plan: Plan, problems: Counter[str]) -> list[Run]:
        block, reasons = screened.block, screened.reasons
        if screened.plain and not screened.missing:
            self.absent = []
        else:
            self._count(block, reasons, problems)
        if screened.plain and self.aligner.opens(screened.slot, block.time_ns.item(0), screened.rows, plan):
            return []
        return self._filter(self.aligner.push(block.time_ns, screened.rows, plan, problems), plan, problems)

    def _count(self, block: Block, reasons: NDArray[np.uint8], problems: Counter[str]) -> None:
        for code, count in enumerate(np.bincount(reasons).tolist()):
            if code and count:
                problems[quality.REASONS[code]] += count
        sent = ~np.isnan(block.values)
        known = np.logical_or.accumulate(sent)
        known[:, [channel for channel in range(sent.shape[1]) if channel not in self.absent]] = True
        self.absent = np.flatnonzero(~known[-1]).tolist()
        if lacking := int((((known & ~sent).any(axis=1) | ~sent.any(axis=1)) & (reasons == 0)).sum()):
            problems["missing"] += lacking

    def flush(self, plan: Plan, problems: Counter[str]) -> list[Run]:
        runs = self._filter(self.aligner.flush(plan, problems), plan, problems)
        return [*runs, *self._release(plan, problems)]

    def _filter(self, runs: list[Run], plan: Plan, problems: Counter[str]) -> list[Run]:
        passed = []
        for run in runs:
            if run.after_break:
                passed += self._release(plan, problems)
                self.freeze, self.last_row, self.released = quality.Freeze(), b"", run.slot
            rows = self._without_zeros(self.freeze.filter(run.rows, plan.signal, problems), plan, problems)
            passed.append(self._run(rows, run.after_break))
        return passed

    def _release(self, plan: Plan, problems: Counter[str]) -> list[Run]:
        thawed = self._without_zeros(self.freeze.release(plan.signal), plan, problems)
        return [self._run(thawed), self._run(self.zero_filter.release(plan.signal, problems))]

    def _without_zeros(self, rows: Floats, plan: Plan, problems: Counter[str]) -> Floats:
        if not len(rows):
            return rows
        before, self.last_row = self.last_row, rows[-1].tobytes()
        return self.zero_filter.filter(rows, before, plan.signal, problems)

    def _run(self, rows: Floats, after_break: bool = False) -> Run:
        self.released += len(rows)
        return Run(self.released - len(rows), rows, after_break)
