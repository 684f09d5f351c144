"""A circuit's three voltages and currents as phasors, and the tracks that PMUs and waveforms share.

Shapes: 3 phases or sequences (zero, positive, negative), 2 quantities (voltage, current), N windows, L steps.
"""

import numpy as np

from gridcls.signals.features.phases import (
    TINY,
    Phasors,
    base,
    change,
    complete,
    ordered,
    peak,
    phase_mean,
    sequences,
    squash,
    squash_size,
    start,
)
from gridcls.signals.samples import Floats

VOLTAGE, CURRENT = 0, 1
# Changes below these, in per unit, are mostly noise; above them a track grows logarithmically.
KNEES = np.array([0.01, 0.05], np.float32).reshape(2, 1, 1)


class Circuit:
    def __init__(self, phases: Phasors, lead: int) -> None:
        """`phases` (3, 2, N, L) are in any unit, NaN where absent. The first `lead` steps are the start."""
        self.lead, self._steps = lead, phases.shape[-1]
        phases = complete(phases)
        self.magnitudes: Floats = np.abs(phases)
        self.base = base(phase_mean(start(self.magnitudes, lead)), peak(self.magnitudes.max(0)))  # (2, N, 1)
        scale = 1 / self.base
        self.magnitudes *= scale
        self.sequences = sequences(phases * scale.astype(np.complex64), lead)

        # Measuring angles from the positive-sequence voltage takes out the spin of an off-nominal frequency.
        voltage, current = self.sequences[1]
        reference = np.where(voltage[:, :lead].any(-1, keepdims=True), voltage, current)
        self._size, conjugate = np.abs(reference), reference.conj()
        # Both turn a phasor back by the reference's angle. The second fades out where the line is dead.
        self._back: Phasors = conjugate * (1 / (self._size + TINY))
        self.fading_back: Phasors = conjugate / (self._size + 1e-3)

    def turn(self) -> Floats:
        """(N, L): how far the reference angle turns at each step, in radians."""
        back = self.fading_back
        turn = np.zeros(back.shape, np.float32)
        if self._steps > 1:
            turn[:, 1:] = np.angle(np.multiply(back[:, :-1], back[:, 1:].conj()))
            turn[:, 0] = turn[:, 1]
        return turn

    def while_live(self, turn: Floats) -> Floats:
        """Zero where the line is dead at either end of a step, since it then has no angle."""
        live = self._size > 0.05
        if self._steps > 1:
            live[:, 1:] &= live[:, :-1]
            live[:, 0] = live[:, 1]
        return np.where(live, turn, 0)

    def tracks(self) -> list[Floats]:
        parts = self.sequences * self._back
        added = change(parts, self.lead)
        size = np.abs(added)
        levels = _levels(ordered(self.magnitudes), parts, added, size)
        return [
            *(group[:, VOLTAGE] for group in levels),
            *(group[:, CURRENT] for group in levels),
            squash(added[1:2, CURRENT].imag, KNEES[CURRENT]),
            *_relations(added, size),
        ]


def _levels(magnitudes: Floats, parts: Phasors, added: Phasors, size: Floats) -> list[Floats]:
    """How large the disturbance is, by phase and by sequence, and its course in time."""
    return [
        squash(added[1:2].real, KNEES),
        squash_size(size, 0.1 * KNEES),
        size[::2] / (size[0] + size[1] + size[2] + KNEES),
        np.divide(size, peak(size) + 0.25 * KNEES),
        # Imbalance as it stands, for a fault that began before the window did.
        squash_size(np.abs(parts[::2]), KNEES),
        squash(magnitudes - 1, 3 * KNEES),
        magnitudes / (peak(magnitudes[2]) + TINY),
    ]


def _relations(added: Phasors, size: Floats) -> list[Floats]:
    """What kind of disturbance it is, whatever its size: the angles and ratios that a relay would use."""
    size = size + 0.25 * KNEES
    zero, positive, negative = added * (1 / size)
    (v0, i0), (_, i1), (v2, i2) = zero, positive, negative
    # Moving a fault to the next phase turns the zero and negative sequence by 120 degrees, in opposite
    # directions. Each of these products, and each cube, is the same whichever phase it is on.
    cubed = np.concatenate([negative, positive.conj() * negative])
    cubed *= cubed * cubed
    products = np.concatenate([[i2.conj() * v2, i0.conj() * v0, i1], zero * negative])
    zero_to_negative = np.log(size[:1, VOLTAGE] / size[2:, VOLTAGE])
    return [cubed.real, cubed.imag, products.real, products.imag, zero_to_negative]
