"""One spell of overcurrent, from its inception to its end, and whether it is a fault. Times are slots.

Loads, motors and transformers draw large currents too. A fault shows itself by a deep sag, by a sag with
an unbalanced current, by a trip, or by being cleared abruptly and soon.
"""

import math
from typing import Self

from msgspec import field

from gridcls.signals import fault_currents
from gridcls.signals.fault_currents import Flow
from gridcls.signals.readings import Meter
from gridcls.signals.samples import Floats
from gridcls.wire import Checkpointed

PICKUP = 2.0  # times the load before it
_DROPOUT = 1.5
_SAG_PU, _DEEP_PU = 0.9, 0.7
_INRUSH_SECOND, _CLEAN = 0.15, 0.12
# A motor takes longer than the first to start. After the others, it is taken for the new load.
_BALANCED_S, _UNPROVEN_S, _LONGEST_S = 0.35, 3.0, 10.0


def reach(meter: Meter) -> int:
    """The frames that a reading takes to follow a step, with a margin."""
    return 4 if meter.signal.kind == "waveform" else max(2, round(0.1 * meter.signal.sample_rate_hz))


class Load(Checkpointed):
    """The currents before a disturbance."""

    slot: int
    sizes: list[float]
    parts: list[tuple[float, float]]  # of its phasors
    sinusoidal: bool
    off_hz: float  # from nominal

    @classmethod
    def before(cls, end: int, rows: Floats, off_hz: float, meter: Meter) -> Self | None:
        """From as far back as a step may be, or else from the first cycle that there is."""
        for back in range(reach(meter) * meter.frame, 0, -max(1, meter.frame // 8)):
            if flow := fault_currents.flow(rows[:-back], meter):
                parts = [(own.real, own.imag) for own in flow.phasors]
                return cls(end - back, flow.sizes, parts, flow.level > 0.7 * flow.rms, off_hz)
        return None

    @property
    def level(self) -> float:
        return max(self.sizes)

    def shows_beside(self, current: float) -> bool:
        """Whether it is a load, and not just the noise of an input that can take so large a current."""
        return self.sinusoidal and self.level > 0.005 * current

    def added(self, end: int, flow: Flow, meter: Meter) -> list[complex]:
        """What has come on top of it, or nothing without the phasors."""
        if not (self.parts and flow.phasors):
            return []
        signal = meter.signal
        hertz = self.off_hz + signal.nominal_frequency_hz * (signal.kind == "waveform")
        load = fault_currents.turned(self.parts, math.tau * hertz * (end - self.slot) / signal.sample_rate_hz)
        signs = fault_currents.polarities(load) if self.shows_beside(flow.level) else [1, 1, 1]
        return [sign * (now - then) for sign, now, then in zip(signs, flow.phasors, load, strict=True)]


class Overcurrent(Checkpointed):
    load: Load
    inception: int
    is_fault: bool = False
    phases: str = ""
    largest: float = 0.0  # RMS
    cleared: int = 0  # when its current was broken
    ended: int = 0  # with the frame that showed it to be over
    falling: bool = False
    levels: list[float] = field(default_factory=list)  # of the last frames before it fell
    last: float = 0.0
    low_frames: int = 0
    # Its frames without the marks of an inrush, in a sag, and in a deep one.
    clean: int = 0
    sagged: int = 0
    deep: int = 0
    lowest_pu: float = math.nan  # in the frame before
    # What it added to each phase and to the residual: in the last frames, and when `phases` was chosen.
    added: list[list[float]] = field(default_factory=list)
    chosen_from: list[float] = field(default_factory=list)
    blur: float = math.inf  # of that frame

    def read(self, end: int, rows: Floats, flow: Flow, pus: list[float], tripped: bool, meter: Meter) -> None:
        waveform, frames = meter.signal.kind == "waveform", reach(meter)
        age_s, level = (end - self.inception) / meter.signal.sample_rate_hz, flow.level
        plateau = max(self.levels, default=level)
        by_phase = pus if meter.phases == ["a", "b", "c"] and len(flow.sizes) == 3 else []
        lowest_pu = min((pu for pu in pus if pu == pu), default=math.nan)
        # Saturation makes a current seem to fall, but leaves it distorted.
        low = level < _DROPOUT * self.load.level or (level < 0.3 * plateau and flow.distortion < 2 * _CLEAN)
        low |= level < 0.03 * plateau
        self.low_frames = self.low_frames + 1 if low else 0
        self.falling = low or level < 0.95 * self.last
        if self.low_frames > 1 and (level > 0.8 * self.last or level < 0.1 * self.load.level or not level):
            self._end(end, rows, flow, tripped, meter)
        elif not low:
            self.largest = max(self.largest, flow.rms)
            if not waveform and len(self.levels) < frames and level > plateau:
                span = 2 * frames
                self.inception = end - fault_currents.since_inception(rows, meter, span, self.load.level)
            self.levels = [*self.levels[-frames:], level]
            self._choose_phases(end, flow, by_phase, meter)
            self.clean += flow.second < _INRUSH_SECOND
            if not lowest_pu > self.lowest_pu + 0.05:  # or it is the inrush of a voltage that returns
                # Motors feed a fault upstream too, but not most on the phase that is lowest.
                pairs = zip(by_phase, flow.sizes, strict=False)
                fed = [pu for pu, size in pairs if size > PICKUP * self.load.level] if by_phase else pus
                self.sagged += any(pu < _SAG_PU for pu in fed)
                self.deep += any(pu < _DEEP_PU for pu in fed)
            unbalanced = waveform and self.phases not in ("", "ABC")
            self.is_fault |= self.deep > 1 + waveform or (unbalanced and min(self.sagged, self.clean) > 1)
            self.is_fault |= tripped and self.clean > waveform
        self.last, self.lowest_pu = level, lowest_pu
        if age_s > (_LONGEST_S if self.is_fault else _UNPROVEN_S):
            self.ended = end

    def outgrown(self, end: int, flow: Flow, meter: Meter) -> bool:
        """Whether a fault may have come on top of what was only a load."""
        old = end - self.inception > _BALANCED_S * meter.signal.sample_rate_hz
        return old and not self.is_fault and flow.level > PICKUP * min(self.levels, default=math.inf)

    def _end(self, end: int, rows: Floats, flow: Flow, tripped: bool, meter: Meter) -> None:
        self.ended, plateau = end, max(self.levels)
        if flow.level > 0.65 * plateau or plateau < 0.9 * PICKUP * self.load.level:
            return  # it has faded, as a motor's or a transformer's does
        if self.lowest_pu < 0.5 and flow.level > max(self.load.level, 0.3 * plateau):
            return  # or as a generator's does, with the fault still on
        lost = any(now < then / 3 for now, then in zip(flow.sizes, self.load.sizes, strict=True) if now >= 0)
        span = min((reach(meter) + self.low_frames) * meter.frame, len(rows) - meter.frame)
        self.cleared = max(
            self.inception + 1, end - fault_currents.since_clearing(rows, meter, span, plateau)
        )
        balanced, unseen = self.phases in ("", "ABC"), self.lowest_pu != self.lowest_pu
        times = plateau / self.load.level if self.load.shows_beside(self.largest) else 0
        brief = not balanced or self.cleared - self.inception <= _BALANCED_S * meter.signal.sample_rate_hz
        large = times >= (4 if unseen else 10) or (self.sagged > 0 and plateau >= 3 * self.load.level)
        broken = tripped or (lost and times >= PICKUP + balanced)
        self.is_fault |= self.clean + self.sagged > 0 and (broken or (brief and large))

    def _choose_phases(self, end: int, flow: Flow, pus: list[float], meter: Meter) -> None:
        """From its first clean frame, since machines soon change the pattern; and again if it spreads."""
        if not (added := self.load.added(end, flow, meter)) or not any(added):
            return
        sizes = [*map(abs, added), abs(sum(added))]
        self.added = [*self.added[-reach(meter) :], sizes]
        more = 0.35 * max(sizes[:3])
        earlier = list(zip(sizes, self.chosen_from, self.added[0], strict=False))
        grown = any(now > max(chosen, lately) + more for now, chosen, lately in earlier)
        # The poles of a breaker open one after another, which is no new pattern.
        if grown and not any(now < lately - more / 2 for now, _, lately in earlier[:3]):
            self.blur = math.inf
        moved = max(abs(now - last) for now, last in zip(sizes, self.added[-2:][0], strict=True)) / max(sizes)
        blur = flow.distortion if meter.signal.kind == "waveform" else moved or 1.0
        if self.blur > _CLEAN and blur < self.blur and (blur <= _CLEAN or not self.falling):
            phases = fault_currents.faulted_phases(added, flow.distortion > _CLEAN, pus)
            self.phases, self.chosen_from, self.blur = phases, sizes, blur
