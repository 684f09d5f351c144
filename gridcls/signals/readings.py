"""Readings for the rules and the change detector, for many hops of many sources at once.

A frame is one PMU report, or one half cycle of a waveform. A waveform's level is its RMS over the
cycle that ends with the frame, as in IEC 61000-4-30. Nothing here has state: each hop comes with the
samples before it. Shapes: B hops, L samples, F frames a hop, P voltage phases, S kinds of step.
"""

import math
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gridcls.config.roles import CONTACTS
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal

FREQUENCY_LAG_S = 0.5
_PHASOR_LAG_S = 0.1
_SPIKE_S = 0.2
_WANDER_POWER = 0.75  # frequency wanders further in a longer time, though not in proportion
# Further from nominal than this, a PMU is reporting that it has no frequency to measure.
_PLAUSIBLE_SHARE = 0.25
_TONE_SHARE = 0.8
_BALANCED_SHARE = 0.02
_CONTEXT_CYCLES, _CONTEXT_FRAMES = 8, 8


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
    # For voltage and current, how far a waveform is from repeating the two cycles before, over its crest.
    irregularity: list[float]
    angle_step: float  # degrees by which a voltage phasor's turn differs from that of the frame before
    switched: bool  # a contact has changed


class Frame(msgspec.Struct, gc=False):
    voltage: list[float]  # (P,)
    alternating: list[bool]  # (P,) mostly fundamental, so not just noise
    steps: list[float]  # (S,)
    current: float  # of the most loaded phase
    frequency: float  # distance from nominal
    rocof: float
    # Its currents are balanced, and its angles masked: nothing would bear out an unbalance of its voltages.
    denies_unbalance: bool


@dataclass
class Readings:
    voltage: Floats  # (B, P, F)
    alternating: NDArray[np.bool_]  # (B, P, F)
    steps: Floats  # (B, S, F)
    current: Floats  # (B, F)
    frequency: Floats  # (B, F)
    rocof: Floats  # (B, F)
    samples: Floats  # (B, L, channels), for a closer look at the few hops that need one
    current_rise: Floats  # (B, F) the current's step in size alone, for where no voltage gives it an angle
    flowing: NDArray[np.bool_]  # (B, F) a waveform's current is mostly fundamental
    irregularity: Floats  # (B, 2)
    angle_step: Floats  # (B, F)
    switched: NDArray[np.bool_]  # (B,)
    denies_unbalance: NDArray[np.bool_]  # (B, F)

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
            self.irregularity,
            _peak(self.angle_step, 1),
            self.switched,
        )
        return list(map(HopSummary, *(column.tolist() for column in columns)))

    def frames(self, hop: int) -> list[Frame]:
        columns = (self.voltage, self.alternating, self.steps, self.current, self.frequency, self.rocof)
        return list(map(Frame, *(column[hop].T.tolist() for column in (*columns, self.denies_unbalance))))


class Meter:
    def __init__(self, signal: Signal, frame_samples: int, hop_samples: int, window_samples: int) -> None:
        self.signal, self.frame, self.hop = signal, frame_samples, hop_samples
        self._frames = hop_samples // frame_samples
        self.frequency_lag = max(1, round(FREQUENCY_LAG_S * signal.sample_rate_hz))
        self.step_names: tuple[str, ...] = ("voltage", "current", "frequency")
        self.contacts = signal.columns(*CONTACTS) if signal.kind == "waveform" else []
        self.voltage_angle: list[int] = []
        self.current_angles: list[int] = []
        if signal.kind == "waveform":
            self.voltages = signal.columns("va", "vb", "vc") or signal.columns("vab", "vbc", "vca")
            self.currents = signal.columns("ia", "ib", "ic", "in")
            self._lag = 2
            self._cycle = math.ceil(signal.samples_per_cycle)
            self._needed, context = 2 * self._cycle, _CONTEXT_CYCLES * self._cycle
        elif signal.kind == "phasor":
            self.voltages = signal.columns("va_mag", "vb_mag", "vc_mag") or signal.columns("v1_mag")
            self.currents = signal.columns("ia_mag", "ib_mag", "ic_mag") or signal.columns("i1_mag")
            self.voltage_angle, self.current_angles = map(self._angles, (self.voltages[:1], self.currents))
            self._lag = max(1, round(_PHASOR_LAG_S * signal.sample_rate_hz))
            # Where there is an angle, `angle_jumps` tells a false spike in frequency from a real one.
            self._spike = 0 if self.voltage_angle else int(_SPIKE_S * signal.sample_rate_hz)
            self._needed = max(2, self.frequency_lag + self._spike)
            context = max(self._needed, _CONTEXT_FRAMES)
        else:
            self.voltages, self.currents, self.step_names = [], [], tuple(signal.channels)
            self._lag = self._needed = context = max(1, window_samples // 32)
        self.length = context + hop_samples
        self.phases = [signal.channels[column][1:].removesuffix("_mag") for column in self.voltages]

    def read(self, pieces: Floats) -> Readings:
        """`pieces` is (B, self.length, channels), each ending with its hop."""
        rows = np.ascontiguousarray(pieces[:, -self._needed - self.hop :].transpose(0, 2, 1))
        nothing = np.full((len(rows), self._frames), np.nan, np.float32)
        irregularity, angle_step = np.zeros((len(rows), 2), np.float32), nothing[:, :0]
        flowing = np.zeros(nothing.shape, bool)
        switched = np.asarray((np.abs(np.diff(rows[:, self.contacts, -self.hop - 1 :])) > 0).any(axis=(1, 2)))
        if self.signal.kind == "generic":
            none, steps = nothing[:, None][:, :0], np.abs(self._change(rows, self._lag))
            rest = (pieces, nothing, flowing, irregularity, angle_step, switched, flowing)
            return Readings(none, none > 0, steps, nothing, nothing, nothing, *rest)
        if self.signal.kind == "waveform":
            volts, amperes = rows[:, self.voltages], rows[:, self.currents]
            (voltage, phasors), (current, flows) = self._cycles(volts), self._cycles(amperes)
            alternating = 2 * np.abs(phasors) ** 2 > _TONE_SHARE * voltage**2
            flowing = (2 * np.abs(flows) ** 2 > _TONE_SHARE * current**2).any(axis=1)[:, -self._frames :]
            angles = np.angle(flows * phasors[:, :1].conj(), deg=True) if self.voltages else current * np.nan
            # One cycle is too short to tell a change of frequency; the tracker does that over many hops.
            frequency, drift, rocof = self._measured_frequency(phasors), nothing, nothing
            irregularity[:, 0] = self._irregularity(volts, voltage, phasors)
            irregularity[:, 1] = self._irregularity(amperes, current, flows)
            least = _resolution(amperes)[:, None]
        else:
            recent = rows[..., -self._frames - self._lag :]
            voltage, current = recent[:, self.voltages], recent[:, self.currents]
            alternating, angles, least = voltage > 0, current * np.nan, np.zeros((1, 1), np.float32)
            if self.voltage_angle:
                angle_step = np.abs(wrapped(np.diff(rows[:, self.voltage_angle[0], -self._frames - 2 :], 2)))
                if self.current_angles:
                    angles = recent[:, self.current_angles] - recent[:, self.voltage_angle]
            frequency, drift, rocof = self._reported_frequency(rows)
        move, rise = self._current_step(current, angles), _peak(np.abs(self._change(current, self._lag)), 1)
        move[move < least], rise[rise < least] = 0, 0
        own = slice(-self._frames, None)
        return Readings(
            voltage[..., own],
            alternating[..., own],
            np.stack([_peak(np.abs(self._change(voltage, self._lag)), 1), move, np.abs(drift)], axis=1),
            _peak(current[..., own], 1),
            frequency[..., own],
            rocof,
            pieces,
            rise,
            flowing,
            irregularity,
            angle_step,
            switched,
            self._denies_unbalance(current[..., own], angles[..., own]),
        )

    def _denies_unbalance(self, current: Floats, angles: Floats) -> NDArray[np.bool_]:
        if self.signal.kind != "phasor" or len(self.current_angles) < 3 or not np.isnan(angles).any():
            return np.zeros((len(current), self._frames), bool)
        balanced = current.min(axis=1) > (1 - _BALANCED_SHARE) * current.max(axis=1)
        return np.asarray(balanced & np.isnan(angles).all(axis=1))

    def _angles(self, magnitudes: list[int]) -> list[int]:
        """Their angles' columns; or none, unless all are there."""
        names = [self.signal.channels[column].replace("_mag", "_ang") for column in magnitudes]
        return columns if len(columns := self.signal.columns(*names)) == len(names) else []

    def _change(self, series: Floats, lag: int) -> Floats:
        return series[..., -self._frames :] - series[..., -self._frames - lag : -lag]

    def _current_step(self, current: Floats, angles: Floats) -> Floats:
        """How far a current moves against the voltage, so that a change in reactive power counts too."""
        turn = wrapped(self._change(angles, self._lag)) * np.float32(np.pi / 180)
        change = self._change(current, self._lag)
        now = current[..., -self._frames :]
        # fmax turns a masked angle into no turn, and leaves the change in magnitude.
        return np.sqrt(_peak(change * change + np.fmax(now * (now - change) * turn * turn, 0), 1))

    def _reported_frequency(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        signal = self.signal
        frequency = _peak(rows[:, signal.columns("freq")], 1) - np.float32(signal.nominal_frequency_hz)
        frequency[np.abs(frequency) > _PLAUSIBLE_SHARE * signal.nominal_frequency_hz] = np.nan
        drift = self._change(frequency, self.frequency_lag)
        # Over half a second, as grid codes measure it. A PMU's own figure serves where it gives no frequency.
        rocof = drift * np.float32(signal.sample_rate_hz / self.frequency_lag)
        reported = _peak(rows[:, signal.columns("rocof"), -self._frames :], 1)
        return frequency, self._frequency_step(frequency), np.where(np.isnan(drift), reported, rocof)

    def _frequency_step(self, frequency: Floats) -> Floats:
        """What has outlasted a spike. Between slow readings, it is scaled to half a second."""
        lag, end = self.frequency_lag, frequency.shape[-1]
        backs = {0, self._spike // 2, self._spike}
        step = np.minimum.reduce([np.abs(self._change(frequency[:, : end - back], lag)) for back in backs])
        slower = max(1.0, 1 / (self.signal.sample_rate_hz * FREQUENCY_LAG_S))
        return np.asarray(step / np.float32(slower**_WANDER_POWER))

    def _cycles(self, rows: Floats) -> tuple[Floats, NDArray[np.complex64]]:
        """Each frame's RMS, and its fundamental as a phasor of 1/√2 times its RMS."""
        cycle = self.signal.samples_per_cycle
        weights = cycle_weights(cycle)
        turns = np.exp(-2j * np.pi * np.arange(len(weights)) / cycle)
        rows = rows[..., -self._cycle - self.frame - self.hop :]
        windows = sliding_window_view(rows.astype(np.float64), len(weights), axis=-1)
        cycles = windows[:, :, :: self.frame]
        power = (cycles * cycles * weights).sum(axis=-1)
        phasors = (cycles * (weights * turns)).sum(axis=-1)
        # Frames seldom begin with a record. Its first frame reads its first cycle, which may be the only
        # one before the fault.
        for hop in np.flatnonzero(np.isnan(rows[..., 0]).all(axis=1) & bool(rows.size)).tolist():
            first = int(np.isnan(rows[hop]).all(axis=0).argmin())
            if first and (frame := math.ceil(first / self.frame)) < cycles.shape[2]:
                own, early = windows[hop, :, first], frame * self.frame - first
                power[hop, :, frame] = (own * own * weights).sum(axis=-1)
                phasors[hop, :, frame] = (own * weights * turns).sum(axis=-1) / turns[early]
        return np.sqrt(power).astype(np.float32), phasors.astype(np.complex64)

    def _irregularity(self, rows: Floats, levels: Floats, phasors: NDArray[np.complex64]) -> Floats:
        """A second difference over cycles, which cancels a steady wave even off its nominal frequency."""
        cycle, hop = self.signal.samples_per_cycle, self.hop
        lag = round(cycle)
        left = rows[..., -hop:] + rows[..., -hop - 2 * lag : -2 * lag]
        left -= np.float32(2 * math.cos(2 * math.pi * lag / cycle)) * rows[..., -hop - lag : -lag]
        peak = _peak(np.abs(left).reshape(len(rows), -1), 1)
        # An input with only noise on it has no shape to keep.
        tones = np.where(4 * np.abs(phasors) ** 2 > levels**2, np.abs(phasors), np.nan)
        return peak / (2 * _peak(tones.reshape(len(rows), -1), 1))

    def _measured_frequency(self, phasors: NDArray[np.complex64]) -> Floats:
        """From how much further the phasors turn than they would at the nominal frequency."""
        lag_s = self._lag * self.frame / self.signal.sample_rate_hz
        nominal = np.exp(-2j * np.pi * lag_s * self.signal.nominal_frequency_hz)
        turn = np.nansum(phasors[..., self._lag :] * phasors[..., : -self._lag].conj() * nominal, axis=1)
        return np.where(turn == 0, np.nan, np.angle(turn) / (2 * np.pi * lag_s)).astype(np.float32)


def cycle_weights(cycle: float) -> NDArray[np.float64]:
    """For a cycle's mean. Where that is no whole number of samples, the two at its ends count in part."""
    weights = np.ones(math.ceil(cycle))
    weights[[0, -1]] -= (len(weights) - cycle) / 2
    return weights / cycle


def wrapped(degrees: Floats) -> Floats:
    turned: Floats = degrees - 360 * np.rint(degrees / 360)
    return turned


def _resolution(rows: Floats) -> Floats:
    """One count of the converter, in hops whose inputs are so idle that they often read exactly zero."""
    least = np.zeros(len(rows), np.float32)
    if (zeros := rows == 0).any():
        idle = 4 * zeros.sum(axis=(1, 2)) > (rows == rows).sum(axis=(1, 2))
        least[idle] = np.fmin.reduce(np.where(zeros[idle], np.nan, np.abs(rows[idle])), axis=(1, 2))
    return least


def _peak(values: Floats, axis: int) -> Floats:
    peak: Floats = np.fmax.reduce(values, axis=axis, initial=np.nan)
    return peak


def _mean(values: Floats) -> NDArray[np.float64]:
    """Over the first axis, of what is not masked."""
    good = values == values
    with np.errstate(invalid="ignore"):
        mean: NDArray[np.float64] = np.where(good, values, 0).sum(0, np.float64) / good.sum(0)
    return mean
