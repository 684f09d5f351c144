"""Watches the windows in which rules and detector found nothing.

The model may open an event of its own there, with separate thresholds for opening and closing.
Otherwise a few of them are kept: as presumed normal, or for review if the model doubts that.
In a calm, windows that overlap are skipped. When the next one stirs the model, it goes back over them.
"""

import zlib

import msgspec

from gridcls.stream.detect import lifecycle
from gridcls.stream.detect.disturbance import Disturbance
from gridcls.stream.detect.parameters import Parameters
from gridcls.wire import Checkpointed

CLOSE_BELOW = 0.5
STIRS_FROM, _STRANGER_BY = 0.1, 0.3
_WINDOWS_TO_OPEN = 2
_SAMPLE_EVERY_S = 30  # once a source is established


class WindowScore(msgspec.Struct, gc=False):
    """The model's word on one sliding window."""

    abnormal: float  # 1 - p(normal)
    sure: bool  # of a class other than normal, and enough so to open an event
    novelty: float  # above 1, it is far from every known class


class ModelTrigger(Checkpointed):
    event: Disturbance | None = None  # the event that the model has opened
    armed: bool = False  # it has seen a normal window since the last event, so that it cannot repeat that one
    streak: int = 0
    calm: bool = False  # the last window that it was shown did not stir it
    doubted: bool = False  # it thought that one more likely abnormal than not
    novelty: float = 0.0  # of that one
    skipped: int = 0  # clear windows since then
    last_sample: int = 0
    next_sample: int = 0
    sample_gap: int = 0

    def disturbed(self, onset: int | None) -> Disturbance | None:
        """Stands back for another event, a dead line or bad data. Returns its event, if this ends one."""
        self.armed, self.streak, self.calm, self.skipped = False, 0, False, 0
        ended, self.event = self.event, None
        if ended:
            lifecycle.end(ended, "truncated" if onset is None else "closed")
            ended.end = ended.end if onset is None else max(ended.start, min(ended.end, onset))
        return ended

    def is_stirred_by(self, score: WindowScore) -> bool:
        """Enough to look at the windows on either side. At a window's edge, an event may be only strange."""
        return score.abnormal >= STIRS_FROM or score.novelty > min(1, self.novelty + _STRANGER_BY)

    def watch(self, end: int, score: WindowScore | None, params: Parameters) -> Disturbance | None:
        """Takes the clear window that ends before `end`. Returns its event, if that opens or ends."""
        abnormal = self.doubted = score is not None and score.abnormal >= CLOSE_BELOW
        self.calm, self.skipped = not ((score and self.is_stirred_by(score)) or self.event), 0
        self.novelty = score.novelty if score else 0.0
        if event := self.event:
            if abnormal and end - event.onset < params.max_event:
                event.end = max(event.end, end - params.tail)
                return None
            lifecycle.end(event, "capped" if abnormal else "closed")
            self.event, self.armed, self.streak = None, False, 0
            return event
        # It opens a hop late, so that the rules and the detector, which know an onset better, come first.
        if self.streak >= _WINDOWS_TO_OPEN and abnormal:
            self.event = Disturbance.at(end - params.hop - params.tail)
            self.event.end = self.event.onset + params.hop
            lifecycle.advance(self.event, lifecycle.WINDOW_WHOLE)
            return self.event
        self.armed |= score is not None and not abnormal
        self.streak = self.streak + 1 if self.armed and score and score.sure else 0
        return None

    def sample(self, end: int, name: str, params: Parameters) -> bool:
        """Whether to keep the window before this one, which is now known not to run into an event."""
        if self.event or self.streak or self.last_sample <= end < self.next_sample:
            return False
        rate = params.signal.sample_rate_hz
        usual = max(params.window, round(_SAMPLE_EVERY_S * rate))
        # Often at first, so that a new site soon has enough to train on.
        self.sample_gap = min(max(params.window, usual // 8, self.sample_gap + params.window // 2), usual)
        # The wait is drawn, or a fleet's windows would come in waves. No other source has a say in it.
        luck = zlib.crc32(f"{end}:{name}".encode()) / 2**32
        self.last_sample = end
        self.next_sample = end + max(params.window, round((0.5 + luck) * self.sample_gap))
        return True
