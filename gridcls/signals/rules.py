"""Sags, swells and interruptions as IEC 61000-4-30 measures them, and the frequency limits.

NaN compares false with everything, so a masked reading neither starts nor ends anything.
"""

import math
import statistics
from dataclasses import dataclass, field

from gridcls.config.detection import Rules
from gridcls.signals.meter import FREQUENCY_LAG_S, Frame, Summary

# The gravest first: an event takes the first of these that it met.
VOLTAGE_CLASSES = ("interruption", "sag", "swell")
CLASSES = (*VOLTAGE_CLASSES, "underfrequency", "overfrequency", "rocof")
# The time constant of the standard's sliding reference.
BASE_TIME_S = 60.0
# No swell comes near this. The base was a dead line's induced voltage, and the line is now live.
_ENERGISED_PU = 2.5
_FREQUENCY_RESET = 0.9


@dataclass(slots=True)
class Phase:
    base: float = math.nan  # the RMS of 1 pu; NaN until the phase has been seen live
    fixed: bool = False
    weight: int = 0  # hops averaged into the base
    side: int = 0  # -1 in a sag, 1 in a swell
    level: float = math.nan  # the last good reading
    # The level at which an event left this phase outside its limits. Only a move from there is news.
    standing: float | None = None
    unsteady: int = 0  # frames seen without a base
    recent: list[float] = field(default_factory=list)

    def seed(self, level: float, alternating: bool, frames: int) -> bool:
        """Takes the first steady level as the base. A dead line's noise is never steady."""
        self.unsteady += 1
        # Given long enough, noise passes a short test by chance.
        frames, spread = (frames, 0.03) if self.unsteady < 30 * frames else (30, 0.06)
        self.recent = [*self.recent[1 - frames :], level] if alternating else []
        if len(self.recent) < frames or max(self.recent) > min(self.recent) * (1 + spread):
            return False
        self.base, self.weight, self.recent = statistics.median(self.recent), 1, []
        return True

    def judge(self, level: float, limits: Rules) -> None:
        pu = level / self.base
        low, high = limits.sag_pu + limits.hysteresis_pu, limits.swell_pu - limits.hysteresis_pu
        if self.standing is not None and low <= pu <= high:
            self.standing = None
        usual = 1.0 if self.standing is None else self.standing / self.base
        if usual >= limits.interruption_pu and pu < (low if self.side < 0 else limits.sag_pu) * min(usual, 1):
            self.side = -1
        elif pu > (high if self.side > 0 else limits.swell_pu) * max(usual, 1):
            self.side = 1
        else:
            self.side = 0


@dataclass(slots=True)
class Voltage:
    phases: list[Phase]
    interrupted: bool = False
    dead: bool = False  # de-energised: interrupted, or never yet seen live
    settled: bool = False  # live, and every phase inside its limits

    def calm(self, hop: Summary, limits: Rules) -> bool:
        """Whether reading the hop frame by frame would change nothing."""
        if not self.settled:
            return all(lowest != lowest for lowest in hop.lowest)
        sag, swell = limits.sag_pu, limits.swell_pu
        for at, phase in enumerate(self.phases):
            lowest = hop.lowest[at]
            if lowest == lowest and not sag <= lowest / phase.base <= hop.highest[at] / phase.base <= swell:
                return False
        return True

    def read(self, frame: Frame, limits: Rules, seed_frames: int) -> tuple[str | None, bool]:
        """The class that holds in this frame, and whether a phase has just come alive."""
        seen, alive = [], False
        for phase, level, alternating in zip(self.phases, frame.voltage, frame.alternating, strict=True):
            if level != level:
                continue
            seen.append(phase)
            first, phase.level = phase.level != phase.level, level
            if not phase.fixed and level > _ENERGISED_PU * phase.base:
                phase.base, phase.side, phase.standing, alive = math.nan, 0, None, True
            if phase.base != phase.base:
                alive |= phase.seed(level, alternating, seed_frames) and phase.unsteady > 2 * seed_frames
                continue
            if first and level < limits.interruption_pu * phase.base:
                phase.standing = level
            was_standing = phase.standing is not None
            phase.judge(level, limits)
            alive |= was_standing and phase.standing is None
        if not seen:
            return None, False
        limit = limits.interruption_pu + limits.hysteresis_pu * self.interrupted
        self.dead = not any(phase.level >= limit * phase.base for phase in seen)
        # A phase that is masked for now may well be live, so it counts with its last reading.
        self.interrupted = self.dead and not any(phase.level >= limit * phase.base for phase in self.phases)
        self.settled = not self.dead and not any(
            phase.side or phase.standing is not None for phase in self.phases
        )
        sides = {phase.side for phase in seen}
        if -1 in sides:
            return "interruption" if self.interrupted else "sag", alive
        return "swell" if 1 in sides else None, alive

    def lowest_pu(self) -> float:
        """NaN for a source without voltage."""
        return min((pu for phase in self.phases if (pu := phase.level / phase.base) == pu), default=math.nan)

    def slide(self, hop: Summary, hop_s: float) -> None:
        slowest = min(1.0, hop_s / BASE_TIME_S)
        for at, phase in enumerate(self.phases):
            mean = hop.mean[at]
            # A base never follows a phase that is outside its limits, or its return would be a swell.
            if mean > 0.5 * phase.base and phase.standing is None and not phase.fixed:
                phase.weight += 1
                share = 1 / phase.weight
                phase.base += (mean - phase.base) * (share if share > slowest else slowest)

    def let_stand(self) -> None:
        """The event is over for us, though not for the line."""
        for phase in self.phases:
            if phase.side:
                phase.standing, phase.side = phase.level, 0


@dataclass(slots=True)
class Frequency:
    beyond: int = 0  # frames for which a limit has been passed without a break
    off_nominal: bool = False  # the limit passed is that of the frequency itself
    standing: bool = False
    hops: list[float] = field(default_factory=list)

    def calm(self, hop: Summary, limits: Rules) -> bool:
        passed = hop.worst_frequency > limits.frequency_hz or hop.worst_rocof > limits.rocof_hz_per_s
        return not (passed or self.beyond)

    def read(self, frame: Frame, lowest_pu: float, limits: Rules, hold_frames: int) -> str | None:
        share = _FREQUENCY_RESET if self.beyond >= hold_frames else 1.0
        if frame.frequency != frame.frequency and frame.rocof != frame.rocof:
            self.beyond *= self.beyond >= hold_frames
            return None
        if lowest_pu < limits.frequency_block_pu:
            name = None
        elif abs(frame.frequency) > (share if self.off_nominal else 1) * limits.frequency_hz:
            name = "underfrequency" if frame.frequency < 0 else "overfrequency"
        else:
            name = "rocof" if abs(frame.rocof) > share * limits.rocof_hz_per_s else None
        self.beyond = self.beyond + 1 if name else 0
        self.off_nominal = name not in (None, "rocof")
        self.standing &= name is not None
        return name if self.beyond >= hold_frames and not self.standing else None

    def of_waveform(self, hop_mean: float, hop_s: float) -> tuple[float, float]:
        """The frequency and its rate of change, from medians, which a jump in phase does not move."""
        count = max(1, round(FREQUENCY_LAG_S / hop_s))
        self.hops = [*self.hops[1 - 2 * count :], hop_mean] if hop_mean == hop_mean else []
        if len(self.hops) < count:
            return math.nan, math.nan
        now = statistics.median(self.hops[-count:])
        before = statistics.median(self.hops[:count]) if len(self.hops) == 2 * count else math.nan
        return now, (now - before) / (count * hop_s)


def category(name: str, duration_s: float, nominal_frequency_hz: float) -> str:
    """IEEE 1159's name for a voltage variation of this length."""
    if duration_s > 60:
        return {"sag": "undervoltage", "swell": "overvoltage"}.get(name, "sustained interruption")
    if duration_s > 3:
        return f"temporary {name}"
    if name == "interruption" or duration_s > 30 / nominal_frequency_hz:
        return f"momentary {name}"
    return f"instantaneous {name}"
