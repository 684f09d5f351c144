"""Sums over one cycle of point-on-wave samples, taken every quarter cycle.

Shapes: N windows, T samples, L steps, W samples in a cycle.
"""

import math
from functools import cached_property, lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gridcls.signals.features.phases import Phasors, gappy_rows
from gridcls.signals.samples import Floats

MAX_STEPS = 64
HARMONICS = (2, 3, 5)


class Cycles:
    """Each method takes samples (..., N, T)."""

    def __init__(self, length: int, period: float) -> None:
        self._period, self._width = period, min(length, round(period))
        self.steps = min(MAX_STEPS, int((length - self._width) / (period / 4)) + 1)
        self._firsts = np.linspace(0, length - self._width, self.steps).round().astype(int)
        fit = np.zeros((length, self.steps, 2), np.float32)
        self._mean = np.zeros((length, self.steps), np.float32)
        for step, first in enumerate(self._firsts):
            fit[first : first + self._width, step] = self._least_squares(first, [1])
            self._mean[first : first + self._width, step] = 1 / self._width
        self._fit = fit.reshape(length, -1)

    def mean(self, samples: Floats) -> Floats:
        """(..., N, L)"""
        return _product(samples, self._mean)

    def fundamental(self, samples: Floats) -> Phasors:
        """(..., N, L)"""
        return _product(samples, self._fit).view(np.complex64)

    def harmonics(self, samples: Floats) -> Phasors:
        """(..., N, L, orders), with angles from the start of each cycle."""
        each_cycle = sliding_window_view(samples, self._width, axis=-1)[..., self._firsts, :]
        return (each_cycle @ self._harmonic_fit).view(np.complex64)

    @cached_property
    def _harmonic_fit(self) -> Floats:
        """(W, 2 × orders); zero for an order that the rate cannot carry."""
        orders = [order for order in HARMONICS if 2 * order + 1 <= round(self._period)]
        fit = np.zeros((self._width, 2 * len(HARMONICS)), np.float32)
        fit[:, : 2 * len(orders)] = self._least_squares(0, [1, *orders])[:, 2:]
        return fit

    def _least_squares(self, first: int, orders: list[int]) -> Floats:
        """(W, 2 × orders): gives the real and imaginary part of each order in the cycle from `first`."""
        angle = np.outer(2 * np.pi * np.arange(first, first + self._width) / self._period, orders)
        waves = np.stack([np.cos(angle), -np.sin(angle)], axis=2).reshape(self._width, -1)
        return np.linalg.pinv(np.c_[waves, np.ones(self._width)])[:-1].T.astype(np.float32)


@lru_cache(maxsize=16)
def cycles_of(length: int, period: float) -> Cycles:
    return Cycles(length, period)


def _product(samples: Floats, matrix: Floats) -> Floats:
    """One product for each window: in a single large one, rounding would depend on the window's place."""
    rows = samples.reshape(math.prod(samples.shape[:-2]), *samples.shape[-2:])
    product = np.empty((*rows.shape[:2], matrix.shape[1]), np.float32)
    np.matmul(rows.swapaxes(0, 1), matrix, out=product.swapaxes(0, 1))
    return product.reshape(*samples.shape[:-1], matrix.shape[1])


def unrepeated(samples: Floats, period: float) -> Floats:
    """The difference from the cycle before; zero in the first cycle."""
    difference = _shifted(samples, period)
    np.subtract(samples, difference, out=difference)
    difference[..., : math.ceil(period)] = 0
    return difference


def _shifted(samples: Floats, period: float) -> Floats:
    """The samples one cycle earlier (NaN in the first), interpolated so that the fundamental is exact."""
    whole, part = int(period), period % 1
    shifted = np.empty_like(samples)
    shifted[..., : math.ceil(period)] = np.nan
    if part == 0:
        shifted[..., whole:] = samples[..., :-whole]
    else:
        step = 2 * math.pi / period
        near, far = (math.sin(share * step) / math.sin(step) for share in (1 - part, part))
        shifted[..., whole + 1 :] = near * samples[..., 1:-whole] + far * samples[..., : -whole - 1]
    return shifted


def filled(series: Floats, period: float) -> Floats:
    """Fills gaps from the nearest cycle that has the sample. Empty rows stay NaN."""
    gappy = gappy_rows(series)
    if not gappy.any():
        return series
    rows = series[gappy]
    for _ in range(int(series.shape[-1] / period)):
        if not np.isnan(rows).any():
            break
        rows = np.where(np.isnan(rows), _shifted(rows, period), rows)
        rows = np.where(np.isnan(rows), _shifted(rows[:, ::-1], period)[:, ::-1], rows)
    series = series.copy()
    series[gappy] = np.nan_to_num(rows)
    return series
