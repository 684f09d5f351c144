"""Runs the rules and the change detector over one source's readings, and hands what they see to its events.

The model has no say here, so these events have the same spans under every model version. Times are slots.
"""

import math

import numpy as np
from msgspec import field

from gridcls.signals.angle_jumps import AngleJumps
from gridcls.signals.change_detector import HABIT_COUNT, Changes
from gridcls.signals.faults import SLOWEST_RATE_HZ, FaultMeasures, Faults
from gridcls.signals.hop_summary import HopSummary
from gridcls.signals.readings import FREQUENCY_LAG_S, Frame, Readings
from gridcls.signals.reclosing import LowVoltage
from gridcls.signals.rules import NO_FREQUENCY_PU, OFF_NOMINAL, Frequency, Voltage
from gridcls.signals.samples import Floats
from gridcls.signals.transients import Transients
from gridcls.stream.detect.disturbance import Disturbance, Stage
from gridcls.stream.detect.lifecycle import Lifecycle
from gridcls.stream.detect.parameters import Parameters
from gridcls.wire import Checkpointed

_AFTERMATH_S = 1.5
_SUB_CYCLE_FRAMES = 4  # the most readings of the RMS that a transient can move


class Tracker(Checkpointed):
    voltage: Voltage
    changes: Changes
    frequency: Frequency = field(default_factory=Frequency)
    lifecycle: Lifecycle = field(default_factory=Lifecycle)
    faults: Faults = field(default_factory=Faults)
    transients: Transients = field(default_factory=Transients)
    angle_jumps: AngleJumps = field(default_factory=AngleJumps)
    off_hz: float = 0.0  # the frequency, when it was last undisturbed
    resumed_at: int = 0
    quiet_since: int = 0
    disturbed_until: int = 0
    stirred_until: int = 0  # the model reads every hop until then, as after a small step
    settling_until: int = 0  # a line that has just come alive may overshoot and step

    @classmethod
    def fresh(cls, params: Parameters, base_voltage: float | None) -> "Tracker":
        voltage = Voltage.of(len(params.meter.phases), base_voltage, params.device.triggered)
        return cls(voltage, Changes.unknown(len(params.meter.step_names)))

    def resume(self, slot: int, silence: int, params: Parameters) -> None:
        """Goes on after a gap."""
        self.resumed_at = self.quiet_since = slot
        self.disturbed_until = self.settling_until = 0
        self.stirred_until = slot + 2 * params.window  # a short record has few windows to give
        self.faults, self.transients, self.angle_jumps = Faults(), Transients(), AngleJumps()
        self.frequency.resume()
        self.voltage.resume(abs(silence) / params.signal.sample_rate_hz)

    def hop(
        self, end: int, summary: HopSummary, readings: Readings, index: int, params: Parameters
    ) -> list[str]:
        """Reads the hop that ends before slot `end`, which is number `index` in `readings`.

        Returns the reasons for which it proved some data bad.
        """
        limits, voltage = params.settings.rules, self.voltage
        trusted = not params.waveform or self._waveform_frequency(end, summary, readings, index, params)
        problems = self._prepare_steps(end, summary, readings, index, params)
        if calm := bool(self.lifecycle.events) and self._is_aftermath(
            end, summary, readings.steps[index], params
        ):
            self.lifecycle.rest(end, params)
        elif not (calm := not self.lifecycle.events and self._calm(end, summary, params)):
            for number, frame in enumerate(readings.frames(index)):
                seeking = not voltage.settled
                slot = end - params.hop + number * params.frame
                rows = readings.samples[index, : params.meter.length - (end - slot - params.frame)]
                self._frame(slot, frame, rows, trusted, summary.switched, params)
                # A new source's first hop is calm as soon as its references are found.
                found = seeking and voltage.settled and not self.lifecycle.events
                if calm := found and self._calm(end, summary, params):
                    break
        if calm:
            if summary.frequency == summary.frequency:
                self.off_hz = summary.frequency
            for at, mean in enumerate(summary.mean):
                if mean == mean:
                    voltage.phases[at].level = mean
        if params.waveform:
            suspect = self.transients.suspects(summary.irregularity, limits.transient_pu)
            if suspect or self.transients.suspect:
                self._find_transients(end, readings.samples[index], suspect, params)
        active = self.lifecycle.active if self.lifecycle.events else None
        # A step may be the start of a sag, unless the source makes them all the time.
        stepped = (
            active and not active.frames.keys() - {"transient"} and len(self.changes.recent) < HABIT_COUNT
        )
        frozen = bool(stepped or (active and active.voltage_until))
        wrong_s = voltage.follow(summary, limits, params.hop_s, frozen)
        if wrong_s:
            problems.append("reference_changed")
            self._reference_healed(end, round(wrong_s * params.signal.sample_rate_hz), params)
        elif end > self.settling_until and self.changes.learn(
            summary, params.settings.detector, params.warm_up_hops, params.hop_s, params.grid
        ):
            self.stirred_until = max(self.stirred_until, end + params.tail)
        return problems

    def is_at_rest(self, end: int, params: Parameters) -> bool:
        """Whether nothing is under way before the hop that ends at `end`, or lingers from an earlier one."""
        start, frequency, jumps = end - params.hop, self.frequency, self.angle_jumps
        if self.lifecycle.events or not self.voltage.settled or end <= self.settling_until:
            return False
        if any(
            phase.side or phase.creep or phase.unenergised or phase.returning for phase in self.voltage.phases
        ):
            return False
        if frequency.off or frequency.steep or jumps.suspect or start < jumps.echo_until:
            return False
        return not (self.faults.busy(start) or self.transients.suspect or self._in_aftermath(end, params))

    def due(self, end: int, last_slot: int | None, params: Parameters) -> list[Disturbance]:
        """The events to publish after the hop that ends at `end`. `last_slot` is where the samples stop."""
        lifecycle = self.lifecycle
        if last_slot is not None:
            if (active := lifecycle.active) and active.fault and self.faults.breaker.give_up():
                active.fault.lockout = True
            lifecycle.samples_stop(last_slot, params)
            end += params.tail
        for event in lifecycle.unannounced(end, params):
            onset_s = event.onset / params.signal.sample_rate_hz
            slight = event.frames.keys() <= {"transient"} and not (event.fault or event.withheld)
            # Its first limit was a guess, which the noise of a weak voltage can pass.
            early = event.onset < self.resumed_at + (params.warm_up_hops[0] + 1) * params.hop
            noise = (
                early
                and event.is_step
                and event.changed == {0}
                and not self.changes.tripped(event.peak_steps)
            )
            if noise or (slight and self.changes.habitual(onset_s, event.peak_steps, event.transient_size)):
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
        if self._in_aftermath(end, params) and not self.lifecycle.active and step > self.changes.limits[-1]:
            self.quiet_since, self.disturbed_until, step = max(self.quiet_since, end), end, math.nan
        readings.steps[index, -1] = summary.steps[-1] = step
        summary.worst_frequency, summary.worst_rocof = abs(frequency), abs(rocof)
        return trusted

    def _in_aftermath(self, end: int, params: Parameters) -> bool:
        """A waveform's event is over in cycles, and the frequency swing that it causes shows only later."""
        return end - self.disturbed_until < _AFTERMATH_S * params.signal.sample_rate_hz

    def _prepare_steps(
        self, end: int, summary: HopSummary, readings: Readings, index: int, params: Parameters
    ) -> list[str]:
        """Gives a young waveform its first limits, and takes out the steps that come of bad angles."""
        changes, jumps = self.changes, self.angle_jumps
        if params.waveform and max(changes.hops[:2]) < params.warm_up_hops[0] and end > self.settling_until:
            for frame, flowing in zip(readings.frames(index), readings.flowing[index].tolist(), strict=True):
                changes.begin(frame, flowing, params.settings.detector)
        if self.voltage.phases and self.voltage.never_live:
            readings.steps[index, 1] = readings.current_rise[index]
            summary.steps[1] = float(np.fmax.reduce(readings.current_rise[index]))
        elif jumps.may_matter(end - params.hop, summary) and not self.voltage.dead:
            if found := jumps.watch(end, summary, readings, index, params.meter, changes):
                self.quiet_since, event = max(self.quiet_since, jumps.judged_until), self.lifecycle.active
                if event and event.stage is Stage.PENDING and event.is_step and event.onset >= found[0]:
                    self.lifecycle.discard(event)
            return ["angle_jump"] * len(found)
        return []

    def _find_transients(self, end: int, samples: Floats, suspect: bool, params: Parameters) -> None:
        lifecycle, smallest_pu = self.lifecycle, params.settings.rules.transient_pu
        for transient in self.transients.look(end, samples, suspect, params.meter, smallest_pu):
            self.quiet_since = max(self.quiet_since, transient.end)
            event = lifecycle.active
            # The edges and the arc of a longer fault or sag are part of that.
            within = event and transient.start <= event.voltage_until + params.frame
            if event and within and event.voltage_until - event.start > _SUB_CYCLE_FRAMES * params.frame:
                continue
            if transient.start >= self.settling_until:
                earliest = lifecycle.earliest(max(self.resumed_at, end - params.hop - params.dated_back), end)
                event = lifecycle.pick_up(
                    max(transient.start, earliest), earliest, {}, len(self.changes.limits), params
                )
                event.note_transient(transient, earliest)

    def _calm(self, end: int, hop: HopSummary, params: Parameters) -> bool:
        """Whether the hop's frames hold nothing that its summary does not."""
        if self.changes.tripped(hop.steps):
            return False
        if hop.switched or self.faults.busy(end - params.hop):
            return False
        limits = params.settings.rules
        return self.voltage.calm(hop, limits) and self.frequency.calm(hop, limits)

    def _is_aftermath(self, end: int, hop: HopSummary, steps: Floats, params: Parameters) -> bool:
        """Whether it is calm, and its events only wait for their window or their end."""
        if not self.voltage.settled or self.transients.suspect or self.faults.is_settling(end - params.hop):
            return False
        if end - params.hop <= self.settling_until or math.inf in self.changes.limits[:2]:
            return False  # no step would show the current of another fault
        calm = self.lifecycle.can_rest(end, params) and self._calm(end, hop, params)
        return calm and not np.isnan(steps).all(axis=0).any()

    def _frame(
        self, slot: int, frame: Frame, rows: Floats, trusted: bool, switched: bool, params: Parameters
    ) -> None:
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
        if came_alive or returned or self._energising(frame, params):
            self._settle(end, params)
        settling = end <= self.settling_until
        if settling:
            fresh = {element: pickup for element, pickup in fresh.items() if pickup.condition != "swell"}
        if self.voltage.dead:  # a current is then news only where the voltage inputs may be unconnected
            stepped = not settling and self.voltage.never_live and frame.steps[1] > self.changes.limits[1]
        else:
            stepped = not settling and self.changes.tripped(frame.steps)
        faults, news, low_voltage = self.faults, False, LowVoltage.COUNT
        disturbed = stepped or fresh or settling or lifecycle.active or faults.busy(end)
        if switched or (disturbed and not faults.is_idle(end, frame.current)):
            news, low_voltage = self._follow_faults(end, rows, params)
        if event := lifecycle.active:
            event.withhold(low_voltage)
        stepped |= news
        if stepped or any(pickups.values()):
            self.quiet_since = max(self.quiet_since, end)
        if stepped or fresh:
            self.disturbed_until = end
            if not (event and (event.withheld or faults.is_under_way(event.fault))):
                event = lifecycle.pick_up(
                    slot, min(slot, self.resumed_at), fresh, len(self.changes.limits), params
                )
            event.note(end, frame, fresh, self.changes.limits, params)
            if news:
                event.fault = event.fault or FaultMeasures()
                faults.measure(event.fault, end, params.signal.sample_rate_hz)
        # A transient in a record's first cycles is judged only once there are enough to compare it with.
        unjudged = self.transients.suspect and bool(event and event.onset >= self.transients.judged_until)
        lifecycle.frame_ends(end, frame, pickups, fresh, unjudged or faults.busy(end), params)

    def _energising(self, frame: Frame, params: Parameters) -> bool:
        """Whether a voltage appears for the first time, though it has yet to give a reference."""
        if not (self.voltage.dead and self.changes.hops[0] >= params.warm_up_hops[0]):
            return False
        return frame.steps[0] > self.changes.limits[0] and any(frame.alternating) and self.voltage.never_live

    def _follow_faults(self, end: int, rows: Floats, params: Parameters) -> tuple[bool, LowVoltage]:
        if not params.meter.currents or params.signal.sample_rate_hz < SLOWEST_RATE_HZ:
            return False, LowVoltage.COUNT
        low = [at for at, phase in enumerate(self.voltage.phases) if phase.side < 0]
        noise = limit if (limit := self.changes.limits[1]) < math.inf else 0.0
        return self.faults.read(end, rows, self.voltage.pus(), low, self.off_hz, noise, params.meter)

    def _settle(self, end: int, params: Parameters) -> None:
        """A line's return is no event, and its noise is no longer that of a dead line."""
        self.settling_until = self.quiet_since = end + params.window
        self.changes = Changes.unknown(len(self.changes.limits))
        event = self.lifecycle.active
        if (
            event
            and event.stage is Stage.PENDING
            and event.frames.keys() <= {"swell", "transient"}
            and not event.fault
        ):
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
