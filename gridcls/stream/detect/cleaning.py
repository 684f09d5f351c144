"""From blocks as they arrive to clean rows on the grid: masks, alignment and the count of what was wrong."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, repeat

import msgspec
import numpy as np
from numpy.typing import NDArray

from gridcls.signals import quality, zero_values
from gridcls.signals.samples import Block, Floats
from gridcls.stream.detect.alignment import Aligner, Run, digests
from gridcls.stream.detect.parameters import Parameters
from gridcls.wire import Checkpointed

_VALUES_AT_ONCE = 131_072  # so that they stay in the cache


class MaskedBlock(msgspec.Struct, gc=False):
    """A block with its stateless masks applied."""

    block: Block
    rows: Floats
    reasons: bytes  # for each row, its place in `quality.REASONS`
    slot: int  # of its first row
    plain: (
        bool  # on consecutive slots, with nothing masked, and the same channels absent or at zero throughout
    )
    missing: bool  # a row has no value at all
    absent: list[int]  # the channels that are NaN in its first row
    zeros: int  # the magnitudes that are exactly zero in its first row
    stalls: bytes  # for each row, 1 if it is stalled. Empty if none is. The first is judged by itself
    digests: bytes
    first_row: bytes
    last_row: bytes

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
    """Many blocks in each pass, since with thousands of sources each block is only a few rows."""
    masked: list[MaskedBlock] = []
    counts = [len(block.time_ns) for block in blocks]
    size = max(1, _VALUES_AT_ONCE * len(blocks) // (sum(counts) * len(params.signal.channels)))
    for first in range(0, len(blocks), size):
        masked += _mask(blocks[first : first + size], [0, *accumulate(counts[first : first + size])], params)
    return masked


def _mask(blocks: list[Block], edges: list[int], params: Parameters) -> Iterator[MaskedBlock]:
    signal, spans = params.signal, list(map(slice, edges, edges[1:]))
    starts, ends = np.array(edges[:-1]), np.array(edges[1:])
    values = np.concatenate([block.values for block in blocks], dtype=np.float32)
    # Column by column, which makes every question about whole rows quick. The first stands before them all.
    columns = np.empty((edges[-1] + 1, len(signal.channels)), np.float32, order="F")
    rows, before = columns[1:], columns[:-1]
    columns[0], rows[:] = np.nan, values
    reasons = quality.mask(rows, signal, params.settings.quality.sentinels)
    slots = params.slots.of(np.concatenate([block.time_ns for block in blocks]))
    odd = np.empty(len(rows), bool)
    np.not_equal(slots[1:] - slots[:-1], 1, out=odd[1:])

    zeros: Iterable[int] = repeat(0)
    if signal.kind == "phasor" and (at_zero := zero_values.patterns(rows == 0, signal)).any():
        odd[1:] |= at_zero[1:] != at_zero[:-1]
        zeros = at_zero[starts].tolist()
    missing: Iterable[bool] = repeat(False)
    absent: Iterable[list[int]] = repeat([])
    if (lacking := np.isnan(rows)).any():
        odd[1:] |= (lacking[1:] != lacking[:-1]).any(axis=1)
        empty = lacking.all(axis=1)
        missing, masked = (
            np.logical_or.reduceat(empty, starts).tolist(),
            np.flatnonzero(empty | (reasons != 0)),
        )
        values[masked] = rows[masked]
        absent = map(_flagged, _as_bytes(lacking[starts]))
    stalls: Iterable[bytes] = repeat(b"")
    if (stalled := quality.stalled(rows, before, signal)).any():
        # A block's first row follows its own source's last, not the row before it here.
        stalled[starts] = quality.stalled(rows[starts], columns[:1], signal)
        stalls = (own if 1 in own else b"" for own in map(stalled.tobytes().__getitem__, spans))
    odd[starts] = False
    digested, faults = digests(rows), reasons.tobytes()

    return map(
        MaskedBlock,
        blocks,
        [values[span] for span in spans],
        [faults[span] for span in spans],
        slots[starts].tolist(),
        (~np.logical_or.reduceat(odd | (reasons != 0), starts)).tolist(),
        missing,
        absent,
        zeros,
        stalls,
        [digested[2 * span.start : 2 * span.stop] for span in spans],
        _as_bytes(values.take(starts, axis=0)),
        _as_bytes(values.take(ends - 1, axis=0)),
    )


def _as_bytes(rows: np.ndarray) -> list[bytes]:
    each: list[bytes] = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}")[:, 0].tolist()
    return each


@lru_cache(maxsize=1024)
def _flagged(flags: bytes) -> list[int]:
    return [at for at, flag in enumerate(flags) if flag]


class Cleaner(Checkpointed):
    """One source's share of that."""

    aligner: Aligner
    absent: list[int]  # channels that it has never sent, which are no fault
    freeze: quality.Freeze = msgspec.field(default_factory=quality.Freeze)
    zero_filter: zero_values.Zeros = msgspec.field(default_factory=zero_values.Zeros)
    last_row: bytes = b""  # to enter the zero filter
    released: int = 0  # the slot after the last row that left the filters

    def passes(self, masked_block: MaskedBlock, params: Parameters) -> bool:
        """Takes a block that needs no more work, as nearly all do, with the same effect as `push`.

        Its `rows` are then those to go on with: a short run of repeats at its end waits for the next block.
        """
        aligner, freeze, zero_filter = self.aligner, self.freeze, self.zero_filter
        if not masked_block.plain or masked_block.missing or masked_block.absent != self.absent:
            return False
        if zero_filter.held or masked_block.zeros != zero_filter.believed:
            return False
        if aligner.shift:
            if not aligner.expects_all(masked_block.block.time_ns, params):
                return False
        elif not aligner.expects(masked_block.slot):
            return False
        repeats = masked_block.first_row == freeze.last
        if repeats or masked_block.stalls or freeze.run:
            if not self._pass_stalls(masked_block, repeats, params):
                return False
        else:
            freeze.varied += len(masked_block.rows)
            self.last_row = freeze.last = masked_block.last_row
        aligner.advance(masked_block.digests, params)
        self.released += len(masked_block.rows)
        return True

    def _pass_stalls(self, masked_block: MaskedBlock, repeats: bool, params: Parameters) -> bool:
        """`repeats` says that its first row is the source's last again, as rounded values often are."""
        stalls, signal = masked_block.stalls or bytes(len(masked_block.rows)), params.signal
        if masked_block.zeros:  # whether a dead line stalls takes more to tell
            return False
        if repeats and signal.kind != "generic":
            stalls = b"\1" + stalls[1:]
        if (rows := self.freeze.pass_short_runs(masked_block.rows, stalls, signal)) is None:
            return False
        masked_block.rows, self.last_row = rows, rows[-1:].tobytes() or self.last_row
        return True

    def push(self, masked_block: MaskedBlock, params: Parameters, problems: Counter[str]) -> list[Run]:
        block = masked_block.block
        if masked_block.plain and not masked_block.absent:
            self.absent = []
        else:
            self._count(block, np.frombuffer(masked_block.reasons, np.uint8), problems)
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
