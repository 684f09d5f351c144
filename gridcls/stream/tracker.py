"""Turns one source's readings into disturbances, each with an onset, an end and the rules' measures.

Rules and the change detector open them here, and the model has no say, so their spans are the same
under every model version. Disturbances of one source never overlap. Times are slots.
"""

import math
from dataclasses import dataclass, field

from gridcls.config.detection import Rules
from gridcls.signals.detector import Changes
from gridcls.signals.meter import FREQUENCY_LAG_S, Frame, Readings, Summary
from gridcls.signals.rules import BASE_TIME_S, VOLTAGE_CLASSES, Frequency, Phase, Voltage
from gridcls.store.records import State
from gridcls.stream.disturbance import Disturbance
from gridcls.stream.plan import Plan

_AFTERMATH_S = 1.5


@dataclass(slots=True)
class Tracker:
    voltage: Voltage
    changes: Changes
    frequency: Frequency = field(default_factory=Frequency)
    # Not yet reported as closed. Only the last can still be going on.
    disturbances: list[Disturbance] = field(default_factory=list)
    current: bool = False
    quiet_since: int = 0
    disturbed_until: int = 0
    deaf_until: int = 0  # a line that has just come alive is left to settle
    chattering: bool = False  # the last change was one of the source's habits
    blind: int = 0  # masked samples in a row

    @classmethod
    def fresh(cls, plan: Plan, base_voltage: float | None) -> "Tracker":
        phases = [Phase(base_voltage or math.nan, fixed=bool(base_voltage)) for _ in plan.meter.phases]
        return cls(Voltage(phases), Changes.unknown(len(plan.meter.step_names)))

    def resume(self, slot: int, silence: int, plan: Plan) -> None:
        """Goes on after a gap."""
        self.quiet_since, self.disturbed_until, self.deaf_until, self.frequency.hops = slot, 0, 0, []
        if abs(silence) > BASE_TIME_S * plan.signal.sample_rate_hz:
            for phase in self.voltage.phases:
                phase.weight = 0

    def hop(self, end: int, summary: Summary, readings: Readings, index: int, plan: Plan) -> None:
        """Reads the hop that ends before slot `end`, which is number `index` in `readings`."""
        limits = plan.settings.rules
        if plan.waveform:
            low = self.voltage.dead or self.voltage.lowest_pu() < limits.frequency_block_pu
            frequency, rocof = self.frequency.of_waveform(math.nan if low else summary.frequency, plan.hop_s)
            readings.frequency[index], readings.rocof[index] = frequency, rocof
            step = abs(rocof) * FREQUENCY_LAG_S
            # A waveform's event is over in cycles, and the frequency swing that it causes shows only later.
            lately = end - self.disturbed_until < _AFTERMATH_S * plan.signal.sample_rate_hz
            if lately and not self.current and step > self.changes.limits[-1]:
                self.quiet_since, self.disturbed_until, step = max(self.quiet_since, end), end, math.nan
            readings.steps[index, -1] = summary.steps[-1] = step
            summary.worst_frequency, summary.worst_rocof = abs(frequency), abs(rocof)
        if not (calm := self._calm(summary, limits)):
            for number, frame in enumerate(readings.frames(index)):
                seeking = not self.voltage.settled
                self._frame(end - plan.hop + number * plan.frame, frame, plan)
                # A new source's first hop is calm as soon as its bases are found.
                if calm := seeking and self.voltage.settled and self._calm(summary, limits):
                    break
        if calm:
            for at, mean in enumerate(summary.mean):
                if mean == mean:
                    self.voltage.phases[at].level = mean
        if self.disturbances:
            self._excuse_habits(end, plan)
        if not self.current or (self.chattering and not self.disturbances[-1].rule_frames):
            self.voltage.slide(summary, plan.hop_s)
        if end > self.deaf_until:
            self.changes.learn(summary, plan.settings.detector, plan.warm_up_hops, plan.hop_s, plan.grid)

    def cut_off(self, end: int, plan: Plan) -> None:
        """The samples stop before slot `end`."""
        self._excuse_habits(end + plan.tail, plan)
        if self.current:
            # Had it been over for a while, the silence hides nothing of it.
            self._finish("truncated" if self.disturbances[-1].active_until + plan.lead > end else "closed")

    def _calm(self, hop: Summary, limits: Rules) -> bool:
        """Whether the hop's frames hold nothing that its summary does not."""
        if self.current or self.changes.tripped(hop.steps):
            return False
        return self.voltage.calm(hop, limits) and self.frequency.calm(hop, limits)

    def _frame(self, slot: int, frame: Frame, plan: Plan) -> None:
        limits, end = plan.settings.rules, slot + plan.frame
        by_voltage, came_alive = self.voltage.read(frame, limits, plan.seed_frames)
        if came_alive:
            self._settle(end, plan)
        deaf = end <= self.deaf_until
        if deaf and by_voltage == "swell":
            by_voltage = None
        off = self.voltage.dead or deaf
        by_frequency = self.frequency.read(
            frame, 0 if off else self.voltage.lowest_pu(), limits, plan.hold_frames
        )
        stepped = not off and self.changes.tripped(frame.steps)

        if by_voltage or by_frequency or stepped:
            self.quiet_since, self.disturbed_until = max(self.quiet_since, end), end
            self._disturbance(slot, by_voltage, by_frequency, plan).note(
                end, frame, by_voltage, by_frequency, self.voltage, self.changes.limits, plan
            )
        if not self.current:
            return
        disturbance = self.disturbances[-1]
        masked = all(value != value for value in (*frame.voltage, *frame.steps, frame.frequency))
        self.blind = self.blind + plan.frame if masked else 0
        if self.blind > plan.max_gap + (3 * plan.frame if plan.waveform else 0):
            self.cut_off(end - self.blind, plan)
        elif end - disturbance.active_until >= plan.tail:
            self._finish("closed")
        elif end - disturbance.onset >= plan.max_event:
            self._finish("capped")

    def _disturbance(
        self, slot: int, by_voltage: str | None, by_frequency: str | None, plan: Plan
    ) -> Disturbance:
        """The one that this frame belongs to."""
        if self.current:
            last = self.disturbances[-1]
            if by_voltage and last.rule_class in VOLTAGE_CLASSES:
                joins = slot - last.voltage_until <= plan.lead
            elif by_voltage:
                # A fault needs its own onset, however restless the source was before it.
                joins = slot - last.onset <= plan.lead
            else:
                joins = True
            if joins:
                return last
            if by_voltage and not last.rule_frames and not last.announced:
                self.disturbances.pop()  # it was only this one's forerunner
            else:
                last.state = "closed"
        held = (plan.hold_frames - 1) * plan.frame if by_frequency and not by_voltage else 0
        onset = max(slot - held, self.disturbances[-1].end if self.disturbances else 0)
        self.disturbances.append(Disturbance.at(onset, len(self.changes.limits)))
        self.current, self.blind = True, 0
        return self.disturbances[-1]

    def _finish(self, state: State) -> None:
        self.disturbances[-1].state = state
        self.current = False
        self.voltage.let_stand()
        self.frequency.standing = self.frequency.beyond > 0 and state != "closed"

    def _settle(self, end: int, plan: Plan) -> None:
        """A line's return is no event, and its noise is no longer that of a dead line."""
        self.deaf_until = self.quiet_since = end + plan.window
        self.changes = Changes.unknown(len(self.changes.limits))
        last = self.disturbances[-1] if self.current else None
        if last and not last.announced and last.rule_class in (None, "swell"):
            self.disturbances.pop()
            self.current = False

    def _excuse_habits(self, end: int, plan: Plan) -> None:
        """Drops a change that no rule saw, once its window is whole, if the source often makes it."""
        for change in list(self.disturbances):
            if change.weighed or change.rule_frames or end < change.onset + plan.tail:
                continue
            change.weighed = True
            self.chattering = self.changes.habitual(
                change.onset / plan.signal.sample_rate_hz, list(change.peak_steps)
            )
            if self.chattering:
                self.current &= change is not self.disturbances[-1]
                self.disturbances = [other for other in self.disturbances if other is not change]
