"""An excursion or an oscillation as an event, with the fast events that are the same disturbance."""

import math
from typing import Any

from msgspec import field

from gridcls.records import Event, State
from gridcls.signals.rules import FREQUENCY_CLASSES, OFF_NOMINAL, gravest_first
from gridcls.signals.samples import SECOND
from gridcls.signals.slow.excursions import Excursion
from gridcls.signals.slow.oscillations import Oscillation
from gridcls.signals.slow.spectra import QUANTITIES
from gridcls.stream.detect.disturbance import Disturbance
from gridcls.stream.detect.parameters import Parameters
from gridcls.wire import Checkpointed

EXCURSION = -1  # as a finder, beside the numbers of the bands
SAME_ONSET_NS = 3 * SECOND
# At fewer readings a second, a grid's usual modes are aliased, so that no frequency can be given.
_UNALIASED_RATE_HZ = 3.0


class SlowEvent(Checkpointed):
    finder: int | None  # None once that is done with it, and only a joined event goes on
    named: (
        Disturbance  # gives it its id, window and the model's name. The fast event that it began as, if any
    )
    trace: dict[str, Any]
    start_ns: int
    capture_from: int | None  # a point of the trend; None once the whole capture has been sent
    end_ns: int = 0
    state: State = "open"
    condition: str = ""
    measures: dict[str, Any] = field(default_factory=dict)
    published: list[float] = field(default_factory=list)  # its size in the last message, coarsely
    joined: dict[int, Event] = field(default_factory=dict)  # by their onsets, as last announced

    def measure(self, found: Excursion | Oscillation, final: bool, params: Parameters) -> bool:
        """Says whether it has changed enough to be published again."""
        if isinstance(found, Excursion):
            before_hz = params.signal.nominal_frequency_hz + found.before
            self.condition = "frequency_rise" if found.side > 0 else "frequency_drop"
            self.measures = {
                "frequency_hz": round(before_hz + found.change, 4),
                "change_hz": round(found.change, 4),
                "settled_hz": round(params.signal.nominal_frequency_hz + found.settled, 4),
            }
            size = [math.log(abs(found.change), 1.5) // 1]
        else:
            self.condition, damping = "oscillation", found.damping_ratio(final)
            self.measures = {
                "oscillating": QUANTITIES[found.reported],
                "amplitude": round(found.amplitude, 5),
            }
            size = [found.reported, math.log2(found.amplitude) // 1]
            if params.signal.sample_rate_hz >= _UNALIASED_RATE_HZ:
                self.measures["mode_hz"] = round(found.mode_hz, 3)
                if damping is not None:
                    self.measures["damping_ratio"] = round(damping, 4) + 0.0
                    size.append(round(min(damping, 0) * 200))
        news, self.published = size != self.published, size
        return news

    def is_same(self, fast: Event, stepped: bool) -> bool:
        """Whether a fast event is this disturbance. `stepped` if it stands out from what went just before."""
        if abs(fast.start_ns - self.start_ns) <= SAME_ONSET_NS:
            during = together = True
        else:
            together = False
            during = fast.state == "open" or fast.end_ns > self.start_ns
        if self.condition == "oscillation":
            return not fast.conditions and (together or (during and not stepped))
        by_frequency = bool(fast.conditions) or "frequency" in fast.measures.get("changed", ())
        return set(fast.conditions) <= {*FREQUENCY_CLASSES} and (together or (during and by_frequency))

    def event(self, source: str, params: Parameters) -> Event:
        parts = sorted(self.joined.values(), key=lambda part: part.end_ns)
        conditions = gravest_first({self.condition, *(c for part in parts for c in part.conditions)}, False)
        # An emergency ends when its rule does.
        emergencies = [part.end_ns for part in parts if set(part.conditions) & {*OFF_NOMINAL}]
        end_ns = max(emergencies or [self.end_ns, *(part.end_ns for part in parts)])
        states = [self.state, *(part.state for part in parts)]
        last = parts[-1].state if parts and parts[-1].end_ns >= self.end_ns else self.state
        state: State = "capped" if "capped" in states else "open" if "open" in states else last
        return Event(
            id=self.named.id(source, params),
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
