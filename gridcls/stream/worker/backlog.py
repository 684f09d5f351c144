"""Tells news from old news in one partition. It decides what pages, and never what is found.

An event is old if it ended over five minutes ago. Its source's clock may be slow, so that is judged by how
far the source's own timestamps stay behind the arrival of its own messages. Times are wall-clock seconds.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter, itemgetter
from typing import Any

from gridcls.signals.samples import SECOND, Block

OLD_AFTER_S = 300.0
_IN_TIME_S = 30.0
# A slow clock keeps pace with ours. A recording that is read at once does not.
_PROOF_S, _LASTS_S, _JITTER_S, _PACE_SHARE, _STEP_S = 8.0, 2.0, 3.0, 0.3, 60.0
_MAX_ENDS = 1000


class Arrivals:
    """When messages reached the log, from where it was seen to end. Their timestamps are the producer's."""

    def __init__(self) -> None:
        self.ends: list[tuple[int, float]] = []  # offsets with times; only the first can have been read
        self._blocked: tuple[int, float] | None = None  # behind an open transaction: where, and since when
        self._excused: tuple[int, float] = 0, 0.0  # up to which offset one held messages, and for how long

    def look(self, position: int, readable_end: int, end: int, now: float) -> None:
        """`readable_end` is short of `end` where a transaction is open."""
        self.ends.append((end, now))
        del self.ends[: max(0, bisect_right(self.ends, position, key=itemgetter(0)) - 1)]
        if len(self.ends) > _MAX_ENDS:
            del self.ends[2:-1:2]
        if position >= self._excused[0]:
            self._excused = 0, 0.0
        if self._blocked and self._blocked[0] != readable_end:
            self._excused, self._blocked = (end, self.held_up_s(now)), None
        if not self._blocked and readable_end <= position < end:
            self._blocked = readable_end, now

    def at(self, offset: int, timestamp_ms: int, now: float) -> float:
        """A timestamp counts only as far as it agrees with what was seen."""
        ends, stamped = self.ends, timestamp_ms / 1000
        later = bisect_right(ends, (offset, math.inf))
        earliest = ends[later - 1][1] if later else 0.0
        latest = ends[later][1] if later < len(ends) else now
        return stamped if earliest <= stamped <= latest else min(max(stamped, earliest), latest)

    def lag_s(self, position: int, now: float) -> float:
        """For how long the next message is known to have waited."""
        return next((now - at for end, at in self.ends if end > position), 0.0)

    def blocked_s(self, now: float) -> float:
        return now - self._blocked[1] if self._blocked else 0.0

    def held_up_s(self, now: float) -> float:
        """By an open transaction. Nobody could read those messages sooner, so that does not age them."""
        return max(self.blocked_s(now), self._excused[1])


@dataclass(slots=True)
class _Clock:
    delay_s: float  # from a timestamp to its arrival
    since: float
    heard_at: float
    hurried: bool  # it may be sending its history
    slow_s: float = 0.0  # the delay that has been believed


class Clocks:
    """Of those sources whose timestamps are well behind their arrival."""

    def __init__(self, is_triggered: Callable[[str], bool], arrivals: Arrivals) -> None:
        self._is_triggered, self._arrivals = is_triggered, arrivals
        self._clocks: dict[str, _Clock] = {}

    def hear(self, block: Block, records: Sequence[Any], now: float) -> float:
        """Sets the block's timestamps against the arrival of its own messages, and returns the last."""
        if triggered := self._is_triggered(block.source):
            arrived_at = self._arrival(block.first_offset, records, now)
            self._compare(block.source, block.time_ns.item(0), arrived_at, triggered)
        arrived_at = self._arrival(block.last_offset, records, now)
        self._compare(block.source, block.time_ns.item(-1), arrived_at, triggered)
        return arrived_at

    def _arrival(self, offset: int, records: Sequence[Any], now: float) -> float:
        at = offset - records[0].offset
        if not (0 <= at < len(records) and records[at].offset == offset):
            # Offsets can have gaps. Rows that were held over from an earlier poll are dated by this one.
            at = min(bisect_left(records, offset, key=attrgetter("offset")), len(records) - 1)
        return self._arrivals.at(offset, records[at].timestamp, now)

    def _compare(self, source: str, time_ns: int, arrived_at: float, triggered: bool) -> None:
        delay_s = arrived_at - time_ns / SECOND
        if delay_s < _IN_TIME_S:
            self._clocks.pop(source, None)
            return
        if (clock := self._clocks.get(source)) is None:
            clock = self._clocks[source] = _Clock(delay_s, arrived_at, arrived_at, not triggered)
        drift_s, elapsed_s = delay_s - clock.delay_s, arrived_at - clock.since
        if triggered:
            afresh = arrived_at - clock.heard_at > OLD_AFTER_S
            clock.hurried = not afresh and (clock.hurried or abs(drift_s) > OLD_AFTER_S)
            afresh |= -OLD_AFTER_S <= drift_s < 0 and elapsed_s > _PROOF_S
        else:
            # A recording that goes on after a pause keeps pace for a moment too, so that must last.
            if not clock.hurried and drift_s >= -_JITTER_S and elapsed_s >= _LASTS_S:
                clock.slow_s = clock.delay_s
            in_step = elapsed_s >= _PROOF_S and abs(drift_s) <= _PACE_SHARE * min(elapsed_s, _STEP_S)
            afresh = in_step or not -_JITTER_S <= drift_s <= _STEP_S
            clock.hurried = not in_step if afresh else clock.hurried
            delay_s = min(delay_s, clock.delay_s) if in_step else delay_s  # a batch's newest row counts
        if afresh:
            clock.delay_s, clock.since = delay_s, arrived_at
        clock.heard_at = arrived_at

    def fell_silent(self, source: str) -> None:
        """Then its last pace stands. A triggered source shows none, so a record by itself is new."""
        if (clock := self._clocks.get(source)) and not clock.hurried:
            clock.slow_s = clock.delay_s

    def forget(self, source: str) -> None:
        self._clocks.pop(source, None)

    def slow_s(self, source: str) -> float:
        return self._clocks[source].slow_s if source in self._clocks else 0.0

    def news_since_ns(self, source: str, now: float) -> int:
        """By the source's own clock."""
        return round((now - OLD_AFTER_S - self.slow_s(source)) * SECOND)
