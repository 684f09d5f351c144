"""The recent samples of one unbroken stretch of signal. No window or event spans two stretches."""

from dataclasses import dataclass

import numpy as np

from gridcls.signals.anchor import anchored, padded
from gridcls.signals.samples import Floats

# With more of its rows missing, a window is not classified.
MAX_MISSING_SHARE = 0.25


@dataclass(slots=True)
class Stretch:
    first: int  # the slot at which it began
    base: int  # the slot of rows[0]
    rows: Floats
    read: int  # the end of the last hop handed on for reading
    flawed_until: int = 0  # no row from here on has been masked
    begun: bool = False

    @property
    def end(self) -> int:
        return self.base + len(self.rows)

    def cut(self, first: int, end: int) -> Floats:
        return padded(self.rows, first - self.base, end - self.base)

    def anchored(self, onset: int, end: int, window_samples: int) -> Floats:
        """Only rows before `end` are used, since later ones may or may not have arrived yet."""
        return anchored(self.rows[: end - self.base], onset - self.base, window_samples)

    def has_window(self, first: int, end: int) -> bool:
        if first < self.first or end > self.end:
            return False
        return first >= self.flawed_until or is_whole(self.cut(first, end))

    def forget_before(self, slot: int) -> None:
        if slot > self.base:
            self.rows, self.base = self.rows[slot - self.base :], slot


def is_whole(window: Floats) -> bool:
    return bool(np.isnan(window).all(axis=1).mean() <= MAX_MISSING_SHARE)
