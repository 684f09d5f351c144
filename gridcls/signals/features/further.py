"""Tracks that the base models, and the site models that descend from them, read beside the physical ones.

Shapes: C channels, N windows, T samples, F tracks, L steps.
"""

import numpy as np

from gridcls.signals.features import by_window
from gridcls.signals.features.circuit import CURRENT, KNEES, VOLTAGE, Circuit
from gridcls.signals.features.phases import change, peak, phase_mean, squash
from gridcls.signals.features.phasor import Frames
from gridcls.signals.features.waveform import Waves
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal

# Of the frequency in hertz, the angle in radians, and the voltage and the current in per unit.
_SWING_KNEES = np.array([0.002, 0.002, 0.001, 0.01], np.float32).reshape(4, 1, 1)


def all_tracks(series: Floats, signal: Signal) -> Floats:
    """(N, F, L) of `series` (C, N, T): those of `physical_tracks`, and then the further ones."""
    if signal.kind == "phasor":
        frames = Frames(series, signal)
        return by_window([*frames.tracks(), *_ratios(frames.circuit), *_swings(frames)])
    waves = Waves(series, signal)
    return by_window([*waves.tracks(), *_harmonics(waves), *_ratios(waves.circuit)])


def _ratios(circuit: Circuit) -> list[Floats]:
    """How the changes of the sequences compare in size."""
    sizes = np.abs(change(circuit.sequences * circuit.fading_back, circuit.lead))
    sizes += 0.1 * KNEES
    v, i = np.log(sizes, out=sizes).swapaxes(0, 1)
    return [v - i, i[::2] - i[1], v[2:] - v[1]]


def _harmonics(waves: Waves) -> list[Floats]:
    """Inrush shows in the second harmonic, and a machine's or an arc's distortion in the odd ones."""
    phases = np.ascontiguousarray(waves.cycles.harmonics(waves.per_unit).transpose(0, 4, 1, 2, 3))
    common = phase_mean(phases)  # (orders, 2, N, L)
    sizes = np.stack([np.abs(common), phase_mean(np.abs(phases - common))], axis=1)
    tracks = squash(change(np.concatenate(sizes), waves.circuit.lead), 0.25 * KNEES)
    return [tracks[:, VOLTAGE], tracks[:, CURRENT]]


def _swings(frames: Frames) -> list[Floats]:
    """The frequency, angle, voltage and current: each by its size, and as a share of its largest change."""
    lead, reach = frames.circuit.lead, round(0.15 * frames.signal.sample_rate_hz)
    # Without the spike that a jump of angle leaves, what remains is the balance of power.
    smooth = _running_median(frames.deviation_hz(frames.turn), reach)
    swings = change(np.concatenate([[smooth, frames.turn], phase_mean(frames.circuit.magnitudes)]), lead)
    swings[1] = swings[1].cumsum(-1)
    sizes, shares = squash(swings, _SWING_KNEES), swings / (peak(np.abs(swings)) + _SWING_KNEES)
    return [track[None] for pair in zip(sizes, shares, strict=True) for track in pair]


def _running_median(values: Floats, reach: int) -> Floats:
    """Of each step of (N, L) and `reach` to either side. Beyond the ends, the end stands in."""
    steps, width = values.shape[1], 2 * reach + 1
    padded = values.take(np.arange(-reach, steps + reach), axis=1, mode="clip")
    near = np.array([padded[:, first : first + steps] for first in range(width)])
    for sweep in range(width):  # an odd-even sort, of all steps at once
        lower, upper = near[sweep % 2 : -1 : 2], near[sweep % 2 + 1 :: 2]
        least = np.minimum(lower, upper)
        np.maximum(lower, upper, out=upper)
        lower[:] = least
    median: Floats = near[reach]
    return median
