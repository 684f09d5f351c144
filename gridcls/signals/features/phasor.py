"""Tracks of PMU frames."""

import numpy as np

from gridcls.signals.features.phases import (
    BALANCED,
    Phasors,
    base,
    change,
    complete,
    hold,
    pick,
    squash,
    three_phase,
)
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal

ANGLE_KNEE_RAD = 0.002
FREQUENCY_KNEE_HZ = 0.01


def phasor_tracks(series: Floats, signal: Signal) -> Floats:
    """(N, C, T) frames to (N, F, T) tracks."""
    lead = max(1, series.shape[2] // 8)
    series = hold(series)
    voltage, current = (
        per_unit_phasors(series, signal, "v", lead),
        per_unit_phasors(series, signal, "i", lead),
    )
    tracks, turn = three_phase(voltage, current, lead)

    reported = pick(series, signal, ["freq"]) - np.float32(signal.nominal_frequency_hz)
    from_angle = turn * np.float32(signal.sample_rate_hz / (2 * np.pi))
    frequency = np.where(np.isnan(reported), from_angle, reported)
    rocof = np.nan_to_num(pick(series, signal, ["rocof"]))
    tracks += [
        squash(change(turn, lead), ANGLE_KNEE_RAD),
        squash(change(frequency, lead), FREQUENCY_KNEE_HZ),
        squash(rocof, 0.1),
    ]
    return np.concatenate(tracks, axis=1)


def per_unit_phasors(series: Floats, signal: Signal, quantity: str, lead: int) -> Phasors:
    """Three per-unit phasors from whatever each window has of them."""
    magnitude = pick(series, signal, [f"{quantity}{phase}_mag" for phase in "abc1"])
    angle = pick(series, signal, [f"{quantity}{phase}_ang" for phase in "abc1"]) * np.float32(np.pi / 180)
    no_magnitude, no_angle = np.isnan(magnitude[:, :3, :1]), np.isnan(angle[:, :3, :1])
    if no_magnitude.any():
        magnitude[:, :3] = np.where(no_magnitude.all(1, keepdims=True), magnitude[:, 3:], magnitude[:, :3])
    if no_angle.any():
        # A phase without an angle is taken to stand 120 degrees from one that has it.
        offsets = np.angle(BALANCED)
        common = np.nan_to_num(angle[:, 3:])
        for phase in range(3):
            common = np.where(no_angle[:, phase, None], common, angle[:, phase, None] - offsets[phase])
        angle[:, :3] = np.where(no_angle, common + offsets, angle[:, :3])
    phases = np.empty((len(series), 3, series.shape[2]), np.complex64)
    phases.real = magnitude[:, :3] * np.cos(angle[:, :3])
    phases.imag = magnitude[:, :3] * np.sin(angle[:, :3])
    phases = complete(phases)
    return phases * (1 / base(np.abs(phases), lead))
