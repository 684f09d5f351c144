"""Masks bad data with NaN, so that it can be neither an event nor training data.

Rows may lie in memory either way. Many at once are several times faster column by column (Fortran order).
"""

import itertools
from collections import Counter
from collections.abc import Sequence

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
_STALLED = b"\1"


def is_sentinel(values: Floats, sentinels: Sequence[float]) -> NDArray[np.bool_]:
    low = float(np.fmin.reduce(values, axis=None, initial=np.inf))
    high = float(np.fmax.reduce(values, axis=None, initial=-np.inf))
    found = np.abs(values) > LARGEST if max(-low, high) > LARGEST else np.zeros_like(values, bool)
    for sentinel in np.array(sentinels, values.dtype).tolist():
        if low <= sentinel <= high:
            found |= values == sentinel
    return found


def mask(values: Floats, signal: Signal, sentinels: Sequence[float]) -> NDArray[np.uint8]:
    """Masks, in place, what is wrong in a row by itself. Returns each row's gravest fault, from REASONS."""
    reasons = np.zeros(len(values), np.uint8)
    wrong = is_sentinel(values, sentinels)
    phasor, stat = signal.kind == "phasor", signal.columns("stat") if signal.kind == "phasor" else []
    if phasor:
        for column in np.flatnonzero(np.fmin.reduce(values, axis=0, initial=0)).tolist():
            if signal.channels[column].endswith("_mag"):
                wrong[:, column] |= values[:, column] < 0
    flags = None
    for column in stat:
        wrong[:, column] = False
        if (words := values[:, column]).any():
            # Some writers store the word as signed, so that 0x8000 reads -32768.
            flags = np.where(np.isfinite(words), words, 0).clip(-LARGEST, LARGEST).astype(np.int32)
            unsynced = (flags & STAT_SYNC_LOST != 0) | (flags & STAT_TIME_UNKNOWN == STAT_TIME_UNKNOWN)
            if unsynced.any():
                values[np.ix_(unsynced, signal.phasor_parts("_ang"))] = np.nan
                reasons[unsynced] = REASONS.index("sync_lost")
    if wrong.any():
        values[wrong] = np.nan
        reasons[wrong.any(axis=1)] = REASONS.index("sentinel")
    if phasor:
        _mask_empty_reports(values, signal, reasons)
    if flags is not None and (invalid := flags & STAT_INVALID != 0).any():
        values[invalid], reasons[invalid] = np.nan, REASONS.index("stat_invalid")
    return reasons


def _mask_empty_reports(values: Floats, signal: Signal, reasons: NDArray[np.uint8]) -> None:
    """Those with nothing but zeros, or nothing but STAT."""
    measured = [column for column, name in enumerate(signal.channels) if name != "stat"]
    empty = np.ones(len(values), bool)
    for column in measured:
        own = values[:, column]
        nothing = ~(np.abs(own) > 0)
        empty &= (
            nothing | (own == np.float32(WRAPPED_ZERO_HZ)) if signal.channels[column] == "freq" else nothing
        )
        if not empty.any():
            return
    rows = np.flatnonzero(empty)
    reasons[rows[~np.isnan(values[rows][:, measured]).all(axis=1)]] = REASONS.index("all_zero")
    values[rows] = np.nan


def stalled(rows: Floats, before: Floats, signal: Signal) -> NDArray[np.bool_]:
    """Which rows repeat the one before them, or are a waveform's zeros. Missing rows do neither."""
    if signal.kind == "generic":
        return np.zeros(len(rows), bool)
    # Compared as bits, so that a channel which is always missing equals itself.
    bits = f"u{rows.itemsize}"
    suspect = np.asarray((rows.view(bits) == before.view(bits)).all(axis=1))
    if signal.kind == "waveform":
        # Two channels are seldom at zero together, so few rows need the rest looked at.
        some = np.flatnonzero(~((np.abs(rows[:, 0]) > 0) | (np.abs(rows[:, -1]) > 0)))
        suspect[some] |= ~(np.abs(rows[some]) > 0).any(axis=1)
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
    values = zip(signal.channels, row.tolist(), strict=True)
    return signal.kind != "waveform" and sum(value == value for name, value in values if name != "stat") == 1


def _longest_run(signal: Signal, lone_value: bool) -> int:
    """Of stalled rows that are still chance."""
    if signal.kind == "waveform":
        return max(4, round(signal.samples_per_cycle / 2))
    return max(4, round(signal.sample_rate_hz * (_LONE_VALUE_S if lone_value else 0.25)))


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

    def pass_short_runs(self, rows: Floats, stalls: bytes, signal: Signal) -> Floats | None:
        """As `filter`, for rows that all have the same channels. None, and no change, if it may mask any.

        `stalls` has a byte for each row, which is 1 where `stalled` says so.
        """
        if self.dead or "trip" in signal.channels:
            return None
        lone_value = _is_lone_value(rows[0], signal)
        longest = _longest_run(signal, lone_value)
        stalls = _STALLED * min(self.run, longest + 1) + stalls
        if _STALLED * (longest + 1) in stalls:
            return None
        if body := stalls.rstrip(_STALLED):
            self.varied = (0 if _STALLED in body else self.varied) + len(body) - 1 - body.rfind(_STALLED)
        self.run, self.last = len(stalls) - len(body), rows[-1].tobytes()
        if self.held:
            rows = np.concatenate([self.release(signal), rows])
        if self.run and not lone_value and (signal.kind == "waveform" or self.varied >= 4):
            rows, self.held = rows[: -self.run], rows[-self.run :].tobytes()
        return rows

    def filter(self, rows: Floats, signal: Signal, problems: Counter[str]) -> Floats:
        waveform, longest = signal.kind == "waveform", _longest_run(signal, lone_value=False)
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
            elif _is_lone_value(rows[first], signal):
                run, late = self.release(signal).copy(), self.run - _longest_run(signal, lone_value=True)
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
