"""From blocks as they arrive to clean rows on the grid: masks, alignment and the count of what was wrong."""

from collections import Counter
from collections.abc import Iterator

import msgspec
import numpy as np
from numpy.typing import NDArray

from gridcls.signals import quality, zero_values
from gridcls.signals.samples import Block, Floats
from gridcls.stream.detect.alignment import Aligner, Run, digests
from gridcls.stream.detect.parameters import Parameters
from gridcls.wire import Checkpointed


class MaskedBlock(msgspec.Struct, gc=False):
    """A block with its stateless masks applied."""

    block: Block
    rows: Floats
    reasons: NDArray[np.uint8]
    slot: int  # of its first row
    plain: bool  # on consecutive slots, with nothing masked or stalled
    missing: int  # values that came as NaN
    zeros: int  # the magnitudes that are exactly zero in its first row
    digests: bytes

    def pieces(self, most: int) -> Iterator["MaskedBlock"]:
        """For `Cleaner.push`, which looks only at their rows."""
        if len(self.rows) <= most:
            yield self
            return
        for first in range(0, len(self.rows), most):
            span = slice(first, first + most)
            block = self.block.rows(span)
            yield msgspec.structs.replace(
                self, block=block, rows=self.rows[span], reasons=self.reasons[span], plain=False
            )


def mask_blocks(blocks: list[Block], params: Parameters) -> list[MaskedBlock]:
    """All blocks in one pass, since with thousands of sources each block is only a few rows."""
    rows = np.concatenate([block.values for block in blocks], dtype=np.float32)
    slots = params.slots.of(np.concatenate([block.time_ns for block in blocks]))
    ends = np.cumsum([len(block.time_ns) for block in blocks])
    starts = np.concatenate([[0], ends[:-1]])
    missing = np.add.reduceat(np.isnan(rows).ravel(), starts * rows.shape[1], dtype=np.int64)
    reasons = quality.mask(rows, params.signal, params.settings.quality.sentinels)

    at_zero = zero_values.patterns(rows == 0, params.signal)

    odd = np.ones(len(rows), bool)
    odd[1:] = (
        (np.diff(slots) != 1) | (np.diff(at_zero) != 0) | quality.stalled(rows[1:], rows[:-1], params.signal)
    )
    # A block's first row follows its own source's last, not the row before it here.
    odd[starts] = quality.stalled(rows[starts], np.full_like(rows[starts], np.nan), params.signal)
    plain = ~np.logical_or.reduceat(odd | (reasons != 0), starts)
    spans = list(map(slice, starts.tolist(), ends.tolist()))
    own = map(rows.__getitem__, spans), map(reasons.__getitem__, spans)
    facts = (column.tolist() for column in (slots[starts], plain, missing, at_zero[starts]))
    digested = map(digests(rows).__getitem__, map(slice, (2 * starts).tolist(), (2 * ends).tolist()))
    return list(map(MaskedBlock, blocks, *own, *facts, digested))


class Cleaner(Checkpointed):
    """One source's share of that."""

    aligner: Aligner
    absent: list[int]  # channels that it has never sent, which are no fault
    freeze: quality.Freeze = msgspec.field(default_factory=quality.Freeze)
    zero_filter: zero_values.Zeros = msgspec.field(default_factory=zero_values.Zeros)
    last_row: bytes = b""  # to enter the zero filter
    released: int = 0  # the slot after the last row that left the filters

    def passes(self, masked_block: MaskedBlock, params: Parameters) -> bool:
        """Takes a block that needs no more work, as nearly all do, with the same effect as `push`."""
        aligner, count = self.aligner, len(masked_block.rows)
        if not (masked_block.plain and masked_block.missing == count * len(self.absent)):
            return False
        if self.zero_filter.held or masked_block.zeros != self.zero_filter.believed:
            return False
        if aligner.shift or not (
            aligner.expects(masked_block.slot) and self.freeze.passes(masked_block.rows)
        ):
            return False
        aligner.advance(masked_block.digests, params)
        self.last_row = self.freeze.last
        self.released += count
        return True

    def push(self, masked_block: MaskedBlock, params: Parameters, problems: Counter[str]) -> list[Run]:
        block, reasons = masked_block.block, masked_block.reasons
        if masked_block.plain and not masked_block.missing:
            self.absent = []
        else:
            self._count(block, reasons, problems)
        if masked_block.plain and self.aligner.opens(
            masked_block.slot, block.time_ns.item(0), masked_block.rows, params
        ):
            return []
        return self._filter(
            self.aligner.push(block.time_ns, masked_block.rows, params, problems), params, problems
        )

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

    def flush(self, params: Parameters, problems: Counter[str]) -> list[Run]:
        runs = self._filter(self.aligner.flush(params, problems), params, problems)
        return [*runs, *self._release(params, problems)]

    def _filter(self, runs: list[Run], params: Parameters, problems: Counter[str]) -> list[Run]:
        passed = []
        for run in runs:
            if run.after_break:
                passed += self._release(params, problems)
                self.freeze, self.last_row, self.released = quality.Freeze(), b"", run.slot
            rows = self._without_zeros(
                self.freeze.filter(run.rows, params.signal, problems), params, problems
            )
            passed.append(self._run(rows, run.after_break))
        return passed

    def _release(self, params: Parameters, problems: Counter[str]) -> list[Run]:
        thawed = self._without_zeros(self.freeze.release(params.signal), params, problems)
        return [self._run(thawed), self._run(self.zero_filter.release(params.signal, problems))]

    def _without_zeros(self, rows: Floats, params: Parameters, problems: Counter[str]) -> Floats:
        if not len(rows):
            return rows
        before, self.last_row = self.last_row, rows[-1].tobytes()
        return self.zero_filter.filter(rows, before, params.signal, problems)

    def _run(self, rows: Floats, after_break: bool = False) -> Run:
        self.released += len(rows)
        return Run(self.released - len(rows), rows, after_break)
