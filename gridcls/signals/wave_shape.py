"""Compares each sample of a few cycles with the same point on the wave a cycle before and a cycle after.

In the first and the last cycle, the two nearest stand in. Shapes: C channels, N samples.
"""

import math
from functools import cached_property, lru_cache, reduce

import numpy as np
from numpy.typing import NDArray

from gridcls.signals.cycles import windows

Reals = NDArray[np.float64]

# With fewer samples a cycle, harmonics too move far from one sample to the next.
_COARSE, _HIGHEST_ORDER = 48, 13


class WaveShape:
    """Values are shares of the largest voltage's crest, or the largest current's; 0 if that is only noise."""

    def __init__(self, waves: Reals, voltages: int, nominal_cycle: float) -> None:
        """`waves` is (C, N), with the voltages first."""
        self.is_voltage = np.arange(len(waves)) < voltages
        clean = np.where(waves == waves, waves, 0)
        crests, period = _crests_and_period(clean, self.is_voltage, nominal_cycle)
        self.cycle = round(period)
        self._rest = rest = (waves - _steady_tones(clean, period)) / crests[:, None]
        self._lows, self._highs = lows, highs = _neighbours(rest, period)
        # How far each sample lies outside what its two neighbours span.
        self.departure = _at_least_0(np.maximum(np.minimum(*lows) - rest, rest - np.maximum(*highs)))

    @cached_property
    def lasting(self) -> Reals:
        """How far apart each sample's two neighbours are."""
        return _at_least_0(np.maximum(*self._lows) - np.minimum(*self._highs))

    def noise(self) -> Reals:
        """(C,) The largest departure of a typical cycle."""
        peaks = np.sort(self._by_cycle(self.departure))
        return peaks[:, (peaks.shape[1] - 1) // 2]

    def usual_spike(self, channels: NDArray[np.bool_]) -> float:
        """By how much single samples stand out in three cycles or more."""
        spikes = _at_least_0(np.abs(np.diff(self._rest[channels], 2)) / 2)
        return float(np.sort(self._by_cycle(spikes).max(axis=0))[-3:][0])

    def _by_cycle(self, values: Reals) -> Reals:
        whole = values[:, : values.shape[1] // self.cycle * self.cycle]
        return np.asarray(whole.reshape(len(values), -1, self.cycle).max(axis=2))


def _crests_and_period(waves: Reals, is_voltage: NDArray[np.bool_], cycle: float) -> tuple[Reals, float]:
    lag = round(cycle)
    sums = np.cumsum(waves * _carrier(cycle, waves.shape[1]), axis=1)
    tones = sums[:, lag:] - sums[:, :-lag]  # over each cycle, times its samples
    some = windows(waves, lag, lag // 4, first=1)
    sizes = 2 / lag * np.abs(tones[:, :: lag // 4])
    power = np.vecdot(some, some) / lag - (np.vecdot(some, np.ones(lag)) / lag) ** 2
    crests = sizes.max(axis=1) * (2 * (sizes**2 > power).sum(axis=1) > sizes.shape[1])
    volts, amperes = crests[is_voltage].max(initial=0), crests[~is_voltage].max(initial=0)
    clock = tones[is_voltage == bool(volts)]
    turns = np.sort(np.angle((clock[:, lag:] * clock[:, :-lag].conj()).sum(axis=0)))
    median = (turns.item(len(turns) // 2) + turns.item((len(turns) - 1) // 2)) / 2
    period = min(max(1 / (1 / cycle + median / (2 * np.pi * lag)), 0.9 * cycle), 1.1 * cycle)
    return np.where(is_voltage, volts or math.inf, amperes or math.inf), period


def _steady_tones(waves: Reals, period: float) -> Reals:
    """Without their slopes, the samples on either side of a point on the wave bracket it closely."""
    orders = np.arange(1, min(_HIGHEST_ORDER, int(period / 2 - 0.4)) + 1 if period < _COARSE else 2)
    angles = 2 * np.pi / period * (orders[:, None] * np.arange(waves.shape[1]))
    tones = np.concatenate([np.cos(angles), np.sin(angles)])
    return np.asarray(np.linalg.solve(tones @ tones.T, tones @ waves.T).T @ tones)


def _neighbours(waves: Reals, period: float) -> tuple[list[Reals], list[Reals]]:
    """The lowest and the highest of the samples around each one's point, each in two other cycles."""
    count, jitter = waves.shape[1], round(period / 200)
    padded = np.concatenate([*[waves[:, :1]] * jitter, waves, *[waves[:, -1:]] * jitter], axis=1)
    # Around the points between each sample and the next.
    taps = [padded[:, shift : shift + count - 1] for shift in range(2 * jitter + 2)]
    begun, ending = math.ceil(period), count - 1 - math.floor(period)
    before = (0, begun, 2 * period), (begun, count, -period)
    after = (0, ending, period), (ending, count, -2 * period)
    low, high = reduce(np.minimum, taps), reduce(np.maximum, taps)
    return [_shifted(low, before), _shifted(low, after)], [_shifted(high, before), _shifted(high, after)]


def _shifted(between: Reals, stretches: tuple[tuple[int, int, float], ...]) -> Reals:
    """For each stretch of samples, from a first to a stop, the values so far away. NaN beyond the data."""
    shifted = np.empty((len(between), between.shape[1] + 1))
    for first, stop, distance in stretches:
        own, start = shifted[:, first:stop], first + math.floor(distance)
        known, early = between[:, max(0, start) : max(0, start + stop - first)], max(0, -start)
        own[:, :early] = own[:, early + known.shape[1] :] = np.nan
        own[:, early : early + known.shape[1]] = known
    return shifted


def _at_least_0(values: Reals) -> Reals:
    """And 0 for NaN. Against a scalar, `fmax` is several times slower."""
    return np.fmax(values, np.zeros(values.shape))


@lru_cache(maxsize=64)
def _carrier(cycle: float, count: int) -> NDArray[np.complex128]:
    return np.exp(-2j * np.pi * np.arange(count) / cycle)
