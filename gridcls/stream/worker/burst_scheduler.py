"""How a worker shares its time between polling and the blocks that wait. Times are in seconds.

While a burst comes in, it reads only what may decide an event, since more of that may be on the way.
Otherwise it reads in slices, and polls between them. Chores keep clear of the next burst.
"""

import math

# Fewer would waste calls of the model, and more would keep an event waiting.
BLOCKS_A_TURN, URGENT_BLOCKS_A_TURN = 256, 64
BLOCKS_A_TURN_OF_BACKLOG = 1024
WIDE_SOURCES = 100  # more disturbed ones than this are a wide disturbance
MAX_WAITING_BYTES = 32 * 2**20
_LULL_S = 0.15  # blocks that come after this long without any may start a burst
_PATIENCE_S = 0.1  # it is given this long to show
_ROUND_S = 0.5  # and lasts while it comes fast enough to bring every source in this time
_CHORES_S, _JITTER_S = 0.2, 0.05
_BURST_POLL_S, _IDLE_POLL_S = 0.05, 0.2


class BurstScheduler:
    def __init__(self) -> None:
        self._came_at = -math.inf
        self._burst_at: float | None = None
        self._began_at = self._period_s = 0.0  # of the last burst, and since the one before it

    def timeout_s(self, busy: bool) -> float:
        """For the next poll."""
        if not busy:
            return _IDLE_POLL_S
        return 0.0 if self._burst_at is None else _BURST_POLL_S

    def expects_burst(self, now: float) -> bool:
        return self._burst_at is not None or now - self._came_at >= _LULL_S

    def is_burst_near(self, now: float) -> bool:
        """Whether one is coming in, or would be held up by chores that began now."""
        ahead_s = self._began_at + self._period_s - now
        return self._burst_at is not None or -_JITTER_S < ahead_s < min(_CHORES_S, self._period_s / 4)

    def allowance(self, now: float, came: bool, share: float, size: int) -> float:
        """After a poll: how many blocks to read, unless some are due.

        `share` of the sources have blocks waiting, of `size` bytes.
        """
        if came and self._burst_at is None and now - self._came_at >= _LULL_S:
            self._burst_at, self._began_at, self._period_s = now, now, now - self._began_at
        if came:
            self._came_at = now
        if self._burst_at is not None and not (
            came and share < 1 and now - self._burst_at < max(_PATIENCE_S, share * _ROUND_S)
        ):
            self._burst_at = None
        if size > MAX_WAITING_BYTES:
            return math.inf
        return BLOCKS_A_TURN if self._burst_at is None else 0
