"""The sites, their shared frequency and the disturbances under way, turned into samples.

Samples are asked for in order. They do not depend on how that order is cut into calls: noise is drawn time
by time, the angle is summed sample by sample, and all else is a function of the sample's index.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal
from gridcls.signals.simulator.disturbances import BUILDERS
from gridcls.signals.simulator.instruments import GridState, read_phasors, read_waveforms
from gridcls.signals.simulator.scene import Excursion, Scene, SimulatedDisturbance
from gridcls.signals.simulator.sites import Reals, Sites, saturate
from gridcls.signals.simulator.wander import wander_hz

# Rows of all sources worked on at once: enough to hide numpy's overhead, few enough to stay in the cache.
_ROWS_AT_ONCE = 30_000
# A PMU takes a jump in angle for a brief change of frequency, and smooths most of that away.
_JUMP_LEAK = 0.3
# An open line keeps this share of its voltage, induced by its neighbours.
_INDUCED = 0.005


@dataclass(frozen=True)
class _Running:
    source: int
    onset_s: float
    end_s: float
    rise_s: float
    disturbance: SimulatedDisturbance


@dataclass(frozen=True)
class _Shared:
    """It lasts for minutes at every source, so it is worked out for all of them at once."""

    sources: list[int]
    onsets_s: Reals
    excursion: Excursion


class Grid:
    def __init__(self, signal: Signal, sources: int, seed: int, drift: float, wander: float) -> None:
        self._signal, self._seed, self._wander = signal, seed, wander
        self._rng = np.random.default_rng([seed, 0])
        self._sites = Sites.draw(sources, self._rng)
        self._drift_per_s = drift / 3600
        self._shifts: list[tuple[float, Reals]] = []
        self._running: list[_Running] = []
        self._shared: list[_Shared] = []
        self._turns = np.zeros(sources)

    def shift(self, at_s: float, amounts: Reals) -> None:
        self._shifts.append((at_s, amounts))

    def disturb(
        self, sources: Sequence[int], at_s: float, label: str, severity: float, seed: list[int]
    ) -> list[SimulatedDisturbance]:
        """Starts a disturbance, and returns it as each of the sources sees it. The nearest comes first."""
        change, seen = self._change(np.array([at_s]))[:, 0], []
        for rank, source in enumerate(sources):
            bus = self._sites.bus(source, float(change[source]))
            own = BUILDERS[label](Scene(self._signal, bus, severity, rank, np.random.default_rng(seed)))
            onset_s, rise_s = at_s + own.delay_s, self._rise_s(source)
            self._running.append(_Running(source, onset_s, onset_s + own.lifetime_s(rise_s), rise_s, own))
            seen.append(own)
        if excursion := seen[0].excursion:
            onsets_s = at_s + np.array([own.delay_s for own in seen])
            self._shared.append(_Shared(list(sources), onsets_s, excursion))
        return seen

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
        hertz = self._shared_hertz(padded_s)
        jump, opened = np.zeros((2, *hertz.shape))

        self._running = [each for each in self._running if each.end_s > padded_s[0]]
        for each in self._running:
            low, high = np.searchsorted(padded_s, [each.onset_s, each.end_s]).tolist()
            if low == high:
                continue
            effect = each.disturbance.at(padded_s[low:high] - each.onset_s, each.rise_s)
            hertz[each.source, low:high] += effect.hertz
            opened[each.source, low:high] += effect.opened
            jump[each.source, low:high] += np.angle(1 + effect.voltage[:, 1])
            padding = max(0, 2 - low)
            rows = slice(low + padding - 2, max(0, high - 2))
            voltage[each.source, rows] += effect.voltage[padding:]
            current[each.source, rows] += effect.current[padding:]
        opened = np.minimum(opened[:, 2:], 1)
        if opened.any():
            voltage *= 1 - (1 - _INDUCED) * opened[..., None]
            current *= 1 - opened[..., None]

        turns = np.cumsum(np.column_stack([self._turns, hertz[:, 2:] / rate]), axis=1)[:, 1:]
        self._turns = turns[:, -1]
        if signal.kind == "waveform":
            turns = turns + signal.nominal_frequency_hz * time_s % 1
        measured = hertz[:, 1:] + np.diff(jump) * (_JUMP_LEAK * rate / (2 * np.pi))
        angle = 2 * np.pi * turns + self._sites.angle[:, None]
        return GridState(voltage, current, measured[:, 1:], np.diff(measured) * rate, angle, opened)

    def _shared_hertz(self, time_s: Reals) -> Reals:
        hertz = np.tile(self._wander * wander_hz(self._seed, time_s), (len(self._turns), 1))
        self._shared = [
            each for each in self._shared if each.onsets_s.max() + each.excursion.lifetime_s > time_s[0]
        ]
        for each in self._shared:
            hertz[each.sources] += each.excursion.hertz(time_s - each.onsets_s[:, None])
        return hertz

    def _rise_s(self, source: int) -> float:
        signal = self._signal
        if signal.kind == "waveform":
            return 1 / signal.sample_rate_hz
        # A slow PMU filters for longer, or a short fault could fall between two of its frames.
        cycles = float(self._sites.filter_cycles[source])
        return max(cycles / signal.nominal_frequency_hz, 1 / signal.sample_rate_hz)
