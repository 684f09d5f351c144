"""Which conditions are picked up at a source: voltage as IEC 61000-4-30 measures it, and frequency.

The rules know nothing of events. NaN compares false with everything, so a masked reading neither picks
a condition up nor drops it out.
"""

import math
from collections.abc import Collection
from statistics import median
from typing import NamedTuple

from msgspec import field

from gridcls.config.detection import Rules
from gridcls.signals.hop_summary import HopSummary
from gridcls.signals.readings import FREQUENCY_LAG_S, Frame
from gridcls.signals.reference_voltage import IMPOSSIBLE_PU, SLIDING_S, Reference, References, is_wired
from gridcls.wire import Checkpointed

LOW_VOLTAGE = ("interruption", "sag", "undervoltage")
VOLTAGE_CLASSES = (*LOW_VOLTAGE, "swell", "overvoltage")
SLOW_CLASSES = ("undervoltage", "overvoltage")
OFF_NOMINAL = ("underfrequency", "overfrequency")
FREQUENCY_CLASSES = (*OFF_NOMINAL, "rocof", "frequency_drop", "frequency_rise")
CLASSES = (*VOLTAGE_CLASSES, *FREQUENCY_CLASSES, "oscillation", "transient")  # the gravest first
# How long a slow change must pass its limit, and a frequency that was measured at a low voltage.
LONG_HOLD_S = 2.0
# With every phase below this there is no frequency to measure, and the depth alone is an emergency.
NO_FREQUENCY_PU = 0.5
_FREQUENCY_RESET = 0.9
# After so long a silence, a level in this range is where the grid has moved to meanwhile.
_LONG_SILENCE_S, _MOVED_PU = 600.0, (0.8, 1.25)


class Pickup(NamedTuple):
    condition: str
    value: float  # per unit, hertz from nominal, or hertz a second
    phase: int | None = None
    held_frames: int = 0  # for how long its limit had been passed before this frame

    @property
    def is_fast_voltage(self) -> bool:
        return self.phase is not None and self.condition not in SLOW_CLASSES


# By element, in a relay's sense: one limit on one quantity. None where it is within its limit; an element
# whose reading is masked has no entry.
Pickups = dict[str, Pickup | None]
_FAST, _SLOW = ("0", "1", "2"), ("0 slow", "1 slow", "2 slow")


class Phase(Checkpointed):
    level: float = math.nan  # the last good reading
    side: int = 0  # -1 in a sag, 1 in a swell
    creep: int = 0  # frames for which it has been below (negative) or above its long-term limits
    unenergised: int = 0  # dead ever since the data began: the frames that it may take to come up
    returning: bool = False  # from a long silence


class Voltage(Checkpointed):
    phases: list[Phase]
    references: References
    interrupted: bool = False
    dead: bool = False  # de-energised: interrupted, or never yet seen live
    settled: bool = False  # live, and every phase inside its limits

    @classmethod
    def of(cls, phases: int, base_voltage: float | None, triggered: bool) -> "Voltage":
        references = [Reference(base_voltage or math.nan, base_voltage or math.nan) for _ in range(phases)]
        return cls([Phase() for _ in references], References(references, bool(base_voltage), triggered))

    def calm(self, hop: HopSummary, limits: Rules) -> bool:
        """Whether reading the hop frame by frame would change nothing."""
        if not self.settled:
            return all(lowest != lowest for lowest in hop.lowest)
        sag, swell = limits.sag_pu, limits.swell_pu
        for own, lowest, highest in zip(self.references.phases, hop.lowest, hop.highest, strict=True):
            one, other = own.sliding, own.long_term
            if lowest == lowest and not (
                sag * one <= lowest >= sag * other and swell * one >= highest <= swell * other
            ):
                return False
        return True

    def read(self, frame: Frame, limits: Rules, seed_frames: int, slow_frames: int) -> tuple[Pickups, bool]:
        """Also says whether a phase has just come alive."""
        references = self.references.phases
        alive = self.references.seed(frame, limits, seed_frames)
        if self.references.fixed:
            alive |= self._energise(frame, limits, max(3, seed_frames))
        pickups: Pickups = {}
        for at, level in enumerate(frame.voltage):
            if level == level:
                alive |= self._phase(at, level, limits, slow_frames, pickups)
        seen = [at for at, level in enumerate(frame.voltage) if level == level]
        if not seen:
            return pickups, False
        limit = limits.interruption_pu + limits.hysteresis_pu * self.interrupted
        live = [
            phase.level >= limit * own.sliding for phase, own in zip(self.phases, references, strict=True)
        ]
        self.dead = not any(live[at] for at in seen)
        # A phase that is masked for now may well be live, so it counts with its last reading.
        self.interrupted = not any(live)
        self.settled = not self.dead and not any(
            phase.side or phase.creep or phase.unenergised or phase.returning
            for phase in map(self.phases.__getitem__, seen)
        )
        if self.interrupted:
            for element in _FAST:
                if pickup := pickups.get(element):
                    pickups[element] = pickup._replace(condition="interruption")
        return pickups, alive

    def _energise(self, frame: Frame, limits: Rules, frames: int) -> bool:
        """With a set reference, a line that starts dead is no event. One that comes up only part way is."""
        base, came_up = self.references.phases[0].sliding if self.phases else 1, False
        live = [level >= limits.interruption_pu * base for level in frame.voltage]
        for at, (phase, level) in enumerate(zip(self.phases, frame.voltage, strict=True)):
            if level == level and phase.level != phase.level:
                phase.unenergised = frames * (not is_wired(at, frame, live))
            elif phase.unenergised and is_wired(at, frame, live):
                phase.unenergised = 0 if level >= limits.sag_pu * base else phase.unenergised - 1
                came_up |= not phase.unenergised
        return came_up

    def _phase(self, at: int, level: float, limits: Rules, slow_frames: int, pickups: Pickups) -> bool:
        phase, own = self.phases[at], self.references.phases[at]
        before, phase.level = phase.level, level
        if phase.returning and _MOVED_PU[0] <= level / own.sliding <= _MOVED_PU[1]:
            own.adopt(level)
        phase.returning, pu = False, level / own.sliding
        if pu != pu or phase.unenergised:
            return False
        low, high = limits.sag_pu + limits.hysteresis_pu, limits.swell_pu - limits.hysteresis_pu
        phase.side = _side(pu, phase.side, limits, low, high)
        long_pu, crept = level / own.long_term, abs(phase.creep) >= slow_frames
        if phase.side:
            # The sliding reference has followed a slow change, so the long-term one gives the true depth.
            pickups[_FAST[at]] = Pickup("sag" if phase.side < 0 else "swell", long_pu if crept else pu, at)
            phase.creep *= crept
        else:
            side = _side(long_pu, phase.creep * crept, limits, low, high)
            phase.creep = 0 if side * phase.creep < 0 or not side else phase.creep + side * (not crept)
            slow = Pickup(SLOW_CLASSES[side > 0], long_pu, at, slow_frames - 1)
            pickups[_FAST[at]], pickups[_SLOW[at]] = None, slow if abs(phase.creep) >= slow_frames else None
        return not self.references.fixed and pu > IMPOSSIBLE_PU and not before > IMPOSSIBLE_PU * own.sliding

    @property
    def never_live(self) -> bool:
        """Its line has been dead since the data began, or its inputs are not connected."""
        return not self.settled and all(map(math.isnan, self.pus()))

    def pus(self) -> list[float]:
        """NaN for a phase that has never been live."""
        pairs = zip(self.phases, self.references.phases, strict=True)
        return [math.nan if phase.unenergised else phase.level / own.sliding for phase, own in pairs]

    def range_pu(self) -> tuple[float, float]:
        """Of the lowest and the highest phase. NaN for a source without voltage."""
        pairs = zip(self.phases, self.references.phases, strict=True)
        pus = [pu for phase, own in pairs if (pu := phase.level / own.sliding) == pu]
        return (min(pus), max(pus)) if pus else (math.nan, math.nan)

    def follow(self, hop: HopSummary, limits: Rules, hop_s: float, frozen: bool) -> float:
        """Moves the references on by a hop. Returns for how long one that it replaced was wrong, or 0."""
        references = self.references
        if references.fixed:
            return 0.0
        for phase, own, mean, lowest in zip(
            self.phases, references.phases, hop.mean, hop.lowest, strict=True
        ):
            # A reference never follows a sag or a swell, or the return would be another.
            if not (frozen or phase.side) and lowest > 0.5 * own.sliding and mean < 1.2 * own.sliding:
                own.slide(mean, hop_s, not phase.creep)
        if self.settled:
            if not frozen:
                references.current = hop.current
            return 0.0
        return references.heal(hop, [bool(phase.side or phase.creep) for phase in self.phases], limits, hop_s)

    def resume(self, silence_s: float) -> None:
        if silence_s <= SLIDING_S or self.references.fixed:
            return
        for phase, own in zip(self.phases, self.references.phases, strict=True):
            own.hops = 0
            if silence_s > _LONG_SILENCE_S and own.sliding == own.sliding and not (phase.side or phase.creep):
                phase.returning, self.settled = True, False


def _side(pu: float, side: int, limits: Rules, low: float, high: float) -> int:
    """Below (-1) or above (1) the limits, with `low` and `high` as those for dropping out."""
    if pu < (low if side < 0 else limits.sag_pu):
        return -1
    return int(pu > (high if side > 0 else limits.swell_pu))


class Frequency(Checkpointed):
    """Each count is of good frames for which a limit has been passed without a break."""

    off: int = 0  # negative below nominal
    trusted: int = 0  # those of them that lately had a healthy voltage
    picked_up: bool = False
    steep: int = 0
    hops: list[float] = field(default_factory=list)  # a waveform's, each with its mean
    healthy_hops: int = 0

    def calm(self, hop: HopSummary, limits: Rules) -> bool:
        passed = hop.worst_frequency > limits.frequency_hz or hop.worst_rocof > limits.rocof_hz_per_s
        return not (passed or self.off or self.steep)

    def read(self, frame: Frame, trusted: bool, limits: Rules, hold_frames: int, long_frames: int) -> Pickups:
        """A frequency that is not `trusted` must be off for longer: a fault upsets its measurement."""
        pickups: Pickups = {}
        if (hertz := frame.frequency) == hertz:
            if hertz * self.off < 0:
                self.off, self.trusted, self.picked_up = 0, 0, False
            if abs(hertz) > (_FREQUENCY_RESET if self.picked_up else 1) * limits.frequency_hz:
                self.off += 1 if hertz > 0 else -1
                self.trusted = self.trusted + 1 if trusted else 0
                self.picked_up |= self.trusted >= hold_frames or abs(self.off) >= max(
                    hold_frames, long_frames
                )
            else:
                self.off, self.trusted, self.picked_up = 0, 0, False
            held = min(abs(self.off), max(hold_frames, long_frames)) - 1
            pickups["frequency"] = (
                Pickup(OFF_NOMINAL[hertz > 0], hertz, None, held) if self.picked_up else None
            )
        if (rocof := frame.rocof) == rocof or not trusted:
            share = _FREQUENCY_RESET if self.steep >= hold_frames else 1
            self.steep = self.steep + 1 if trusted and abs(rocof) > share * limits.rocof_hz_per_s else 0
            pickups["rocof"] = (
                Pickup("rocof", rocof, None, hold_frames - 1) if self.steep >= hold_frames else None
            )
        return pickups

    def blocked(self) -> Pickups:
        """There is too little voltage to measure it."""
        self.off, self.trusted, self.picked_up, self.steep = 0, 0, False, 0
        return {"frequency": None, "rocof": None}

    def resume(self) -> None:
        self.hops, self.healthy_hops, self.trusted, self.steep = [], 0, 0, 0
        self.off *= self.picked_up

    def of_waveform(self, hop_mean: float, healthy: bool, hop_s: float) -> tuple[float, float, bool]:
        """The frequency, its rate of change, and whether to trust it. Medians ignore a jump in phase."""
        count = frequency_hops(hop_s)
        hops = self.hops
        hops.append(hop_mean)
        del hops[: -2 * count if hop_mean == hop_mean else None]
        self.healthy_hops = min(self.healthy_hops + 1, len(hops)) if healthy else 0
        if len(hops) < count:
            return math.nan, math.nan, False
        now = median(hops[-count:])
        before = median(hops[:count]) if self.healthy_hops == 2 * count else math.nan
        return now, (now - before) / (count * hop_s), self.healthy_hops >= count


def frequency_hops(hop_s: float) -> int:
    """Over how many hops a waveform's frequency is measured."""
    return max(1, round(FREQUENCY_LAG_S / hop_s))


def gravest_first(conditions: Collection[str], deep: bool) -> list[str]:
    """A frequency emergency outranks all but a `deep` loss of voltage. A swell often comes of a sag."""
    first = LOW_VOLTAGE if deep else ("interruption",)
    return [name for name in dict.fromkeys((*first, *OFF_NOMINAL, *CLASSES)) if name in conditions]


def category(name: str, duration_s: float, nominal_frequency_hz: float) -> str:
    """IEEE 1159's name for a voltage variation of this length."""
    if name in SLOW_CLASSES:
        return name
    if duration_s > 60:
        return {"sag": "undervoltage", "swell": "overvoltage"}.get(name, "sustained interruption")
    if duration_s > 3:
        return f"temporary {name}"
    if name == "interruption" or duration_s > 30 / nominal_frequency_hz:
        return f"momentary {name}"
    return f"instantaneous {name}"
