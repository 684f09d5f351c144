"""All that the engine remembers of one source, and what it does with each hop of it."""

from collections import Counter
from functools import partial
from typing import Any, Self

import msgspec
import numpy as np
from msgspec import field

from gridcls.records import Capture, Health, QuietWindow
from gridcls.signals.blindness import Blindness
from gridcls.signals.rules import NO_FREQUENCY_PU
from gridcls.signals.samples import Block, Floats, stable_id
from gridcls.signals.windows import anchored
from gridcls.stream.detect.alignment import Aligner
from gridcls.stream.detect.announcement import Announcement
from gridcls.stream.detect.cleaning import Cleaner, MaskedBlock
from gridcls.stream.detect.device import Device
from gridcls.stream.detect.device_learner import DeviceLearner
from gridcls.stream.detect.disturbance import Disturbance, Stage
from gridcls.stream.detect.model_trigger import ModelTrigger, WindowScore
from gridcls.stream.detect.parameters import Parameters
from gridcls.stream.detect.segment import Segment
from gridcls.stream.detect.slow.scale import SlowScale
from gridcls.stream.detect.slow.trends import Trend, TrendReading
from gridcls.stream.detect.tracker import Tracker
from gridcls.wire import Checkpointed

_FEW_MARKS, _MAX_MARKS = 12, 512


class Hop(msgspec.Struct, gc=False):
    """A hop that is ready to be read."""

    source: "Source"
    segment: Segment
    trend: Trend
    params: Parameters
    end: int
    last: bool = False  # its segment ends in it


class Source(Checkpointed):
    health: Health
    own_settings: str  # those under [sources] that it was made with
    learner: DeviceLearner
    device: Device  # of the rows that are being cleaned
    cleaner: Cleaner
    tracked: Device  # of the hops that are being read, which may be behind those rows
    tracker: Tracker | None = None  # until its first hop, which a name that is used once may never have
    model_trigger: ModelTrigger = field(default_factory=ModelTrigger)
    blindness: Blindness = field(default_factory=Blindness)
    segment: Segment | None = None
    trend: Trend = field(default_factory=Trend)  # of `device`
    slow: SlowScale = field(default_factory=SlowScale)  # of `tracked`
    ended_at: int = 0  # the slot after its last finished segment
    repeats_until: int = 0  # since its clock stepped back, the slots before this one come a second time
    # The times, origin and offsets of recent blocks.
    marks: list[tuple[int, int, str, int, int]] = field(default_factory=list)

    @classmethod
    def named(cls, name: str, params: Parameters) -> Self:
        device = params.device
        return cls(
            Health(name), _own_settings(name, params), DeviceLearner(), device, _cleaner(device), device
        )

    def fits(self, params: Parameters) -> bool:
        """Whether its own settings are still those that it was made with."""
        return self.own_settings == _own_settings(self.health.source, params)

    @property
    def events(self) -> list[Disturbance]:
        """Those that are not yet done with."""
        events = self.tracker.lifecycle.events if self.tracker else []
        return [*events, self.model_trigger.event] if self.model_trigger.event else events

    def ongoing(self, params: Parameters) -> list[str]:
        """The ids of the events that are open, or whose conditions still hold, at its newest sample."""
        if self.tracked.triggered:
            return []
        fast = [event for event in self.events if event.published]
        return self.slow.events.ongoing(fast, self.health.source, params.of(self.tracked))

    def switch(self, hops: list[Hop], params: Parameters) -> Counter[str]:
        """Ends the rows of the device that it was, before it takes those of `params`."""
        problems = self.finish(hops, params) if self.health.signal_kind else Counter[str]()
        device, health = params.device, self.health
        if device.signal != self.device.signal:
            self.trend = Trend()
        self.device, self.cleaner = device, _cleaner(device)
        health.signal_kind, health.triggered = device.kind, device.triggered
        health.rate_hz, health.nominal_hz = device.rate_hz, device.nominal_hz
        return problems

    def finish(self, hops: list[Hop], params: Parameters) -> Counter[str]:
        params = params.of(self.device)
        problems = self.push(None, hops, params)
        self.end_segment(hops, params)
        return problems

    def mark(self, block: Block) -> None:
        times = block.time_ns
        self.marks.append(
            (times.item(0), times.item(-1), block.origin, block.first_offset, block.last_offset)
        )

    def push(self, block: MaskedBlock | None, hops: list[Hop], params: Parameters) -> Counter[str]:
        """Takes any rows; or with None, those that still wait. Returns what was wrong with them."""
        problems, cleaner = Counter[str](), self.cleaner
        runs = cleaner.push(block, params, problems) if block else cleaner.flush(params, problems)
        for slot, rows, after_break in runs:
            if after_break:
                self.end_segment(hops, params)
                self.segment = Segment(slot, slot, slot, rows[:0], slot - slot % params.hop)
            self.append(rows, hops, params, flawless=False)
        return problems

    def append(self, rows: Floats, hops: list[Hop], params: Parameters, flawless: bool) -> None:
        """Adds rows that follow on, and the hops that they complete to `hops`."""
        segment, good = self.segment, len(rows)
        if segment is None or not good:
            return
        slot = segment.end
        segment.append(rows, params.window)
        end = segment.end
        last_good = end - 1
        if not flawless and (masked := np.flatnonzero(np.isnan(rows).all(axis=1))).size:
            segment.flawed_until = end
            good -= len(masked)
            last_good = slot + int(np.setdiff1d(np.arange(len(rows)), masked).max(initial=0))
        if good:
            health = self.health
            health.samples += good
            health.last_ns = params.slots.time_ns(last_good)
            health.first_ns = health.first_ns or params.slots.time_ns(segment.first)
        while segment.read + params.hop <= end:
            segment.read += params.hop
            hops.append(Hop(self, segment, self.trend, params, segment.read))

    def end_segment(self, hops: list[Hop], params: Parameters) -> None:
        if self.segment:
            hops.append(
                Hop(self, self.segment, self.trend, params, self.segment.read + params.hop, last=True)
            )
            self.segment = None

    def begin(self, segment: Segment, params: Parameters) -> None:
        segment.begun = True
        if params.device != self.tracked:
            self._track_another(params)
        if self.tracker is None or params.device.triggered:
            # Records stand alone: what one shows must not depend on which came before it.
            self.tracker, self.ended_at = self._fresh_tracker(params), 0
        else:
            self.repeats_until = self.ended_at if segment.first < self.ended_at else 0
        silence = segment.first - self.ended_at
        self.tracker.resume(segment.first, silence, params)
        self.slow.excursions.resume(abs(silence) / params.signal.sample_rate_hz)

    def _track_another(self, params: Parameters) -> None:
        """All that is counted in slots starts afresh. The same phases keep their reference voltages."""
        before, tracker = params.of(self.tracked), self.tracker
        self.tracked, self.tracker = params.device, self._fresh_tracker(params)
        self.model_trigger, self.blindness = ModelTrigger(), Blindness()
        if before.signal != params.signal:  # and not just found to be continuous
            self.slow = SlowScale()
        self.ended_at = int(params.slots.of(np.array([before.slots.time_ns(self.ended_at)]))[0])
        if tracker and (before.signal.kind, before.meter.phases) == (params.signal.kind, params.meter.phases):
            self.tracker.voltage = tracker.voltage
        else:
            self.ended_at = 0

    def _fresh_tracker(self, params: Parameters) -> Tracker:
        return Tracker.fresh(params, params.settings.source(self.health.source).base_voltage)

    def watch_window(
        self,
        hop: Hop,
        whole: bool,
        score: WindowScore | None,
        announcements: list[Announcement],
        params: Parameters,
    ) -> QuietWindow | None:
        """Shows the model trigger the window that ends with this hop."""
        tracker, model_trigger, first = self.tracker, self.model_trigger, hop.end - params.window
        assert tracker  # made by `begin`
        events = tracker.lifecycle.events
        if not whole or events or tracker.voltage.dead or first < tracker.quiet_since:
            onset = events[0].onset if events else None
            if ended := model_trigger.disturbed(onset):
                announcements.append(self._announcement(ended, hop, params))
            return None
        if event := model_trigger.watch(hop.end, score, params):
            announcements.append(self._announcement(event, hop, params))
            return None
        first, end = first - params.hop, hop.end - params.hop
        name = self.health.source
        if first < tracker.quiet_since or not (kind := model_trigger.sample(end, score, name, params)):
            return None
        window = hop.segment.cut(first, end).copy()
        missing = np.isnan(window)
        if missing.all() or (missing.any(axis=0) & ~missing.all(axis=0)).any():
            return None
        if not params.common_form.is_faithful:
            return None
        window = params.common_form(window[None])[0]
        start_ns = params.slots.time_ns(first)
        end_ns = params.slots.time_ns(end)
        return QuietWindow(
            stable_id("w", name, start_ns), name, start_ns, end_ns, window, kind, params.signal_kind
        )

    def report(self, hop: Hop, announcements: list[Announcement], params: Parameters) -> None:
        assert self.tracker
        # The capture of a long event is copied out, so that its samples need not be kept.
        for disturbance in self.events:
            _capture_start(disturbance, hop.end, params)
            if self._needs_samples(disturbance) and hop.end >= disturbance.onset + params.capture_tail:
                disturbance.capture = self._capture(disturbance, hop, params)
        for disturbance in self.tracker.due(hop.end, hop.segment.end if hop.last else None, params):
            announcements.append(self._announcement(disturbance, hop, params))

    def watch_trend(
        self, hop: Hop, reading: TrendReading | None, fast: list[Announcement], quiet: list[QuietWindow]
    ) -> list[Announcement]:
        """Reads the hop on the slow time scale. Returns what to publish, given what the fast one has."""
        assert self.tracker
        if reading and reading.fresh and hop.params.device.triggered:
            self.slow = SlowScale(held=self.slow.held)  # records stand alone
        slow, voltage, params = self.slow, self.tracker.voltage, hop.params
        live = voltage.settled or not (voltage.dead or voltage.range_pu()[1] < NO_FREQUENCY_PU)
        found = slow.hop(reading, live, hop.last, params.trend) if reading else {}
        if not (found or fast or slow.held or slow.events.is_busy):
            return fast
        events, name, now_ns = slow.events, self.health.source, params.slots.time_ns(hop.end)
        announcements = [events.join(one, reading, name) for one in fast]
        if reading and found:
            announcements += events.report(
                found, reading, hop.last, partial(self._excerpt, hop), name, params
            )
        if events.going:
            self.tracker.quiet_since = max(self.tracker.quiet_since, hop.end)
        quiet += slow.release(now_ns, hop.last)
        events.tidy(now_ns, slow.excursions.current is not None, self.events)
        return announcements

    def trim(self, params: Parameters) -> None:
        params = params.of(self.device)
        if self.tracked == self.device:
            self.slow.trim(self.trend, params.trend)
        if segment := self.segment:
            needed = segment.read - params.history
            for disturbance in self.events if self.tracked == self.device else ():
                if self._needs_samples(disturbance):
                    needed = min(needed, _capture_start(disturbance, segment.read, params))
            segment.forget_before(needed)
        if len(marks := self.marks) > _FEW_MARKS:
            oldest_ns = params.slots.time_ns(segment.base) if segment else 0
            while marks and marks[0][1] < oldest_ns:
                del marks[0]
            del marks[:-_MAX_MARKS]

    def _needs_samples(self, disturbance: Disturbance) -> bool:
        return disturbance.capture is None and not disturbance.capture_sent

    def _announcement(self, disturbance: Disturbance, hop: Hop, params: Parameters) -> Announcement:
        first = disturbance.published is None
        if first and self.slow.events.covers(params.slots.time_ns(disturbance.start)):
            disturbance.overlaps = True
        if disturbance.window is None:
            window = hop.segment.anchored(disturbance.onset, hop.end, params.window)
            disturbance.window = params.common_form(window[None])[0]
        capture = (
            self._capture(disturbance, hop, params)
            if self._needs_samples(disturbance)
            else disturbance.capture
        )
        # It may stand for weeks, in every checkpoint.
        if disturbance.stage is Stage.STANDING and disturbance.state != "open":
            disturbance.capture, disturbance.capture_sent = None, True
        return Announcement(
            disturbance, disturbance.publish(self.health.source, params), capture, first, params
        )

    def _capture(self, disturbance: Disturbance, hop: Hop, params: Parameters) -> Capture:
        segment = hop.segment
        first = max(segment.first, _capture_start(disturbance, hop.end, params))
        end = max(first + 1, min(segment.end, hop.end, disturbance.onset + params.capture_tail))
        disturbance.trace = self._trace(disturbance, first, end, params)
        return Capture(params.slots.time_ns(first), segment.cut(first, end).copy(), params.capture_signal)

    def _excerpt(self, hop: Hop, onset: int) -> Disturbance:
        """For a slow event, whose window lies as near to its onset as the samples that are kept allow."""
        params, segment = hop.params, hop.segment
        first, end = max(segment.first, hop.end - params.history), min(segment.end, hop.end)
        window = anchored(segment.cut(first, end), onset - first, params.window)
        disturbance = Disturbance.at(onset, len(params.meter.step_names))
        disturbance.window = params.common_form(window[None])[0]
        disturbance.overlaps = any(event.published for event in self.events)
        disturbance.trace = self._trace(disturbance, first, end, params)
        return disturbance

    def _trace(self, disturbance: Disturbance, first: int, end: int, params: Parameters) -> dict[str, Any]:
        start_ns, end_ns = params.slots.time_ns(first), params.slots.time_ns(end)
        marks = [mark for mark in self.marks if mark[1] >= start_ns and mark[0] < end_ns]
        trace: dict[str, Any] = {"config": params.config_id}
        if disturbance.overlaps or disturbance.onset < self.repeats_until:
            trace["overlaps"] = True
        if marks:
            origin = marks[-1][2]
            offsets = [offset for mark in marks if mark[2] == origin for offset in mark[3:]]
            trace |= {"origin": origin, "first_offset": min(offsets), "last_offset": max(offsets)}
        return trace


def _capture_start(disturbance: Disturbance, hop_end: int, params: Parameters) -> int:
    """Fixed at the first call, and no earlier than the samples that any batching has kept by then."""
    if disturbance.capture_from is None:
        kept = hop_end - params.hop - params.history
        # A step is judged by the noise before it, and a record's references come from its first samples.
        lead = params.capture_lead if disturbance.is_step or params.device.triggered else params.window
        disturbance.capture_from = max(disturbance.onset - lead, kept)
    return min(disturbance.capture_from, disturbance.onset - params.window)


def _cleaner(device: Device) -> Cleaner:
    return Cleaner(Aligner(device.triggered), list(range(len(device.channels))))


def _own_settings(name: str, params: Parameters) -> str:
    settings = params.settings
    own = settings.source(name).model_dump(exclude={"area"}, exclude_none=True) if settings.sources else None
    return str(own or "")
