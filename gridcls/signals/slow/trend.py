"""Decimates hops to the trend: frequency, voltage and power, about twelve times a second.

Nothing here has state, and a hop's points do not depend on the others in its batch.
Shapes: B hops, F frames a hop, N points a hop.
"""

import numpy as np

from gridcls.signals.readings import Readings
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal

# The trend's columns. Frequency is from nominal; the others are of one phase, in the source's own units.
FREQUENCY, VOLTAGE, POWER, REACTIVE_POWER = range(4)
_RATE_HZ = 12.0  # enough for a mode of 5 Hz
# At fewer frames a second, an angle may turn by more than half a circle between two.
_ANGLE_RATE_HZ = 5.0


class Decimator:
    def __init__(self, signal: Signal, frame_samples: int, hop_samples: int) -> None:
        self._signal, self._frames = signal, hop_samples // frame_samples
        hop_s = hop_samples / signal.sample_rate_hz
        self.points = max(1, min(self._frames, round(_RATE_HZ * hop_s)))
        self.rate_hz = self.points / hop_s
        # A point is the mean of its share of the hop. A frame that two points share counts in part for each.
        edges = np.linspace(0, self._frames, self.points + 1)
        taps = int((np.ceil(edges[1:]) - np.floor(edges[:-1])).max())
        at = edges[:-1].astype(int) + np.arange(taps)[:, None]  # (taps, N)
        shares = np.maximum(0, np.minimum(at + 1, edges[1:]) - np.maximum(at, edges[:-1]))
        self._taps, self._shares = (
            np.minimum(at, self._frames - 1),
            shares.astype(np.float32)[..., None, None],
        )
        self._weights = sum(self._shares)

        self._phase = next((p for p in "abc1" if signal.columns(f"v{p}_mag", f"v{p}")), "a")
        self._flow = signal.columns(f"v{self._phase}_ang", f"i{self._phase}_mag", f"i{self._phase}_ang")
        from_angle = "freq" not in signal.channels and signal.sample_rate_hz >= _ANGLE_RATE_HZ
        self._angle = signal.columns(f"v{self._phase}_ang") if from_angle else []

    def read(self, pieces: Floats, readings: Readings) -> Floats:
        """(B, N, 4), from what the meter was given and what it read."""
        voltage = readings.voltage[:, :1].T
        has_flow = len(self._flow) == 3 and voltage.shape[1] == 1
        known = 4 if has_flow else 1 + voltage.shape[1]
        frames = np.empty((self._frames, known, len(pieces)), np.float32)
        frames[:, FREQUENCY] = readings.frequency.T
        if self._angle:
            turn = np.diff(pieces[:, -self._frames - 1 :, self._angle[0]]).T / 360
            frames[:, FREQUENCY] = (turn - np.rint(turn)) * self._signal.sample_rate_hz
        frames[:, VOLTAGE:POWER] = voltage
        if has_flow:
            voltage_angle, current, angle = (pieces[:, -self._frames :, column].T for column in self._flow)
            apparent = np.multiply(voltage[:, 0], current, order="C")
            lag = np.subtract(voltage_angle, angle, order="C") * np.float32(np.pi / 180)
            frames[:, POWER], frames[:, REACTIVE_POWER] = apparent * np.cos(lag), apparent * np.sin(lag)
        trend = np.full((len(pieces), self.points, 4), np.nan, np.float32)
        trend[..., :known] = self._means(frames).transpose(2, 0, 1)
        return trend

    def gain(self, hz: float) -> float:
        """How much of a sinusoid is left in the means."""
        return float(np.sinc(hz / self.rate_hz) / np.sinc(hz * self.points / self._frames / self.rate_hz))

    def as_phasors(self, trend: Floats) -> tuple[Floats, Signal]:
        """A stretch of trend as a PMU would report it, with the voltage as the reference for angles."""
        frequency, voltage, power, reactive = trend.T
        phase, nominal_hz = self._phase, self._signal.nominal_frequency_hz
        columns = {f"v{phase}_mag": voltage} if self._signal.columns(f"v{phase}_mag", f"v{phase}") else {}
        if len(self._flow) == 3:
            columns[f"v{phase}_ang"] = voltage * 0
            columns[f"i{phase}_mag"] = np.hypot(power, reactive) / np.where(voltage > 0, voltage, np.nan)
            columns[f"i{phase}_ang"] = -np.degrees(np.arctan2(reactive, power))
        columns["freq"] = frequency + nominal_hz
        values = np.column_stack(list(columns.values())).astype(np.float32)
        return values, Signal("phasor", self.rate_hz, nominal_hz, list(columns))

    def _means(self, frames: Floats) -> Floats:
        """(N, quantities, B) of (F, quantities, B), leaving out what is masked."""
        if self.points == self._frames:
            return frames
        # Python's `sum` adds the taps in their order. Numpy's may not, and then a point depends on its batch.
        weights, good = self._weights, frames == frames
        if not good.all():
            frames, weights = np.where(good, frames, 0), sum(good[self._taps] * self._shares)
            weights = np.where(weights, weights, np.nan)
        return np.asarray(sum(frames[self._taps] * self._shares) / weights)


def medians(series: Floats) -> Floats:
    """Of each row's good values, so that the spike which a jump of angle leaves in a frequency is ignored."""
    ordered, count = np.sort(series), (series == series).sum(axis=1)
    rows = np.arange(len(series))
    middle: Floats = (ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]) / 2
    return middle
