"""Slow sections that hold each channel's amplitude in place of its waveform.

Such a section is drawn as sine waves of those amplitudes, which continue the waveforms beside it. So a sag
in it is found, and one that began before it stays one event.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gridcls.config.roles import MIN_SAMPLES_PER_CYCLE
from gridcls.readers.files.comtrade_data import Doubles
from gridcls.readers.files.comtrade_header import MAX_RATES
from gridcls.readers.files.comtrade_times import Section
from gridcls.readers.phase_check import Phasors, fundamentals
from gridcls.signals.samples import Floats

MAX_DRAWN = 10_000_000  # samples in a record
_CYCLES = 50  # of the waveform that are looked at
_PIECE_ROWS = 50_000


class Part(NamedTuple):
    section: Section
    seconds: Doubles
    values: Floats


def as_waveforms(
    parts: list[Part], hz: float, analog: int, circuits: int, rejected: Counter[str]
) -> Iterator[Part]:
    """Columns after the first `analog` are contacts. A section that cannot be used is counted."""
    waves: list[int] = []
    room = MAX_DRAWN / circuits
    beside: dict[int, int | None] = {}  # for each of the others, the waveform that it is the envelope of
    for at in sorted(range(len(parts)), key=lambda at: -parts[at].section.rate_hz):
        rate_hz, values = parts[at].section.rate_hz, parts[at].values[:, :analog]
        near = min(waves[:MAX_RATES], key=lambda other: abs(other - at), default=at)
        slower = 0 < 1.1 * rate_hz < parts[near].section.rate_hz
        if slower and len(values) >= rate_hz / hz and _is_envelope(values, parts[near].values[:, :analog]):
            room -= (len(values) + 2) * parts[near].section.rate_hz / rate_hz
            beside[at] = near if room >= 0 else None
        elif not waves or rate_hz >= 0.99 * MIN_SAMPLES_PER_CYCLE * hz:
            waves.append(at)
        else:
            beside[at] = None
    for at, part in enumerate(parts):
        if (fast := beside.get(at, at)) == at:
            yield part
        elif fast is None:
            rejected["wrong_rate"] += len(part.seconds)
        else:
            yield from _drawn(part, parts[fast], hz, analog)


def _is_envelope(slow: Floats, fast: Floats) -> bool:
    """Whether what swings both ways in the fast section stays above zero in the slow one."""
    slow, fast = np.nan_to_num(slow), np.nan_to_num(fast)
    swing = np.minimum(fast.max(0), -fast.min(0))
    live = swing > np.maximum(0.2 * np.abs(fast).max(0), 0.05 * swing.max())  # and no spare input's noise
    return bool(live.any() and (slow.min(0) > -0.02 * swing)[live].all())


def _drawn(slow: Part, waveform: Part, hz: float, analog: int) -> Iterator[Part]:
    """At the waveform's rate."""
    (_, seconds, levels), (section, fast_s, fast), rate_hz = slow, waveform, waveform.section.rate_hz
    follows = seconds[0] > fast_s[0]
    hz, peaks = _carrier(fast_s, fast[:, :analog].astype(float), max(round(rate_hz / hz), 4), hz, follows)
    near, largest = np.abs(peaks[0]), np.abs(peaks).max(0)
    phase = np.angle(peaks[np.argmax(np.abs(peaks) >= 0.02 * largest, axis=0), np.arange(analog)])
    amplitudes = levels[:, :analog] * _crest(levels[:, :analog], near, largest, follows)
    step_s = 1 / slow.section.rate_hz
    origin = fast_s[-1] if follows else fast_s[0]
    for run in np.split(np.arange(len(seconds)), np.flatnonzero(np.diff(seconds) > 2.5 * step_s) + 1):
        # The step between the two sections is filled too, unless the recorder paused there.
        first, last = (seconds[run[[0, -1]]] - origin) * rate_hz
        first = 1 if follows and first < 2.5 * step_s * rate_hz else math.ceil(first)
        last = -1 if not follows and -last < 2.5 * step_s * rate_hz else math.floor(last + 1e-6)
        for start in range(first, last + 1, _PIECE_ROWS):
            times = origin + np.arange(start, min(start + _PIECE_ROWS, last + 1)) / rate_hz
            values = levels[run[np.maximum(np.searchsorted(seconds[run], times, "right") - 1, 0)]]
            for at in range(analog):
                amplitude = np.interp(times, seconds[run], amplitudes[run, at])
                values[:, at] = amplitude * np.cos(2 * np.pi * hz * times + phase[at])
            yield Part(section._replace(rows=slow.section.rows), times, values)


def _carrier(seconds: Doubles, waves: Doubles, length: int, hz: float, at_end: bool) -> tuple[float, Phasors]:
    """The frequency that is really there, and each cycle's phasors, those next to the envelope first."""
    starts = np.arange(max(min(len(seconds) // length, _CYCLES), 1)) * length
    cycles = [
        slice(at, at + length) for at in (np.maximum(len(seconds) - length - starts, 0) if at_end else starts)
    ]

    def phasors(hz: float) -> Phasors:
        return np.array([fundamentals(seconds[cycle], waves[cycle], hz)[0] for cycle in cycles])

    if len(cycles) > 2:
        strongest = (found := phasors(hz))[:, np.argmax(np.median(np.abs(found), axis=0))]
        turn = float(np.median(np.angle(strongest[1:] * strongest[:-1].conj())))
        hz += turn / (2 * np.pi * float(seconds[cycles[1].start] - seconds[cycles[0].start]))
    return hz, phasors(hz)


def _crest(levels: Floats, near: Doubles, largest: Doubles, follows: bool) -> float:
    """1 if the levels are peaks, or root 2 if they are RMS: whichever joins them to the waveform."""
    levels = np.nan_to_num(levels)
    at = int(np.argmax(largest))
    ratio = near[at] / (levels[0 if follows else -1, at] + 1e-300)
    if not 0.9 < ratio < 1.55:  # the voltage changed just there
        ratio = largest[at] / (levels[:, at].max() + 1e-300)
    return math.sqrt(2) if ratio > 2**0.25 else 1.0
