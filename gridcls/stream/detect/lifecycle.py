"""The life of an event, as one state machine. Times are slots.

At most one event of a source is active (PENDING or OPEN), and it takes whatever picks up. An event that was
cut short (CUT or STANDING) keeps the elements that it held, so that they open no other. Only a further
move from where they stood does.
"""

from msgspec import field

from gridcls.records import State
from gridcls.signals.readings import Frame
from gridcls.signals.reclosing import LowVoltage
from gridcls.signals.rules import LOW_VOLTAGE, OFF_NOMINAL, SLOW_CLASSES, Pickup, Pickups
from gridcls.stream.detect.disturbance import Disturbance, Stage
from gridcls.stream.detect.parameters import Parameters
from gridcls.wire import Checkpointed

PENDING, BRIEF, CUT, OPEN, STANDING, DONE = Stage
WINDOW_WHOLE, WORSE, DROPOUT = "window whole", "worse", "dropout"
CUT_SHORT, RESUME, DISCARD = "cut short", "resume", "discard"

# From a stage, by a trigger, to the next stage; and whether that publishes the event.
TRANSITIONS: dict[tuple[Stage, str], tuple[Stage, bool]] = {
    (PENDING, WINDOW_WHOLE): (OPEN, True),  # the model names it from that window
    (PENDING, DROPOUT): (BRIEF, False),
    (PENDING, CUT_SHORT): (CUT, False),
    (PENDING, DISCARD): (DONE, False),  # a habit, a forerunner, or a wrong reference voltage
    (BRIEF, WINDOW_WHOLE): (DONE, True),
    (BRIEF, DISCARD): (DONE, False),
    (CUT, WINDOW_WHOLE): (STANDING, True),
    (CUT, CUT_SHORT): (CUT, False),
    (CUT, DROPOUT): (BRIEF, False),
    (OPEN, WORSE): (OPEN, True),
    (OPEN, DROPOUT): (DONE, True),
    (OPEN, CUT_SHORT): (STANDING, True),  # by a gap, by events.max_length_s, or by a fault within it
    (STANDING, RESUME): (OPEN, False),  # the fault within it is over
    (STANDING, WORSE): (STANDING, True),
    (STANDING, CUT_SHORT): (STANDING, True),  # with its length so far
    (STANDING, DROPOUT): (DONE, True),  # with its true length
}


def advance(event: Disturbance, trigger: str) -> None:
    """The one place where a stage changes."""
    news = event.stage is not STANDING or event.is_measured
    if trigger == DROPOUT and event.state == "open":
        event.state = "closed"
    event.stage, publishes = TRANSITIONS[event.stage, trigger]
    event.due |= publishes and news


def end(event: Disturbance, state: State) -> None:
    """The event takes no more pickups, and is published from now on in this state."""
    event.state = state
    event.withhold(LowVoltage.COUNT)
    advance(event, CUT_SHORT if event.elements else DROPOUT)


class Lifecycle(Checkpointed):
    """The events of one source that the rules and the change detector opened, oldest first."""

    events: list[Disturbance] = field(default_factory=list)
    done_at: int = 0  # the end of the last one that was taken off the list

    @property
    def active(self) -> Disturbance | None:
        last = self.events[-1] if self.events else None
        return last if last is not None and last.stage in (PENDING, OPEN) else None

    def stand(self, frame_end: int, pickups: Pickups, params: Parameters) -> tuple[dict[str, Pickup], bool]:
        """Gives the standing events their share of a frame.

        Returns the rest of what is picked up, and whether a voltage that stood has returned.
        """
        fresh = {element: pickup for element, pickup in pickups.items() if pickup}
        standing = [event for event in self.events if event.stage in (CUT, STANDING)]
        if not standing:
            return fresh, False
        stood = {element: level for event in standing for element, level in event.elements.items()}
        fresh = {e: p for e, p in fresh.items() if e not in stood or _has_moved(p, stood[e], params)}
        if any(pickup.condition == "interruption" for pickup in fresh.values()):
            fresh |= {e: p for e, p in pickups.items() if p and p.condition == "interruption"}
        returned = False
        for event in standing:
            own = []
            for element in event.elements.keys() & pickups.keys():
                if (pickup := pickups[element]) is None:
                    returned |= element.isdigit()
                    del event.elements[element]
                elif element not in fresh:
                    own.append(pickup)
                    if pickup.condition in LOW_VOLTAGE:  # after a partial return, the next fall is news
                        event.elements[element] = max(event.elements[element], pickup.value)
            event.note_standing(frame_end, own, params)
            if not event.elements:
                advance(event, DROPOUT)
            elif event.state == "open" and frame_end - event.onset >= params.max_event:
                end(event, "capped")
        return fresh, returned

    def pick_up(
        self, slot: int, first_slot: int, fresh: dict[str, Pickup], kinds_of_step: int, params: Parameters
    ) -> Disturbance:
        """The event that a frame with these pickups, or with a step, belongs to.

        A new one begins where its limit was first passed, but not before `first_slot`. What stays with the
        event before it is taken out of `fresh`.
        """
        by_voltage = any(pickup.is_fast_voltage for pickup in fresh.values())
        if event := self.active:
            # A fault needs its own onset, however restless the source was before it.
            joins = slot - (event.voltage_until or event.onset) <= params.lead
            if not by_voltage or (joins and not event.falls_again(slot, fresh, params)):
                return event
            event.elements = {e: level for e, level in event.elements.items() if not e.isdigit()}
            if event.stage is PENDING and event.is_step:
                self.discard(event)  # it was only this one's forerunner
            else:
                end(event, "open" if event.elements else "closed")
                for element in event.elements.keys() & fresh.keys():
                    del fresh[element]
        held = 0 if by_voltage else max((pickup.held_frames for pickup in fresh.values()), default=0)
        onset = self.earliest(max(slot - min(held * params.frame, params.dated_back), first_slot), slot)
        event = Disturbance.at(onset, kinds_of_step)
        event.overlaps = any(other.elements for other in self.events)
        self.events.append(event)
        return event

    def earliest(self, slot: int, now: int) -> int:
        """An onset that is dated back to `slot` still comes after the events that are over."""
        # After a step of the clock, an earlier event may lie ahead.
        over = (event for event in self.events if not event.elements and event is not self.active)
        ends = [self.done_at, *(event.end for event in over)]
        return max([slot, *(end for end in ends if end <= now)])

    def frame_ends(
        self,
        frame_end: int,
        frame: Frame,
        pickups: Pickups,
        fresh: dict[str, Pickup],
        waits: bool,
        params: Parameters,
    ) -> None:
        """An event that `waits`, on an overcurrent, a reclose or a transient to be judged, stays open."""
        if not (event := self.active):
            return
        for element in (event.elements.keys() & pickups.keys()) - fresh.keys():
            del event.elements[element]
        masked = all(value != value for value in (*frame.voltage, *frame.steps, frame.frequency))
        event.masked = event.masked + params.frame if masked else 0
        if event.masked > params.max_gap + (3 * params.frame if params.waveform else 0):
            self._cut_off(event, frame_end - event.masked, params)
        elif frame_end - event.active_until >= params.tail and not waits:
            self._end(event, "closed")
        elif frame_end - event.onset >= params.max_event:
            self._end(event, "capped")

    def can_rest(self, hop_end: int, params: Parameters) -> bool:
        """Whether frames in which nothing picks up could at most close the active event, as `rest` does."""
        if any(event.elements or event.withheld or event.stage in (CUT, STANDING) for event in self.events):
            return False
        return not ((active := self.active) and hop_end - active.onset >= params.max_event)

    def rest(self, hop_end: int, params: Parameters) -> None:
        """Takes a whole hop of such frames, none of them masked."""
        if event := self.active:
            event.masked = 0
            if hop_end - event.active_until >= params.tail:
                self._end(event, "closed")

    def samples_stop(self, slot: int, params: Parameters) -> None:
        for event in self.events:
            if event.stage in (CUT, STANDING):
                advance(event, CUT_SHORT)
                event.state = "truncated" if event.state == "open" else event.state
        if active := self.active:
            self._cut_off(active, slot, params)

    def discard(self, event: Disturbance) -> None:
        advance(event, DISCARD)
        self.events = [other for other in self.events if other is not event]

    def unannounced(self, hop_end: int, params: Parameters) -> list[Disturbance]:
        """Those whose window becomes whole with this hop, and the emergencies that cannot wait for that."""
        waiting = (event for event in self.events if event.stage in (PENDING, BRIEF, CUT))
        return [
            event
            for event in waiting
            if hop_end >= event.waiting_since + params.tail
            or (params.is_slow and event.gravity(params).severity == "critical")
        ]

    def is_due(self, hop_end: int, params: Parameters) -> bool:
        """Whether a hop that is yet to be read will announce an event, or close one unless it goes on."""
        active = self.active
        closes = active is not None and hop_end - active.active_until >= params.tail
        return closes or bool(self.unannounced(hop_end, params))

    def hop_ends(self, hop_end: int, params: Parameters) -> list[Disturbance]:
        """Returns the events to publish."""
        for event in self.events:
            if (
                event.stage in (OPEN, STANDING)
                and event.published
                and event.gravity(params).exceeds(event.published)
            ):
                advance(event, WORSE)
        for event in self.unannounced(hop_end, params):
            advance(event, WINDOW_WHOLE)
        due = [event for event in self.events if event.due]
        self.done_at = max((event.end for event in self.events if event.stage is DONE), default=self.done_at)
        self.events = [event for event in self.events if event.stage is not DONE]
        if self.events and (last := self.events[-1]).stage is STANDING and last.state == "open":
            advance(last, RESUME)
        return due

    def _cut_off(self, event: Disturbance, slot: int, params: Parameters) -> None:
        # Had it been over for a while, the silence hides nothing of it.
        self._end(event, "truncated" if event.active_until + params.lead > slot else "closed")

    def _end(self, event: Disturbance, state: State) -> None:
        for other in self.events:
            if other is not event and other.stage in (CUT, STANDING):
                other.elements = {e: level for e, level in other.elements.items() if e not in event.elements}
                if not other.elements:
                    advance(other, DROPOUT)
        end(event, state)


def _has_moved(pickup: Pickup, stood: float, params: Parameters) -> bool:
    limits, value = params.settings.rules, pickup.value
    if pickup.condition in OFF_NOMINAL:
        return value * stood < 0 or abs(value) > abs(stood) + limits.frequency_hz
    if pickup.condition in (*SLOW_CLASSES, "rocof"):
        return False
    if pickup.condition == "swell":
        return value > limits.swell_pu * max(stood, 1)
    return stood >= limits.interruption_pu + limits.hysteresis_pu and value < limits.sag_pu * min(stood, 1)
