"""The sites, their shared frequency and the disturbances under way, turned into samples.

Samples are asked for in order. They do not depend on how that order is cut into calls: noise is drawn time
by time, the angle is summed sample by sample, and all else is a function of the sample's index.
"""

from dataclasses import dataclass

import numpy as np

from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.disturbances import BUILDERS, LIFETIME_S, Scene, SimulatedDisturbance
from gridcls.signals.simulator.instruments import GridState, read_phasors, read_waveforms
from gridcls.signals.simulator.sites import Reals, Sites, saturate

# Rows of all sources worked on at once: enough to hide numpy's overhead, few enough to stay in the cache.
_ROWS_AT_ONCE = 30_000
# A PMU takes a jump in angle for a brief change of frequency, and smooths most of that away.
_JUMP_LEAK = 0.3


@dataclass(frozen=True)
class _Running:
    source: int
    onset_s: float
    disturbance: SimulatedDisturbance


class Grid:
    def __init__(self, signal: Signal, sources: int, seed: int, drift: float) -> None:
        self._signal = signal
        self._rng = np.random.default_rng([seed, 0])
        self._sites = Sites.draw(sources, self._rng)
        self._drift_per_s = drift / 3600
        self._shifts: list[tuple[float, Reals]] = []
        self._running: list[_Running] = []
        self._turns = np.zeros(sources)
        self._wander_rad_per_s = 2 * np.pi / self._rng.uniform([40, 150, 600], [80, 400, 1800])
        self._wander_angle = self._rng.uniform(-np.pi, np.pi, 3)

    def shift(self, at_s: float, amounts: Reals) -> None:
        self._shifts.append((at_s, amounts))

    def disturb(self, source: int, onset_s: float, label: str, severity: float, seed: list[int]) -> float:
        """Starts a disturbance, and returns its length in seconds."""
        bus = self._sites.bus(source, float(self._change(np.array([onset_s]))[source, 0]))
        disturbance = BUILDERS[label](Scene(self._signal, bus, severity, np.random.default_rng(seed)))
        self._running.append(_Running(source, onset_s, disturbance))
        return disturbance.length_s

    def samples(self, first: int, stop: int) -> Floats:
        """(sources, stop - first, channels). Sample 0 is at 0 s."""
        signal, sources = self._signal, len(self._turns)
        read = read_phasors if signal.kind == "phasor" else read_waveforms
        values = np.empty((sources, stop - first, len(signal.channels)), np.float32)
        step = max(32, _ROWS_AT_ONCE // sources)
        for start in range(first, stop, step):
            end = min(start + step, stop)
            noise = self._rng.standard_normal((end - start, sources, len(signal.channels)))
            state = self._state(start, end)
            values[:, start - first : end - first] = read(signal, self._sites, state, noise.swapaxes(0, 1))
        return values

    def _change(self, time_s: Reals) -> Reals:
        change = np.tile(self._drift_per_s * time_s, (len(self._turns), 1))
        for at_s, amounts in self._shifts:
            change += amounts[:, None] * (time_s >= at_s)
        return saturate(change)

    def _state(self, first: int, stop: int) -> GridState:
        signal, rate = self._signal, self._signal.sample_rate_hz
        # Two earlier samples, because frequency and its rate of change are differences.
        padded_s = np.arange(first - 2, stop) / rate
        time_s = padded_s[2:]
        voltage, current = self._sites.steady(time_s, self._change(time_s))
        wander = np.sin(padded_s[:, None] * self._wander_rad_per_s + self._wander_angle)
        hertz = np.tile((wander * [0.003, 0.008, 0.015]).sum(axis=1), (len(voltage), 1))
        jump = np.zeros_like(hertz)

        self._running = [each for each in self._running if each.onset_s + LIFETIME_S > padded_s[0]]
        for each in self._running:
            low, high = np.searchsorted(padded_s, [each.onset_s, each.onset_s + LIFETIME_S]).tolist()
            if low == high:
                continue
            volts, amperes, off = each.disturbance.at(padded_s[low:high] - each.onset_s, self._rise_s(each))
            hertz[each.source, low:high] += off
            jump[each.source, low:high] += np.angle(1 + volts[:, 1])
            padding = max(0, 2 - low)
            rows = slice(low + padding - 2, max(0, high - 2))
            voltage[each.source, rows] += volts[padding:]
            current[each.source, rows] += amperes[padding:]

        turns = np.cumsum(np.column_stack([self._turns, hertz[:, 2:] / rate]), axis=1)[:, 1:]
        self._turns = turns[:, -1]
        if signal.kind == "waveform":
            turns = turns + signal.nominal_frequency_hz * time_s % 1
        measured = hertz[:, 1:] + np.diff(jump) * (_JUMP_LEAK * rate / (2 * np.pi))
        angle = 2 * np.pi * turns + self._sites.angle[:, None]
        return GridState(voltage, current, measured[:, 1:], np.diff(measured) * rate, angle)

    def _rise_s(self, running: _Running) -> float:
        signal = self._signal
        if signal.kind == "waveform":
            return 1 / signal.sample_rate_hz
        # A slow PMU filters for longer, or a short fault could fall between two of its frames.
        cycles = float(self._sites.filter_cycles[running.source])
        return max(cycles / signal.nominal_frequency_hz, 1 / signal.sample_rate_hz)
