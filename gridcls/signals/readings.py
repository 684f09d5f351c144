"""Readings for the rules and the change detector, for many hops of many sources at once.

A frame is one PMU report, or one half cycle of a waveform. A waveform's level is its RMS over the
cycle that ends with the frame, as in IEC 61000-4-30. Nothing here has state: each hop comes with the
samples before it. Shapes: B hops, L samples, F frames a hop, P voltage phases, S kinds of step.

In memory the hops are the last axis, whatever the shape. So numpy's inner loops run over all hops at once,
and not over a few frames or phases.
"""

import math
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from gridcls.config.roles import CONTACTS
from gridcls.signals.cycles import CycleMeter, Phasors
from gridcls.signals.hop_summary import HopSummaries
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

    def summaries(self) -> HopSummaries:
        voltage, frequency = self.voltage, self.frequency
        return HopSummaries(
            np.fmin.reduce(voltage, -1),
            _peak(voltage, -1),
            _mean(voltage),
            _peak(self.steps, -1),
            _mean(self.current),
            _mean(frequency),
            _peak(np.abs(frequency), -1),
            _peak(np.abs(self.rocof), -1),
            self.irregularity,
            _peak(self.angle_step, -1),
            self.switched,
        )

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
            cycle = signal.samples_per_cycle
            self._cycles = CycleMeter(cycle, frame_samples, hop_samples, self.voltages, self.currents)
            context = _CONTEXT_CYCLES * math.ceil(cycle)
        elif signal.kind == "phasor":
            self.voltages = signal.columns("va_mag", "vb_mag", "vc_mag") or signal.columns("v1_mag")
            self.currents = signal.columns("ia_mag", "ib_mag", "ic_mag") or signal.columns("i1_mag")
            self.voltage_angle, self.current_angles = map(self._angles, (self.voltages[:1], self.currents))
            self._freq, self._rocof = signal.columns("freq"), signal.columns("rocof")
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
        if self.signal.kind == "waveform":
            return self._read_waveforms(pieces)
        rows = _hops_last(pieces[:, -self._needed - self.hop :].transpose(0, 2, 1))
        if self.signal.kind == "phasor":
            return self._read_phasors(pieces, rows)
        return self._readings(pieces, rows[:, :0, -self._frames :], np.abs(self._change(rows, self._lag)))

    def _read_waveforms(self, pieces: Floats) -> Readings:
        cycles, own = self._cycles.read(pieces), slice(-self._frames, None)
        volts, amperes = slice(len(self.voltages)), slice(len(self.voltages), None)
        rms, phasors = _hops_last(cycles.rms), _hops_last(cycles.phasors)
        sizes = np.abs(phasors)
        tone_power, power = 2 * sizes**2, rms**2
        tonal = (tone_power > _TONE_SHARE * power)[..., own]
        voltage, current = rms[:, volts], rms[:, amperes]
        angles = current * np.nan
        if self.voltages:
            angles = np.angle(phasors[:, amperes] * phasors[:, :1].conj(), deg=True)
        # One cycle is too short to tell a change of frequency; the tracker does that over many hops.
        readings = self._read_levels(pieces, voltage, current, angles, np.nan)
        for step in (readings.steps[:, 1], readings.current_rise):
            step[step < cycles.resolution[:, None]] = 0
        readings.alternating, readings.flowing = tonal[:, volts], tonal[:, amperes].any(axis=1)
        readings.frequency = self._measured_frequency(phasors[:, volts])
        # An input with only noise on it has no shape to keep.
        crests = 2 * _peak(np.where(2 * tone_power > power, sizes, np.nan), -1)
        for at, kin in enumerate((volts, amperes)):
            readings.irregularity[:, at] = _peak(cycles.unrepeated[:, kin], 1) / _peak(crests[:, kin], 1)
        if self.contacts:
            moves = np.diff(pieces[:, -self.hop - 1 :].transpose(0, 2, 1)[:, self.contacts])
            readings.switched = np.asarray((np.abs(moves) > 0).any(axis=(1, 2)))
        return readings

    def _read_phasors(self, pieces: Floats, rows: Floats) -> Readings:
        recent, own = rows[..., -self._frames - self._lag :], slice(-self._frames, None)
        voltage, current = recent[:, self.voltages], recent[:, self.currents]
        if self.voltage_angle and self.current_angles:
            angles = recent[:, self.current_angles] - recent[:, self.voltage_angle]
        else:
            angles = current * np.nan
        frequency, drift, rocof = self._reported_frequency(rows)
        readings = self._read_levels(pieces, voltage, current, angles, drift)
        readings.frequency, readings.rocof = frequency[:, own], rocof
        if self.voltage_angle:
            turns = self._change(rows[:, self.voltage_angle[0]], 1, self._frames + 1)
            readings.angle_step = np.abs(wrapped(self._change(turns, 1)))
        if len(self.current_angles) == 3 and (masked := np.isnan(angles[..., own]).all(axis=1)).any():
            least, most = current[..., own].min(axis=1), current[..., own].max(axis=1)
            readings.denies_unbalance = masked & (least > (1 - _BALANCED_SHARE) * most)
        return readings

    def _read_levels(
        self, pieces: Floats, voltage: Floats, current: Floats, angles: Floats, drift: Floats | float
    ) -> Readings:
        """What waveforms and phasors share. The series begin a lag before the hop."""
        own, change = slice(-self._frames, None), self._change(current, self._lag)
        steps = np.empty((3, self._frames, len(pieces)), np.float32).transpose(2, 0, 1)
        steps[:, 0] = _peak(np.abs(self._change(voltage, self._lag)), 1)
        steps[:, 1], steps[:, 2] = self._current_step(current[..., own], change, angles), drift
        readings = self._readings(pieces, voltage[..., own], steps)
        readings.current, readings.current_rise = _peak(current[..., own], 1), _peak(np.abs(change), 1)
        return readings

    def _readings(self, pieces: Floats, voltage: Floats, steps: Floats) -> Readings:
        """With nothing yet known of the rest."""
        count = len(pieces)
        current, frequency, rocof, rise = np.full((4, self._frames, count), np.nan, np.float32).swapaxes(1, 2)
        never = np.zeros((count, self._frames), bool)
        return Readings(
            voltage=voltage,
            alternating=voltage > 0,
            steps=steps,
            current=current,
            frequency=frequency,
            rocof=rocof,
            samples=pieces,
            current_rise=rise,
            flowing=never,
            irregularity=np.zeros((count, 2), np.float32),
            angle_step=rise[:, :0],
            switched=never[:, 0],
            denies_unbalance=never,
        )

    def _angles(self, magnitudes: list[int]) -> list[int]:
        """Their angles' columns; or none, unless all are there."""
        names = [self.signal.channels[column].replace("_mag", "_ang") for column in magnitudes]
        return columns if len(columns := self.signal.columns(*names)) == len(names) else []

    def _change(self, series: Floats, lag: int, frames: int = 0) -> Floats:
        """Over `lag` frames, in the hop's own or in so many."""
        frames = frames or self._frames
        return series[..., -frames:] - series[..., -frames - lag : -lag]

    def _current_step(self, now: Floats, change: Floats, angles: Floats) -> Floats:
        """How far a current moves against the voltage, so that a change in reactive power counts too."""
        turn = wrapped(self._change(angles, self._lag)) * np.float32(np.pi / 180)
        # fmax turns a masked angle into no turn, and leaves the change in magnitude.
        return np.sqrt(_peak(change * change + np.fmax(now * (now - change) * turn * turn, 0), 1))

    def _reported_frequency(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        signal = self.signal
        frequency = _peak(rows[:, self._freq], 1) - np.float32(signal.nominal_frequency_hz)
        np.copyto(frequency, np.nan, where=np.abs(frequency) > _PLAUSIBLE_SHARE * signal.nominal_frequency_hz)
        drift = self._change(frequency, self.frequency_lag)
        # Over half a second, as grid codes measure it. A PMU's own figure serves where it gives no frequency.
        rocof = drift * np.float32(signal.sample_rate_hz / self.frequency_lag)
        if self._rocof:
            np.copyto(rocof, rows[:, self._rocof[0], -self._frames :], where=np.isnan(drift))
        return frequency, self._frequency_step(frequency, drift), rocof

    def _frequency_step(self, frequency: Floats, drift: Floats) -> Floats:
        """What has outlasted a spike. Between slow readings, it is scaled to half a second."""
        step = np.abs(drift)
        for back in {self._spike // 2, self._spike} - {0}:
            step = np.minimum(step, np.abs(self._change(frequency[:, :-back], self.frequency_lag)))
        slower = max(1.0, 1 / (self.signal.sample_rate_hz * FREQUENCY_LAG_S))
        return np.asarray(step / np.float32(slower**_WANDER_POWER))

    def _measured_frequency(self, phasors: Phasors) -> Floats:
        """From how much further the phasors turn than they would at the nominal frequency."""
        lag_s = self._lag * self.frame / self.signal.sample_rate_hz
        nominal = np.exp(-2j * np.pi * lag_s * self.signal.nominal_frequency_hz)
        turns = phasors[..., self._lag :] * phasors[..., : -self._lag].conj() * nominal
        turn = np.where(turns == turns, turns, 0).sum(axis=1)
        return np.where(turn == 0, np.nan, np.angle(turn) / (2 * np.pi * lag_s)).astype(np.float32)


def wrapped(degrees: Floats) -> Floats:
    turned: Floats = degrees - 360 * np.rint(degrees / 360)
    return turned


def _hops_last(values: np.ndarray) -> np.ndarray:
    """The same (B, channels, F), laid out in memory as (F, channels, B)."""
    return np.asfortranarray(values)


def _peak(values: Floats, axis: int) -> Floats:
    peak: Floats = np.fmax.reduce(values, axis=axis, initial=np.nan)
    return peak


def _mean(values: Floats) -> NDArray[np.float64]:
    """Over the frames that are not masked."""
    mean: NDArray[np.float64] = np.add.reduce(values, -1, np.float64) / values.shape[-1]
    if np.isnan(mean).any():
        good = values == values
        with np.errstate(invalid="ignore"):
            mean = np.where(good, values, 0).sum(-1, np.float64) / good.sum(-1)
    return mean
