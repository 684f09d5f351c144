"""Follows one quantity with ADWIN, and says when it has moved far, and for good.

ADWIN says that a mean has moved. Given enough data it says so of any wander at all, so this then
asks whether the move is large.
"""

import math
from collections import deque
from statistics import fmean

from river.drift import ADWIN

# ADWIN's bound has a term that takes values to be of order 1. This scale keeps it below the least change.
_SCALE = 5.0


class ShiftDetector:
    """Compares the mean of the `recent` newest values with the range of levels known so far.

    The first `2 * recent` values set that range. With `follows` it then takes in every level that is
    `3 * recent` values old, so that a daily cycle, or a return to an earlier level, is no news.
    """

    def __init__(self, least: float, delta: float, recent: int, follows: bool) -> None:
        self._least, self._recent, self._follows = least, recent, follows
        self._adwin = ADWIN(delta=delta, clock=1)
        self._values: deque[float] = deque(maxlen=5 * recent)
        self._low, self._high = math.inf, -math.inf
        self._count = self._alert_until = 0

    def update(self, value: float) -> float:
        """How far beyond the known range the recent mean lies, with its sign; 0 unless that counts."""
        if not math.isfinite(value):  # one NaN would switch ADWIN off for good, silently
            return 0.0
        self._values.append(value)
        self._count += 1
        self._adwin.update(value * _SCALE / self._least)
        if self._adwin.drift_detected:
            # It speaks a few values into a change, so keep looking until the recent ones all follow that.
            self._alert_until = self._count + 2 * self._recent
        known = 2 * self._recent
        if self._count < known:
            return 0.0
        if self._count == known or (self._follows and self._count % self._recent == 0):
            level = fmean(list(self._values)[:known])
            self._low, self._high = min(self._low, level), max(self._high, level)
        if self._count > self._alert_until:
            return 0.0
        mean = fmean(list(self._values)[-self._recent :])
        beyond = mean - min(max(mean, self._low), self._high)
        return beyond if abs(beyond) >= self._least else 0.0
