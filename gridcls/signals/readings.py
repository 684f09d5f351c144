"""Readings for the rules and the change detector, for many hops of many sources at once.

A frame is one PMU report, or one half cycle of a waveform. A waveform's level is its RMS over the
cycle that ends with the frame, as in IEC 61000-4-30. Nothing here has state: each hop comes with the
few samples before it. Shapes: B hops, L samples, F frames a hop, P voltage phases, S kinds of step.
"""

import math
from dataclasses import dataclass

import msgspec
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


class HopSummary(msgspec.Struct, gc=False):
    """One hop at a glance. NaN where it had no good frame."""

    lowest: list[float]  # (P,)
    highest: list[float]
    mean: list[float]
    steps: list[float]  # (S,) the largest
    current: float  # the mean of the most loaded phase
    frequency: float  # the mean distance from nominal
    worst_frequency: float
    worst_rocof: float


class Frame(msgspec.Struct, gc=False):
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

    def summaries(self) -> list[HopSummary]:
        # With the frames first, each step of a reduction takes all the hops at once.
        voltage, steps, current, frequency, rocof = (
            np.ascontiguousarray(np.moveaxis(values, -1, 0))
            for values in (self.voltage, self.steps, self.current, self.frequency, self.rocof)
        )
        columns = (
            np.fmin.reduce(voltage),
            _peak(voltage, 0),
            _mean(voltage),
            _peak(steps, 0),
            _mean(current),
            _mean(frequency),
            _peak(np.abs(frequency), 0),
            _peak(np.abs(rocof), 0),
        )
        return list(map(HopSummary, *(column.tolist() for column in columns)))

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
            # The first voltage's angle, then each current's; or none, unless all are there.
            names = [signal.channels[column] for column in (*self._voltages[:1], *self._currents)]
            self._angles = signal.columns(*(name.replace("_mag", "_ang") for name in names))
            if len(self._angles) <= len(self._currents):
                self._angles = []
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
            (voltage, phasors), (current, flows) = (
                self._cycles(rows[:, columns]) for columns in (self._voltages, self._currents)
            )
            alternating = 2 * np.abs(phasors) ** 2 > _TONE_SHARE * voltage**2
            angles = np.angle(flows * phasors[:, :1].conj(), deg=True) if self._voltages else current * np.nan
            # One cycle is too short to tell a change of frequency; the tracker does that over many hops.
            frequency, drift, rocof = self._measured_frequency(phasors), nothing, nothing
        else:
            recent = rows[..., -self._frames - self._lag :]
            voltage, current = recent[:, self._voltages], recent[:, self._currents]
            alternating = voltage > 0
            angles = (
                recent[:, self._angles[1:]] - recent[:, self._angles[:1]]
                if self._angles
                else current * np.nan
            )
            frequency, drift, rocof = self._reported_frequency(rows)
        steps = [_peak(np.abs(self._change(voltage, self._lag)), 1), self._current_step(current, angles)]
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

    def _current_step(self, current: Floats, angles: Floats) -> Floats:
        """How far a current moves against the voltage, so that a change in reactive power counts too."""
        turn = self._change(angles, self._lag)
        turn = (turn - 360 * np.rint(turn / 360)) * np.float32(np.pi / 180)
        change = self._change(current, self._lag)
        now = current[..., -self._frames :]
        # fmax turns a masked angle into no turn, and leaves the change in magnitude.
        return np.sqrt(_peak(change * change + np.fmax(now * (now - change) * turn * turn, 0), 1))

    def _reported_frequency(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        signal = self._signal
        frequency = _peak(rows[:, signal.columns("freq")], 1) - np.float32(signal.nominal_frequency_hz)
        frequency[np.abs(frequency) > _PLAUSIBLE_SHARE * signal.nominal_frequency_hz] = np.nan
        drift = self._change(frequency, self._frequency_lag)
        # Over half a second, as grid codes measure it. A PMU's own figure serves where it gives no frequency.
        rocof = drift * np.float32(signal.sample_rate_hz / self._frequency_lag)
        reported = _peak(rows[:, signal.columns("rocof"), -self._frames :], 1)
        return frequency, drift, np.where(np.isnan(drift), reported, rocof)

    def _cycles(self, rows: Floats) -> tuple[Floats, NDArray[np.complex64]]:
        """Each frame's RMS, and its fundamental as a phasor of 1/√2 times its RMS."""
        cycle = self._signal.samples_per_cycle
        # Where a cycle is no whole number of samples, the two at its ends count in part.
        weights = np.ones(math.ceil(cycle))
        weights[[0, -1]] -= (len(weights) - cycle) / 2
        weights /= cycle
        cycles = sliding_window_view(rows.astype(np.float64), len(weights), axis=-1)[:, :, :: self._frame]
        power = (cycles * cycles * weights).sum(axis=-1)
        phasors = (cycles * (weights * np.exp(-2j * np.pi * np.arange(len(weights)) / cycle))).sum(axis=-1)
        return np.sqrt(power).astype(np.float32), phasors.astype(np.complex64)

    def _measured_frequency(self, phasors: NDArray[np.complex64]) -> Floats:
        """From how much further the phasors turn than they would at the nominal frequency."""
        lag_s = self._lag * self._frame / self._signal.sample_rate_hz
        nominal = np.exp(-2j * np.pi * lag_s * self._signal.nominal_frequency_hz)
        turn = np.nansum(phasors[..., self._lag :] * phasors[..., : -self._lag].conj() * nominal, axis=1)
        return np.where(turn == 0, np.nan, np.angle(turn) / (2 * np.pi * lag_s)).astype(np.float32)


def _peak(values: Floats, axis: int) -> Floats:
    peak: Floats = np.fmax.reduce(values, axis=axis, initial=np.nan)
    return peak


def _mean(values: Floats) -> NDArray[np.float64]:
    """Over the first axis, of what is not masked."""
    good = values == values
    with np.errstate(invalid="ignore"):
        mean: NDArray[np.float64] = np.where(good, values, 0).sum(0, np.float64) / good.sum(0)
    return mean
