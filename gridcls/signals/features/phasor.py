"""Tracks of PMU frames. Shapes: C channels, N windows, T frames."""

import numpy as np

from gridcls.signals.features.circuit import Circuit
from gridcls.signals.features.phases import BALANCED, Phasors, change, hold, pick, squash
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal

# Of the angle's turn in radians, the frequency in hertz, and its rate of change in hertz a second.
_KNEES = np.array([0.002, 0.01, 0.1], np.float32).reshape(3, 1, 1)
_MAGNITUDES, _ANGLES = (
    [f"{quantity}{phase}_{part}" for phase in "abc" for quantity in "vi"] for part in ("mag", "ang")
)


class Frames:
    def __init__(self, series: Floats, signal: Signal) -> None:
        """`series` is (C, N, T)."""
        self.signal, series = signal, hold(series)
        self.circuit = Circuit(_phasors(series, signal), lead=max(1, series.shape[2] // 8))
        self.turn = self.circuit.turn()
        self._frequency, self._rocof = pick(series, signal, ["freq", "rocof"])

    def deviation_hz(self, turn: Floats) -> Floats:
        """(N, T): the frequency less the nominal one, as reported or else from the angle's `turn`."""
        deviation: Floats = self._frequency - self.signal.nominal_frequency_hz
        absent = np.isnan(deviation[:, 0])
        deviation[absent] = turn[absent] * (self.signal.sample_rate_hz / (2 * np.pi))
        return deviation

    def tracks(self) -> list[Floats]:
        turn, lead = self.circuit.while_live(self.turn), self.circuit.lead
        swings = np.array([change(turn, lead), change(self.deviation_hz(turn), lead), self._rocof])
        swings[2, np.isnan(self._rocof[:, 0])] = 0
        return [*self.circuit.tracks(), squash(swings, _KNEES)]


def _phasors(series: Floats, signal: Signal) -> Phasors:
    """(3, 2, N, T): three phases of voltage and of current, from whatever each window has of them."""
    shape = (3, 2, *series.shape[1:])
    magnitude, angle = (pick(series, signal, names).reshape(shape) for names in (_MAGNITUDES, _ANGLES))
    angle *= np.pi / 180
    no_phases, no_angle = np.isnan(magnitude[..., 0]).all(0), np.isnan(angle[..., :1])
    if no_phases.any():
        magnitude[:, no_phases] = pick(series, signal, ["v1_mag", "i1_mag"])[no_phases]
    if no_angle.any():
        # A phase without an angle is taken to stand 120 degrees from one that has it.
        offsets = np.angle(BALANCED)
        common = pick(series, signal, ["v1_ang", "i1_ang"]) * (np.pi / 180)
        common[np.isnan(common[..., 0])] = 0
        for phase in range(3):
            np.copyto(common, angle[phase] - offsets[phase], where=~no_angle[phase])
        np.copyto(angle, common + offsets, where=no_angle)
    phases = np.empty(shape, np.complex64)
    np.multiply(magnitude, np.cos(angle), out=phases.real)
    np.multiply(magnitude, np.sin(angle), out=phases.imag)
    return phases
