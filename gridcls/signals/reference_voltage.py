"""The reference voltages of one source: what 1 pu is on each phase, and how a wrong one is put right.

A reference that is too high makes sags read too deep, which is loud. One that is too low makes them read
too shallow, which is silent. So a reference is quick to rise, and falls only on good evidence: a deep
sag never becomes the reference merely by lasting.
"""

import math
import statistics

from msgspec import field

from gridcls.config.detection import Rules
from gridcls.signals.hop_summary import HopSummary
from gridcls.signals.readings import Frame
from gridcls.wire import Checkpointed

SLIDING_S = 60.0  # the time constant of IEC 61000-4-30's sliding reference
LONG_TERM_S = 6 * 3600.0
YOUNG_S = 10.0
_GAIN_PU = 0.8  # a phase of a record may be this far under the others by its recorder's gain alone
# No swell comes near this: the line has been energised, the unit has changed, or the frame is garbage.
IMPOSSIBLE_PU = 2.5
_UNSUSTAINABLE_PU = 1.5
_STEADY, _STEP = 0.03, 0.1
# What a change of wiring or of unit does to a reading: line to phase voltage, and V to kV.
_RATIO_CHANGES = (1 / math.sqrt(3), 0.001)
_AT_ONCE_S, _RATIO_CHANGE_S, _SWELL_S, _DAY_S = 1.0, 60.0, 180.0, 86_400.0
_REMEMBER_S = 3600.0


class Reference(Checkpointed):
    """Of one phase."""

    sliding: float = math.nan  # sags and swells are judged against it; NaN until the phase has been seen live
    long_term: float = math.nan  # slow changes are judged against it
    hops: int = 0  # averaged into `sliding`
    age_s: float = 0.0  # how long the phase has held it
    former: float = math.nan  # the reference that this one replaced
    former_age_s: float = 0.0
    plateau: float = math.nan  # a steady level outside the limits
    plateau_s: float = 0.0
    stepped_to: float = math.nan  # where the plateau began, if that was by a step
    steady: float = math.nan  # the level of the last steady hop outside the limits
    away_s: float = 0.0  # for how long the phase has left the plateau
    unsteady: int = 0  # frames seen without a reference
    recent: list[float] = field(default_factory=list)

    def adopt(self, level: float) -> None:
        self.former, self.former_age_s = self.long_term, min(self.age_s, _REMEMBER_S)
        self.sliding = self.long_term = level
        self.hops, self.age_s, self.plateau_s, self.recent = 1, 0.0, 0.0, []
        self.steady = math.nan

    def first_steady_level(self, level: float, alternating: bool, balanced: bool, frames: int) -> float:
        """NaN until there is one. A dead line's noise is never steady."""
        self.unsteady += 1
        # Given long enough, noise passes a short test by chance. A flickering line keeps its phases together.
        frames, spread = (frames, 0.03) if self.unsteady < 30 * frames else (30, 0.25 if balanced else 0.06)
        self.recent = [*self.recent, level][-frames:] if alternating else []
        if len(self.recent) < frames or max(self.recent) > min(self.recent) * (1 + spread):
            return math.nan
        return statistics.median(self.recent)

    def slide(self, mean: float, hop_s: float, long_term_too: bool) -> None:
        self.hops += 1
        share, slowest = 1 / self.hops, hop_s / SLIDING_S if hop_s < SLIDING_S else 1.0
        self.sliding += (mean - self.sliding) * (share if share > slowest else slowest)
        if long_term_too:
            self.age_s += hop_s
            self.plateau_s, self.steady = 0.0, math.nan
            if self.age_s <= YOUNG_S:
                self.long_term = self.sliding
            else:
                self.long_term += (mean - self.long_term) * (hop_s / (LONG_TERM_S + hop_s))

    def watch(self, lowest: float, mean: float, highest: float, hop_s: float) -> bool:
        """Takes a hop outside the limits, and says whether it lies on the plateau."""
        steady = highest <= lowest * (1 + 2 * _STEADY) and mean > 0
        if steady and self.plateau_s and _near(mean, self.plateau):
            self.plateau += (mean - self.plateau) * min(1.0, hop_s / YOUNG_S)
            self.plateau_s, self.away_s, self.steady = self.plateau_s + hop_s, 0.0, mean
            return True
        # A passing dip does not undo the evidence.
        self.away_s += hop_s
        if self.away_s < min(self.plateau_s, YOUNG_S) and mean < _UNSUSTAINABLE_PU * self.sliding:
            self.steady = mean if steady and _near(mean, self.steady, _STEP) else self.steady
            return False
        self.plateau, self.plateau_s, self.away_s = mean, hop_s * steady, 0.0
        if steady:
            self.stepped_to, self.steady = math.nan if _near(mean, self.steady, _STEP) else mean, mean
        return steady


class References(Checkpointed):
    phases: list[Reference]
    fixed: bool  # by the source's base_voltage
    of_record: bool = False  # too short to put a wrong guess right, which would be a sag in every record
    current: float = math.nan  # when the voltage was last within its limits

    def seed(self, frame: Frame, limits: Rules, frames: int) -> bool:
        """Gives a reference to the phases that have none. Says whether one has come alive after a while."""
        seeded = []
        for own, level, alternating in zip(self.phases, frame.voltage, frame.alternating, strict=True):
            if level == level and own.sliding != own.sliding:
                steady = own.first_steady_level(level, alternating, _is_balanced(frame), frames)
                if steady == steady:
                    own.adopt(steady)
                    seeded.append(own)
        if not seeded:
            return False
        # The data may begin in a fault. The healthiest phase then tells what the others should be.
        highest = max(own.sliding for own in self.phases if own.sliding == own.sliding)
        live = [level >= limits.interruption_pu * highest for level in frame.voltage]
        least = min(limits.sag_pu - limits.hysteresis_pu, _GAIN_PU if self.of_record else 1) * highest
        for at, own in enumerate(self.phases):
            if (
                is_wired(at, frame, live)
                # A fault unbalances the currents too. Without that, a VT is miswired or has blown its fuse.
                and not (frame.denies_unbalance and own.sliding == own.sliding and live[at])
                and not own.sliding >= least
            ):
                own.adopt(highest)
                own.former = math.nan
        return any(own.unsteady > 2 * max(frames, 3) for own in seeded)

    def heal(self, hop: HopSummary, outside: list[bool], limits: Rules, hop_s: float) -> float:
        """Replaces the references that the hop proves wrong. Returns for how long they were so, or 0."""
        pus = [mean / own.sliding for own, mean in zip(self.phases, hop.mean, strict=True)]
        seen, wrong_s = [pu for pu in pus if pu == pu], 0.0
        for at, own in enumerate(self.phases):
            if self.fixed or not outside[at] or pus[at] != pus[at]:
                continue
            on_plateau = own.watch(hop.lowest[at], hop.mean[at], hop.highest[at], hop_s)
            if on_plateau and own.plateau_s >= 0.999 * self._proof_s(own, seen, hop.current, limits):
                wrong_s = max(wrong_s, own.plateau_s)
                own.adopt(own.plateau)
        return wrong_s

    def _proof_s(self, own: Reference, pus: list[float], current: float, limits: Rules) -> float:
        """How long the plateau must last to become the reference. `pus` are those of all the phases."""
        pu, lowest_pu, young = own.plateau / own.sliding, min(pus), own.age_s < YOUNG_S
        if pu > IMPOSSIBLE_PU:
            return 0.0
        # A line that has really lost its voltage has lost its load too, and so has one in a load rejection.
        load = current / self.current if self.current else math.nan
        loaded = not load < 0.5 or (pu < limits.interruption_pu and 0.7 < load / pu < 1.3)
        if lowest_pu >= _UNSUSTAINABLE_PU and (young or (loaded and len(pus) > 1)):
            return _AT_ONCE_S
        # A ratio never creeps.
        rescaled, remembered = loaded and _near(own.plateau, own.stepped_to), own.age_s < own.former_age_s
        if rescaled and remembered and _near(own.plateau, own.former):
            if pu >= 0.5 or (young and pu >= limits.interruption_pu):
                return _AT_ONCE_S
            if pu >= limits.interruption_pu or (young and load == load):  # else it may have been induced
                return _RATIO_CHANGE_S
        # A collapse changes the current, and one in steps must not be followed down.
        fallen = remembered and own.former > own.sliding * (1 + _STEP)
        ratios = _RATIO_CHANGES[1:] if fallen or abs(load - 1) > 0.25 else _RATIO_CHANGES
        if rescaled and any(all(_near(one, ratio) for one in pus) for ratio in ratios):
            return _RATIO_CHANGE_S
        # Beside a low phase, a high one is an earth fault, which some networks run with for hours.
        if pu > limits.swell_pu and lowest_pu >= limits.sag_pu:
            return _SWELL_S
        # A reference that was never held is a guess from the other phases.
        if own.plateau < (0.7 if own.age_s else 0.5) * own.long_term:
            return math.inf
        return min(max(_SWELL_S, 60 * own.age_s), _DAY_S) if _near(own.plateau, own.stepped_to) else _DAY_S


def _is_balanced(frame: Frame) -> bool:
    levels = [level for level in frame.voltage if level == level]
    return _near(min(levels), max(levels), _STEADY / 2)


def is_wired(at: int, frame: Frame, live: list[bool]) -> bool:
    """Whether a phase should be live. An unwired input reads nothing too, but seldom beside two live ones."""
    return live[at] or (frame.voltage[at] > 0 and sum(live) >= 2)


def _near(value: float, other: float, share: float = _STEADY) -> bool:
    return abs(value - other) <= share * other
