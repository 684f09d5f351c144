"""Tracks of point-on-wave samples, from a one-cycle fit every quarter cycle.

Shapes: C channels, 3 phases, 2 quantities (voltage, current), N windows, T samples, L steps.
"""

import numpy as np

from gridcls.signals.features.circuit import CURRENT, KNEES, VOLTAGE, Circuit
from gridcls.signals.features.cycles import cycles_of, filled, unrepeated
from gridcls.signals.features.phases import base, change, ordered, peak, phase_mean, pick, squash, start
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal


class Waves:
    def __init__(self, series: Floats, signal: Signal) -> None:
        """`series` is (C, N, T)."""
        self._signal, self._period = signal, signal.samples_per_cycle
        self._series = series = filled(series, self._period)
        samples = pick(series, signal, ["va", "ia", "vb", "ib", "vc", "ic"]).reshape(3, 2, *series.shape[1:])
        no_phases = np.isnan(samples[:, VOLTAGE, :, 0]).all(0)
        if no_phases.any():
            samples[:, VOLTAGE, no_phases] = pick(series, signal, ["vab", "vbc", "vca"])[:, no_phases]
        self.cycles = cycles_of(series.shape[2], self._period)
        self.circuit = Circuit(self.cycles.fundamental(samples), lead=max(1, self.cycles.steps // 16))
        self._absent = np.isnan(samples[..., 0])
        samples[self._absent] = 0
        samples /= self.circuit.base
        self.per_unit = samples  # (3, 2, N, T); zero for an absent phase

    def tracks(self) -> list[Floats]:
        circuit, transients = self.circuit, self._transients()
        tracks = [*circuit.tracks(), squash(circuit.while_live(circuit.turn())[None], 0.002)]
        for quantity, neutral in (VOLTAGE, "vn"), (CURRENT, "in"):
            tracks.append(transients[:, quantity])
            if neutral in self._signal.channels:
                tracks.append(self._neutral(neutral))
        return tracks

    def _transients(self) -> Floats:
        """(6, 2, N, L): what the fundamental leaves out of the three phases."""
        samples = self.per_unit
        fresh = unrepeated(samples, self._period)
        # Curvature stresses arcs and ringing; the cycle before takes out the steady harmonics.
        slope = fresh[..., 1:] - fresh[..., :-1]
        curvature = np.zeros_like(samples)
        np.subtract(slope[..., 1:], slope[..., :-1], out=curvature[..., 1:-1])
        means = self.cycles.mean(np.concatenate([samples, samples**2, fresh**2, [phase_mean(curvature**2)]]))
        offset, power, fresh_power, sharp_power = means[:3], means[3:6], means[6:9], means[9]

        distortion = _distortion(power, np.where(self._absent[..., None], 0, self.circuit.magnitudes))
        extremes = [ordered(part)[::2] for part in (distortion, np.sqrt(fresh_power))]
        small = np.array([np.sqrt(sharp_power), np.abs(offset).max(0)])  # these have a quarter of the knee
        return squash(np.concatenate([*extremes, 4 * small]), KNEES)

    def _neutral(self, name: str) -> Floats:
        """(3, N, L), per unit of its own level."""
        samples, lead = np.nan_to_num(pick(self._series, self._signal, [name])[0]), self.circuit.lead
        size = np.abs(self.cycles.fundamental(samples))
        power, fresh_power = self.cycles.mean(np.square([samples, unrepeated(samples, self._period)]))
        parts = np.array([change(size, lead), _distortion(power, size), np.sqrt(fresh_power)])
        return squash(parts / base(start(size, lead), peak(size)), 0.2)


def _distortion(power: Floats, fundamental: Floats) -> Floats:
    """The RMS of all but the fundamental, from a cycle's mean square and the fundamental's amplitude."""
    return np.asarray(np.sqrt(np.maximum(power - 0.5 * fundamental**2, 0)))
