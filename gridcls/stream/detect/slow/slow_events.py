"""The slow events of one source: when each is published, and which fast events are part of it.

The fast time scale often sees the start of a loss first. Its event is then published again under the same
id, with the slow class. A fast event that comes later is published as news of the slow one.
"""

import math
from collections.abc import Callable

import numpy as np
from msgspec import field, structs

from gridcls.records import Event
from gridcls.signals.rules import FREQUENCY_CLASSES
from gridcls.signals.samples import SECOND, stable_id
from gridcls.signals.slow.excursions import Excursion
from gridcls.signals.slow.oscillations import Oscillation
from gridcls.stream.detect.announcement import Announcement
from gridcls.stream.detect.disturbance import Disturbance
from gridcls.stream.detect.parameters import Parameters
from gridcls.stream.detect.slow.slow_event import EXCURSION, SAME_ONSET_NS, Found, SlowEvent, condition
from gridcls.stream.detect.slow.trends import TrendReading
from gridcls.wire import Checkpointed

_REMEMBERED_NS = 30 * SECOND
_STEPS_BEFORE_S = 10.0
_SAME_MODE, _WELL_DAMPED = 0.12, 0.03
_STANDS_OUT = 2.5

# Makes a disturbance with this onset, with a window and a trace from the samples that are still at hand.
Excerpt = Callable[[int], Disturbance]


class SlowEvents(Checkpointed):
    going: list[SlowEvent] = field(default_factory=list)
    suspected: Disturbance | None = None  # an excursion, whose first samples will be gone by its verdict
    recent: tuple[Disturbance, Event] | None = None  # the last fast event that may be a slow one's start
    fast_until_ns: int = 0
    slow_until_ns: int = 0
    excursion_ns: int = 0  # the start of the last one

    @property
    def is_busy(self) -> bool:
        return bool(self.going or self.recent or self.suspected)

    def covers(self, start_ns: int) -> bool:
        """Whether something that starts then overlaps a slow event."""
        return start_ns < self.slow_until_ns or any(event.finder is not None for event in self.going)

    def ongoing(self, fast: list[Disturbance], source: str, params: Parameters) -> list[str]:
        """The ids of what goes on now, given the fast events that do."""
        joined = {onset for event in self.going for onset in event.joined}
        alone = [one.id(source, params) for one in fast if one.onset not in joined]
        return [*alone, *(event.id for event in self.going)]

    def join(self, fast: Announcement, reading: TrendReading | None, source: str) -> Announcement:
        """What to publish in place of a fast event: itself, or the slow event that it is part of."""
        onset, part, params = fast.disturbance.onset, fast.event, fast.params
        event = next((event for event in self.going if onset in event.joined), None)
        if event and event.id != part.id and not event.can_hold(part):
            # It began as a mere step, and has proved to be a disturbance of its own.
            del event.joined[onset]
            part.trace["overlaps"] = fast.disturbance.overlaps = True
            event, fast = None, fast._replace(first=True)
        elif event is None and fast.first and reading and self.going:
            stepped = _stands_out(reading, params)
            event = next((e for e in self.going if e.finder is not None and e.is_same(part, stepped)), None)
        if event:
            event.join(onset, part)
            return event.announce(False, reading, source, params)
        self.fast_until_ns = max(self.fast_until_ns, part.end_ns)
        if set(part.conditions) <= {*FREQUENCY_CLASSES}:
            self.recent = (fast.disturbance, part)
        elif self.recent and self.recent[0].onset == onset:
            self.recent = None
        return fast

    def report(
        self,
        found: dict[int, Found],
        reading: TrendReading,
        last: bool,
        excerpt: Excerpt,
        source: str,
        params: Parameters,
    ) -> list[Announcement]:
        """The slow events to publish after a hop. `last` if the samples stop in it."""
        announcements, meter = [], params.trend
        for finder, one in found.items():
            event, first = next((event for event in self.going if event.finder == finder), None), False
            if event is None:
                if isinstance(one, Excursion) and not one.side:
                    onset = meter.slot(one.onset)
                    missing = self.suspected is None or self.suspected.onset != onset
                    if missing and meter.slot(reading.end) >= onset + params.tail:
                        self.suspected = excerpt(onset)
                    continue
                if isinstance(one, Oscillation) and self._is_part_of_another(one, params):
                    continue
                event = self._open(finder, one, reading, excerpt, source, params)
                first = not event.joined
            if event.update(one, reading.end, last, params):
                announcements.append(event.announce(first, reading, source, params))
            self.slow_until_ns = max(self.slow_until_ns, event.end_ns)
        return announcements

    def tidy(self, now_ns: int, suspected: bool, fast: list[Disturbance]) -> None:
        """Forgets what is done with, given the fast events that go on."""
        self.going = [e for e in self.going if e.finder is not None or any(f.onset in e.joined for f in fast)]
        if self.recent and now_ns > self.recent[1].end_ns + _REMEMBERED_NS:
            self.recent = None
        if not suspected:
            self.suspected = None

    def trim(self, needed: int) -> int:
        """Returns the first point of the trend that is needed. The model has by now named what is new."""
        if self.recent and self.recent[0].capture:
            self.recent = (structs.replace(self.recent[0], capture=None), self.recent[1])
        for event in self.going:
            if event.named.capture:
                event.named = structs.replace(event.named, capture=None)
            if event.capture_from is not None:
                needed = min(needed, event.capture_from)
        return needed

    def interrupt(self) -> None:
        """After a long gap. They were published as cut short when it began."""
        for event in self.going:
            event.finder = event.capture_from = None
        self.recent, self.fast_until_ns, self.slow_until_ns = None, 0, 0

    def _is_part_of_another(self, oscillation: Oscillation, params: Parameters) -> bool:
        """The ringdown that every loss leaves; or another band's mode, seen at its edge or as a harmonic."""
        start_ns = params.slots.time_ns(params.trend.slot(oscillation.onset))
        damped = (oscillation.damping_ratio(False) or 0) > _WELL_DAMPED
        if damped and abs(start_ns - self.excursion_ns) <= 2 * SAME_ONSET_NS:
            return True
        modes = (event.measures.get("mode_hz") for event in self.going if event.finder is not None)
        ratios = [oscillation.mode_hz / hertz for hertz in modes if hertz]
        if any(abs(ratio - order) < _SAME_MODE for ratio in ratios for order in (1, 2, 3)):
            oscillation.onset = oscillation.end  # should it outlast the other, it is an event from there on
        return oscillation.onset >= oscillation.end

    def _open(
        self,
        finder: int,
        one: Found,
        reading: TrendReading,
        excerpt: Excerpt,
        source: str,
        params: Parameters,
    ) -> SlowEvent:
        meter = params.trend
        kept = max(
            reading.segment.first, one.first if isinstance(one, Oscillation) else reading.end - meter.history
        )
        first = max(one.onset, kept)
        onset = meter.slot(first)
        named = self.suspected if self.suspected and self.suspected.onset == onset else excerpt(onset)
        # So much that a replay of the capture can learn what is usual first.
        start_ns, capture_from = params.slots.time_ns(onset), first - meter.history
        # A fault at the very same moment is another event.
        own_id, trace = stable_id("e", f"{finder}:{source}", start_ns), dict(named.trace)
        event = SlowEvent(finder, own_id, named, condition(one), trace, start_ns, max(capture_from, kept))
        if self.recent and event.is_same(self.recent[1], False):
            (event.named, fast), self.recent = self.recent, None
            event.join(event.named.onset, fast)
            event.id, event.trace = fast.id, dict(fast.trace)
            event.start_ns = fast.start_ns if fast.start_ns <= start_ns + SAME_ONSET_NS else start_ns
        elif start_ns < self.fast_until_ns or self.covers(start_ns):
            event.trace["overlaps"] = True
        self.going.append(event)
        self.excursion_ns = start_ns if finder == EXCURSION else self.excursion_ns
        return event


def _stands_out(reading: TrendReading, params: Parameters) -> bool:
    """Whether the last window's trend has a step well beyond those of the seconds before."""
    meter = params.trend
    own = min(meter.history // 2, math.ceil(params.window / params.hop + 1) * meter.decimator.points)
    first = reading.end - min(meter.history, own + max(own, round(_STEPS_BEFORE_S * meter.rate_hz)))
    steps = np.nan_to_num(np.abs(np.diff(reading.segment.cut(first, reading.end), axis=0)))
    return bool((steps[-own:].max(axis=0) > _STANDS_OUT * steps[:-own].max(axis=0)).any())
