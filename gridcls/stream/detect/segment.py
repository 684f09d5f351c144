"""The recent samples of one unbroken segment of signal. No window or event spans two segments."""

import numpy as np

from gridcls.signals.samples import Floats
from gridcls.signals.windows import anchored, is_whole, padded
from gridcls.wire import Checkpointed


class Segment(Checkpointed):
    first: int  # the slot at which it began
    base: int  # the slot of buffer[0]
    end: int  # the slot after the last row
    buffer: Floats  # the rows, then room for more. No row is ever written over
    read: int  # the end of the last hop handed on for reading
    flawed_until: int = 0  # no row from here on has been masked
    begun: bool = False

    @property
    def rows(self) -> Floats:
        return self.buffer[: self.end - self.base]

    def append(self, rows: Floats, room: int) -> None:
        """Leaves `room` for more rows when it must move those it has, so that it seldom must."""
        held = self.end - self.base
        if held + len(rows) <= len(self.buffer):
            self.buffer[held : held + len(rows)] = rows
        else:
            spare = np.zeros((min(held, max(room, held // 2)), rows.shape[1]), np.float32)
            self.buffer = np.concatenate((self.rows, rows, spare))
        self.end += len(rows)

    def cut(self, first: int, end: int) -> Floats:
        if self.base <= first and end <= self.end:
            return self.buffer[first - self.base : end - self.base]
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
            self.buffer, self.base = self.buffer[slot - self.base :], slot
