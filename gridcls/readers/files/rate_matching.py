"""Decides, source by source, whether a file's samples are at the configured rate or must be resampled."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from gridcls.config.roles import MIN_SAMPLES_PER_CYCLE
from gridcls.config.settings import Settings
from gridcls.readers.files.resample import Resampler
from gridcls.signals.sample_grid import Slots
from gridcls.signals.sample_rates import Rate, changes, measure, on_grid, runs_backwards, shares_stamps
from gridcls.signals.samples import SECOND, Block, Floats, Ints, iso

MAX_UP, MAX_DOWN = 100, 2000  # how far a rate may be from the configured one
_FIRST_ROWS = 128  # of a source, before its rate is judged
_LEAST_ROWS = 48  # to judge it again
_OUTPUT_CELLS = 200_000


@dataclass(slots=True)
class _SourceRate:
    waiting: list[Block] = field(default_factory=list)
    judged: bool = False
    refused: str = ""  # the reason to count its rows under
    resampler: Resampler | None = None
    last: Block | None = None  # its latest row


class RateMatcher:
    """For one file. `problem` says why rows were refused, in case nothing else is left."""

    def __init__(self, settings: Settings, rejected: Counter[str]) -> None:
        self._settings, self._rejected, self._rate_hz = settings, rejected, settings.signal.sample_rate_hz
        self._grid = Slots(self._rate_hz)
        self._sources: dict[str, _SourceRate] = {}
        self.problem = ""

    def push(self, block: Block, stated: Rate | None) -> Iterator[Block]:
        if (source := self._sources.get(block.source)) is None:
            if len(self._sources) >= self._settings.limits.sources:
                self._rejected["too_many_sources"] += len(block.time_ns)
                return
            source = self._sources[block.source] = _SourceRate()
        if stated:
            fits = stated.allows(self._rate_hz) and on_grid(block.time_ns, stated, self._rate_hz)
            yield from self._take(source, block, None if fits and not source.resampler else stated)
        elif source.judged:
            yield from self._judge(source, block)
        else:
            # A copy, or a few rows would keep their whole piece in memory.
            source.waiting.append(replace(block, time_ns=block.time_ns.copy(), values=block.values.copy()))
            if sum(len(part.time_ns) for part in source.waiting) >= _FIRST_ROWS:
                yield from self._judge(source, _drain(source.waiting))

    def finish(self) -> Iterator[Block]:
        for source in self._sources.values():
            if source.waiting:
                yield from self._judge(source, _drain(source.waiting))
            yield from self._close(source)

    def _judge(self, source: _SourceRate, block: Block) -> Iterator[Block]:
        first, source.judged, times = not source.judged, True, block.time_ns
        if (first or source.refused == "bad_time") and (problem := stamps_problem(block)):
            source.refused, self.problem = "bad_time", problem
            self._rejected["bad_time"] += len(times)
            return
        if not first and not source.refused:
            before = Rate(source.resampler.input_hz) if source.resampler else None
            if len(times) < _LEAST_ROWS or (
                not before and np.mean(np.diff(self._grid.of(times)) != 1) < 0.01
            ):
                yield from self._take(source, block, before)
                return
        for start, end in pairwise([0, *changes(times), len(times)]):
            part = replace(block, time_ns=times[start:end], values=block.values[start:end])
            rate = measure(part.time_ns)
            if source.resampler and (not rate or abs(rate.hz / source.resampler.input_hz - 1) < 0.05):
                rate = Rate(source.resampler.input_hz)
            elif rate and not source.resampler and on_grid(part.time_ns, rate, self._rate_hz):
                rate = None
            yield from self._take(source, part, rate)

    def _take(self, source: _SourceRate, block: Block, rate: Rate | None) -> Iterator[Block]:
        """Resamples from `rate`, or passes the block on if there is none."""
        source.refused = ""
        if rate is None:
            yield block
        elif not self._can_resample(rate.hz):
            source.refused = "wrong_rate"
            self._rejected["wrong_rate"] += len(block.time_ns)
            self.problem = (
                f"{block.source!r} has {rate.roundest:g} samples a second, too far from the configured "
                f"{self._rate_hz:g} to resample. Check input.time_unit, or give it a config of its own"
            )
            return
        else:
            if not source.resampler or source.resampler.input_hz != rate.hz:
                yield from self._restart(source, rate.hz)
            assert source.resampler
            most = max(64, int(_OUTPUT_CELLS / block.values.shape[1] * min(1, rate.hz / self._rate_hz)))
            for at in range(0, len(block.time_ns), most):
                output = source.resampler.push(block.time_ns[at : at + most], block.values[at : at + most])
                yield from _like(block, *output)
        source.last = replace(block, time_ns=block.time_ns[-1:].copy(), values=block.values[-1:].copy())

    def _restart(self, source: _SourceRate, input_hz: float) -> Iterator[Block]:
        """The last row at the old rate is also the first at the new, so that no hole opens between them."""
        yield from self._close(source)
        last, after_ns = source.last, None
        if last:
            after_ns = int(last.time_ns[0] + (0.1 if source.resampler else 0.5) * SECOND / self._rate_hz)
        source.resampler = Resampler(self._settings, input_hz, after_ns)
        if last:
            source.resampler.push(last.time_ns, last.values)

    def _close(self, source: _SourceRate) -> Iterator[Block]:
        if source.resampler and source.last:
            yield from _like(source.last, *source.resampler.finish())
            if source.resampler.repeats:
                self._rejected["duplicate"] += source.resampler.repeats

    def _can_resample(self, input_hz: float) -> bool:
        signal = self._settings.signal
        least = MIN_SAMPLES_PER_CYCLE * signal.nominal_frequency_hz if signal.kind == "waveform" else 0
        return max(0.99 * least, self._rate_hz / MAX_UP) <= input_hz <= self._rate_hz * MAX_DOWN


def stamps_problem(block: Block) -> str:
    """Why these stamps cannot be those of one source's samples. Empty if they can."""
    if runs_backwards(block.time_ns):
        return f"the rows of {block.source!r} have the newest first. Sort them by time, the oldest first"
    if not shares_stamps(block.time_ns, block.values):
        return ""
    times, counts = np.unique(block.time_ns, return_counts=True)
    return (
        f"{counts.max()} rows of {block.source!r} share the time {iso(int(times[counts.argmax()]))}. "
        "Export times with their fractions of a second, or, if the rows are of several devices, "
        "name the device's column in input.source (--source for init)"
    )


def _drain(blocks: list[Block]) -> Block:
    times, values = [block.time_ns for block in blocks], [block.values for block in blocks]
    joined = replace(blocks[0], time_ns=np.concatenate(times), values=np.concatenate(values))
    joined.last_offset = blocks[-1].last_offset
    blocks.clear()
    return joined


def _like(block: Block, time_ns: Ints, values: Floats) -> Iterator[Block]:
    if len(time_ns):
        yield replace(block, time_ns=time_ns, values=values)
