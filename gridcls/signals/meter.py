"""Readings for the rules and the change detector, for many hops of many sources at once.

A frame is one PMU report, or one half cycle of a waveform. A waveform's level is its RMS over the
cycle that ends with the frame, as in IEC 61000-4-30. Nothing here has state: each hop comes with the
few samples before it. Shapes: B hops, L samples, F frames a hop, P voltage phases, S kinds of step.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal

FREQUENCY_LAG_S = 0.5
_PHASOR_LAG_S = 0.1
# Further from nominal than this, a PMU is reporting that it has no frequency to measure.
_PLAUSIBLE_SHARE = 0.25
_TONE_SHARE = 0.8


class Summary(NamedTuple):
    """One hop at a glance. NaN where it had no good frame."""

    lowest: list[float]  # (P,)
    highest: list[float]
    mean: list[float]
    steps: list[float]  # (S,) the largest
    current: float  # the mean of the most loaded phase
    frequency: float  # the mean distance from nominal
    worst_frequency: float
    worst_rocof: float


class Frame(NamedTuple):
    voltage: list[float]  # (P,)
    alternating: list[bool]  # (P,) mostly fundamental, so not just noise
    steps: list[float]  # (S,)
    frequency: float  # distance from nominal
    rocof: float


@dataclass
class Readings:
    voltage: Floats  # (B, P, F)
    alternating: NDArray[np.bool_]  # (B, P, F)
    steps: Floats  # (B, S, F)
    current: Floats  # (B, F)
    frequency: Floats  # (B, F)
    rocof: Floats  # (B, F)

    def summaries(self) -> list[Summary]:
        columns = (
            np.fmin.reduce(self.voltage, axis=-1),
            _peak(self.voltage, -1),
            _mean(self.voltage),
            _peak(self.steps, -1),
            _mean(self.current),
            _mean(self.frequency),
            _peak(np.abs(self.frequency), -1),
            _peak(np.abs(self.rocof), -1),
        )
        return list(map(Summary, *(column.tolist() for column in columns)))

    def frames(self, hop: int) -> list[Frame]:
        columns = (self.voltage, self.alternating, self.steps, self.frequency, self.rocof)
        return list(map(Frame, *(column[hop].T.tolist() for column in columns)))


class Meter:
    def __init__(self, signal: Signal, frame_samples: int, hop_samples: int, window_samples: int) -> None:
        self._signal, self._frame, self._frames = signal, frame_samples, hop_samples // frame_samples
        self._frequency_lag = max(1, round(FREQUENCY_LAG_S * signal.sample_rate_hz))
        self.step_names: tuple[str, ...] = ("voltage", "current", "frequency")
        if signal.kind == "waveform":
            self._voltages = signal.columns("va", "vb", "vc") or signal.columns("vab", "vbc", "vca")
            self._currents = signal.columns("ia", "ib", "ic", "in")
            self._lag = 2
            context = math.ceil(signal.samples_per_cycle) + frame_samples
        elif signal.kind == "phasor":
            self._voltages = signal.columns("va_mag", "vb_mag", "vc_mag") or signal.columns("v1_mag")
            self._currents = signal.columns("ia_mag", "ib_mag", "ic_mag") or signal.columns("i1_mag")
            self._lag = max(1, round(_PHASOR_LAG_S * signal.sample_rate_hz))
            context = max(self._lag, self._frequency_lag)
        else:
            self._voltages, self._currents, self.step_names = [], [], tuple(signal.channels)
            self._lag = context = max(1, window_samples // 32)
        self.length = context + hop_samples
        self.phases = [signal.channels[column][1:].removesuffix("_mag") for column in self._voltages]

    def read(self, pieces: Floats) -> Readings:
        """`pieces` is (B, self.length, channels), each ending with its hop."""
        rows = np.ascontiguousarray(pieces.transpose(0, 2, 1))  # (B, channels, L)
        nothing = np.full((len(rows), self._frames), np.nan, np.float32)
        if self._signal.kind == "generic":
            none = nothing[:, None][:, :0]
            return Readings(none, none > 0, np.abs(self._change(rows, self._lag)), nothing, nothing, nothing)
        if self._signal.kind == "waveform":
            voltage, alternating, frequency = self._cycles(rows[:, self._voltages])
            current = self._cycles(rows[:, self._currents])[0]
            # One cycle is too short to tell a change of frequency; the tracker does that over many hops.
            drift = rocof = nothing
        else:
            voltage, current = rows[:, self._voltages], rows[:, self._currents]
            alternating = voltage > 0
            frequency, drift, rocof = self._reported_frequency(rows)
        steps = [_peak(np.abs(self._change(level, self._lag)), 1) for level in (voltage, current)]
        own = slice(-self._frames, None)
        return Readings(
            voltage[..., own],
            alternating[..., own],
            np.stack([*steps, np.abs(drift)], axis=1),
            _peak(current[..., own], 1),
            frequency[..., own],
            rocof,
        )

    def _change(self, series: Floats, lag: int) -> Floats:
        return series[..., -self._frames :] - series[..., -self._frames - lag : -lag]

    def _reported_frequency(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        signal = self._signal
        frequency = _peak(rows[:, signal.columns("freq")], 1) - np.float32(signal.nominal_frequency_hz)
        frequency[np.abs(frequency) > _PLAUSIBLE_SHARE * signal.nominal_frequency_hz] = np.nan
        drift = self._change(frequency, self._frequency_lag)
        # Over half a second, as grid codes measure it. A PMU's own figure serves where it gives no frequency.
        rocof = drift * np.float32(signal.sample_rate_hz / self._frequency_lag)
        reported = _peak(rows[:, signal.columns("rocof"), -self._frames :], 1)
        return frequency, drift, np.where(np.isnan(drift), reported, rocof)

    def _cycles(self, rows: Floats) -> tuple[Floats, NDArray[np.bool_], Floats]:
        """Each frame's RMS, whether it is mostly fundamental, and the distance of its frequency from nominal."""
        signal, cycle = self._signal, self._signal.samples_per_cycle
        # Where a cycle is no whole number of samples, the two at its ends count in part.
        weights = np.ones(math.ceil(cycle))
        weights[[0, -1]] -= (len(weights) - cycle) / 2
        weights /= cycle
        cycles = sliding_window_view(rows.astype(np.float64), len(weights), axis=-1)[:, :, :: self._frame]
        power = (cycles * cycles * weights).sum(axis=-1)
        phasor = (cycles * (weights * np.exp(-2j * np.pi * np.arange(len(weights)) / cycle))).sum(axis=-1)
        lag_samples = self._lag * self._frame
        turn = (
            phasor[..., self._lag :]
            * phasor[..., : -self._lag].conj()
            * np.exp(-2j * np.pi * lag_samples / cycle)
        )
        total = np.nansum(turn, axis=1)
        frequency = np.where(
            total == 0, np.nan, np.angle(total) * signal.sample_rate_hz / (2 * np.pi * lag_samples)
        )
        alternating = 2 * np.abs(phasor) ** 2 > _TONE_SHARE * power
        return np.sqrt(power).astype(np.float32), alternating, frequency.astype(np.float32)


def _peak(values: Floats, axis: int) -> Floats:
    peak: Floats = np.fmax.reduce(values, axis=axis, initial=np.nan)
    return peak


def _mean(values: Floats) -> NDArray[np.float64]:
    good = values == values
    with np.errstate(invalid="ignore"):
        mean: NDArray[np.float64] = np.where(good, values, 0).sum(axis=-1, dtype=np.float64) / good.sum(
            axis=-1
        )
    return mean
