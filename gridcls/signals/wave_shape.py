"""Compares each sample of a few cycles with the same point on the wave a cycle before and a cycle after.

In the first and the last cycle, the two nearest stand in. Shapes: C channels, N samples.
"""

import math

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]

# With fewer samples a cycle, harmonics too move far from one sample to the next.
_COARSE, _HIGHEST_ORDER = 48, 13


class WaveShape:
    """Values are shares of the largest voltage's crest, or the largest current's; 0 if that is only noise."""

    def __init__(self, waves: Reals, voltages: int, nominal_cycle: float) -> None:
        """`waves` is (C, N), with the voltages first."""
        self.is_voltage = np.arange(len(waves)) < voltages
        crests, period = _crests_and_period(waves, self.is_voltage, nominal_cycle)
        self.cycle = round(period)
        self._rest = rest = _without_steady_tones(waves, period) / crests[:, None]
        lows, highs = _neighbours(rest, period)
        # How far each sample lies outside what its two neighbours span, and how far apart those are.
        self.departure = np.fmax(np.maximum(lows.min(axis=0) - rest, rest - highs.max(axis=0)), 0)
        self.lasting = np.fmax(lows.max(axis=0) - highs.min(axis=0), 0)

    def noise(self) -> Reals:
        """(C,) The largest departure of a typical cycle."""
        return np.asarray(np.quantile(self._by_cycle(self.departure), 0.5, axis=1, method="lower"))

    def usual_spike(self, channels: NDArray[np.bool_]) -> float:
        """By how much single samples stand out in three cycles or more."""
        spikes = np.fmax(np.abs(np.diff(self._rest[channels], 2)) / 2, 0)
        return float(np.sort(self._by_cycle(spikes).max(axis=0))[-3:][0])

    def _by_cycle(self, values: Reals) -> Reals:
        whole = values[:, : values.shape[1] // self.cycle * self.cycle]
        return np.asarray(whole.reshape(len(values), -1, self.cycle).max(axis=2))


def _crests_and_period(waves: Reals, is_voltage: NDArray[np.bool_], cycle: float) -> tuple[Reals, float]:
    lag, clean = round(cycle), np.nan_to_num(waves)
    tones = _sliding_mean(clean * np.exp(-2j * np.pi * np.arange(waves.shape[1]) / cycle), lag)
    some = slice(None, None, lag // 4)
    sizes = 2 * np.abs(tones[:, some])
    power = _sliding_mean(clean**2, lag)[:, some] - _sliding_mean(clean, lag)[:, some] ** 2
    crests = sizes.max(axis=1) * ((sizes**2 > power).mean(axis=1) > 0.5)
    volts, amperes = crests[is_voltage].max(initial=0), crests[~is_voltage].max(initial=0)
    clock = tones[is_voltage == bool(volts)]
    turn = np.median(np.angle((clock[:, lag:] * clock[:, :-lag].conj()).sum(axis=0))) / (2 * np.pi * lag)
    period = np.clip(1 / (1 / cycle + turn), 0.9 * cycle, 1.1 * cycle)
    return np.where(is_voltage, volts or math.inf, amperes or math.inf), float(period)


def _without_steady_tones(waves: Reals, period: float) -> Reals:
    """Without their slopes, the samples on either side of a point on the wave bracket it closely."""
    orders = np.arange(1, min(_HIGHEST_ORDER, int(period / 2 - 0.4)) + 1 if period < _COARSE else 2)
    angles = 2 * np.pi / period * np.outer(np.arange(waves.shape[1]), orders)
    tones = np.hstack([np.cos(angles), np.sin(angles)])
    return np.asarray(waves - (tones @ np.linalg.solve(tones.T @ tones, (np.nan_to_num(waves) @ tones).T)).T)


def _neighbours(waves: Reals, period: float) -> tuple[Reals, Reals]:
    """(2, C, N) The lowest and the highest of the samples around each one's point in two other cycles."""
    count, jitter = waves.shape[1], round(period / 200)
    at = np.arange(count)
    taps = [waves[:, np.clip(at + shift, 0, count - 1)] for shift in range(-jitter, jitter + 2)]
    before = np.where(at >= period, at - period, at + 2 * period)
    after = np.where(at + period < count - 1, at + period, at - 2 * period)
    places = np.stack([before, after])
    known, index = (places >= 0) & (places < count - 1), places.clip(0, count - 1).astype(int)
    low, high = (np.where(known, end(taps, axis=0)[:, index], np.nan) for end in (np.min, np.max))
    return low.swapaxes(0, 1), high.swapaxes(0, 1)


def _sliding_mean(values: np.ndarray, length: int) -> np.ndarray:
    sums = np.cumsum(values, axis=1)
    return np.asarray((sums[:, length:] - sums[:, :-length]) / length)
