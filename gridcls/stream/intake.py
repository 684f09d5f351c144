"""From blocks as they arrive to clean rows on the grid: masks, alignment and the count of what was wrong."""

from collections import Counter
from dataclasses import dataclass, field

import msgspec
import numpy as np
from numpy.typing import NDArray

from gridcls.signals import quality
from gridcls.signals.samples import Block, Floats
from gridcls.stream.align import Aligner, Run
from gridcls.stream.plan import Plan


class Screened(msgspec.Struct, gc=False):
    """A block with its stateless masks applied."""

    block: Block
    rows: Floats
    reasons: NDArray[np.uint8]
    slot: int  # of its first row
    plain: bool  # on consecutive slots, with nothing masked or stalled
    missing: int  # values that came as NaN


def screen(blocks: list[Block], plan: Plan) -> list[Screened]:
    """All blocks in one pass, since with thousands of sources each block is only a few rows."""
    rows = np.concatenate([block.values for block in blocks], dtype=np.float32)
    slots = plan.slots.of(np.concatenate([block.time_ns for block in blocks]))
    ends = np.cumsum([len(block.time_ns) for block in blocks])
    starts = np.concatenate([[0], ends[:-1]])
    missing = np.add.reduceat(np.isnan(rows).ravel(), starts * rows.shape[1], dtype=np.int64)
    reasons = quality.mask(rows, plan.signal, plan.settings.quality.sentinels)

    odd = np.ones(len(rows), bool)
    odd[1:] = (np.diff(slots) != 1) | quality.stalled(rows[1:], rows[:-1], plan.signal)
    # A block's first row follows its own source's last, not the row before it here.
    odd[starts] = quality.stalled(rows[starts], np.full_like(rows[starts], np.nan), plan.signal)
    plain = ~np.logical_or.reduceat(odd | (reasons != 0), starts)
    spans = list(map(slice, starts.tolist(), ends.tolist()))
    own = map(rows.__getitem__, spans), map(reasons.__getitem__, spans)
    return list(map(Screened, blocks, *own, slots[starts].tolist(), plain.tolist(), missing.tolist()))


@dataclass(slots=True)
class Intake:
    """One source's share of that."""

    aligner: Aligner
    absent: list[int]  # channels that it has never sent, which are no fault
    freeze: quality.Freeze = field(default_factory=quality.Freeze)
    released: int = 0  # the slot after the last row that left the freeze filter

    def passes(self, screened: Screened) -> bool:
        """Takes a block that needs no more work, as nearly all do, with the same effect as `push`."""
        aligner, count = self.aligner, len(screened.rows)
        if not (screened.plain and screened.missing == count * len(self.absent)):
            return False
        if aligner.shift or not (aligner.expects(screened.slot) and self.freeze.passes(screened.rows)):
            return False
        aligner.advance(count)
        self.released += count
        return True

    def push(self, screened: Screened, plan: Plan, problems: Counter[str]) -> list[Run]:
        block, reasons = screened.block, screened.reasons
        for code, count in enumerate(np.bincount(reasons).tolist()):
            if code and count:
                problems[quality.REASONS[code]] += count
        sent = ~np.isnan(block.values)
        known = np.logical_or.accumulate(sent)
        known[:, [channel for channel in range(sent.shape[1]) if channel not in self.absent]] = True
        self.absent = np.flatnonzero(~known[-1]).tolist()
        if lacking := int((((known & ~sent).any(axis=1) | ~sent.any(axis=1)) & (reasons == 0)).sum()):
            problems["missing"] += lacking
        return self._thaw(self.aligner.push(block.time_ns, screened.rows, plan, problems), plan, problems)

    def flush(self, plan: Plan, problems: Counter[str]) -> list[Run]:
        runs = self._thaw(self.aligner.flush(plan, problems), plan, problems)
        return [*runs, self._run(self.freeze.release(plan.signal))]

    def _thaw(self, runs: list[Run], plan: Plan, problems: Counter[str]) -> list[Run]:
        thawed = []
        for run in runs:
            if run.after_break:
                thawed.append(self._run(self.freeze.release(plan.signal)))
                self.freeze, self.released = quality.Freeze(), run.slot
            thawed.append(self._run(self.freeze.filter(run.rows, plan.signal, problems), run.after_break))
        return thawed

    def _run(self, rows: Floats, after_break: bool = False) -> Run:
        self.released += len(rows)
        return Run(self.released - len(rows), rows, after_break)
