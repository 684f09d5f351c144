"""One source's slow time scale: runs its detectors hop by hop, and keeps their events.

An event is found seconds after it began. So a fast event is remembered for a while, in case it proves to
have been the start of a slow one, and a quiet window is held back until nothing can be dated into it.
"""

import math
from collections.abc import Callable

import numpy as np
from msgspec import field

from gridcls.records import Capture, Event, QuietWindow
from gridcls.signals.samples import SECOND
from gridcls.signals.slow.excursions import Excursion, Excursions
from gridcls.signals.slow.oscillations import Oscillation, Oscillations
from gridcls.signals.slow.trend import FREQUENCY
from gridcls.stream.detect.announcement import Announcement
from gridcls.stream.detect.disturbance import Disturbance
from gridcls.stream.detect.parameters import Parameters
from gridcls.stream.detect.slow.slow_event import EXCURSION, SAME_ONSET_NS, SlowEvent
from gridcls.stream.detect.slow.trends import Trend, TrendReading
from gridcls.wire import Checkpointed

_HELD_NS, _REMEMBERED_NS = 24 * SECOND, 30 * SECOND
_CAPTURE_LEAD_S, _CAPTURE_S = 10.0, 130.0
_SAME_MODE, _DAMPED = 0.12, 0.03
_STANDS_OUT = 2.5

# A disturbance with this onset, and the window and trace of the samples that are still at hand.
Excerpt = Callable[[int], Disturbance]


class SlowScale(Checkpointed):
    excursions: Excursions = field(default_factory=Excursions)
    bands: list[Oscillations] = field(default_factory=list)
    events: list[SlowEvent] = field(default_factory=list)
    onset: Disturbance | None = None  # of the suspected excursion, whose samples will be gone by its verdict
    recent: tuple[Disturbance, Event] | None = None  # the last fast event
    fast_until_ns: int = 0
    slow_until_ns: int = 0
    excursion_ns: int = 0  # the start of the last one
    held: list[QuietWindow] = field(default_factory=list)

    def hop(
        self, reading: TrendReading, live: bool, params: Parameters
    ) -> dict[int, Excursion | Oscillation]:
        """Returns what its finders have in hand, including what ended in this hop."""
        meter, excursions, segment, end = params.trend, self.excursions, reading.segment, reading.end
        if reading.fresh:
            self._begin(len(meter.bands))
        found: dict[int, Excursion | Oscillation] = {}
        for at, level in enumerate(reading.levels, 1 - len(reading.levels)):
            if excursions.current and excursions.current.side:
                found[EXCURSION] = excursions.current
            if excursions.tick(level if live else math.nan, meter.ticks):
                last = (end // meter.ticks.points + at) * meter.ticks.points
                recent = segment.cut(last - (meter.ticks.long + 1) * meter.ticks.points, last)
                excursions.suspect(recent[:, FREQUENCY], last, meter.ticks)
                self.onset = None
        if excursions.current:
            found.setdefault(EXCURSION, excursions.current)
        for number, amplitudes, peaked in reading.looks:
            band = self.bands[number]
            if (before := band.current) or live:
                first = max(segment.first, end - meter.history)
                band.look(amplitudes, peaked and live, segment.cut, first, end, meter.bands[number])
                if (oscillation := before or band.current) and oscillation.confirmed:
                    found[number] = oscillation
        return found

    def report(
        self,
        found: dict[int, Excursion | Oscillation],
        reading: TrendReading,
        last: bool,
        excerpt: Excerpt,
        source: str,
        params: Parameters,
    ) -> list[Announcement]:
        """The slow events to publish after a hop. `last` if the samples stop in it."""
        announcements, meter = [], params.trend
        if last:
            found = {n: own.current for n, own in enumerate(self.bands) if own.current} | found
        for finder, one in found.items():
            if isinstance(one, Excursion):
                if self.onset is None and meter.slot(reading.end) >= meter.slot(one.onset) + params.tail:
                    self.onset = excerpt(meter.slot(one.onset))
                if not one.side:
                    continue
            elif not one.confirmed:
                continue
            event, first = next((event for event in self.events if event.finder == finder), None), False
            if event is None:
                if isinstance(one, Oscillation) and self._is_aftermath(one, params):
                    continue
                if isinstance(one, Oscillation) and self._is_echo(one):
                    one.onset = one.end  # should it outlast the other, it is its own from there
                    continue
                event, first = self._open(finder, one, reading, excerpt, params)
            if self._update(event, one, reading, last, params):
                announcements.append(self._announce(event, first, reading, source, params))
        return announcements

    def join(
        self, fast: Announcement, reading: TrendReading | None, source: str, params: Parameters
    ) -> Announcement:
        """What to publish in place of a fast event: itself, or the slow event that it is part of."""
        onset, part = fast.disturbance.onset, fast.event
        event = next((event for event in self.events if onset in event.joined), None)
        if event is None and fast.first and reading:
            going = (event for event in self.events if event.finder is not None)
            stepped = bool(self.events) and _stands_out(reading, params)
            event = next((event for event in going if event.is_same(part, stepped)), None)
        if event is None:
            self.recent, self.fast_until_ns = (fast.disturbance, part), max(self.fast_until_ns, part.end_ns)
            return fast
        # Those that were only steps have no more to say, and an oscillation can make any number.
        event.joined = {
            at: one for at, one in event.joined.items() if one.conditions or one.state != "closed"
        }
        event.joined[onset] = part
        return self._announce(event, False, reading, source, params)

    def ongoing(self, fast: list[Disturbance]) -> list[Disturbance]:
        """Those whose ids stand for what goes on now, given the fast events that do."""
        joined = {onset for event in self.events for onset in event.joined}
        return [*(one for one in fast if one.onset not in joined), *(event.named for event in self.events)]

    @property
    def is_busy(self) -> bool:
        return bool(self.events or self.held or self.recent or self.onset)

    def covers(self, start_ns: int) -> bool:
        """Whether something that starts then overlaps a slow event."""
        return start_ns < self.slow_until_ns or any(event.finder is not None for event in self.events)

    def tidy(self, now_ns: int, last: bool, fast: list[Disturbance]) -> list[QuietWindow]:
        """Forgets what is done with, given the fast events that go on. Returns the windows that were quiet."""
        self.events = [
            e for e in self.events if e.finder is not None or any(f.onset in e.joined for f in fast)
        ]
        if self.recent and now_ns > self.recent[1].end_ns + _REMEMBERED_NS:
            self.recent = None
        if not self.excursions.current:
            self.onset = None
        if not self.held or not (last or self.held[0].end_ns <= now_ns - _HELD_NS):
            return []
        if self.excursions.current or any(band.in_doubt for band in self.bands):
            if last:
                self.held = []
            return []
        quiet = [window for window in self.held if last or window.end_ns <= now_ns - _HELD_NS]
        self.held = self.held[len(quiet) :]
        return quiet

    def trim(self, trend: Trend, params: Parameters) -> None:
        if not (segment := trend.segment):
            return
        needed = segment.end - params.trend.history
        for band in self.bands:
            if band.current:
                needed = min(needed, band.current.first)
        for event in self.events:
            if event.capture_from is not None:
                needed = min(needed, event.capture_from)
        segment.forget_before(needed)

    def _begin(self, bands: int) -> None:
        """After a long gap. Its events were published as cut short when the gap began."""
        self.bands = self.bands or [Oscillations() for _ in range(bands)]
        self.excursions.interrupt()
        for band in self.bands:
            band.current = None
        for event in self.events:
            event.finder = event.capture_from = None
        self.recent, self.fast_until_ns, self.slow_until_ns = None, 0, 0

    def _is_aftermath(self, oscillation: Oscillation, params: Parameters) -> bool:
        """The ringdown that every loss leaves, unless it is poorly damped."""
        start_ns = params.slots.time_ns(params.trend.slot(oscillation.onset))
        damped = (oscillation.damping_ratio(False) or 0) > _DAMPED
        return damped and abs(start_ns - self.excursion_ns) <= 2 * SAME_ONSET_NS

    def _is_echo(self, oscillation: Oscillation) -> bool:
        """Of another band's: the same mode at the edge between them, or a harmonic."""
        modes = (e.measures.get("mode_hz") for e in self.events if e.finder is not None)
        ratios = (oscillation.mode_hz / hertz for hertz in modes if hertz)
        return any(abs(ratio - order) < _SAME_MODE for ratio in ratios for order in (1, 2, 3))

    def _open(
        self,
        finder: int,
        one: Excursion | Oscillation,
        reading: TrendReading,
        excerpt: Excerpt,
        params: Parameters,
    ) -> tuple[SlowEvent, bool]:
        """Also says whether it is a new event, and not a fast one under a new class."""
        meter = params.trend
        onset = meter.slot(one.onset)
        named = (self.onset if finder == EXCURSION else None) or excerpt(onset)
        start_ns = params.slots.time_ns(onset)
        kept = one.first if isinstance(one, Oscillation) else reading.end - meter.history
        capture_from = max(one.onset - round(_CAPTURE_LEAD_S * meter.rate_hz), kept, reading.segment.first)
        event = SlowEvent(
            finder,
            named,
            dict(named.trace),
            start_ns,
            capture_from,
            params.slots.time_ns(meter.slot(reading.end)),
        )
        event.measure(one, False, params)
        event.published = []
        if self.recent and event.is_same(self.recent[1], False):
            (event.named, fast), self.recent = self.recent, None
            event.joined[event.named.onset], event.trace = fast, dict(fast.trace)
            event.start_ns = fast.start_ns if fast.start_ns <= start_ns + SAME_ONSET_NS else start_ns
        elif start_ns < self.fast_until_ns or self.covers(start_ns):
            event.trace["overlaps"] = True
        self.held = [window for window in self.held if window.end_ns < start_ns - SAME_ONSET_NS]
        self.events.append(event)
        self.excursion_ns = start_ns if finder == EXCURSION else self.excursion_ns
        return event, not event.joined

    def _update(
        self,
        event: SlowEvent,
        one: Excursion | Oscillation,
        reading: TrendReading,
        last: bool,
        params: Parameters,
    ) -> bool:
        """Says whether to publish it."""
        meter, state = params.trend, event.state
        end = one.end if isinstance(one, Oscillation) else reading.end
        event.end_ns = params.slots.time_ns(meter.slot(end))
        self.slow_until_ns = max(self.slow_until_ns, event.end_ns)
        long = meter.slot(reading.end - one.onset) >= params.max_event
        event.state = "closed" if one.over else "truncated" if last else "capped" if long else "open"
        event.finder = None if one.over else event.finder
        news = event.measure(one, one.over or last, params)
        return news or event.state != state or self._has_capture(event, reading, params)

    def _has_capture(self, event: SlowEvent, reading: TrendReading, params: Parameters) -> bool:
        longest = _CAPTURE_S * params.trend.rate_hz
        return event.capture_from is not None and reading.end - event.capture_from >= longest

    def _announce(
        self, event: SlowEvent, first: bool, reading: TrendReading | None, source: str, params: Parameters
    ) -> Announcement:
        capture, meter = None, params.trend
        if reading and event.capture_from is not None:
            values, signal = meter.decimator.as_phasors(reading.segment.cut(event.capture_from, reading.end))
            capture = Capture(params.slots.time_ns(meter.slot(event.capture_from)), values, signal)
            if self._has_capture(event, reading, params):
                event.capture_from = None
        return Announcement(event.named, event.event(source, params), capture, first, params)


def _stands_out(reading: TrendReading, params: Parameters) -> bool:
    """Whether the last window's trend has a step well beyond those of the seconds before."""
    meter = params.trend
    own = min(meter.history // 2, math.ceil((params.window + params.hop) / meter.slot(1000) * 1000))
    first = reading.end - min(meter.history, own + round(_CAPTURE_LEAD_S * meter.rate_hz))
    steps = np.nan_to_num(np.abs(np.diff(reading.segment.cut(first, reading.end), axis=0)))
    return bool((steps[-own:].max(axis=0) > _STANDS_OUT * steps[:-own].max(axis=0)).any())
