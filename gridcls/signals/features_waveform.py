"""Tracks of point-on-wave samples, from a one-cycle fit every quarter cycle."""

from functools import lru_cache

import numpy as np

from gridcls.signals.features_phases import (
    CURRENT_KNEE,
    VOLTAGE_KNEE,
    Phasors,
    base,
    change,
    complete,
    ordered,
    pick,
    squash,
    three_phase,
)
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal

MAX_STEPS = 64


def waveform_tracks(series: Floats, signal: Signal) -> Floats:
    """(N, C, T) samples to (N, F, L) tracks."""
    period = signal.samples_per_cycle
    series = _fill(series, period)
    voltage = pick(series, signal, ["va", "vb", "vc"])
    no_phase = np.isnan(voltage[:, :, :1]).all(1, keepdims=True)
    if no_phase.any():
        voltage = np.where(no_phase, pick(series, signal, ["vab", "vbc", "vca"]), voltage)
    current = pick(series, signal, ["ia", "ib", "ic"])
    lead = max(1, _fit(series.shape[2], period)[1].shape[1] // 16)

    phasors, tracks = [], []
    for samples, neutral, knee in (voltage, "vn", VOLTAGE_KNEE), (current, "in", CURRENT_KNEE):
        phases = complete(_cycles(samples, period)[0])
        level = base(np.abs(phases), lead)
        phasors.append(phases * (1 / level))
        _, distortion, difference = _cycles(np.nan_to_num(samples) / level, period)
        tracks += [squash(ordered(distortion), knee), squash(ordered(difference), knee)]
        if neutral in signal.channels:
            samples = np.nan_to_num(pick(series, signal, [neutral]))
            phase, distortion, difference = _cycles(samples, period)
            size = np.abs(phase)
            own = base(size, lead)
            tracks += [squash(part / own, 0.2) for part in (change(size, lead), distortion, difference)]
    shared, turn = three_phase(phasors[0], phasors[1], lead)
    return np.concatenate([*shared, squash(turn, 0.002), *tracks], axis=1)


def _cycles(samples: Floats, period: float) -> tuple[Phasors, Floats, Floats]:
    """For each cycle: its phasor, the RMS of the rest, and the RMS difference from the cycle before."""
    fit, mean = _fit(samples.shape[2], period)
    phasor = (samples @ fit).view(np.complex64)
    rest = samples**2 @ mean - 0.5 * np.abs(phasor) ** 2
    difference = np.nan_to_num(samples - _shifted(samples, period))
    return phasor, np.sqrt(np.maximum(rest, 0)), np.sqrt(difference**2 @ mean)


@lru_cache(maxsize=16)
def _fit(length: int, period: float) -> tuple[Floats, Floats]:
    """Matrices that give each cycle's least-squares phasor (T, 2L) and its mean (T, L)."""
    width = min(length, round(period))
    steps = min(MAX_STEPS, int((length - width) / (period / 4)) + 1)
    fit, mean = np.zeros((length, steps, 2), np.float32), np.zeros((length, steps), np.float32)
    for step, first in enumerate(np.linspace(0, length - width, steps).round().astype(int)):
        angle = 2 * np.pi * np.arange(first, first + width) / period
        basis = np.stack([np.cos(angle), -np.sin(angle), np.ones(width)], axis=1)
        fit[first : first + width, step] = np.linalg.pinv(basis)[:2].T
        mean[first : first + width, step] = 1 / width
    return fit.reshape(length, -1), mean


def _shifted(samples: Floats, period: float) -> Floats:
    """The samples one cycle earlier, interpolated so that the fundamental is exact. NaN in the first cycle."""
    whole, part = int(period), period % 1
    shifted = np.full_like(samples, np.nan)
    if part < 1e-6:
        shifted[..., whole:] = samples[..., :-whole]
    else:
        step = 2 * np.pi / period
        near, far = (np.sin(np.array([1 - part, part]) * step) / np.sin(step)).astype(np.float32)
        shifted[..., whole + 1 :] = near * samples[..., 1:-whole] + far * samples[..., : -whole - 1]
    return shifted


def _fill(series: Floats, period: float) -> Floats:
    """Fills gaps from the nearest cycle that has the sample. Empty rows stay NaN."""
    missing = np.isnan(series)
    if not missing.any():
        return series
    gappy = missing.any(-1) & ~missing.all(-1)
    rows = series[gappy]
    for _ in range(int(series.shape[2] / period)):
        if not np.isnan(rows).any():
            break
        rows = np.where(np.isnan(rows), _shifted(rows, period), rows)
        rows = np.where(np.isnan(rows), _shifted(rows[:, ::-1], period)[:, ::-1], rows)
    series = series.copy()
    series[gappy] = np.nan_to_num(rows)
    return series
