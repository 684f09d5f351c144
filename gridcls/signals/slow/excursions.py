"""Frequency that leaves its level quickly and stays away, as when generation or load is lost.

One grid's everyday wander is as large as another's loss of a power station, so the limits follow each
source's own. Frequency is in hertz from nominal, read once a tick: about a second, or one slow reading.
"""

import math
import statistics
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import field

from gridcls.signals.samples import Floats
from gridcls.wire import Checkpointed

# The change over the short lag raises a suspicion, and the whole change has to confirm it. Each limit is so
# many standard deviations of the source's usual change over that lag, and no less than a floor.
_SHORT_LAG_S, _SHORT_SIGMAS, _SHORT_FLOOR_HZ = 4.0, 5.0, 0.0105
_LONG_LAG_S, _LONG_SIGMAS, _LONG_FLOOR_HZ = 8.0, 5.0, 0.018
# A new source is taken for one on a large, quiet grid, with the weight of so many ticks.
_PRIOR_SHORT_HZ, _PRIOR_LONG_HZ, _PRIOR_TICKS = 0.0016, 0.0025, 20
# In its first seconds the limits are so many times as high, unless it has been this still for so many ticks.
_UNSEEN, _STILL_HZ, _STILL_TICKS = 3.0, 0.004, 5
MEMORY_S, _CLIP_TICKS = 1800.0, 300
# It must stay away for longer than half a cycle of the slowest oscillation, by this share of its extreme.
_STAY_S, _STAY_SHARE = 6.0, 0.3
_SUSPECT_S, _SHORTEST_S, _LONGEST_S = 14.0, 15.0, 120.0
_SUSPECT_SHARE = 0.85  # of the short limit
_SETTLED_SHARE = 0.1  # of the change, in _STAY_S
# Frequency on its way back is no news: to where it was lately, or to nominal from this far off.
_RECOVERY_S, _FAR_OFF_HZ = 900.0, 0.15
SLOWEST_TICK_S = 4.0


@dataclass(frozen=True)
class Ticks:
    """Lengths in ticks."""

    tick_s: float
    points: int  # of the trend, in each
    short: int
    long: int
    stay: int

    @classmethod
    def at(cls, rate_hz: float) -> "Ticks":
        points = max(1, round(rate_hz))
        short, stay = (round(span_s * rate_hz / points) for span_s in (_SHORT_LAG_S, _STAY_S))
        return cls(points / rate_hz, points, max(1, short), 2 * max(1, short), max(3, stay))


class Excursion(Checkpointed):
    onset: int  # a point of the trend
    before: float
    earlier: tuple[float, float]  # the lowest and highest level in the seconds before its onset
    drift: float  # by how much it was already moving in a short lag
    limits: tuple[float, float]  # short and long, as they were then
    changes: list[float]  # from `before`, at each tick since
    side: int = 0  # -1 once it is a drop, 1 a rise
    change: float = 0.0  # to its extreme
    settled: float = 0.0
    over: bool = False


class Excursions(Checkpointed):
    levels: list[float] = field(default_factory=list)  # of the last ticks
    short_variance: float = _PRIOR_SHORT_HZ**2
    long_variance: float = _PRIOR_LONG_HZ**2
    learned: int = _PRIOR_TICKS
    current: Excursion | None = None
    rest: float = 0.0  # the level that the last excursion left
    recovering_s: float = 0.0

    def tick(self, level: float, ticks: Ticks) -> bool:
        """Takes the next level, which may be NaN. Says whether to `suspect` an excursion."""
        levels, short = self.levels, ticks.short
        if not levels:
            levels += [math.nan] * (short + ticks.long + 1)
        del levels[0]
        levels.append(level)
        self.recovering_s -= ticks.tick_s
        if self.current and self.current.side:
            self._follow(self.current, level, ticks)
            return False
        # What is learned is a short lag old, so that an excursion's start does not raise its own limits.
        self._learn(levels[-1 - short] - levels[short], levels[-1 - short] - levels[0], ticks)
        if self.current:
            self._judge(self.current, level, ticks)
            return False
        earlier = levels[-1 - short]
        change = level - (earlier if earlier == earlier else levels[-2 - short])
        return bool(is_suspect(change, self.short_variance))

    def suspect(self, recent: Floats, end: int, ticks: Ticks) -> None:
        """Dates the onset in the trend's frequency over the long lag and a tick, which ends before `end`."""
        levels = self.levels
        earlier = next(level for level in levels[-1 - ticks.short :: -1] if level == level)
        knee = _knee(recent, math.copysign(1, levels[-1] - earlier), ticks)
        lead = recent[max(0, knee - 2 * ticks.points + 1) : knee + 1]
        before = float(np.nanmedian(lead)) if np.isfinite(lead).any() else earlier
        since = max(1, round((len(recent) - knee - 1) / ticks.points))
        past = [before, *(level for level in levels[:-since] if level == level)]
        drift = (
            (before - statistics.median(past[1:4] or past)) * ticks.short / max(ticks.short, len(past) - 3)
        )
        still = len(past) > _STILL_TICKS and max(past) - min(past) < _STILL_HZ
        doubt = _UNSEEN if self.learned < _PRIOR_TICKS + 3 and not still else 1
        limits = (
            doubt * max(_SHORT_FLOOR_HZ, _SHORT_SIGMAS * math.sqrt(self.short_variance)),
            doubt * _LONG_SIGMAS * math.sqrt(self.long_variance),
        )
        changes = [level - before for level in levels[-since:]]
        self.current = Excursion(
            end - len(recent) + knee, before, (min(past), max(past)), drift, limits, changes
        )

    def interrupt(self) -> None:
        """After a long gap. The source's usual variation still holds."""
        self.levels, self.current, self.recovering_s = [], None, 0.0

    def resume(self, silence_s: float) -> None:
        """A short clip was kept for its event, so what was learned from it is not usual."""
        if silence_s > MEMORY_S and self.learned < _CLIP_TICKS:
            self.short_variance, self.long_variance = _PRIOR_SHORT_HZ**2, _PRIOR_LONG_HZ**2
            self.learned = _PRIOR_TICKS

    def _learn(self, short: float, long: float, ticks: Ticks) -> None:
        if short != short or long != long:
            return
        self.learned += 1
        share = max(1 / self.learned, ticks.tick_s / MEMORY_S)
        self.short_variance += share * min(
            short * short - self.short_variance, most_rise(self.short_variance)
        )
        self.long_variance += share * min(long * long - self.long_variance, most_rise(self.long_variance))

    def _judge(self, suspect: Excursion, level: float, ticks: Ticks) -> None:
        changes = suspect.changes
        changes.append(level - suspect.before)
        age_s, last = len(changes) * ticks.tick_s, [one for one in changes[-ticks.stay :] if one == one]
        side = 1 if sum(last) > 0 else -1
        if len(changes) > ticks.stay and 3 * len(last) >= 2 * ticks.stay:
            size = max(side * one for one in changes if one == one)
            stays = min(side * one for one in last) >= _STAY_SHARE * size
            if stays and self._is_news(suspect, side, size, ticks):
                suspect.side, suspect.change, suspect.settled = side, side * size, suspect.before + last[-1]
                return
        away = abs(changes[-1]) > max(_LONG_FLOOR_HZ, suspect.limits[1])
        if age_s >= _SUSPECT_S * (2 if away else 1):
            self.current = None

    def _is_news(self, suspect: Excursion, side: int, size: float, ticks: Ticks) -> bool:
        short_limit, long_limit = suspect.limits
        changes = [0.0] * ticks.short + suspect.changes
        drift = max(0.0, side * suspect.drift)
        steep = any(
            side * (b - a) > short_limit + drift for a, b in zip(changes, suspect.changes, strict=False)
        )
        # Given longer, wander goes further.
        limit = max(_LONG_FLOOR_HZ, long_limit * max(1, len(suspect.changes) / ticks.long) ** 0.75)
        # The downswing of an oscillation, or of a fault's overspeed, goes where it has just been.
        swing = side * (suspect.earlier[side > 0] - suspect.before) > size / 2
        rest = self.rest if self.recovering_s > 0 else 0.0 if abs(suspect.before) > _FAR_OFF_HZ else math.nan
        way_back = side * (rest - suspect.before)
        return steep and not swing and size > limit + (1.25 * way_back if way_back > 0 else 0)

    def _follow(self, excursion: Excursion, level: float, ticks: Ticks) -> None:
        changes, side = excursion.changes, excursion.side
        changes.append(level - excursion.before)
        if level == level:
            excursion.change, excursion.settled = (
                side * max(side * excursion.change, side * changes[-1]),
                level,
            )
        size, age_s = abs(excursion.change), len(changes) * ticks.tick_s
        formerly = max((side * one for one in changes[: -ticks.stay] if one == one), default=0.0)
        settled = age_s >= _SHORTEST_S and size - formerly < _SETTLED_SHARE * size
        if settled or side * changes[-1] < _STAY_SHARE * size / 2 or age_s >= _LONGEST_S:
            excursion.over, self.current = True, None
            if self.recovering_s <= 0 or side * (self.rest - excursion.before) > 0:
                self.rest = excursion.before
            self.recovering_s, self.levels = _RECOVERY_S, [math.nan] * (len(self.levels) - 1) + [level]


def is_suspect(change: Any, variance: Any) -> Any:
    """Of a change over the short lag, or of an array of them."""
    size = abs(change) / _SUSPECT_SHARE
    return (size > _SHORT_FLOOR_HZ) & (size * size > _SHORT_SIGMAS**2 * variance)


def most_rise(variance: Any) -> Any:
    """So that one event hardly moves a variance, but a lasting rise is soon learned."""
    return 15 * variance + 1e-5


def _knee(series: Floats, side: float, ticks: Ticks) -> int:
    """Where a level series begins to move to this side: its furthest point from the chord."""
    good = np.flatnonzero(series == series)
    values = series[good].astype(float)
    if ticks.points > 2 and len(values) > 4:
        values = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(values, 2, "reflect"), 5), axis=1)
    furthest = max(1, int(np.argmax(side * values)))
    good, values = good[: furthest + 1], values[: furthest + 1]
    chord = np.interp(good, good[[0, -1]], values[[0, -1]])
    return int(good[np.argmax(side * (chord - values))])
