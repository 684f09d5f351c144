"""Watches the windows in which rules and detector found nothing.

The model may open an event of its own there, with separate thresholds for opening and closing.
Otherwise a few of them are kept: as presumed normal, or for review if the model doubts that.
"""

import zlib
from typing import Literal

import msgspec

from gridcls.signals.checkpointed import Checkpointed
from gridcls.stream.detect import lifecycle
from gridcls.stream.detect.disturbance import Disturbance
from gridcls.stream.detect.parameters import Plan

CLOSE_BELOW = 0.5
_WINDOWS_TO_OPEN = 2
_SAMPLE_EVERY_S = 30  # once a source is established


class Verdict(msgspec.Struct, gc=False):
    """The model's word on one sliding window."""

    abnormal: float  # 1 - p(normal)
    sure: bool  # of a class other than normal, and enough so to open an event


class Lookout(Checkpointed):
    hunch: Disturbance | None = None  # the event that the model has opened
    armed: bool = False  # it has seen a normal window since the last event, so that it cannot repeat that one
    streak: int = 0
    doubted: bool = False  # the window before this one
    last_sample: int = 0
    next_sample: int = 0
    sample_gap: int = 0

    def disturbed(self, onset: int | None) -> Disturbance | None:
        """Stands back for another event, a dead line or bad data. Returns a hunch that this ends."""
        self.armed, self.streak = False, 0
        ended, self.hunch = self.hunch, None
        if ended:
            lifecycle.end(ended, "truncated" if onset is None else "closed")
            ended.end = ended.end if onset is None else max(ended.start, min(ended.end, onset))
        return ended

    def watch(self, end: int, verdict: Verdict | None, plan: Plan) -> Disturbance | None:
        """Takes the clear window that ends before `end`. Returns a hunch that has opened or ended with it."""
        abnormal = verdict is not None and verdict.abnormal >= CLOSE_BELOW
        if hunch := self.hunch:
            if abnormal and end - hunch.onset < plan.max_event:
                hunch.end = max(hunch.end, end - plan.tail)
                return None
            lifecycle.end(hunch, "capped" if abnormal else "closed")
            self.hunch, self.armed, self.streak = None, False, 0
            return hunch
        # It opens a hop late, so that the rules and the detector, which know an onset better, come first.
        if self.streak >= _WINDOWS_TO_OPEN and abnormal:
            self.hunch = Disturbance.at(end - plan.hop - plan.tail)
            self.hunch.end = self.hunch.onset + plan.hop
            lifecycle.advance(self.hunch, lifecycle.WINDOW_WHOLE)
            return self.hunch
        self.armed |= verdict is not None and not abnormal
        self.streak = self.streak + 1 if self.armed and verdict and verdict.sure else 0
        return None

    def sample(
        self, end: int, verdict: Verdict | None, name: str, crowd: int, plan: Plan
    ) -> Literal["quiet", "doubt"] | None:
        """Whether to keep the window before this one, which is now known not to run into an event."""
        doubted, self.doubted = self.doubted, verdict is not None and verdict.abnormal >= CLOSE_BELOW
        if self.hunch or self.streak or self.last_sample <= end < self.next_sample:
            return None
        rate = plan.signal.sample_rate_hz
        usual = max(plan.window, round(_SAMPLE_EVERY_S * rate))
        # Often at first, so that a new site soon has enough to train on.
        self.sample_gap = min(max(plan.window, usual // 8, self.sample_gap + plan.window // 2), usual)
        # A crowd gives about one window a second in all. The wait is drawn, or all would come in waves.
        luck = zlib.crc32(f"{end}:{name}".encode()) / 2**31
        wait = round(luck * max(0, crowd - _SAMPLE_EVERY_S) * rate)
        self.last_sample, self.next_sample = end, end + self.sample_gap + wait
        return "doubt" if doubted else "quiet"
