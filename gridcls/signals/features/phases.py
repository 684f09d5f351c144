"""What phasor and waveform features share: tracks of three-phase voltage and current.

Shapes: N windows, 3 phases, L steps. Time is always the last axis.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal

Phasors = NDArray[np.complex64]

TINY = np.float32(1e-12)
_SQUARABLE = np.float32(1e18)
BALANCED = np.exp(-2j * np.pi / 3 * np.arange(3)).astype(np.complex64)[:, None]
# Changes below these, in per unit, are mostly noise; above them a track grows logarithmically.
VOLTAGE_KNEE = 0.01
CURRENT_KNEE = 0.05


def pick(series: Floats, signal: Signal, names: Sequence[str]) -> Floats:
    """The named channels of (N, C, T), all NaN where the signal has no such channel."""
    picked = np.full((len(series), len(names), series.shape[2]), np.nan, np.float32)
    for row, name in enumerate(names):
        if name in signal.channels:
            picked[:, row] = series[:, signal.channels.index(name)]
    return picked


def hold(series: Floats) -> Floats:
    """Fills gaps with the last value seen, or at the start with the first. Empty rows stay NaN."""
    missing = np.isnan(series)
    if not missing.any():
        return series
    gappy = missing.any(-1) & ~missing.all(-1)
    seen = ~missing[gappy]
    last = np.maximum.accumulate(np.where(seen, np.arange(seen.shape[1]), seen.argmax(1)[:, None]), axis=1)
    series = series.copy()
    series[gappy] = np.take_along_axis(series[gappy], last, axis=1)
    return series


def squash(values: Floats, knee: float) -> Floats:
    """asinh(values / knee), spelt out: numpy's own is five times slower on processors without AVX-512."""
    size = np.minimum(np.abs(values) * np.float32(1 / knee), _SQUARABLE)
    total: Floats = size * size
    total += 1
    np.sqrt(total, out=total)
    total += size
    np.copysign(np.log(total, out=total), values, out=total)
    return total


def ordered(phases: Floats) -> Floats:
    """Lowest, middle and highest of three phases, so that it does not matter which one is faulted."""
    a, b, c = phases[:, 0], phases[:, 1], phases[:, 2]
    low, high = np.minimum(a, b), np.maximum(a, b)
    return np.stack([np.minimum(low, c), np.maximum(low, np.minimum(high, c)), np.maximum(high, c)], axis=1)


def start(values: Floats, lead: int) -> Floats:
    level: Floats = values[..., :lead].mean(-1, keepdims=True)
    return level


def change(values: Floats, lead: int) -> Floats:
    return values - start(values, lead)


def base(magnitudes: Floats, lead: int) -> Floats:
    """The level at the start (N, 1, 1), or a share of the peak where the line starts dead or unloaded."""
    level = start(magnitudes, lead).mean(1, keepdims=True)
    floor: Floats = 0.02 * magnitudes.max((1, 2), keepdims=True) + TINY
    return np.asarray(np.maximum(level, floor))


def complete(phases: Phasors) -> Phasors:
    """Stands a balanced copy of the present phases in for absent ones; zero where there are none."""
    absent = np.isnan(phases[:, :, :1])
    if not absent.any():
        return phases
    present = np.maximum((~absent).sum(1, keepdims=True), 1).astype(np.float32)
    mean = np.where(absent, 0, phases * BALANCED.conj()).sum(1, keepdims=True) / present
    return np.where(absent, mean * BALANCED, phases)


def sequences(phases: Phasors, lead: int) -> Phasors:
    """Zero, positive and negative sequence. The rotation that rules at the start counts as positive."""
    a, b, c = phases[:, 0], phases[:, 1], phases[:, 2]
    both = b + c
    along, across = a - 0.5 * both, (b - c) * np.complex64(0.75**0.5 * 1j)
    parts: Phasors = np.stack([a + both, along + across, along - across], axis=1) * np.float32(1 / 3)
    level = np.abs(parts[:, :, :lead]).sum(-1)
    reverse = level[:, 2] > level[:, 1]
    parts[reverse] = parts[reverse][:, [0, 2, 1]]
    return parts


def three_phase(voltage: Phasors, current: Phasors, lead: int) -> tuple[list[Floats], Floats]:
    """Tracks of per-unit phasors, and the turn of the reference angle at each step in radians (N, 1, L)."""
    v, i = sequences(voltage, lead), sequences(current, lead)
    # Measuring angles from the positive-sequence voltage takes out the spin of an off-nominal frequency.
    has_voltage = np.abs(v[:, 1:2, :lead]).sum(-1, keepdims=True) > 0
    reference = np.where(has_voltage, v[:, 1:2], i[:, 1:2])
    size = np.abs(reference)
    back = reference.conj() * (1 / (size + TINY))
    v, i = v * back, i * back
    turn = np.zeros_like(size)
    turn[..., 1:] = np.angle(back[..., :-1] * back[..., 1:].conj())
    turn[..., 1:] *= np.minimum(size[..., 1:], size[..., :-1]) > 0.05  # a dead line has no angle
    turn[..., :1] = turn[..., 1:2] if turn.shape[-1] > 1 else 0

    v_added = v - v[..., :lead].mean(-1, keepdims=True)
    i_added = i - i[..., :lead].mean(-1, keepdims=True)
    tracks = [
        *_levels(voltage, v, v_added, VOLTAGE_KNEE),
        *_levels(current, i, i_added, CURRENT_KNEE),
        squash(i_added[:, 1:2].imag, CURRENT_KNEE),
        *_relations(v_added, i_added),
    ]
    return tracks, turn


def _levels(phases: Phasors, parts: Phasors, added: Phasors, knee: float) -> list[Floats]:
    """How large the disturbance is, by phase and by sequence, and its course in time."""
    magnitude, size = ordered(np.abs(phases)), np.abs(added)
    return [
        squash(added[:, 1:2].real, knee),
        squash(size, knee / 10),
        size[:, ::2] / (size.sum(1, keepdims=True) + knee),
        size / (size.max(2, keepdims=True) + knee / 4),
        # Imbalance as it stands, for a fault that began before the window did.
        squash(np.abs(parts[:, ::2]), knee),
        squash(magnitude - 1, 3 * knee),
        magnitude / (magnitude[:, 2:].max(2, keepdims=True) + TINY),
    ]


def _relations(v_added: Phasors, i_added: Phasors) -> list[Floats]:
    """What kind of disturbance it is, whatever its size: the angles and ratios that a relay would use."""
    v_size, i_size = np.abs(v_added) + VOLTAGE_KNEE / 4, np.abs(i_added) + CURRENT_KNEE / 4
    v0, v1, v2 = (v_added * (1 / v_size)).swapaxes(0, 1)
    i0, i1, i2 = (i_added * (1 / i_size)).swapaxes(0, 1)
    # Moving a fault to the next phase turns the zero and negative sequence by 120 degrees, in opposite
    # directions. Each of these products, and each cube, is the same whichever phase it is on.
    cubed = np.stack([v2, i2, v2 * v1.conj(), i2 * i1.conj()], axis=1)
    products = np.stack([v2 * i2.conj(), v0 * i0.conj(), i1, v0 * v2, i0 * i2], axis=1)
    cubed *= cubed * cubed
    return [cubed.real, cubed.imag, products.real, products.imag, np.log(v_size[:, :1] / v_size[:, 2:])]
