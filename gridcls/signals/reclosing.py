"""What protection does about a fault: its trips and recloses, and the dead time between. Times are slots."""

import enum
import math

from msgspec import field

from gridcls.wire import Checkpointed

# The longest that a reclose is waited for. With a hop on top, a line that stays dead pages within 5 s.
WAIT_S = 3.5
SHORTEST_DEAD_S = 0.1
_INDUCED_PU = 0.25  # on an open phase, by those beside it
# A sequence is over when the breaker has stayed closed for the first, or open for the second.
_RECLAIM_S, _FORGET_S = 30.0, 100.0


class Breaker(Checkpointed):
    """Contacts say most. Without them, currents do."""

    trips: int = 0
    recloses: int = 0
    lockout: bool = False
    tripped: bool = False  # and not yet closed again
    since: int = 0  # the last trip or reclose
    poles: list[int] = field(default_factory=list)  # those that have lost their current
    trip_contact: float = math.nan
    closed_contact: float = math.nan

    @property
    def is_open(self) -> bool:
        return self.tripped and (bool(self.poles) or self.closed_contact == 0)

    def forget(self, end: int, rate_hz: float) -> None:
        """Ends a sequence that is over, or a trip that opened nothing."""
        age_s = (end - self.since) / rate_hz
        if age_s > (_FORGET_S if self.is_open else WAIT_S):
            self.tripped, self.poles = False, []
        if age_s > _RECLAIM_S and not self.tripped:
            self.trips, self.recloses, self.lockout = 0, 0, False

    def read(
        self,
        end: int,
        contacts: tuple[float, float],
        lost: list[int],
        flowing: list[int],
        faulted: bool,
        rate_hz: float,
    ) -> bool:
        """`lost` and `flowing` are phases. `faulted` is during and just after a fault. True for news."""
        (trip, closed), age_s = contacts, (end - self.since) / rate_hz
        ordered, moved = trip > self.trip_contact, closed - self.closed_contact
        self.trip_contact = trip if trip == trip else self.trip_contact
        self.closed_contact = closed if closed == closed else self.closed_contact
        if not self.tripped:
            # A current that ends behind a closed breaker was broken by another one.
            if not (ordered or (faulted and (moved < 0 or (lost and closed != 1)))):
                return False
            self.trips, self.tripped, self.since, self.poles = self.trips + 1, True, end, lost
            return True
        if age_s >= SHORTEST_DEAD_S and (moved > 0 or {*self.poles} & {*flowing}):
            self.recloses, self.tripped, self.since, self.poles = self.recloses + 1, False, end, []
            self.lockout = False
            return True
        self.poles = sorted({*self.poles, *lost})
        return age_s >= WAIT_S and self.give_up()

    def give_up(self) -> bool:
        """No reclose has come. After one that failed, that is a lockout. Says whether this is news."""
        news = self.is_open and self.recloses > 0 and not self.lockout
        self.lockout |= news
        return news


class LowVoltage(enum.Enum):
    """What to make of the low voltages of a frame, and of those that were withheld before it."""

    COUNT = 0
    WITHHOLD = 1  # they may be those of a line that its breaker has opened for a moment
    EXCUSE = 2  # they were


class DeadTime(Checkpointed):
    """From when a fault's current is broken. VTs on the line's side of the breaker then read nothing."""

    since: int
    dead: int = 0  # samples for which the low phases have carried no current
    gone: int = 0  # those of them with next to no voltage
    doubted: int = 0  # frames in a row in which one has
    normal: int = 0  # samples for which none has been low
    over: bool = False

    def read(
        self,
        end: int,
        low_pu: float | None,
        loaded: bool,
        is_open: bool,
        frame: int,
        reach: int,
        rate_hz: float,
    ) -> LowVoltage:
        """`low_pu` is of the lowest phase that is picked up. `loaded` if such a phase carries current."""
        shortest, low = SHORTEST_DEAD_S * rate_hz, low_pu is not None
        self.gone += frame * (low_pu is not None and low_pu < _INDUCED_PU and not loaded)
        self.doubted = self.doubted + 1 if loaded else 0
        self.normal = 0 if low else self.normal + frame
        self.dead += frame * (low and not loaded)
        expired = end - self.since >= WAIT_S * rate_hz
        self.over = expired or self.doubted >= reach or self.normal >= shortest
        if low and not self.over:
            return LowVoltage.WITHHOLD
        # A voltage that returns behind an open breaker is that of a line which its far end has reclosed.
        # But one that never went is that of the bus, whose sag is real.
        excused = (self.gone if is_open else self.dead) >= shortest and not (expired and low)
        self.dead = self.gone = 0
        self.over |= excused
        return LowVoltage.EXCUSE if excused else LowVoltage.COUNT
