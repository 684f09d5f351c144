"""An excursion or an oscillation as an event, with the fast events that are the same disturbance."""

import math
from typing import Any

from msgspec import field

from gridcls.records import Capture, Event, State
from gridcls.signals.rules import FREQUENCY_CLASSES, OFF_NOMINAL, gravest_first
from gridcls.signals.samples import SECOND
from gridcls.signals.slow.excursions import Excursion
from gridcls.signals.slow.oscillations import Oscillation
from gridcls.signals.slow.spectra import QUANTITIES
from gridcls.stream.detect.announcement import Announcement
from gridcls.stream.detect.disturbance import Disturbance
from gridcls.stream.detect.parameters import Parameters
from gridcls.stream.detect.slow.trends import TrendReading
from gridcls.wire import Checkpointed

EXCURSION = -1  # as a finder, beside the numbers of the bands
SAME_ONSET_NS = 3 * SECOND
# At fewer readings a second, a grid's usual modes are aliased, so that no frequency can be given.
_UNALIASED_RATE_HZ = 3.0
_CAPTURE_S = 150.0

Found = Excursion | Oscillation


def condition(found: Found) -> str:
    if isinstance(found, Oscillation):
        return "oscillation"
    return "frequency_rise" if found.side > 0 else "frequency_drop"


class SlowEvent(Checkpointed):
    finder: int | None  # None once that is done with it, and only a joined event goes on
    id: str
    named: Disturbance  # has its window and the model's name: the fast event that it began as, if any
    condition: str
    trace: dict[str, Any]
    start_ns: int
    capture_from: int | None  # a point of the trend; None once the whole capture has been sent
    end_ns: int = 0
    state: State = "open"
    measures: dict[str, Any] = field(default_factory=dict)
    published: list[float] = field(default_factory=list)  # its size in the last message, coarsely
    joined: dict[int, Event] = field(default_factory=dict)  # by their onsets, as last announced

    def update(self, found: Found, now: int, last: bool, params: Parameters) -> bool:
        """Says whether to publish it. `now` is a point of the trend, and `last` if the samples stop there."""
        meter, before = params.trend, (self.state, self.published)
        self.end_ns = params.slots.time_ns(meter.slot(found.end if isinstance(found, Oscillation) else now))
        long = meter.slot(now - found.onset) >= params.max_event
        self.state = "closed" if found.over else "truncated" if last else "capped" if long else "open"
        self.finder = None if found.over else self.finder
        self.published = self._measure(found, found.over or last, params)
        return (self.state, self.published) != before or self._capture_is_full(now, params)

    def join(self, onset: int, fast: Event) -> None:
        # Those that were only steps have no more to say, and an oscillation can make any number.
        self.joined = {at: one for at, one in self.joined.items() if one.conditions or one.state == "open"}
        self.joined[onset] = fast

    def announce(
        self, first: bool, reading: TrendReading | None, source: str, params: Parameters
    ) -> Announcement:
        capture, meter = None, params.trend
        if reading and self.capture_from is not None:
            values, signal = meter.decimator.as_phasors(reading.segment.cut(self.capture_from, reading.end))
            capture = Capture(params.slots.time_ns(meter.slot(self.capture_from)), values, signal)
            if self._capture_is_full(reading.end, params):
                self.capture_from = None
        return Announcement(self.named, self._event(source, params), capture, first, params)

    def can_hold(self, fast: Event) -> bool:
        return set(fast.conditions) <= {*(() if self.condition == "oscillation" else FREQUENCY_CLASSES)}

    def is_same(self, fast: Event, stepped: bool) -> bool:
        """Whether a fast event is this disturbance. `stepped` if it stands out from what went just before."""
        if abs(fast.start_ns - self.start_ns) <= SAME_ONSET_NS:
            during = together = True
        else:
            together = False
            during = fast.state == "open" or fast.end_ns > self.start_ns
        if self.condition == "oscillation":
            return self.can_hold(fast) and (together or (during and not stepped))
        by_frequency = bool(fast.conditions) or "frequency" in fast.measures.get("changed", ())
        return self.can_hold(fast) and (together or (during and by_frequency))

    def _capture_is_full(self, now: int, params: Parameters) -> bool:
        return self.capture_from is not None and now - self.capture_from >= _CAPTURE_S * params.trend.rate_hz

    def _measure(self, found: Found, final: bool, params: Parameters) -> list[float]:
        """Returns its size, so coarsely that any change is worth a message."""
        if isinstance(found, Excursion):
            nominal_hz = params.signal.nominal_frequency_hz
            self.measures = {
                "frequency_hz": round(nominal_hz + found.before + found.change, 4),
                "change_hz": round(found.change, 4),
                "settled_hz": round(nominal_hz + found.settled, 4),
            }
            return [math.log(abs(found.change), 1.5) // 1]
        amplitude = found.amplitude / params.trend.decimator.gain(found.mode_hz)
        self.measures = {"oscillating": QUANTITIES[found.reported], "amplitude": round(amplitude, 5)}
        size = [found.reported, math.log2(found.amplitude) // 1]
        if params.signal.sample_rate_hz >= _UNALIASED_RATE_HZ:
            self.measures["mode_hz"] = round(found.mode_hz, 3)
            if (damping := found.damping_ratio(final)) is not None:
                damping = self.measures["damping_ratio"] = round(damping, 4) + 0.0
                size.append(float(damping < params.settings.metrics.severity.critical_below_damping))
        return size

    def _event(self, source: str, params: Parameters) -> Event:
        parts = sorted(self.joined.values(), key=lambda part: part.end_ns)
        conditions = gravest_first({self.condition, *(c for part in parts for c in part.conditions)}, False)
        # An emergency ends when its rule does.
        emergencies = [part.end_ns for part in parts if set(part.conditions) & {*OFF_NOMINAL}]
        end_ns = max(emergencies or [self.end_ns, *(part.end_ns for part in parts)])
        states = [self.state, *(part.state for part in parts if part.conditions or part.state == "open")]
        last = parts[-1].state if parts and parts[-1].end_ns >= self.end_ns else self.state
        state: State = "capped" if "capped" in states else "open" if "open" in states else last
        return Event(
            id=self.id,
            source=source,
            start_ns=self.start_ns,
            end_ns=end_ns,
            state=state,
            name=conditions[0],
            confidence=1.0,
            decided_by="rule",
            rule_class=conditions[0],
            measures=self._measures(parts),
            trace=dict(self.trace),
            conditions=conditions,
        )

    def _measures(self, parts: list[Event]) -> dict[str, Any]:
        measures = {name: value for part in parts for name, value in part.measures.items()} | self.measures
        if "change_hz" in measures:
            before_hz, side = measures["frequency_hz"] - measures["change_hz"], measures["change_hz"]
            # A rule reads every frame, and may follow the fall for longer.
            ruled = (part for part in parts if set(part.conditions) & {*OFF_NOMINAL})
            extremes = [measures["frequency_hz"], *(part.measures["frequency_hz"] for part in ruled)]
            measures["frequency_hz"] = max(extremes, key=lambda hertz: side * hertz)
            measures["change_hz"] = round(measures["frequency_hz"] - before_hz, 4)
        return measures
