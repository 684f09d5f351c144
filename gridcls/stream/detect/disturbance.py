"""An event in the making: what the rules measured of it, and what the model called it. Times are slots."""

import enum
import math
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import field

from gridcls.records import LOCKOUT_PAGES_AS, Capture, DecidedBy, Event, Guess, State
from gridcls.signals.faults import FaultMeasures
from gridcls.signals.readings import Frame
from gridcls.signals.reclosing import LowVoltage
from gridcls.signals.rules import (
    FREQUENCY_CLASSES,
    LOW_VOLTAGE,
    OFF_NOMINAL,
    VOLTAGE_CLASSES,
    Pickup,
    category,
    gravest_first,
)
from gridcls.signals.samples import UNKNOWN, Floats, stable_id
from gridcls.signals.severity import Level, severity
from gridcls.signals.transients import Transient
from gridcls.stream.detect.parameters import Parameters
from gridcls.wire import Checkpointed

# Within one severity, an event is published again when it has worsened by this much.
_DEEPER_PU, _FURTHER_HZ = 0.1, 0.2
_SHORT_GAP_S = 30.0


class Stage(enum.Enum):
    """`lifecycle` has the transitions."""

    PENDING = 0  # under way, and not yet announced
    BRIEF = 1  # over before it was announced
    CUT = 2  # cut short before it was announced, with a condition still picked up
    OPEN = 3
    STANDING = 4  # announced and cut short, with a condition still picked up
    DONE = 5


class Gravity(Checkpointed):
    conditions: int
    severity: Level
    residual_pu: float
    off_hz: float
    lockout: bool

    def exceeds(self, last: "Gravity") -> bool:
        if self.conditions > last.conditions or self.severity != last.severity or self.lockout > last.lockout:
            return True
        return self.residual_pu < last.residual_pu - _DEEPER_PU or self.off_hz > last.off_hz + _FURTHER_HZ


class Withheld(Checkpointed):
    """Low voltages that count only if no reclose ends them."""

    frames: dict[str, int] = field(default_factory=dict)
    residual_pu: float = math.inf
    low_phases: set[int] = field(default_factory=set)


class Disturbance(Checkpointed):
    onset: int  # the first sign of it, on which its window is anchored
    start: int  # as reported: where a voltage rule starts it, that rule's own start
    end: int
    active_until: int
    waiting_since: int  # its onset, or earlier where it has taken up a frequency emergency
    peak_steps: list[float]
    stage: Stage = Stage.PENDING
    state: State = "open"  # as it is published
    due: bool = False  # to be published at the end of this hop
    published: Gravity | None = None  # in its last message
    elements: dict[str, float] = field(default_factory=dict)  # those picked up now, with their values
    overlaps: bool = False  # another event of its source may have the same times
    masked: int = 0  # samples in a row

    voltage_until: int = 0
    deep_until: int = 0  # at or near the depth that is critical
    frames: dict[str, int] = field(default_factory=dict)  # how long each condition held
    residual_pu: float = math.inf
    peak_pu: float = 0.0
    low_phases: set[int] = field(default_factory=set)
    high_phases: set[int] = field(default_factory=set)
    frequency_hz: float = 0.0  # the furthest from nominal
    rocof_hz_per_s: float = 0.0
    changed: set[int] = field(default_factory=set)
    transient_pu: float = 0.0
    transient_size: float = 0.0
    fault: FaultMeasures | None = None
    withheld: Withheld | None = None

    window: Floats | None = None
    capture: Capture | None = None
    capture_sent: bool = False
    capture_from: int | None = None  # chosen in the hop in which it opens
    trace: dict[str, Any] = field(default_factory=dict)
    model: str | None = None
    guess: Guess | None = None
    model_class: str | None = None  # the model's class, where it was sure of one
    called_normal: bool = False  # the site's model was sure that it is nothing
    base_guess: Guess | None = None  # the base model's, of its window, or else of `model_class`
    trend_judged: bool = False
    trend_guess: Guess | None = None  # the base model's, of the slow event that it became

    @classmethod
    def at(cls, onset: int, kinds_of_step: int = 0) -> "Disturbance":
        return cls(onset, onset, onset, onset, onset, [0.0] * kinds_of_step)

    @property
    def is_measured(self) -> bool:
        """To its true end, though it has been cut short."""
        return self.state in ("open", "capped")

    @property
    def is_step(self) -> bool:
        """Only the change detector has seen it so far."""
        return not (self.frames or self.fault or self.withheld)

    @property
    def needs_samples(self) -> bool:
        return self.capture is None and not self.capture_sent

    def capture_start(self, hop_end: int, params: Parameters) -> int:
        """Fixed at the first call, and no earlier than the samples that any batching has kept by then."""
        if self.capture_from is None:
            kept = hop_end - params.hop - params.history
            # A step is judged by the noise before it, and a record's references come from its first samples.
            lead = params.capture_lead if self.is_step or params.device.triggered else params.window
            self.capture_from = max(self.onset - lead, kept)
        return min(self.capture_from, self.onset - params.window)

    def withhold(self, verdict: LowVoltage) -> None:
        """Says what to do with the low voltages from here on, and with those that were withheld."""
        if verdict is LowVoltage.WITHHOLD:
            self.withheld = self.withheld or Withheld()
            return
        withheld, self.withheld = self.withheld, None
        if withheld and verdict is LowVoltage.COUNT:
            self.residual_pu = min(self.residual_pu, withheld.residual_pu)
            self.low_phases |= withheld.low_phases
            for condition, frames in withheld.frames.items():
                self.frames[condition] = self.frames.get(condition, 0) + frames

    def note_transient(self, transient: Transient, earliest: int) -> None:
        """It is found a cycle or more after its time, and so may be older than what opened the event."""
        if self.stage is Stage.PENDING and self.is_step:
            self.start, self.end = max(earliest, transient.start), max(earliest + 1, transient.end)
            self.onset = self.waiting_since = min(self.onset, self.start)
        self.end, self.active_until = max(self.end, transient.end), max(self.active_until, transient.end)
        self.frames["transient"] = self.frames.get("transient", 0) + 1
        self.transient_pu = max(self.transient_pu, round(transient.voltage_pu, 4))
        self.transient_size = max(self.transient_size, transient.size)

    def note(
        self, end: int, frame: Frame, pickups: dict[str, Pickup], step_limits: list[float], params: Parameters
    ) -> None:
        """Takes in a frame in which a condition was picked up or a step was seen."""
        self.active_until = end
        by_voltage = any(pickup.is_fast_voltage for pickup in pickups.values())
        if by_voltage and self.stage is Stage.PENDING and self.is_step:
            self.start = end - params.frame
        # The steps of a recovery keep an event open, but a rule's event ends when its rule does.
        if pickups or not self.frames:
            self.end = end
        if emergency := pickups.get("frequency"):
            self.waiting_since = min(self.waiting_since, end - (emergency.held_frames + 1) * params.frame)
        self.elements |= {element: pickup.value for element, pickup in pickups.items()}
        self._measure(end, list(pickups.values()), params)
        if not by_voltage:  # the steepest part may pass while a rule's hold still runs
            self.frequency_hz = max(self.frequency_hz, frame.frequency, key=abs)
            self.rocof_hz_per_s = max(self.rocof_hz_per_s, frame.rocof, key=abs)
        for kind, step in enumerate(frame.steps):
            if step > self.peak_steps[kind]:
                self.peak_steps[kind] = step
            if step > step_limits[kind]:
                self.changed.add(kind)

    def note_standing(self, end: int, pickups: list[Pickup], params: Parameters) -> None:
        """An event that a gap cut off goes on if the gap was short, or if it has worsened since."""
        if not pickups:
            return
        if not self.is_measured:
            short = 0 < end - self.end <= _SHORT_GAP_S * params.signal.sample_rate_hz
            if not (short or self.gravity(params, pickups).exceeds(self.gravity(params))):
                return
            self.state = "open" if short else "capped"
        self.end = self.active_until = max(self.end, end)
        self._measure(end, pickups, params)

    def falls_again(self, slot: int, pickups: dict[str, Pickup], params: Parameters) -> bool:
        """Whether this is a new emergency, after a partial recovery from one."""
        limit = params.settings.metrics.severity.critical_below_pu
        return 0 < self.deep_until < slot - params.lead and _lowest_pu(pickups.values()) < limit

    def gravity(self, params: Parameters, more: Sequence[Pickup] = ()) -> Gravity:
        """As it is, or as it would be with more pickups."""
        conditions = {*self.frames, *(pickup.condition for pickup in more)}
        lowest_pu = min(self.residual_pu, _lowest_pu(more))
        hertz = [self.frequency_hz, *(pickup.value for pickup in more if pickup.condition in OFF_NOMINAL)]
        lockout = [LOCKOUT_PAGES_AS] * bool(self.fault and self.fault.lockout)
        level = severity([*conditions, *lockout], lowest_pu, params.settings.metrics.severity)
        return Gravity(
            len(conditions),
            level,
            lowest_pu,
            max(map(abs, hertz)) * bool(conditions & {*OFF_NOMINAL}),
            bool(lockout),
        )

    def publish(self, source: str, params: Parameters) -> Event:
        """The event as the rules and the detector alone would have it."""
        self.due, self.published = False, self.gravity(params)
        deep = self.residual_pu < params.settings.metrics.severity.critical_below_pu
        conditions = gravest_first(self.frames, deep)
        decided_by: DecidedBy = "rule" if conditions else "detector"
        return Event(
            id=self.id(source, params),
            source=source,
            start_ns=params.slots.time_ns(self.start),
            end_ns=params.slots.time_ns(self.end),
            state=self.state,
            name=conditions[0] if conditions else UNKNOWN,
            confidence=1.0 if conditions else 0.0,
            decided_by=decided_by,
            rule_class=conditions[0] if conditions else None,
            measures=self._measures(params),
            trace=dict(self.trace),
            conditions=conditions,
            severity=self.published.severity,
        )

    def id(self, source: str, params: Parameters) -> str:
        return stable_id("e", source, params.slots.time_ns(self.onset))

    def _measure(self, end: int, pickups: list[Pickup], params: Parameters) -> None:
        if any(pickup.is_fast_voltage for pickup in pickups):
            # It has recovered only when it is well above the critical depth.
            margin = _DEEPER_PU if self.deep_until and self.deep_until == self.voltage_until else 0
            if _lowest_pu(pickups) < params.settings.metrics.severity.critical_below_pu + margin:
                self.deep_until = end
            self.voltage_until = end
        conditions, low = set(), self.withheld or self
        for condition, value, phase, _ in pickups:
            conditions.add(condition)
            if phase is None:
                if condition == "rocof":
                    self.rocof_hz_per_s = max(self.rocof_hz_per_s, value, key=abs)
                else:
                    self.frequency_hz = max(self.frequency_hz, value, key=abs)
            elif condition in LOW_VOLTAGE:
                low.low_phases.add(phase)
                low.residual_pu = min(low.residual_pu, round(value, 4))
            else:
                self.high_phases.add(phase)
                self.peak_pu = max(self.peak_pu, round(value, 4))
        for condition in sorted(conditions):
            frames = low.frames if condition in LOW_VOLTAGE else self.frames
            frames[condition] = frames.get(condition, 0) + 1

    def _measures(self, params: Parameters) -> dict[str, Any]:
        signal = params.signal
        measures: dict[str, Any] = {}
        if name := next((name for name in VOLTAGE_CLASSES if name in self.frames), None):
            duration_s = self.frames[name] * params.frame / signal.sample_rate_hz
            measures = {
                # For a swell, as power-quality meters report it, this is the highest voltage.
                "residual_pu": self.residual_pu if self.low_phases else self.peak_pu,
                "phases": [params.meter.phases[at] for at in sorted(self.low_phases or self.high_phases)],
                "duration_s": round(duration_s, 6),
                "category": category(name, duration_s, signal.nominal_frequency_hz),
            }
        if self.high_phases:
            measures["peak_pu"] = self.peak_pu
        by_frequency = self.frames.keys() & FREQUENCY_CLASSES
        if by_frequency and self.frequency_hz:
            measures["frequency_hz"] = round(signal.nominal_frequency_hz + self.frequency_hz, 4)
        if by_frequency and self.rocof_hz_per_s:
            measures["rocof_hz_per_s"] = round(self.rocof_hz_per_s, 4)
        if self.transient_pu:
            measures["transient_pu"] = self.transient_pu
        if self.fault:
            measures |= self.fault.as_fields()
        if self.changed:
            measures["changed"] = [params.meter.step_names[kind] for kind in sorted(self.changed)]
        return measures


def _lowest_pu(pickups: Iterable[Pickup]) -> float:
    return min((pickup.value for pickup in pickups if pickup.condition in LOW_VOLTAGE), default=math.inf)
