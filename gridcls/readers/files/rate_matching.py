"""Gives each source of a file one rate, its own, and resamples what does not lie on the grid of that rate.

A recorder may change its rate within a record, or stamp its samples unevenly. One rate keeps it whole.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from gridcls.config.roles import MIN_SAMPLES_PER_CYCLE, ROLES
from gridcls.config.settings import MAX_WINDOW_SAMPLES, Settings
from gridcls.readers.files.resample import Resampler
from gridcls.signals.sample_grid import Slots
from gridcls.signals.sample_rates import Rate, changes, measure, on_grid, runs_backwards, shares_stamps
from gridcls.signals.samples import SECOND, Block, Floats, Ints, in_roles, iso, joined
from gridcls.signals.signal import Signal

MAX_UP, MAX_DOWN = 100, 2000  # how far a part's rate may be from its source's
_FIRST_ROWS = 128  # of a source, before its rate is judged
_LEAST_ROWS = 48  # to judge it again
_OUTPUT_CELLS = 200_000


@dataclass(slots=True)
class _SourceRate:
    waiting: list[Block] = field(default_factory=list)
    judged: bool = False
    rate_hz: float = 0.0
    refused: str = ""  # the reason to count its rows under
    resampler: Resampler | None = None
    last: Block | None = None  # its latest row


class RateMatcher:
    """For one file. `problem` says why rows were refused, in case nothing else is left."""

    def __init__(self, settings: Settings, rejected: Counter[str]) -> None:
        self._settings, self._rejected, self._usual = settings, rejected, tuple(settings.signal.channels)
        self._kinds = {kind: settings.of_kind(kind) for kind in settings.kinds}
        self._sources: dict[str, _SourceRate] = {}
        self.problem = ""

    def push(self, block: Block, stated: Rate | None) -> Iterator[Block]:
        """`stated` is the rate of these rows. The block's own, if any, is the rate to bring them to."""
        if (source := self._sources.get(block.source)) is None:
            if len(self._sources) >= self._settings.limits.sources:
                self._rejected["too_many_sources"] += len(block.time_ns)
                return
            source = self._sources[block.source] = _SourceRate()
        if stated:
            source.rate_hz = source.rate_hz or self._own_rate(block, stated)
            fits = stated.allows(source.rate_hz) and on_grid(block.time_ns, stated, source.rate_hz)
            yield from self._take(source, block, None if fits and not source.resampler else stated)
        elif source.judged:
            yield from self._judge(source, block)
        else:
            # A copy, or a few rows would keep their whole piece in memory.
            source.waiting.append(replace(block, time_ns=block.time_ns.copy(), values=block.values.copy()))
            if sum(len(part.time_ns) for part in source.waiting) >= _FIRST_ROWS:
                yield from self._judge(source, self._drain(source.waiting))

    def finish(self) -> Iterator[Block]:
        for source in self._sources.values():
            if source.waiting:
                yield from self._judge(source, self._drain(source.waiting))
            yield from self._close(source)

    def _common(self, block: Block) -> Settings:
        return self._kinds[self._settings.kind_of(block.channels or ()) or self._settings.signal.kind]

    def _own_rate(self, block: Block, rate: Rate | None) -> float:
        common, fixed_hz = self._common(block), self._settings.source(block.source).sample_rate_hz
        rate_hz = fixed_hz or block.rate_hz or common.signal.sample_rate_hz
        if rate and not (
            fixed_hz or block.rate_hz or rate.allows(rate_hz) or on_grid(block.time_ns, rate, rate_hz)
        ):
            rate_hz = rate.roundest
        # So fast a recorder is decimated: its window would not fit.
        return rate_hz / math.ceil(rate_hz * common.window_s * 1.2 / MAX_WINDOW_SAMPLES)

    def _judge(self, source: _SourceRate, block: Block) -> Iterator[Block]:
        first, source.judged, times = not source.judged, True, block.time_ns
        if (first or source.refused == "bad_time") and (problem := stamps_problem(block)):
            source.refused, self.problem = "bad_time", problem
            self._rejected["bad_time"] += len(times)
            return
        if not first and not source.refused:
            before = Rate(source.resampler.input_hz) if source.resampler else None
            if len(times) < _LEAST_ROWS or (
                not before and np.mean(np.diff(Slots(source.rate_hz).of(times)) != 1) < 0.01
            ):
                yield from self._take(source, block, before)
                return
        parts = [block.rows(slice(*span)) for span in pairwise([0, *changes(times), len(times)])]
        rates = [measure(part.time_ns) for part in parts]
        if not source.last:
            own = (self._own_rate(part, rate) for part, rate in zip(parts, rates, strict=True) if rate)
            source.rate_hz = max(own, default=self._own_rate(block, None))
        for part, rate in zip(parts, rates, strict=True):
            if source.resampler and (not rate or abs(rate.hz / source.resampler.input_hz - 1) < 0.05):
                rate = Rate(source.resampler.input_hz)
            elif rate and not source.resampler and on_grid(part.time_ns, rate, source.rate_hz):
                rate = None
            yield from self._take(source, part, rate)

    def _take(self, source: _SourceRate, block: Block, rate: Rate | None) -> Iterator[Block]:
        """Resamples from `rate`, or passes the block on if there is none."""
        source.refused, block = "", replace(block, rate_hz=source.rate_hz)
        signal, input_hz = self._common(block).signal, rate.hz if rate else source.rate_hz
        least = MIN_SAMPLES_PER_CYCLE * min(signal.nominal_frequency_hz, 50) * (signal.kind == "waveform")
        if not max(0.99 * least, source.rate_hz / MAX_UP) <= input_hz <= source.rate_hz * MAX_DOWN:
            source.refused = "wrong_rate"
            self._rejected["wrong_rate"] += len(block.time_ns)
            why = "too few for a waveform" if input_hz < least else f"too far from its {source.rate_hz:g}"
            self.problem = (
                f"{block.source!r} has {rate.roundest if rate else input_hz:g} samples a second, {why}. "
                "Check input.time_unit and input.channels"
            )
            return
        if rate is None:
            yield block
        else:
            roles, resampler = block.channels or self._usual, source.resampler
            if not resampler or resampler.input_hz != rate.hz or not {*roles} <= {*resampler.signal.channels}:
                nominal_hz = min(signal.nominal_frequency_hz, source.rate_hz / MIN_SAMPLES_PER_CYCLE)
                own = tuple(role for role in roles if role in ROLES.get(signal.kind, roles))
                yield from self._restart(
                    source, Signal(signal.kind, source.rate_hz, nominal_hz, own), rate.hz
                )
            assert source.resampler
            block = joined([replace(block, channels=roles)], tuple(source.resampler.signal.channels))
            most = max(64, int(_OUTPUT_CELLS / block.values.shape[1] * min(1, rate.hz / source.rate_hz)))
            for at in range(0, len(block.time_ns), most):
                output = source.resampler.push(block.time_ns[at : at + most], block.values[at : at + most])
                yield from _like(block, *output)
        source.last = block.rows(np.array([-1]))

    def _restart(self, source: _SourceRate, signal: Signal, input_hz: float) -> Iterator[Block]:
        """The last row at the old rate is also the first at the new, so that no hole opens between them."""
        yield from self._close(source)
        last, after_ns = source.last, None
        if last:
            after_ns = int(last.time_ns[0] + (0.1 if source.resampler else 0.5) * SECOND / source.rate_hz)
        source.resampler = Resampler(signal, self._settings.quality.sentinels, input_hz, after_ns)
        if last:
            values = in_roles(last.values, last.channels or self._usual, tuple(signal.channels))
            source.resampler.push(last.time_ns, values)

    def _close(self, source: _SourceRate) -> Iterator[Block]:
        if source.resampler and source.last:
            yield from _like(source.last, *source.resampler.finish())
            if source.resampler.repeats:
                self._rejected["duplicate"] += source.resampler.repeats

    def _drain(self, blocks: list[Block]) -> Block:
        named = [replace(block, channels=block.channels or self._usual) for block in blocks]
        roles = tuple(dict.fromkeys(role for block in named for role in block.channels or ()))
        blocks.clear()
        return joined(named, roles)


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


def _like(block: Block, time_ns: Ints, values: Floats) -> Iterator[Block]:
    if len(time_ns):
        yield replace(block, time_ns=time_ns, values=values)
