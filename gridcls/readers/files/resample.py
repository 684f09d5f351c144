"""Moves one source's samples to the grid k / rate.

- No output lies in a gap, and none draws on samples from both sides of one.
- A bad value is never mixed into a good one. It comes out as it went in, for the quality checks to find.
- The result does not depend on how the input is cut into pieces.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gridcls.config.roles import CONTACTS
from gridcls.signals import quality
from gridcls.signals.sample_grid import Slots
from gridcls.signals.samples import SECOND, Floats, Ints
from gridcls.signals.signal import Signal

Doubles = NDArray[np.float64]

_GAP_STEPS = 1.75
_SINC_LOBES = 6
_DISORDER_ROWS = 64


class Resampler:
    def __init__(
        self, signal: Signal, sentinels: Sequence[float], input_hz: float, after_ns: int | None = None
    ) -> None:
        self.signal = signal
        self.input_hz, self._rate_hz = input_hz, signal.sample_rate_hz
        self._sentinels, self._waveform = sentinels, signal.kind == "waveform"
        self._angles, self._stat = np.array(
            [signal.phasor_parts("_ang"), [role in ("stat", *CONTACTS) for role in signal.channels]]
        )
        self._grid = Slots(self._rate_hz)
        self._ratio = input_hz / self._rate_hz
        self._reach = int(np.ceil(max(1.0, self._ratio) * (_SINC_LOBES if self._waveform else 1)))
        self._times: Ints = np.empty(0, np.int64)
        self._values: Floats = np.empty((0, len(signal.channels)), np.float32)
        self._done_ns = -1 if after_ns is None else after_ns
        self.repeats = 0

    def push(self, time_ns: Ints, values: Floats) -> tuple[Ints, Floats]:
        """Rows may be out of order by a little. A step far back starts afresh, as a clock that was set."""
        steps = np.diff(time_ns, prepend=self._times[-1:] if len(self._times) else time_ns[:1])
        cuts = np.flatnonzero(steps < -_DISORDER_ROWS * SECOND / self.input_hz)
        outputs = []
        for at, (times, rows) in enumerate(zip(np.split(time_ns, cuts), np.split(values, cuts), strict=True)):
            if at:
                outputs.append(self.finish())
            joined = np.concatenate([self._times, times])
            self._times, first = np.unique(joined, return_index=True)
            self._values = np.concatenate([self._values, rows])[first]
            self.repeats += len(joined) - len(first)
            held = self._reach + 3 + _DISORDER_ROWS
            if len(self._times) > held:
                outputs.append(self._emit(int(self._times[-held])))
                self._times, self._values = self._times[-2 * held :], self._values[-2 * held :]
        outputs.append((self._times[:0], self._values[:0]))
        return np.concatenate([times for times, _ in outputs]), np.concatenate([rows for _, rows in outputs])

    def finish(self) -> tuple[Ints, Floats]:
        if not len(self._times):
            return self._times, self._values
        output = self._emit(int(self._times[-1]) + self._slack_ns)
        self._times, self._values, self._done_ns = self._times[:0], self._values[:0], -1
        return output

    @property
    def _slack_ns(self) -> int:
        """A slot this near a sample is taken to be at it, since stamps are rounded."""
        return int(0.1 * SECOND / max(self.input_hz, self._rate_hz))

    def _emit(self, until_ns: int) -> tuple[Ints, Floats]:
        times = self._times
        gaps = np.flatnonzero(np.diff(times) > _GAP_STEPS * SECOND / self.input_hz)
        firsts, lasts = np.r_[0, gaps + 1], np.r_[gaps, len(times) - 1]
        begin = np.maximum(times[firsts] - self._slack_ns, self._done_ns + 1)
        end = np.minimum(times[lasts] + self._slack_ns, until_ns)
        self._done_ns = max(self._done_ns, until_ns)
        lowest = self._grid.of(begin)
        counts = np.where(begin <= end, self._grid.of(end) - lowest + 1, 0)
        run = np.repeat(np.arange(len(firsts)), counts)
        slots = lowest[run] + np.arange(len(run)) - (np.cumsum(counts) - counts)[run]
        wanted = np.fromiter(map(self._grid.time_ns, slots.tolist()), np.int64, len(slots))
        inside = (wanted >= begin[run]) & (wanted <= end[run])
        wanted, run = wanted[inside], run[inside]
        with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
            return wanted, self._interpolate(wanted, firsts[run], lasts[run])

    def _interpolate(self, wanted: Ints, first: Ints, last: Ints) -> Floats:
        """Each value takes the widest kernel that has only good samples under it."""
        times, values = self._times, self._values
        left = np.clip(np.searchsorted(times, wanted, "right") - 1, first, last)
        right = np.minimum(left + 1, last)
        share = np.clip((wanted - times[left]) / np.maximum(times[right] - times[left], 1), 0, 1)
        nearest = np.where(share > 0.5, right, left)
        bad = self._bad()
        bad_before = np.concatenate([np.zeros((1, bad.shape[1]), np.int32), np.cumsum(bad, 0, np.int32)])

        # Beside a bad sample there is nothing to interpolate with, so the hole grows to the next slot.
        between = (np.abs(share - 0.5) < 0.4)[:, None] & ~bad[nearest]
        other = left + right - nearest
        result = np.where(between & bad[other], values[other], values[nearest])
        centre = result.astype(np.float64)

        def apply(start: Ints, weights: Doubles) -> None:
            """`weights` is (taps, outputs), for the rows from `start` on."""
            stop = start + len(weights)
            fits = ((start >= first) & (stop <= last + 1))[:, None] & ~self._stat
            usable = fits & (bad_before[stop.clip(0, len(times))] == bad_before[start.clip(0, len(times))])
            total = np.zeros_like(centre)
            for tap, weight in enumerate(weights / weights.sum(axis=0)):
                step = values[(start + tap).clip(0, len(times) - 1)] - centre
                step[:, self._angles] = _wrapped(step[:, self._angles])
                total += weight[:, None] * step
            total += centre
            total[:, self._angles] = _wrapped(total[:, self._angles])
            np.copyto(result, total, where=usable, casting="unsafe")

        apply(left, np.array([1 - share, share]))
        if self._waveform:
            start = np.maximum(np.minimum(left - 1, last - 3), first)
            offsets = times[(start + np.arange(4)[:, None]).clip(0, len(times) - 1)] - wanted
            apply(start, _cubic(offsets.astype(np.float64)))
        if self._ratio > 1.05 and len(times) >= 2 * self._reach:
            distance = (np.arange(1 - self._reach, self._reach + 1)[:, None] - share) / self._ratio
            # A sinc would ring at the edge of a sag, and make a phasor's magnitude overshoot.
            apply(
                left + 1 - self._reach,
                _sinc(distance) if self._waveform else np.maximum(1 - abs(distance), 0),
            )
        return result

    def _bad(self) -> NDArray[np.bool_]:
        """What the quality checks mask, or may."""
        values, signal = self._values.copy(), self.signal
        flagged = quality.mask(values, signal, self._sentinels) > 0
        stalled = np.r_[False, quality.stalled(values[1:], values[:-1], signal)]
        if self._waveform:
            # One such sample is only a zero crossing or a flat crest.
            stalled &= np.r_[stalled[1:], False] | np.r_[False, stalled[:-1]]
        zero = (values == 0) & signal.phasor_parts("_mag")
        bad: NDArray[np.bool_] = np.isnan(values) | zero | stalled[:, None] | (flagged[:, None] & self._stat)
        return bad


def _wrapped(degrees: Doubles) -> Doubles:
    return (degrees + 180) % 360 - 180


def _cubic(offsets: Doubles) -> Doubles:
    """Lagrange weights for the value at 0, from samples at any four offsets."""
    weights = np.ones_like(offsets)
    for tap in range(4):
        for other in {0, 1, 2, 3} - {tap}:
            weights[tap] *= offsets[other] / (offsets[other] - offsets[tap])
    return weights


def _sinc(distance: Doubles) -> Doubles:
    """Under a Blackman window, with its cut-off a little below the new Nyquist frequency."""
    angle = np.pi * np.clip(distance / _SINC_LOBES, -1, 1)
    weights: Doubles = np.sinc(0.85 * distance) * (0.42 + 0.5 * np.cos(angle) + 0.08 * np.cos(2 * angle))
    return weights
