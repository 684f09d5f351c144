"""The absolute sample grid: slot k lies at k / rate seconds after 1970."""

from fractions import Fraction

import numpy as np

from gridcls.signals.samples import SECOND, Ints

# Stamps cut to the millisecond lie up to a quarter of a slot early at 240 frames a second.
_ON_GRID = 0.3


class Slots:
    def __init__(self, rate_hz: float) -> None:
        # Whole periods are counted in integers, since a float cannot hold an epoch time to the sample.
        rate = Fraction(rate_hz).limit_denominator(86_400)
        self._slots, self._period_ns = rate.numerator, rate.denominator * SECOND

    def of(self, time_ns: Ints, shift: float = 0.0) -> Ints:
        """The nearest slots, for a clock that ticks `shift` of a slot off the grid."""
        periods = time_ns // self._period_ns  # several times faster than `divmod`
        within = (time_ns - periods * self._period_ns) * (self._slots / self._period_ns)
        if shift:
            within -= shift
        slots: Ints = periods * self._slots + np.rint(within).astype(np.int64)
        return slots

    def shift(self, time_ns: int) -> float:
        """How far off the grid a recorder's clock is. Midway between slots, jitter would round both ways."""
        position = time_ns * self._slots % self._period_ns / self._period_ns
        offset = position - round(position)
        return offset if abs(offset) > _ON_GRID else 0.0

    def time_ns(self, slot: int) -> int:
        return (slot * self._period_ns + self._slots // 2) // self._slots
