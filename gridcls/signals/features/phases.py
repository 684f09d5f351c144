"""The arithmetic that all tracks share. Phases are the first axis, and time is the last."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal

Phasors = NDArray[np.complex64]
_Number = TypeVar("_Number", np.float32, np.complex64)

TINY = np.float32(1e-12)
_SQUARABLE = np.float32(1e18)
BALANCED = np.exp(-2j * np.pi / 3 * np.arange(3)).astype(np.complex64).reshape(3, 1, 1, 1)


def pick(series: Floats, signal: Signal, names: Sequence[str]) -> Floats:
    """The named channels of (C, N, T), all NaN where the signal has no such channel."""
    picked = np.empty((len(names), *series.shape[1:]), np.float32)
    for row, name in enumerate(names):
        picked[row] = series[signal.channels.index(name)] if name in signal.channels else np.nan
    return picked


def gappy_rows(series: Floats) -> NDArray[np.bool_]:
    """Which rows lack some of their samples, but not all."""
    missing = np.isnan(series)
    return np.asarray(missing.any(-1) & ~missing.all(-1) if missing.any() else missing[..., 0])


def hold(series: Floats) -> Floats:
    """Fills gaps with the last value seen, or at the start with the first. Empty rows stay NaN."""
    gappy = gappy_rows(series)
    if not gappy.any():
        return series
    rows = series[gappy]
    seen = ~np.isnan(rows)
    last = np.maximum.accumulate(np.where(seen, np.arange(seen.shape[1]), seen.argmax(1)[:, None]), axis=1)
    series = series.copy()
    series[gappy] = np.take_along_axis(rows, last, axis=1)
    return series


def squash(values: Floats, knee: float | Floats) -> Floats:
    """asinh(values / knee): linear below the knee, and logarithmic above it."""
    size = np.abs(values)
    size *= 1 / knee
    if not size.max(initial=0) <= _SQUARABLE:
        np.minimum(size, _SQUARABLE, out=size)
    total = _asinh(size)
    np.copysign(total, values, out=total)
    return total


def squash_size(sizes: Floats, knee: float | Floats) -> Floats:
    """`squash` for the magnitudes of per-unit phasors, which are neither negative nor huge."""
    return _asinh(sizes * (1 / knee))


def _asinh(size: Floats) -> Floats:
    """Spelt out: numpy's own is five times slower on processors without AVX-512."""
    total: Floats = np.square(size)
    total += 1
    np.sqrt(total, out=total)
    total += size
    np.log(total, out=total)
    return total


def ordered(phases: Floats) -> Floats:
    """Lowest, middle and highest of three phases, so that it does not matter which one is faulted."""
    a, b, c = phases
    low, high = np.minimum(a, b), np.maximum(a, b)
    ranks = np.empty_like(phases)
    np.minimum(low, c, out=ranks[0])
    np.maximum(low, np.minimum(high, c), out=ranks[1])
    np.maximum(high, c, out=ranks[2])
    return ranks


def phase_mean(phases: NDArray[_Number]) -> NDArray[_Number]:
    mean: NDArray[_Number] = phases[0] + phases[1]
    mean += phases[2]
    mean *= 1 / 3
    return mean


def peak(values: Floats) -> Floats:
    highest: Floats = np.maximum.reduce(values, -1, keepdims=True)
    return highest


def start(values: NDArray[_Number], lead: int) -> NDArray[_Number]:
    """The mean of the first `lead` steps."""
    level: NDArray[_Number] = np.add.reduce(values[..., :lead], -1, keepdims=True)
    level /= lead
    return level


def change(values: NDArray[_Number], lead: int) -> NDArray[_Number]:
    changed: NDArray[_Number] = values - start(values, lead)
    return changed


def base(level: Floats, highest: Floats) -> Floats:
    """One per unit: the level at the start, or a share of the peak where the line starts dead or unloaded."""
    return np.asarray(np.maximum(level, 0.02 * highest + TINY))


def complete(phases: Phasors) -> Phasors:
    """Stands a balanced copy of the present phases in for absent ones; zero where there are none."""
    absent = np.isnan(phases[..., :1])
    if not absent.any():
        return phases
    present = np.maximum((~absent).sum(0), 1).astype(np.float32)
    mean = np.where(absent, 0, phases * BALANCED.conj()).sum(0) / present
    return np.where(absent, mean * BALANCED, phases)


def sequences(phases: Phasors, lead: int) -> Phasors:
    """Zero, positive and negative sequence. The rotation that rules at the start counts as positive."""
    a, b, c = phases
    both = b + c
    along, across = a - 0.5 * both, (b - c) * (0.75**0.5 * 1j)
    parts = np.empty_like(phases)
    np.add(a, both, out=parts[0])
    np.add(along, across, out=parts[1])
    np.subtract(along, across, out=parts[2])
    parts *= 1 / 3
    positive, negative = np.abs(parts[1:, ..., :lead]).sum(-1)
    reverse = negative > positive
    if reverse.any():
        parts[1:, reverse] = parts[:0:-1, reverse]
    return parts
