"""All that the engine remembers of one source, and how its rows become hops. `hops` reads those."""

import zlib
from collections import Counter
from typing import Any, Self

import msgspec
import numpy as np
from msgspec import field

from gridcls.records import Health
from gridcls.signals.blindness import Blindness
from gridcls.signals.samples import Block, Floats
from gridcls.stream.detect.alignment import Aligner
from gridcls.stream.detect.cleaning import Cleaner, MaskedBlock
from gridcls.stream.detect.device import Device
from gridcls.stream.detect.device_learner import DeviceLearner
from gridcls.stream.detect.disturbance import Disturbance
from gridcls.stream.detect.model_trigger import ModelTrigger
from gridcls.stream.detect.parameters import Parameters
from gridcls.stream.detect.segment import Segment
from gridcls.stream.detect.slow.scale import SlowScale
from gridcls.stream.detect.slow.trends import Trend
from gridcls.stream.detect.tracker import Tracker
from gridcls.wire import Checkpointed

_FEW_MARKS, _MAX_MARKS = 16, 512
# Shared by new sources, since a flood of new names must stay small. `switch` and `begin` replace them.
_NO_ROWS = Cleaner(Aligner(False), [])
_UNUSED: dict[str, Any] = {
    "model_trigger": ModelTrigger(),
    "blindness": Blindness(),
    "trend": Trend(),
    "slow": SlowScale(),
}


class Hop(msgspec.Struct, gc=False):
    """A hop that is ready to be read."""

    source: "Source"
    segment: Segment
    trend: Trend
    params: Parameters
    end: int
    whole: bool = False  # the window that ends with it
    turn: bool = False  # that window is scored even in a calm
    last: bool = False  # its segment ends in it
    barrier: bool = False  # it and those before it are read before any later one
    tracked: bool = False  # by the rules and the detector
    calm: bool = False  # and that was done on the calm path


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
    calm: bytes = b""  # on the calm path, the numbers that stand in for its tracker's and its slow scale's
    luck: int = 0  # by which sources take turns at the model, or a fleet's windows would come in waves
    ended_at: int = 0  # the slot after its last finished segment
    repeats_until: int = 0  # since its clock stepped back, the slots before this one come a second time
    # The times, origin and offsets of recent blocks.
    marks: list[tuple[int, int, str, int, int]] = field(default_factory=list)

    @classmethod
    def named(cls, name: str, params: Parameters) -> Self:
        unknown, own = params.unknown_device, _own_settings(name, params)
        return cls(Health(name), own, DeviceLearner(), unknown, _NO_ROWS, unknown, **_UNUSED)

    def fits(self, params: Parameters) -> bool:
        """Whether its own settings are still those that it was made with."""
        return self.own_settings == _own_settings(self.health.source, params)

    def afresh(self, params: Parameters) -> Self:
        """With its health alone."""
        other = self.named(self.health.source, params)
        # No switch may come to replace what new sources share: a device of one channel is the unknown one.
        other.switch([], params.of(other.device))
        other.health = self.health
        return other

    @property
    def events(self) -> list[Disturbance]:
        """Those that are not yet done with."""
        events = self.tracker.lifecycle.events if self.tracker else []
        return [*events, self.model_trigger.event] if self.model_trigger.event else events

    @property
    def is_disturbed(self) -> bool:
        """Whether its next hops may announce an event."""
        trigger, tracker, slow = self.model_trigger, self.tracker, self.slow
        if trigger.event or trigger.streak:
            return True
        return not self.calm and bool((tracker and tracker.lifecycle.events) or slow.excursions.current)

    def ongoing(self, params: Parameters) -> list[str]:
        """The ids of the events that are open, or whose conditions still hold, at its newest sample."""
        if self.tracked.triggered:
            return []
        fast = [event for event in self.events if event.published]
        return self.slow.events.ongoing(fast, self.health.source, params.of(self.tracked))

    def switch(self, hops: list[Hop], params: Parameters) -> Counter[str]:
        """Ends the rows of the device that it was, before it takes those of `params`."""
        problems = self.finish(hops, params)
        device, health = params.device, self.health
        if device.signal != self.device.signal or not health.signal_kind:
            self.trend = Trend()
        elif hops:  # each sort of device is measured by itself, and the trend must get its points in order
            hops[-1].barrier = True
        self.device, self.cleaner = device, _cleaner(device)
        self.luck = zlib.crc32(health.source.encode())
        health.signal_kind, health.triggered = device.kind, device.triggered
        health.rate_hz, health.nominal_hz = device.rate_hz, device.nominal_hz
        return problems

    def finish(self, hops: list[Hop], params: Parameters) -> Counter[str]:
        if not self.health.signal_kind:
            return Counter()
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
            read = segment.read = segment.read + params.hop
            whole = segment.has_window(read - params.window, read)
            turn = not (read // params.hop + self.luck) % params.hops_a_window
            hops.append(Hop(self, segment, self.trend, params, read, whole, turn))

    def end_segment(self, hops: list[Hop], params: Parameters) -> None:
        if self.segment:
            hops.append(
                Hop(self, self.segment, self.trend, params, self.segment.read + params.hop, last=True)
            )
            self.segment = None

    def begin(self, segment: Segment, params: Parameters) -> None:
        segment.begun = True
        if params.device != self.tracked or self.tracker is None:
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
        if before.signal != params.signal or not tracker:  # and not just found to be continuous
            self.slow = SlowScale()
        self.ended_at = int(params.slots.of(np.array([before.slots.time_ns(self.ended_at)]))[0])
        if tracker and (before.signal.kind, before.meter.phases) == (params.signal.kind, params.meter.phases):
            self.tracker.voltage = tracker.voltage
        else:
            self.ended_at = 0

    def _fresh_tracker(self, params: Parameters) -> Tracker:
        return Tracker.fresh(params, params.settings.source(self.health.source).base_voltage)

    def trim(self, params: Parameters) -> None:
        params, is_tracked = params.of(self.device), self.tracked == self.device
        if self.tracker and is_tracked:
            self.slow.trim(self.trend, params.trend)
        if segment := self.segment:
            # The model may yet open an event in the third window that it skipped.
            needed = segment.read - params.history - max(0, self.model_trigger.skipped - 2) * params.hop
            for disturbance in self.events if is_tracked and self.is_disturbed else ():
                if disturbance.needs_samples:
                    needed = min(needed, disturbance.capture_start(segment.read, params))
            segment.forget_before(needed)
        if len(marks := self.marks) > _FEW_MARKS:
            oldest_ns = params.slots.time_ns(segment.base) if segment else 0
            while marks and marks[0][1] < oldest_ns:
                del marks[0]
            del marks[:-_MAX_MARKS]


def _cleaner(device: Device) -> Cleaner:
    return Cleaner(Aligner(device.triggered), list(range(len(device.channels))))


def _own_settings(name: str, params: Parameters) -> str:
    settings = params.settings
    own = settings.source(name).model_dump(exclude={"area"}, exclude_none=True) if settings.sources else None
    return str(own or "")
