"""Masks bad data with NaN, so that it can be neither an event nor training data."""

import itertools
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from operator import or_

import numpy as np
from numpy.typing import NDArray

from gridcls.config.roles import CONTACTS
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal
from gridcls.wire import Checkpointed

REASONS = ("", "sync_lost", "sentinel", "all_zero", "stat_invalid")
LARGEST = 1e9
# C37.118 STAT. The other bits, the trigger above all, say nothing against the data.
STAT_INVALID = 0xC000
STAT_SYNC_LOST = 0x3000  # no synchronisation, or sorted by arrival for want of a good timestamp
STAT_TIME_UNKNOWN = 0x01C0  # all three bits of the time quality: its error is over 10 ms, or not known
# 0 Hz as C37.118's 16-bit millihertz from nominal, which overflow: it is the same at 50 and at 60 Hz.
WRAPPED_ZERO_HZ = 65.536
_LONE_VALUE_S = 10.0


def is_sentinel(values: Floats, sentinels: Sequence[float]) -> NDArray[np.bool_]:
    return reduce(or_, (values == sentinel for sentinel in sentinels), np.abs(values) > LARGEST)


def mask(values: Floats, signal: Signal, sentinels: Sequence[float]) -> NDArray[np.uint8]:
    """Masks, in place, what is wrong in a row by itself. Returns each row's gravest fault, from REASONS."""
    reasons = np.zeros(len(values), np.uint8)
    phasor = signal.kind == "phasor"
    wrong = is_sentinel(values, sentinels)
    if phasor and (negative := values < 0).any():
        wrong |= negative & np.array(signal.phasor_parts("_mag"))
    flags = np.zeros(len(values), np.int64)
    if phasor and "stat" in signal.channels:
        column = signal.channels.index("stat")
        # Some writers store the word as signed, so that 0x8000 reads -32768.
        flags = np.nan_to_num(values[:, column], posinf=0, neginf=0).clip(-LARGEST, LARGEST).astype(np.int64)
        wrong[:, column] = False
        unsynced = (flags & STAT_SYNC_LOST != 0) | (flags & STAT_TIME_UNKNOWN == STAT_TIME_UNKNOWN)
        values[np.ix_(unsynced, signal.phasor_parts("_ang"))] = np.nan
        reasons[unsynced] = REASONS.index("sync_lost")
    if wrong.any():
        values[wrong] = np.nan
        reasons[wrong.any(axis=1)] = REASONS.index("sentinel")
    if phasor:
        measured = np.array([name != "stat" for name in signal.channels])
        zeros = (values == 0) & measured
        if "freq" in signal.channels:
            column = signal.channels.index("freq")
            zeros[:, column] |= values[:, column] == np.float32(WRAPPED_ZERO_HZ)
        zeroed = (
            zeros.any(axis=1) & (zeros | np.isnan(values) | ~measured).all(axis=1) if zeros.any() else False
        )
        for reason, rows in (("all_zero", zeroed), ("stat_invalid", flags & STAT_INVALID != 0)):
            values[rows] = np.nan
            reasons[rows] = REASONS.index(reason)
        if not measured.all():
            values[np.isnan(values[:, measured]).all(axis=1)] = np.nan  # STAT alone makes no sample
    return reasons


def stalled(rows: Floats, before: Floats, signal: Signal) -> NDArray[np.bool_]:
    """Which rows repeat the one before them, or are a waveform's zeros. Missing rows do neither."""
    if signal.kind == "generic":
        return np.zeros(len(rows), bool)
    # Compared as bytes, so that a channel which is always missing equals itself.
    whole_row = f"V{rows.shape[1] * rows.itemsize}"
    these, those = (np.ascontiguousarray(part).view(whole_row)[:, 0] for part in (rows, before))
    suspect: NDArray[np.bool_] = these == those
    if signal.kind == "waveform":
        suspect |= ~(np.abs(rows) > 0).any(axis=1)
    if suspect.any():
        suspect &= ~np.isnan(rows).all(axis=1)
        # A dead line has nothing to vary.
        voltages = rows[:, signal.columns("va_mag", "vb_mag", "vc_mag", "v1_mag")]
        suspect &= ~((voltages == 0).any(axis=1) & ~(voltages > 0).any(axis=1))
    return suspect


def _is_tripped_dead(row: Floats, signal: Signal, already: bool) -> bool:
    measured = np.delete(row, signal.columns(*CONTACTS))
    return not np.nan_to_num(measured).any() and (already or bool((row[signal.columns("trip")] > 0).any()))


def _is_lone_value(row: Floats, signal: Signal) -> bool:
    return bool(np.isfinite(np.delete(row, signal.columns("stat"))).sum() == 1)


class Freeze(Checkpointed):
    """Masks runs of stalled rows in one unbroken stream.

    A short run is chance, so rows are held back until their run has either ended or grown too long.
    Phasors that never varied are a noise-free source, not a frozen one. Zeros that begin while a
    relay trips are a dead line. A lone value, such as a frequency in whole millihertz, repeats for
    seconds, which is too long to hold rows back: only the rest of a longer run is masked.
    """

    last: bytes = b""
    varied: int = 0  # changing rows just before the run
    run: int = 0
    held: bytes = b""
    dead: bool = False

    def passes(self, rows: Floats) -> bool:
        """Takes rows with no stall among them, unless the first goes on with one."""
        if self.run or rows[0].tobytes() == self.last:
            return False
        self.varied += len(rows)
        self.last = rows[-1].tobytes()
        return True

    def filter(self, rows: Floats, signal: Signal, problems: Counter[str]) -> Floats:
        waveform, rate_hz = signal.kind == "waveform", signal.sample_rate_hz
        longest = max(4, round(signal.samples_per_cycle / 2 if waveform else rate_hz / 4))
        previous = np.frombuffer(self.last, np.float32) if self.last else np.full_like(rows[0], np.nan)
        suspect = stalled(rows, np.vstack([previous, rows[:-1]]), signal)
        self.last = rows[-1].tobytes()
        edges = [0, *(np.flatnonzero(np.diff(suspect)) + 1).tolist(), len(rows)]
        parts = []
        for first, end in itertools.pairwise(edges):
            self.held += rows[first:end].tobytes()
            if not suspect[first]:
                self.varied = (0 if self.run else self.varied) + end - first
                self.run = 0
                parts.append(self.release(signal))
                continue
            if waveform and not self.run:
                self.dead = _is_tripped_dead(rows[first], signal, self.dead and self.varied <= longest)
            self.run += end - first
            if self.dead or (not waveform and self.varied < 4):
                parts.append(self.release(signal))
            elif not waveform and _is_lone_value(rows[first], signal):
                run, late = self.release(signal).copy(), self.run - max(4, round(_LONE_VALUE_S * rate_hz))
                if late > 0:
                    run[-late:] = np.nan
                    problems["frozen"] += min(late, len(run))
                parts.append(run)
            elif self.run > longest:
                frozen = self.release(signal)
                problems["frozen" if np.nan_to_num(rows[first]).any() else "all_zero"] += len(frozen)
                parts.append(np.full_like(frozen, np.nan))
        return np.concatenate(parts) if parts else rows[:0]

    def release(self, signal: Signal) -> Floats:
        held, self.held = self.held, b""
        return np.frombuffer(held, np.float32).reshape(-1, len(signal.channels))
