"""One source's slow time scale: its finders, which are run hop by hop, and its events.

An event is found seconds after it began, so a quiet window is held back until nothing can be dated into it.
"""

import math

from msgspec import field

from gridcls.records import QuietWindow
from gridcls.signals.samples import SECOND
from gridcls.signals.slow.excursions import Excursions
from gridcls.signals.slow.oscillations import Oscillations
from gridcls.signals.slow.trend import FREQUENCY
from gridcls.stream.detect.slow.slow_event import EXCURSION, SAME_ONSET_NS, Found
from gridcls.stream.detect.slow.slow_events import SlowEvents
from gridcls.stream.detect.slow.trends import Trend, TrendMeter, TrendReading
from gridcls.wire import Checkpointed

_HELD_NS = 24 * SECOND


class SlowScale(Checkpointed):
    excursions: Excursions = field(default_factory=Excursions)
    bands: list[Oscillations] = field(default_factory=list)
    events: SlowEvents = field(default_factory=SlowEvents)
    held: list[QuietWindow] = field(default_factory=list)

    def hop(self, reading: TrendReading, live: bool, last: bool, meter: TrendMeter) -> dict[int, Found]:
        """By finder, what there may be news of. `live` if there is a voltage, `last` if the samples stop."""
        excursions, segment, end, ticks = self.excursions, reading.segment, reading.end, meter.ticks
        if reading.fresh:
            self._begin(meter)
        found: dict[int, Found] = {}
        for at, level in enumerate(reading.levels, 1 - len(reading.levels)):
            if excursions.current and excursions.current.side:
                found[EXCURSION] = excursions.current
            if excursions.tick(level if live else math.nan, ticks):
                until = (end // ticks.points + at) * ticks.points
                recent = segment.cut(until - (ticks.long + 1) * ticks.points, until)
                excursions.suspect(recent[:, FREQUENCY], until, ticks)
        if excursions.current:
            found.setdefault(EXCURSION, excursions.current)
        found |= self.look(reading, live, meter)
        if last:
            found |= {
                n: own.current for n, own in enumerate(self.bands) if own.current and own.current.confirmed
            }
        return found

    def look(self, reading: TrendReading, live: bool, meter: TrendMeter) -> dict[int, Found]:
        """The part of `hop` that looks for oscillations."""
        found: dict[int, Found] = {}
        segment, end = reading.segment, reading.end
        for number, amplitudes, peaked in reading.looks:
            band = self.bands[number]
            if (before := band.current) or live:
                first = max(segment.first, end - meter.history)
                band.look(amplitudes, peaked and live, segment.cut, first, end, meter.bands[number])
                if (oscillation := before or band.current) and oscillation.confirmed:
                    found[number] = oscillation
        return found

    def release(self, now_ns: int, last: bool) -> list[QuietWindow]:
        """The held windows that have proved quiet."""
        if self.events.going:
            start_ns = min(event.start_ns for event in self.events.going)
            self.held = [window for window in self.held if window.end_ns < start_ns - SAME_ONSET_NS]
        if not self.held or not (last or self.held[0].end_ns <= now_ns - _HELD_NS):
            return []
        if self.excursions.current or any(band.in_doubt for band in self.bands):
            # Of a source that is always in doubt, only the newest wait.
            self.held = [w for w in self.held if not last and w.end_ns > now_ns - 4 * _HELD_NS]
            return []
        quiet = [window for window in self.held if last or window.end_ns <= now_ns - _HELD_NS]
        self.held = self.held[len(quiet) :]
        return quiet

    def trim(self, trend: Trend, meter: TrendMeter) -> None:
        if not (segment := trend.segment):
            return
        needed = segment.end - meter.history
        for band in self.bands:
            if band.current:
                needed = min(needed, band.current.first)
        segment.forget_before(self.events.trim(needed) if self.events.is_busy else needed)

    def _begin(self, meter: TrendMeter) -> None:
        """After a long gap. What is usual for the source still holds."""
        self.bands = self.bands or [Oscillations() for _ in meter.bands]
        self.excursions.interrupt()
        for band in self.bands:
            band.current = None
        self.events.interrupt()
