"""Runs the rules and the change detector over one source's readings, and hands what they see to its events.

The model has no say here, so these events have the same spans under every model version. Times are slots.
"""

import math

from msgspec import field

from gridcls.signals.change_detector import HABIT_COUNT, Changes
from gridcls.signals.checkpointed import Checkpointed
from gridcls.signals.readings import FREQUENCY_LAG_S, Frame, Readings, Summary
from gridcls.signals.rules import NO_FREQUENCY_PU, OFF_NOMINAL, Frequency, Voltage
from gridcls.stream.detect.disturbance import Disturbance, Stage
from gridcls.stream.detect.lifecycle import Lifecycle
from gridcls.stream.detect.parameters import Plan

_AFTERMATH_S = 1.5


class Tracker(Checkpointed):
    voltage: Voltage
    changes: Changes
    frequency: Frequency = field(default_factory=Frequency)
    lifecycle: Lifecycle = field(default_factory=Lifecycle)
    resumed_at: int = 0
    quiet_since: int = 0
    disturbed_until: int = 0
    settling_until: int = 0  # a line that has just come alive may overshoot and step

    @classmethod
    def fresh(cls, plan: Plan, base_voltage: float | None) -> "Tracker":
        return cls(
            Voltage.of(len(plan.meter.phases), base_voltage), Changes.unknown(len(plan.meter.step_names))
        )

    def resume(self, slot: int, silence: int, plan: Plan) -> None:
        """Goes on after a gap."""
        self.resumed_at = self.quiet_since = slot
        self.disturbed_until = self.settling_until = 0
        self.frequency.resume()
        self.voltage.resume(abs(silence) / plan.signal.sample_rate_hz)

    def hop(self, end: int, summary: Summary, readings: Readings, index: int, plan: Plan) -> bool:
        """Reads the hop that ends before slot `end`, which is number `index` in `readings`.

        Says whether a reference voltage proved wrong in it.
        """
        limits, voltage = plan.settings.rules, self.voltage
        trusted = not plan.waveform or self._waveform_frequency(end, summary, readings, index, plan)
        if not (calm := self._calm(summary, plan)):
            for number, frame in enumerate(readings.frames(index)):
                seeking = not voltage.settled
                self._frame(end - plan.hop + number * plan.frame, frame, trusted, plan)
                # A new source's first hop is calm as soon as its references are found.
                if calm := seeking and voltage.settled and self._calm(summary, plan):
                    break
        if calm:
            for at, mean in enumerate(summary.mean):
                if mean == mean:
                    voltage.phases[at].level = mean
        active = self.lifecycle.active if self.lifecycle.events else None
        # A step may be the start of a sag, unless the source makes them all the time.
        stepped = active and not active.frames and len(self.changes.recent) < HABIT_COUNT
        frozen = bool(stepped or (active and active.voltage_until))
        wrong_s = voltage.follow(summary, limits, plan.hop_s, frozen)
        if wrong_s:
            self._reference_healed(end, round(wrong_s * plan.signal.sample_rate_hz), plan)
        elif end > self.settling_until:
            self.changes.learn(summary, plan.settings.detector, plan.warm_up_hops, plan.hop_s, plan.grid)
        return bool(wrong_s)

    def due(self, end: int, last_slot: int | None, plan: Plan) -> list[Disturbance]:
        """The events to publish after the hop that ends at `end`. `last_slot` is where the samples stop."""
        lifecycle = self.lifecycle
        if last_slot is not None:
            lifecycle.samples_stop(last_slot, plan)
            end += plan.tail
        for event in lifecycle.unannounced(end, plan):
            onset_s = event.onset / plan.signal.sample_rate_hz
            if not event.frames and self.changes.habitual(onset_s, list(event.peak_steps)):
                lifecycle.discard(event)
        return lifecycle.hop_ends(end, plan)

    def _waveform_frequency(
        self, end: int, summary: Summary, readings: Readings, index: int, plan: Plan
    ) -> bool:
        """Fills in the hop's frequency, which takes many hops to measure. Says whether to trust it."""
        lowest_pu, highest_pu = self.voltage.range_pu()
        measurable = not (self.voltage.dead or highest_pu < NO_FREQUENCY_PU)
        frequency, rocof, trusted = self.frequency.of_waveform(
            summary.frequency if measurable else math.nan,
            not lowest_pu < plan.settings.rules.frequency_block_pu,
            plan.hop_s,
        )
        readings.frequency[index], readings.rocof[index] = frequency, rocof
        step = abs(rocof) * FREQUENCY_LAG_S
        # A waveform's event is over in cycles, and the frequency swing that it causes shows only later.
        lately = end - self.disturbed_until < _AFTERMATH_S * plan.signal.sample_rate_hz
        if lately and not self.lifecycle.active and step > self.changes.limits[-1]:
            self.quiet_since, self.disturbed_until, step = max(self.quiet_since, end), end, math.nan
        readings.steps[index, -1] = summary.steps[-1] = step
        summary.worst_frequency, summary.worst_rocof = abs(frequency), abs(rocof)
        return trusted

    def _calm(self, hop: Summary, plan: Plan) -> bool:
        """Whether the hop's frames hold nothing that its summary does not."""
        if self.lifecycle.events or self.changes.tripped(hop.steps):
            return False
        limits = plan.settings.rules
        return self.voltage.calm(hop, limits) and self.frequency.calm(hop, limits)

    def _frame(self, slot: int, frame: Frame, trusted: bool, plan: Plan) -> None:
        limits, end, lifecycle = plan.settings.rules, slot + plan.frame, self.lifecycle
        pickups, came_alive = self.voltage.read(frame, limits, plan.seed_frames, plan.long_hold_frames)
        lowest_pu, highest_pu = self.voltage.range_pu()
        if self.voltage.dead or highest_pu < min(NO_FREQUENCY_PU, limits.frequency_block_pu):
            pickups |= self.frequency.blocked()
        else:
            trusted &= end > self.settling_until and not lowest_pu < limits.frequency_block_pu
            pickups |= self.frequency.read(frame, trusted, limits, plan.hold_frames, plan.long_hold_frames)
        fresh, returned = lifecycle.stand(end, pickups, plan)
        if came_alive or returned:
            self._settle(end, plan)
        settling = end <= self.settling_until
        if settling:
            fresh = {element: pickup for element, pickup in fresh.items() if pickup.condition != "swell"}
        stepped = not (settling or self.voltage.dead) and self.changes.tripped(frame.steps)
        if stepped or any(pickups.values()):
            self.quiet_since = max(self.quiet_since, end)
        if stepped or fresh:
            self.disturbed_until = end
            event = lifecycle.pick_up(slot, min(slot, self.resumed_at), fresh, len(self.changes.limits), plan)
            event.note(end, frame, fresh, self.changes.limits, plan)
        lifecycle.frame_ends(end, frame, pickups, fresh, plan)

    def _settle(self, end: int, plan: Plan) -> None:
        """A line's return is no event, and its noise is no longer that of a dead line."""
        self.settling_until = self.quiet_since = end + plan.window
        self.changes = Changes.unknown(len(self.changes.limits))
        event = self.lifecycle.active
        if event and event.stage is Stage.PENDING and event.frames.keys() <= {"swell"}:
            self.lifecycle.discard(event)

    def _reference_healed(self, end: int, wrong_for: int, plan: Plan) -> None:
        """What began with the wrong reference, and has not been announced, never happened."""
        self._settle(end, plan)
        event = self.lifecycle.active
        if not event or event.stage is not Stage.PENDING or event.onset < end - wrong_for - plan.hop:
            return
        lowest_pu = min(own.sliding / own.former for own in self.voltage.references.phases if not own.age_s)
        # Unless it went lower than the wrong reference explains.
        if event.residual_pu > 0.9 * min(lowest_pu, 1) and event.frames.keys().isdisjoint(OFF_NOMINAL):
            self.lifecycle.discard(event)
