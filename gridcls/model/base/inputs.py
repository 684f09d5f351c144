"""From a window of any rate, length and channels to the one shape that a base network reads.

Stored site models read it too, so what it gives for a window must never change.
Shapes: N windows, T samples, C channels, F tracks.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gridcls.signals.common_form import CommonForm
from gridcls.signals.features import physical_tracks
from gridcls.signals.features.further import further_tracks
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal
from gridcls.signals.windows import lead

STEPS = 32
FACTS = 8  # the last tracks, which are constant: what the window has of channels, and its length
MOST_SAMPLES_PER_CYCLE, MOST_CYCLES = 32, 32
MOST_FRAMES_PER_S, MOST_SECONDS = 30, 60
_UNREAD = ("vn", "in", "trip", "breaker", "rocof", "stat")
_LINES, _PHASES = ("vab", "vbc", "vca"), ("va", "vb", "vc")


def can_read(signal: Signal, samples: int) -> bool:
    """Whether such a window is within what the base models were trained on."""
    if signal.kind == "generic" or set(signal.channels) <= set(_UNREAD):
        return False
    return samples >= 8 if signal.kind == "phasor" else samples >= 3 * signal.samples_per_cycle >= 18


def base_steps(windows: Floats, signal: Signal) -> Floats:
    """(N, F, STEPS) of `windows` (N, T, C)."""
    rows, form, signal = _reduction(signal, windows.shape[1])
    windows = form(windows[:, rows])
    from_lines = np.zeros(len(windows), bool)
    if signal.kind == "waveform":
        windows, from_lines = _phase_voltages(windows, signal)
        signal = replace(signal, channels=(*_PHASES, "ia", "ib", "ic"))
    tracks = np.concatenate([physical_tracks(windows, signal), further_tracks(windows, signal)], axis=1)
    facts = np.c_[
        _wiring(windows, signal), from_lines, np.full(len(windows), _duration(signal, windows.shape[1]))
    ]
    constant = np.repeat(facts.astype(np.float32)[:, :, None], STEPS, axis=2)
    return np.concatenate([tracks @ _stretch(tracks.shape[2]), constant], axis=1)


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


def _phase_voltages(windows: Floats, signal: Signal) -> tuple[Floats, NDArray[np.bool_]]:
    """Three voltages and three currents. Voltages between lines give all but the zero sequence."""
    values = np.full((*windows.shape[:2], 9), np.nan, np.float32)
    for at, name in enumerate((*_PHASES, "ia", "ib", "ic", *_LINES)):
        if name in signal.channels:
            values[..., at] = windows[..., signal.channels.index(name)]
    lines, absent = values[..., 6:], np.asarray(np.isnan(values).all(1))
    from_lines = absent[:, :3].all(1) & ~absent[:, 6:].all(1)
    if from_lines.any():
        # Two of them give the third, as with an open-delta pair of transformers.
        lacks_one = absent[:, None, 6:] & (absent[:, 6:].sum(1) == 1)[:, None, None]
        lines = np.where(lacks_one, -np.nansum(lines, 2, keepdims=True), lines)
        star = np.where((absent[:, 6:].sum(1) > 1)[:, None, None], lines, lines - lines[..., [2, 0, 1]])
        values[from_lines, :, :3] = star[from_lines]
    return values[..., :6], np.asarray(from_lines)


def _wiring(windows: Floats, signal: Signal) -> Floats:
    """(N, 6): whether it has a voltage, a current, three phases of each, angles, and a frequency."""
    present = ~np.asarray(np.isnan(windows).all(1))
    suffix = "_mag" if signal.kind == "phasor" else ""

    def count(*names: str) -> Floats:
        return np.asarray(present[:, signal.columns(*names)].sum(1))

    facts = [count(*(f"{q}{phase}{suffix}" for phase in "abc1")) > 0 for q in "vi"]
    facts += [count(*(f"{q}{phase}{suffix}" for phase in "abc")) == 3 for q in "vi"]
    facts += [count(*(name for name in signal.channels if name.endswith("_ang"))) > 0, count("freq") > 0]
    return np.stack(facts, axis=1).astype(np.float32)


def _duration(signal: Signal, samples: int) -> float:
    """The logarithm of its length over the usual one."""
    usual = 8 * signal.samples_per_cycle if signal.kind == "waveform" else 4 * signal.sample_rate_hz
    return float(np.log(samples / usual))


@lru_cache(maxsize=64)
def _stretch(length: int) -> Floats:
    """(length, STEPS): each step is the mean of its share of the track."""
    edges = np.linspace(0, length, STEPS + 1)
    at = np.arange(length)[:, None]
    shares = (np.minimum(at + 1, edges[1:]) - np.maximum(at, edges[:-1])).clip(0)
    return np.asarray(shares / shares.sum(0), np.float32)
