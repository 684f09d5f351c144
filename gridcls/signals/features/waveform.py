"""Tracks of point-on-wave samples, from a one-cycle fit every quarter cycle."""

from functools import lru_cache

import numpy as np

from gridcls.signals.features.phases import (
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
    series = filled(series, period)
    voltage = pick(series, signal, ["va", "vb", "vc"])
    no_phase = np.isnan(voltage[:, :, :1]).all(1, keepdims=True)
    if no_phase.any():
        voltage = np.where(no_phase, pick(series, signal, ["vab", "vbc", "vca"]), voltage)
    current = pick(series, signal, ["ia", "ib", "ic"])
    fit, mean = cycle_fit(series.shape[2], period)
    lead = max(1, mean.shape[1] // 16)

    phasors, tracks = [], []
    for samples, neutral, knee in (voltage, "vn", VOLTAGE_KNEE), (current, "in", CURRENT_KNEE):
        phases = complete((samples @ fit).view(np.complex64))
        level = base(np.abs(phases), lead)
        phasors.append(phases * (1 / level))
        tracks += _transients(np.nan_to_num(samples) / level, period, knee)
        if neutral in signal.channels:
            samples = np.nan_to_num(pick(series, signal, [neutral]))
            phase, distortion, difference = _cycles(samples, period)
            size = np.abs(phase)
            own = base(size, lead)
            tracks += [squash(part / own, 0.2) for part in (change(size, lead), distortion, difference)]
    shared, turn = three_phase(phasors[0], phasors[1], lead)
    return np.concatenate([*shared, squash(turn, 0.002), *tracks], axis=1)


def _transients(samples: Floats, period: float, knee: float) -> list[Floats]:
    """What the fundamental leaves out of three per-unit phases."""
    mean = cycle_fit(samples.shape[2], period)[1]
    _, distortion, difference = _cycles(samples, period)
    # Curvature stresses arcs and ringing; the cycle before takes out the steady harmonics.
    curvature = np.zeros_like(samples)
    curvature[..., 1:-1] = np.diff(_unrepeated(samples, period), 2)
    sharp = np.sqrt((curvature**2).mean(1, keepdims=True) @ mean)
    offset = np.abs(samples @ mean).max(1, keepdims=True)
    extremes = [ordered(part)[:, ::2] for part in (distortion, difference)]
    return [squash(np.concatenate(extremes, axis=1), knee), squash(sharp, knee / 4), squash(offset, knee / 4)]


def _unrepeated(samples: Floats, period: float) -> Floats:
    """The difference from the cycle before; zero in the first cycle."""
    difference = samples - _shifted(samples, period)
    difference[..., : int(np.ceil(period))] = 0
    return difference


def _cycles(samples: Floats, period: float) -> tuple[Phasors, Floats, Floats]:
    """For each cycle: its phasor, the RMS of the rest, and the RMS difference from the cycle before."""
    fit, mean = cycle_fit(samples.shape[2], period)
    phasor = (samples @ fit).view(np.complex64)
    rest = samples**2 @ mean - 0.5 * np.abs(phasor) ** 2
    return phasor, np.sqrt(np.maximum(rest, 0)), np.sqrt(_unrepeated(samples, period) ** 2 @ mean)


@lru_cache(maxsize=16)
def cycle_fit(length: int, period: float) -> tuple[Floats, Floats]:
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
    """The samples one cycle earlier (NaN in the first), interpolated so that the fundamental is exact."""
    whole, part = int(period), period % 1
    shifted = np.full_like(samples, np.nan)
    if part == 0:
        shifted[..., whole:] = samples[..., :-whole]
    else:
        step = 2 * np.pi / period
        near, far = (np.sin(np.array([1 - part, part]) * step) / np.sin(step)).astype(np.float32)
        shifted[..., whole + 1 :] = near * samples[..., 1:-whole] + far * samples[..., : -whole - 1]
    return shifted


def filled(series: Floats, period: float) -> Floats:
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
