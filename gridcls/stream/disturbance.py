"""An event in the making: what the rules measured of it, and what the model called it. Times are slots."""

import math
from dataclasses import dataclass, field
from typing import Any

from gridcls.signals.meter import Frame
from gridcls.signals.rules import CLASSES, VOLTAGE_CLASSES, Voltage, category
from gridcls.signals.samples import UNKNOWN, Floats, stable_id
from gridcls.store.records import Capture, DecidedBy, Event, Guess, State
from gridcls.stream.plan import Plan


@dataclass(slots=True)
class Disturbance:
    onset: int  # the first sign of it, on which its window is anchored
    start: int  # as reported: where a voltage rule starts it, that rule's own start
    end: int
    active_until: int
    peak_steps: list[float]
    state: State = "open"
    voltage_until: int = 0
    rule_frames: dict[str, int] = field(default_factory=dict)  # how long each class held
    residual_pu: float = math.inf
    peak_pu: float = 0.0
    low_phases: set[int] = field(default_factory=set)
    high_phases: set[int] = field(default_factory=set)
    frequency_hz: float = 0.0  # the furthest from nominal
    rocof_hz_per_s: float = 0.0
    changed: set[int] = field(default_factory=set)

    weighed: bool = False  # against the source's habits
    announced: bool = False
    announced_rule: str | None = None
    window: Floats | None = None
    capture: Capture | None = None
    trace: dict[str, Any] = field(default_factory=dict)
    model: str | None = None
    guess: Guess | None = None
    spoken: str | None = None  # the model's class, where it was sure of one

    @classmethod
    def at(cls, onset: int, kinds_of_step: int = 0) -> "Disturbance":
        return cls(onset, onset, onset, onset, [0.0] * kinds_of_step)

    @property
    def rule_class(self) -> str | None:
        return next((name for name in CLASSES if name in self.rule_frames), None)

    def note(
        self,
        end: int,
        frame: Frame,
        by_voltage: str | None,
        by_frequency: str | None,
        voltage: Voltage,
        step_limits: list[float],
        plan: Plan,
    ) -> None:
        """Takes in a frame in which a rule held or a step was seen."""
        self.active_until = end
        if by_voltage:
            if not self.voltage_until and not self.announced:
                self.start = end - plan.frame
            self.voltage_until = end
        # The steps of a recovery keep an event open, but a rule's event ends when its rule does.
        if by_voltage or by_frequency or not self.rule_frames:
            self.end = end
        for name in (by_voltage, by_frequency):
            if name:
                self.rule_frames[name] = self.rule_frames.get(name, 0) + 1
        if by_frequency or not by_voltage:  # the steepest part may pass while a rule's hold still runs
            self.frequency_hz = max(self.frequency_hz, frame.frequency, key=abs)
            self.rocof_hz_per_s = max(self.rocof_hz_per_s, frame.rocof, key=abs)
        for index, phase in enumerate(voltage.phases if by_voltage else ()):
            if phase.side < 0:
                self.low_phases.add(index)
                self.residual_pu = min(self.residual_pu, phase.level / phase.base)
            elif phase.side > 0:
                self.high_phases.add(index)
                self.peak_pu = max(self.peak_pu, phase.level / phase.base)
        for kind, step in enumerate(frame.steps):
            if step > self.peak_steps[kind]:
                self.peak_steps[kind] = step
            if step > step_limits[kind]:
                self.changed.add(kind)

    def unnamed(self, source: str, plan: Plan) -> Event:
        """The event as the rules and the detector alone would have it."""
        rule_class = self.rule_class
        decided_by: DecidedBy = "rule" if rule_class else "detector"
        return Event(
            id=stable_id("e", source, plan.slots.time_ns(self.onset)),
            source=source,
            start_ns=plan.slots.time_ns(self.start),
            end_ns=plan.slots.time_ns(self.end),
            state=self.state,
            name=rule_class or UNKNOWN,
            confidence=1.0 if rule_class else 0.0,
            decided_by=decided_by,
            rule_class=rule_class,
            measures=self._measures(plan),
            trace=dict(self.trace),
        )

    def _measures(self, plan: Plan) -> dict[str, Any]:
        signal, name = plan.signal, self.rule_class
        measures: dict[str, Any] = {}
        if name in VOLTAGE_CLASSES:
            duration_s = self.rule_frames[name] * plan.frame / signal.sample_rate_hz
            phases = self.high_phases if name == "swell" else self.low_phases
            measures = {
                # For a swell, as power-quality meters report it, this is the highest voltage.
                "residual_pu": round(self.peak_pu if name == "swell" else self.residual_pu, 4),
                "phases": [plan.meter.phases[index] for index in sorted(phases)],
                "duration_s": round(duration_s, 6),
                "category": category(name, duration_s, signal.nominal_frequency_hz),
            }
        if self.high_phases:
            measures["peak_pu"] = round(self.peak_pu, 4)
        by_frequency = self.rule_frames.keys() - VOLTAGE_CLASSES
        if by_frequency and self.frequency_hz:
            measures["frequency_hz"] = round(signal.nominal_frequency_hz + self.frequency_hz, 4)
        if by_frequency and self.rocof_hz_per_s:
            measures["rocof_hz_per_s"] = round(self.rocof_hz_per_s, 4)
        if self.changed:
            measures["changed"] = [plan.meter.step_names[kind] for kind in sorted(self.changed)]
        return measures
