"""All that the pipeline remembers of one source, and what it does with each hop of it."""

from typing import NamedTuple, Self

import msgspec
import numpy as np
from msgspec import field

from gridcls.records import Capture, Event, Health, Sample
from gridcls.signals.blindness import Blindness
from gridcls.signals.checkpointed import Checkpointed
from gridcls.signals.samples import Block, Floats, stable_id
from gridcls.stream.detect.alignment import Aligner, Run
from gridcls.stream.detect.cleaning import Intake
from gridcls.stream.detect.disturbance import Disturbance, Stage
from gridcls.stream.detect.model_trigger import Lookout, Verdict
from gridcls.stream.detect.parameters import Plan
from gridcls.stream.detect.segment import Stretch
from gridcls.stream.detect.tracker import Tracker

_FEW_MARKS, _MAX_MARKS = 12, 512


class Hop(msgspec.Struct, gc=False):
    """A hop that is ready to be read."""

    source: "Source"
    stretch: Stretch
    end: int
    last: bool = False  # its stretch ends in it


class Notice(NamedTuple):
    """A disturbance to report, as it stood at that moment. The model has yet to have its say."""

    disturbance: Disturbance
    event: Event
    capture: Capture | None
    first: bool


class Source(Checkpointed):
    health: Health
    intake: Intake
    tracker: Tracker | None = None  # until its first hop, which a name that is used once may never have
    lookout: Lookout = field(default_factory=Lookout)
    blindness: Blindness = field(default_factory=Blindness)
    stretch: Stretch | None = None
    ended_at: int = 0  # the slot after its last finished stretch
    repeats_until: int = 0  # since its clock stepped back, the slots before this one come a second time
    # The times, origin and offsets of recent blocks.
    marks: list[tuple[int, int, str, int, int]] = field(default_factory=list)

    @classmethod
    def named(cls, name: str, plan: Plan) -> Self:
        settings = plan.settings
        intake = Intake(Aligner(settings.is_triggered(name)), list(range(len(plan.signal.channels))))
        return cls(Health(name), intake)

    def fits(self, plan: Plan) -> bool:
        """Whether its own settings are still those that it was made with."""
        settings, name = plan.settings, self.health.source
        if settings.is_triggered(name) != self.intake.aligner.triggered:
            return False
        references = self.tracker.voltage.references if self.tracker else None
        bases = (
            {own.sliding if references.fixed else None for own in references.phases} if references else set()
        )
        return bases <= {settings.source(name).base_voltage}

    @property
    def events(self) -> list[Disturbance]:
        """Those that are not yet done with."""
        events = self.tracker.lifecycle.events if self.tracker else []
        return [*events, self.lookout.hunch] if self.lookout.hunch else events

    def ongoing(self, plan: Plan) -> list[str]:
        """The ids of the events that are open, or whose conditions still hold, at its newest sample."""
        events = [] if self.intake.aligner.triggered else self.events
        return [event.id(self.health.source, plan) for event in events if event.published]

    def mark(self, block: Block) -> None:
        times = block.time_ns
        self.marks.append(
            (times.item(0), times.item(-1), block.origin, block.first_offset, block.last_offset)
        )

    def extend(self, run: Run, hops: list[Hop], plan: Plan) -> None:
        slot, rows, after_break = run
        if after_break:
            self.end_stretch(hops, plan)
            self.stretch = Stretch(slot, slot, slot, rows[:0], slot - slot % plan.hop)
        self.append(rows, hops, plan, flawless=False)

    def append(self, rows: Floats, hops: list[Hop], plan: Plan, flawless: bool) -> None:
        """Adds rows that follow on, and the hops that they complete to `hops`."""
        stretch, good = self.stretch, len(rows)
        if stretch is None or not good:
            return
        slot = stretch.end
        stretch.append(rows, plan.window)
        end = stretch.end
        last_good = end - 1
        if not flawless and (masked := np.flatnonzero(np.isnan(rows).all(axis=1))).size:
            stretch.flawed_until = end
            good -= len(masked)
            last_good = slot + int(np.setdiff1d(np.arange(len(rows)), masked).max(initial=0))
        if good:
            health = self.health
            health.samples += good
            health.last_ns = plan.slots.time_ns(last_good)
            health.first_ns = health.first_ns or plan.slots.time_ns(stretch.first)
        while stretch.read + plan.hop <= end:
            stretch.read += plan.hop
            hops.append(Hop(self, stretch, stretch.read))

    def end_stretch(self, hops: list[Hop], plan: Plan) -> None:
        if self.stretch:
            hops.append(Hop(self, self.stretch, self.stretch.read + plan.hop, last=True))
            self.stretch = None

    def begin(self, stretch: Stretch, plan: Plan) -> None:
        stretch.begun = True
        if self.tracker is None or self.intake.aligner.triggered:
            # Records stand alone: what one shows must not depend on which came before it.
            self.tracker = Tracker.fresh(plan, plan.settings.source(self.health.source).base_voltage)
        else:
            self.repeats_until = self.ended_at if stretch.first < self.ended_at else 0
        self.tracker.resume(stretch.first, stretch.first - self.ended_at, plan)

    def look_out(
        self,
        hop: Hop,
        whole: bool,
        verdict: Verdict | None,
        crowd: int,
        notices: list[Notice],
        plan: Plan,
    ) -> Sample | None:
        """Shows the lookout the window that ends with this hop. `crowd` is the number of sources."""
        tracker, lookout, first = self.tracker, self.lookout, hop.end - plan.window
        assert tracker  # made by `begin`
        events = tracker.lifecycle.events
        if not whole or events or tracker.voltage.dead or first < tracker.quiet_since:
            onset = events[0].onset if events else None
            if ended := lookout.disturbed(onset):
                notices.append(self._notice(ended, hop, plan))
            return None
        if hunch := lookout.watch(hop.end, verdict, plan):
            notices.append(self._notice(hunch, hop, plan))
            return None
        first, end = first - plan.hop, hop.end - plan.hop
        name = self.health.source
        if first < tracker.quiet_since or not (kind := lookout.sample(end, verdict, name, crowd, plan)):
            return None
        window = hop.stretch.cut(first, end).copy()
        missing = np.isnan(window)
        if missing.all() or (missing.any(axis=0) & ~missing.all(axis=0)).any():
            return None
        start_ns = plan.slots.time_ns(first)
        return Sample(stable_id("w", name, start_ns), name, start_ns, plan.slots.time_ns(end), window, kind)

    def report(self, hop: Hop, notices: list[Notice], plan: Plan) -> None:
        assert self.tracker
        # The capture of a long event is copied out, so that its samples need not be kept.
        for disturbance in self.events:
            if self._needs_samples(disturbance) and hop.end >= disturbance.onset + plan.capture_tail:
                disturbance.capture = self._capture(disturbance, hop, plan)
        for disturbance in self.tracker.due(hop.end, hop.stretch.end if hop.last else None, plan):
            notices.append(self._notice(disturbance, hop, plan))

    def trim(self, plan: Plan) -> None:
        if stretch := self.stretch:
            needed = stretch.read - plan.history
            for disturbance in self.events:
                if self._needs_samples(disturbance):
                    needed = min(needed, disturbance.onset - plan.window)
            stretch.forget_before(needed)
        if len(marks := self.marks) > _FEW_MARKS:
            oldest_ns = plan.slots.time_ns(stretch.base) if stretch else 0
            while marks and marks[0][1] < oldest_ns:
                del marks[0]
            del marks[:-_MAX_MARKS]

    def _needs_samples(self, disturbance: Disturbance) -> bool:
        return disturbance.capture is None and not disturbance.capture_sent

    def _notice(self, disturbance: Disturbance, hop: Hop, plan: Plan) -> Notice:
        first = disturbance.published is None
        if disturbance.window is None:
            disturbance.window = hop.stretch.anchored(disturbance.onset, hop.end, plan.window)
        capture = (
            self._capture(disturbance, hop, plan) if self._needs_samples(disturbance) else disturbance.capture
        )
        # It may stand for weeks, in every checkpoint.
        if disturbance.stage is Stage.STANDING and disturbance.state != "open":
            disturbance.capture, disturbance.capture_sent = None, True
        return Notice(disturbance, disturbance.publish(self.health.source, plan), capture, first)

    def _capture(self, disturbance: Disturbance, hop: Hop, plan: Plan) -> Capture:
        stretch = hop.stretch
        first = max(stretch.first, disturbance.onset - plan.window)
        end = max(first + 1, min(stretch.end, hop.end, disturbance.onset + plan.capture_tail))
        start_ns, end_ns = plan.slots.time_ns(first), plan.slots.time_ns(end)
        marks = [mark for mark in self.marks if mark[1] >= start_ns and mark[0] < end_ns]
        disturbance.trace = {"config": plan.config_id}
        if disturbance.overlaps or disturbance.onset < self.repeats_until:
            disturbance.trace["overlaps"] = True
        if marks:
            origin = marks[-1][2]
            offsets = [offset for mark in marks if mark[2] == origin for offset in mark[3:]]
            disturbance.trace |= {"origin": origin, "first_offset": min(offsets), "last_offset": max(offsets)}
        return Capture(start_ns, stretch.cut(first, end).copy())
