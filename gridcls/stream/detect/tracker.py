"""Runs the rules and the change detector over one source's readings, and hands what they see to its events.

The model has no say here, so these events have the same spans under every model version. Times are slots.
"""

import math

from msgspec import field

from gridcls.signals.change_detector import HABIT_COUNT, Changes
from gridcls.signals.readings import FREQUENCY_LAG_S, Frame, HopSummary, Readings
from gridcls.signals.rules import NO_FREQUENCY_PU, OFF_NOMINAL, Frequency, Voltage
from gridcls.stream.detect.disturbance import Disturbance, Stage
from gridcls.stream.detect.lifecycle import Lifecycle
from gridcls.stream.detect.parameters import Parameters
from gridcls.wire import Checkpointed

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
    def fresh(cls, params: Parameters, base_voltage: float | None) -> "Tracker":
        return cls(
            Voltage.of(len(params.meter.phases), base_voltage), Changes.unknown(len(params.meter.step_names))
        )

    def resume(self, slot: int, silence: int, params: Parameters) -> None:
        """Goes on after a gap."""
        self.resumed_at = self.quiet_since = slot
        self.disturbed_until = self.settling_until = 0
        self.frequency.resume()
        self.voltage.resume(abs(silence) / params.signal.sample_rate_hz)

    def hop(self, end: int, summary: HopSummary, readings: Readings, index: int, params: Parameters) -> bool:
        """Reads the hop that ends before slot `end`, which is number `index` in `readings`.

        Says whether a reference voltage proved wrong in it.
        """
        limits, voltage = params.settings.rules, self.voltage
        trusted = not params.waveform or self._waveform_frequency(end, summary, readings, index, params)
        if not (calm := self._calm(summary, params)):
            for number, frame in enumerate(readings.frames(index)):
                seeking = not voltage.settled
                self._frame(end - params.hop + number * params.frame, frame, trusted, params)
                # A new source's first hop is calm as soon as its references are found.
                if calm := seeking and voltage.settled and self._calm(summary, params):
                    break
        if calm:
            for at, mean in enumerate(summary.mean):
                if mean == mean:
                    voltage.phases[at].level = mean
        active = self.lifecycle.active if self.lifecycle.events else None
        # A step may be the start of a sag, unless the source makes them all the time.
        stepped = active and not active.frames and len(self.changes.recent) < HABIT_COUNT
        frozen = bool(stepped or (active and active.voltage_until))
        wrong_s = voltage.follow(summary, limits, params.hop_s, frozen)
        if wrong_s:
            self._reference_healed(end, round(wrong_s * params.signal.sample_rate_hz), params)
        elif end > self.settling_until:
            self.changes.learn(
                summary, params.settings.detector, params.warm_up_hops, params.hop_s, params.grid
            )
        return bool(wrong_s)

    def due(self, end: int, last_slot: int | None, params: Parameters) -> list[Disturbance]:
        """The events to publish after the hop that ends at `end`. `last_slot` is where the samples stop."""
        lifecycle = self.lifecycle
        if last_slot is not None:
            lifecycle.samples_stop(last_slot, params)
            end += params.tail
        for event in lifecycle.unannounced(end, params):
            onset_s = event.onset / params.signal.sample_rate_hz
            if not event.frames and self.changes.habitual(onset_s, list(event.peak_steps)):
                lifecycle.discard(event)
        return lifecycle.hop_ends(end, params)

    def _waveform_frequency(
        self, end: int, summary: HopSummary, readings: Readings, index: int, params: Parameters
    ) -> bool:
        """Fills in the hop's frequency, which takes many hops to measure. Says whether to trust it."""
        lowest_pu, highest_pu = self.voltage.range_pu()
        measurable = not (self.voltage.dead or highest_pu < NO_FREQUENCY_PU)
        frequency, rocof, trusted = self.frequency.of_waveform(
            summary.frequency if measurable else math.nan,
            not lowest_pu < params.settings.rules.frequency_block_pu,
            params.hop_s,
        )
        readings.frequency[index], readings.rocof[index] = frequency, rocof
        step = abs(rocof) * FREQUENCY_LAG_S
        # A waveform's event is over in cycles, and the frequency swing that it causes shows only later.
        lately = end - self.disturbed_until < _AFTERMATH_S * params.signal.sample_rate_hz
        if lately and not self.lifecycle.active and step > self.changes.limits[-1]:
            self.quiet_since, self.disturbed_until, step = max(self.quiet_since, end), end, math.nan
        readings.steps[index, -1] = summary.steps[-1] = step
        summary.worst_frequency, summary.worst_rocof = abs(frequency), abs(rocof)
        return trusted

    def _calm(self, hop: HopSummary, params: Parameters) -> bool:
        """Whether the hop's frames hold nothing that its summary does not."""
        if self.lifecycle.events or self.changes.tripped(hop.steps):
            return False
        limits = params.settings.rules
        return self.voltage.calm(hop, limits) and self.frequency.calm(hop, limits)

    def _frame(self, slot: int, frame: Frame, trusted: bool, params: Parameters) -> None:
        limits, end, lifecycle = params.settings.rules, slot + params.frame, self.lifecycle
        pickups, came_alive = self.voltage.read(frame, limits, params.seed_frames, params.long_hold_frames)
        lowest_pu, highest_pu = self.voltage.range_pu()
        if self.voltage.dead or highest_pu < min(NO_FREQUENCY_PU, limits.frequency_block_pu):
            pickups |= self.frequency.blocked()
        else:
            trusted &= end > self.settling_until and not lowest_pu < limits.frequency_block_pu
            pickups |= self.frequency.read(
                frame, trusted, limits, params.hold_frames, params.long_hold_frames
            )
        fresh, returned = lifecycle.stand(end, pickups, params)
        if came_alive or returned:
            self._settle(end, params)
        settling = end <= self.settling_until
        if settling:
            fresh = {element: pickup for element, pickup in fresh.items() if pickup.condition != "swell"}
        stepped = not (settling or self.voltage.dead) and self.changes.tripped(frame.steps)
        if stepped or any(pickups.values()):
            self.quiet_since = max(self.quiet_since, end)
        if stepped or fresh:
            self.disturbed_until = end
            event = lifecycle.pick_up(
                slot, min(slot, self.resumed_at), fresh, len(self.changes.limits), params
            )
            event.note(end, frame, fresh, self.changes.limits, params)
        lifecycle.frame_ends(end, frame, pickups, fresh, params)

    def _settle(self, end: int, params: Parameters) -> None:
        """A line's return is no event, and its noise is no longer that of a dead line."""
        self.settling_until = self.quiet_since = end + params.window
        self.changes = Changes.unknown(len(self.changes.limits))
        event = self.lifecycle.active
        if event and event.stage is Stage.PENDING and event.frames.keys() <= {"swell"}:
            self.lifecycle.discard(event)

    def _reference_healed(self, end: int, wrong_for: int, params: Parameters) -> None:
        """What began with the wrong reference, and has not been announced, never happened."""
        self._settle(end, params)
        event = self.lifecycle.active
        if not event or event.stage is not Stage.PENDING or event.onset < end - wrong_for - params.hop:
            return
        lowest_pu = min(own.sliding / own.former for own in self.voltage.references.phases if not own.age_s)
        # Unless it went lower than the wrong reference explains.
        if event.residual_pu > 0.9 * min(lowest_pu, 1) and event.frames.keys().isdisjoint(OFF_NOMINAL):
            self.lifecycle.discard(event)
