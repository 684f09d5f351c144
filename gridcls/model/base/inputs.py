"""From a window of any rate, length and channels to the one shape that a base network reads.

Stored site models read it too, so what it gives for a window must never change.
Shapes: N windows, T samples, C channels, F tracks.
"""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gridcls.signals.common_form import CommonForm
from gridcls.signals.features.further import all_tracks
from gridcls.signals.features.phases import pick
from gridcls.signals.samples import Floats, Ints
from gridcls.signals.signal import Signal
from gridcls.signals.windows import lead

STEPS = 32
FACTS = 8  # the last tracks, which are constant: what the window has of channels, and its length
MOST_SAMPLES_PER_CYCLE, MOST_CYCLES = 32, 32
MOST_FRAMES_PER_S, MOST_SECONDS = 30, 60
_UNREAD = ("vn", "in", "trip", "breaker", "rocof", "stat")
_LINES, _PHASES = ("vab", "vbc", "vca"), ("va", "vb", "vc", "ia", "ib", "ic")
_WINDOWS_AT_ONCE = 64  # more would leave the processor's cache, and make the allocator ask for new pages


def can_read(signal: Signal, samples: int) -> bool:
    """Whether such a window is within what the base models were trained on."""
    if signal.kind == "generic" or set(signal.channels) <= set(_UNREAD):
        return False
    return samples >= 8 if signal.kind == "phasor" else samples >= 3 * signal.samples_per_cycle >= 18


def base_steps(windows: Floats, signal: Signal) -> Floats:
    """(N, F, STEPS) of `windows` (N, T, C)."""
    rows, form, signal = _reduction(signal, windows.shape[1])
    if len(windows) <= _WINDOWS_AT_ONCE:
        return _steps(form.series(windows[:, rows]), signal)
    pieces = np.array_split(windows[:, rows], math.ceil(len(windows) / _WINDOWS_AT_ONCE))
    return np.concatenate([_steps(form.series(piece), signal) for piece in pieces])


def _steps(series: Floats, signal: Signal) -> Floats:
    """(N, F, STEPS) of `series` (C, N, T)."""
    from_lines = np.zeros(series.shape[1], bool)
    if signal.kind == "waveform":
        series, from_lines = _phase_voltages(series, signal)
        signal = _with_phases(signal)
    tracks = all_tracks(series, signal)
    steps = np.empty((len(tracks), tracks.shape[1] + FACTS, STEPS), np.float32)
    steps[:, :-FACTS] = _stretched(tracks)
    steps[:, -FACTS:-2] = _wiring(series, signal)[..., None]
    steps[:, -2] = from_lines[:, None]
    steps[:, -1] = _duration(signal, series.shape[2])
    return steps


@lru_cache(maxsize=64)
def _reduction(signal: Signal, samples: int) -> tuple[slice, CommonForm, Signal]:
    """A long window is cut down about its onset, and a fast one decimated."""
    rate, nominal = signal.sample_rate_hz, signal.nominal_frequency_hz
    waveform = signal.kind == "waveform"
    kept = min(samples, round(rate * (MOST_CYCLES / nominal if waveform else MOST_SECONDS)))
    first = lead(samples) - lead(kept)
    slower = min(rate, MOST_SAMPLES_PER_CYCLE * nominal if waveform else MOST_FRAMES_PER_S)
    reduced = replace(
        signal, sample_rate_hz=slower, channels=[c for c in signal.channels if c not in _UNREAD]
    )
    return slice(first, first + kept), CommonForm(signal, kept, reduced, round(kept * slower / rate)), reduced


@lru_cache(maxsize=64)
def _with_phases(signal: Signal) -> Signal:
    return replace(signal, channels=_PHASES)


def _phase_voltages(series: Floats, signal: Signal) -> tuple[Floats, NDArray[np.bool_]]:
    """Three voltages and three currents. Voltages between lines give all but the zero sequence."""
    phases = pick(series, signal, _PHASES)
    if not signal.columns(*_LINES):
        return phases, np.zeros(series.shape[1], bool)
    lines = pick(series, signal, _LINES)
    absent = np.isnan(lines).all(-1, keepdims=True)
    lacking = absent.sum(0)
    from_lines = np.isnan(phases[:3]).all((0, 2)) & (lacking[:, 0] < 3)
    if from_lines.any():
        # Two of them give the third, as with an open-delta pair of transformers.
        lines = np.where(absent & (lacking == 1), -np.nansum(lines, 0), lines)
        star = np.where(lacking > 1, lines, lines - lines[[2, 0, 1]])
        phases[:3, from_lines] = star[:, from_lines]
    return phases, from_lines


def _wiring(series: Floats, signal: Signal) -> NDArray[np.bool_]:
    """(N, 6): whether it has a voltage, a current, three phases of each, angles, and a frequency."""
    present = ~np.isnan(series).all(-1)
    return np.asarray(present.T @ _wiring_channels(signal) >= (1, 1, 3, 3, 1, 1))


@lru_cache(maxsize=64)
def _wiring_channels(signal: Signal) -> Ints:
    """(C, 6): 1 where a channel counts towards a fact of `_wiring`."""
    suffix = "_mag" if signal.kind == "phasor" else ""
    facts = [[f"{q}{phase}{suffix}" for phase in phases] for phases in ("abc1", "abc") for q in "vi"]
    facts += [[name for name in signal.channels if name.endswith("_ang")], ["freq"]]
    return np.array([[name in fact for fact in facts] for name in signal.channels], np.int64)


def _duration(signal: Signal, samples: int) -> float:
    """The logarithm of its length over the usual one."""
    usual = 8 * signal.samples_per_cycle if signal.kind == "waveform" else 4 * signal.sample_rate_hz
    return math.log(samples / usual)


def _stretched(tracks: Floats) -> Floats:
    """(N, F, STEPS): each step is the mean of its share of the track."""
    count, rows, length = tracks.shape
    parts = math.gcd(length, 4)  # each quarter is stretched alike, which leaves out most of the zeros
    steps = tracks.reshape(count, rows * parts, length // parts) @ _shares(length // parts, STEPS // parts)
    return steps.reshape(count, rows, STEPS)


@lru_cache(maxsize=64)
def _shares(length: int, steps: int) -> Floats:
    """(length, steps)"""
    edges = np.linspace(0, length, steps + 1)
    at = np.arange(length)[:, None]
    shares = (np.minimum(at + 1, edges[1:]) - np.maximum(at, edges[:-1])).clip(0)
    return np.asarray(shares / shares.sum(0), np.float32)
