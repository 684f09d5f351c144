"""Tracks that the base models, and the site models that descend from them, read beside the physical ones.

Shapes: N windows, C channels, T samples, L steps.
"""

from functools import lru_cache

import numpy as np
from scipy.ndimage import median_filter

from gridcls.signals.features.phases import (
    CURRENT_KNEE,
    VOLTAGE_KNEE,
    Phasors,
    base,
    change,
    complete,
    hold,
    pick,
    sequences,
    squash,
)
from gridcls.signals.features.phasor import per_unit_phasors
from gridcls.signals.features.waveform import cycle_fit, filled
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal

_ORDERS = (2, 3, 5)


def further_tracks(windows: Floats, signal: Signal) -> Floats:
    """(N, F, L) of `windows` (N, T, C), with the steps of `physical_tracks`."""
    series = np.ascontiguousarray(windows.transpose(0, 2, 1), dtype=np.float32)
    return np.concatenate((_of_phasors if signal.kind == "phasor" else _of_waveforms)(series, signal), axis=1)


def _of_waveforms(series: Floats, signal: Signal) -> list[Floats]:
    period, length = signal.samples_per_cycle, series.shape[2]
    series, fit = filled(series, period), cycle_fit(length, period)[0]
    lead = max(1, fit.shape[1] // 32)
    voltages = ["va", "vb", "vc"] if signal.columns("va", "vb", "vc") else ["vab", "vbc", "vca"]
    phasors, tracks = [], []
    for names, knee in (voltages, VOLTAGE_KNEE), (["ia", "ib", "ic"], CURRENT_KNEE):
        samples = pick(series, signal, names)
        phases = complete((samples @ fit).view(np.complex64))
        level = base(np.abs(phases), lead)
        phasors.append(phases * (1 / level))
        # Inrush shows in the second harmonic, and a machine's or an arc's distortion in the odd ones.
        harmonics = (np.nan_to_num(samples) / level @ _harmonic_fit(length, period)).view(np.complex64)
        for harmonic in np.split(harmonics, len(_ORDERS), axis=2):
            common = harmonic.mean(1, keepdims=True)
            sizes = np.abs(common), np.abs(harmonic - common).mean(1, keepdims=True)
            tracks += [squash(change(size, lead), knee / 4) for size in sizes]
    return [*tracks, *_ratios(phasors[0], phasors[1], lead)[0]]


def _of_phasors(series: Floats, signal: Signal) -> list[Floats]:
    lead, rate = max(1, series.shape[2] // 8), signal.sample_rate_hz
    series = hold(series)
    voltage, current = (per_unit_phasors(series, signal, quantity, lead) for quantity in "vi")
    tracks, back = _ratios(voltage, current, lead)
    turn = np.zeros(back.shape, np.float32)
    turn[..., 1:] = np.angle(back[..., :-1] * back[..., 1:].conj())
    turn[..., 0] = turn[..., 1]
    reported = pick(series, signal, ["freq"]) - np.float32(signal.nominal_frequency_hz)
    frequency = np.where(np.isnan(reported), turn * np.float32(rate / (2 * np.pi)), reported)
    # Without the spike that a jump of angle leaves, what remains is the balance of power.
    smooth = change(median_filter(frequency, 1 + 2 * round(0.15 * rate), mode="nearest", axes=2), lead)
    angle = change(turn, lead).cumsum(2)
    level, flow = (change(np.abs(part).mean(1, keepdims=True), lead) for part in (voltage, current))
    for values, knee in (smooth, 0.002), (angle, 0.002), (level, 0.001), (flow, 0.01):
        tracks += [squash(values, knee), values / (np.abs(values).max(2, keepdims=True) + knee)]
    return tracks


def _ratios(voltage: Phasors, current: Phasors, lead: int) -> tuple[list[Floats], Phasors]:
    """How the changes of the sequences compare in size, and the phasor that undoes the reference's turn."""
    v, i = sequences(voltage, lead), sequences(current, lead)
    reference = np.where(np.abs(v[:, 1:2, :lead]).sum(-1, keepdims=True) > 0, v[:, 1:2], i[:, 1:2])
    back = np.asarray(reference.conj() / (np.abs(reference) + np.float32(1e-3)), np.complex64)
    v_size, i_size = (
        np.log(np.abs(part - part[..., :lead].mean(-1, keepdims=True)) + np.float32(knee / 10))
        for part, knee in ((v * back, VOLTAGE_KNEE), (i * back, CURRENT_KNEE))
    )
    return [v_size - i_size, i_size[:, ::2] - i_size[:, 1:2], v_size[:, 2:] - v_size[:, 1:2]], back


@lru_cache(maxsize=16)
def _harmonic_fit(length: int, period: float) -> Floats:
    """(T, orders × 2L): each cycle's phasor of each order; zero for one that the rate cannot carry."""
    mean = cycle_fit(length, period)[1]
    fit = np.zeros((length, len(_ORDERS), mean.shape[1], 2), np.float32)
    orders = [order for order in (1, *_ORDERS) if 2 * order + 1 <= round(period)]
    for step, rows in enumerate(mean.T > 0):
        angle = np.outer(2 * np.pi * np.flatnonzero(rows) / period, orders)
        basis = np.c_[
            np.stack([np.cos(angle), -np.sin(angle)], 2).reshape(len(angle), -1), np.ones(len(angle))
        ]
        fit[rows, : len(orders) - 1, step] = np.linalg.pinv(basis)[2:-1].T.reshape(len(angle), -1, 2)
    return fit.reshape(length, -1)
