"""The bands in which oscillations are looked for, and their spectra for many sources at once.

A slow mode needs a long window and a fast one should be found soon, so each band has its own. Amplitudes
are in hertz, per unit of the voltage, and per unit of the apparent power. Shapes: B sources, K bins.
"""

import math

import numpy as np

from gridcls.signals.samples import Floats
from gridcls.signals.slow.modes import gain
from gridcls.signals.slow.trend import POWER, REACTIVE_POWER, VOLTAGE

QUANTITIES = ("frequency", "voltage", "power")  # the trend's first columns
HISTORY_S = 32.0
_BANDS = ((0.1, 0.27, HISTORY_S), (0.27, 0.62, 16.0), (0.62, 5.0, 8.0))  # from, to, and the window's seconds
LOOKS_A_WINDOW = 4
_FEWEST_POINTS = 32
# Nothing smaller is reported. Grids wander more below the corner, so there the floors rise.
_FLOORS, _CORNER_HZ = (0.002, 0.001, 0.01), 0.3
# Nothing larger at 1 Hz is ever taken for a source's usual state. A line's flow can be too small to judge by.
_CEILINGS = (0.005, 0.005, math.inf)


class Band:
    def __init__(self, low_hz: float, high_hz: float, length_s: float, rate_hz: float) -> None:
        self.low_hz, self.rate_hz = low_hz, rate_hz
        self.length = max(_FEWEST_POINTS, round(length_s * rate_hz))  # in points of the trend
        self.every = self.length // LOOKS_A_WINDOW
        self.bin_hz = rate_hz / self.length
        # With a bin to spare at each end, by which to tell a peak from the skirt of another band's.
        last = min(round(high_hz / self.bin_hz), self.length // 2 - 1)
        self._bins = slice(round(low_hz / self.bin_hz) - 1, last + 2)
        self.hz = np.arange(self._bins.start, self._bins.stop, dtype=np.float64) * self.bin_hz
        self._taper = np.hanning(self.length + 1)[1:].astype(np.float32)  # its last point, 0, is the padding
        self._scale = (2 / (self._taper[:-1].sum() * gain(self.hz, rate_hz))).astype(np.float32)
        self.floors = np.outer(_FLOORS, np.maximum(1, _CORNER_HZ / self.hz)).astype(np.float32)
        self.ceilings = np.outer(_CEILINGS, np.maximum(1, 1 / self.hz)).astype(np.float32)

    def spectra(self, windows: Floats) -> tuple[Floats, list[bool]]:
        """(B, 3, K) amplitudes of (B, length, 4) trends, and whether each has a peak above its floor."""
        series = np.ascontiguousarray(windows.transpose(0, 2, 1)[:, :REACTIVE_POWER])
        # Of full length, since numpy transforms several rows at once only where it need not pad them.
        steps, values = np.zeros(series.shape, np.float32), series.ravel()
        np.subtract(values[1:], values[:-1], out=steps.ravel()[:-1])
        np.copyto(steps, 0, where=steps != steps)
        steps *= self._taper
        # In double precision, so that it does not show which rows were transformed together.
        spectrum = np.fft.rfft(steps.astype(np.float64))[..., self._bins].astype(np.complex64)
        amplitudes = np.abs(spectrum) * self._scale
        some = windows[:, :: max(1, self.length // 8)].transpose(0, 2, 1)
        amplitudes /= bases(np.ascontiguousarray(some))[..., None]
        peaked = np.asarray((peaks(amplitudes) > self.floors[:, 1:-1]).any(axis=(1, 2)))
        return amplitudes, peaked.tolist()


def bands(rate_hz: float) -> list[Band]:
    """Those that a trend of this rate can show."""
    return [Band(*band, rate_hz) for band in _BANDS if 2.5 * band[0] <= rate_hz]


def peaks(amplitudes: Floats) -> Floats:
    """The band's own bins, with zero where they are no local maximum."""
    own = amplitudes[..., 1:-1]
    tops: Floats = own * ((own >= amplitudes[..., :-2]) & (own >= amplitudes[..., 2:]))
    return tops


def bases(series: Floats) -> Floats:
    """(..., 3) what 1 is for each quantity, of (..., 4, points). Infinite for one that is absent."""
    sizes = series[..., :REACTIVE_POWER, :].copy()
    sizes[..., :VOLTAGE, :] = 1
    sizes[..., POWER, :] = np.hypot(series[..., POWER, :], series[..., REACTIVE_POWER, :])
    good = sizes > 0
    total = np.where(good, sizes, 0).sum(axis=-1)
    means: Floats = np.where(total > 0, total / np.maximum(good.sum(axis=-1, dtype=np.float32), 1), np.inf)
    return means
