"""Resamples windows. Where a sample is missing the nearest one stands in, so that a hole does not grow.

Shapes: B windows, C channels, T samples, K taps.
"""

import math

import numpy as np

from gridcls.config.roles import CONTACTS
from gridcls.signals.samples import Floats, Ints
from gridcls.signals.signal import Signal

_LOBES = 3


class PhasorResampler:
    """Linear, since a sinc would ring at the edge of a sag and make a magnitude overshoot."""

    def __init__(self, signal: Signal, samples: int, new_samples: int, step: float) -> None:
        self._nearest, taps, apart = _taps(samples, new_samples, step, lobes=1)
        weights = 1 - apart.clip(0, 1)
        self._taps = taps.clip(0, samples - 1)
        self._weights = (weights / weights.sum(axis=0)).astype(np.float32)
        self._angles, self._states = np.flatnonzero(signal.phasor_parts("_ang")), signal.columns("stat")

    def __call__(self, series: Floats) -> Floats:
        """From (C, B, T) to (C, B, new T), as steps from the nearest sample, so that an angle may wrap."""
        nearest = series.take(self._nearest, axis=2)
        total = np.zeros_like(nearest)
        for taps, weights in zip(self._taps, self._weights, strict=True):
            steps = series.take(taps, axis=2) - nearest
            steps[np.isnan(steps)] = 0
            turns = steps[self._angles]
            steps[self._angles] = turns - 360 * np.floor(turns / 360 + 0.5)
            total += weights * steps
        total[self._states] = 0
        return nearest + total


class WaveformResampler:
    """A windowed sinc (Lanczos), as a sparse matrix."""

    def __init__(self, signal: Signal, samples: int, new_samples: int, step: float) -> None:
        from scipy.sparse import csr_array  # slow to import, and most commands never resample

        self._nearest, taps, apart = _taps(samples, new_samples, step, _LOBES)
        weights = np.sinc(apart) * np.sinc(np.minimum(apart / _LOBES, 1))
        if step > 1:  # near the window's ends, the samples lie close enough for a line
            overhangs = (taps[0] < 0) | (taps[-1] >= samples)
            weights = np.where(overhangs, 1 - (apart * step).clip(0, 1), weights)
        else:  # beyond the window's ends, the cycle next to them stands in
            cycle = round(signal.samples_per_cycle)
            taps = taps + cycle * (taps < 0) - cycle * (taps >= samples)
        weights = (weights / weights.sum(axis=0)).astype(np.float32)
        places = np.tile(np.arange(new_samples), len(taps)), taps.clip(0, samples - 1).ravel()
        self._filter = csr_array((weights.ravel(), places), shape=(new_samples, samples))
        self._contacts = signal.columns(*CONTACTS)

    def __call__(self, windows: Floats) -> Floats:
        """From (B, T, C) to (C, B, new T)."""
        count, samples, channels = windows.shape
        # Time becomes the first axis. Moving a sample's channels as one item is twice as fast.
        items = np.ascontiguousarray(windows, np.float32).view(f"V{4 * channels}").reshape(count, samples)
        columns = items.T.copy().view(np.float32)  # (T, B × C)
        missing = np.isnan(columns)
        if missing.any():
            filtered = self._filter @ np.where(missing, 0, columns)
            filtered += columns[self._nearest] * (self._filter @ missing)
        else:
            filtered = self._filter @ columns
        series: Floats = filtered.reshape(len(filtered), count, channels).T
        for contact in self._contacts:
            series[contact] = windows[:, self._nearest, contact]
        return series


def _taps(samples: int, new_samples: int, step: float, lobes: int) -> tuple[Ints, Ints, np.ndarray]:
    """For each new sample: the nearest old one, the K about it, and how many lobes away those are."""
    places, width = np.minimum(np.arange(new_samples) * step, samples - 0.51), max(1.0, step)
    reach = math.ceil(width * lobes)
    taps = np.floor(places).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]  # (K, new T)
    return np.rint(places).astype(np.int64), taps, np.abs(taps - places) / width
