"""Measures one mode in a stretch of trend: a sinusoid that may grow or decay.

All of it works on differences, in which drift vanishes and a grid's noise is nearly white.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcls.signals.samples import Floats

_Series = NDArray[np.float64]


class Mode(NamedTuple):
    hz: float
    damping_ratio: float  # negative while it grows
    early: float  # its amplitude in the first two thirds of the stretch
    late: float  # and in the last two
    share: float  # what it explains of all that lies within an octave of it
    harmonics: float  # the second or third, over the fundamental. A load that switches has large ones


def gain(hz: float | _Series, rate_hz: float) -> _Series:
    """Of taking differences."""
    return np.asarray(2 * np.sin(np.pi * hz / rate_hz))


def fit(series: Floats, rate_hz: float, near_hz: float, within_hz: float) -> Mode:
    steps = _differences(series)
    count, time_s = len(steps), np.arange(len(steps)) / rate_hz
    size = 8 << (count - 1).bit_length()
    spectrum, grid_hz = np.abs(np.fft.rfft(steps * _taper(count), size)), np.fft.rfftfreq(size, 1 / rate_hz)
    near = np.flatnonzero((np.abs(grid_hz - near_hz) <= within_hz) & (grid_hz > 0))
    peak = int(near[spectrum[near].argmax()])
    hz = float(grid_hz[peak])
    if peak + 1 < len(spectrum):
        below, top, above = spectrum[peak - 1 : peak + 2].tolist()
        if below < top > above:
            hz += (below - above) / (2 * (below - 2 * top + above)) * rate_hz / size

    turning, part = np.exp(2j * np.pi * hz * time_s), 2 * count // 3
    taper, turned = _taper(part), steps * turning
    scale = 2 / float(taper.sum() * gain(hz, rate_hz))
    early, late = (abs(complex((one * taper).sum())) * scale for one in (turned[:part], turned[-part:]))
    if not early * late:
        return Mode(hz, 0.0, early, late, 0.0, 0.0)
    growth = math.log(late / early) * rate_hz / (count - part)

    shape = turning * np.exp(growth * time_s)
    model = (2 * (steps * shape).sum() / (np.abs(shape) ** 2).sum() * shape.conj()).real
    octave = slice(int(hz / 2 * count / rate_hz) + 1, int(2 * hz * count / rate_hz) + 1)
    whole, left = (np.abs(np.fft.rfft(np.stack((steps, steps - model)))[:, octave]) ** 2).sum(axis=1).tolist()
    overtones = [spectrum[k * peak] / k for k in (2, 3) if k * peak < len(spectrum)]
    harmonics = float(max(overtones, default=0.0) / spectrum[peak])
    damping_ratio = -growth / math.hypot(growth, 2 * math.pi * hz)
    return Mode(hz, damping_ratio, early, late, 1 - left / whole if whole else 0.0, harmonics)


def envelope(series: Floats, rate_hz: float, hz: float) -> _Series:
    """The mode's amplitude at each point but the first, over a few cycles."""
    steps = _differences(series)
    taper = _taper(min(len(steps), round(max(3 / hz, 2.0) * rate_hz)))
    turned = steps * np.exp(2j * np.pi * hz * np.arange(len(steps)) / rate_hz)
    amplitude: _Series = np.abs(np.convolve(turned, taper, "same")) * 2 / (taper.sum() * gain(hz, rate_hz))
    return amplitude


def _differences(series: Floats) -> _Series:
    """With masked points bridged by straight lines."""
    good = np.flatnonzero(series == series)
    if len(good) < 2:
        return np.zeros(len(series) - 1)
    steps: _Series = np.diff(np.interp(np.arange(len(series)), good, series[good]))
    steps -= steps.mean()
    return steps


def _taper(count: int) -> _Series:
    return np.asarray(np.hanning(count + 2)[1:-1])
