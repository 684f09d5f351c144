"""The conversation with a device, as bytes in and bytes out. It touches no socket and reads no clock.

- A data frame leaves only together with the configuration that explains it.
- While that is in doubt (after connecting, at a frame of another size, or when STAT's change bit flips), data
  frames wait for the device's answer. Under the old scale factors, they could look like a sag.
"""

import logging
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from gridcls.readers.c37118 import frames
from gridcls.readers.c37118.configuration import Configuration, Fragments
from gridcls.readers.messages.parsed import Refused

log = logging.getLogger(__name__)

DATA_OFF, DATA_ON, SEND_CFG2, SEND_CFG3 = 1, 2, 5, 6
ANSWER_S = 2.0  # then it asks again
SILENCE_S = 8.0
_DOUBT_S = 5.0  # then frames that fit the last configuration go out under it
_RECHECK_S, _PAUSE_S = 60.0, 0.25
_WAITING_BYTES = 2**24
_BATCH_S, _BATCH_BYTES = 0.1, 2**17


class Batch(NamedTuple):
    """One message: the configuration, then data frames."""

    configuration: bytes
    data: bytes
    frames: int


class Session:
    """Outlasts its connections. Times are seconds on any steady clock."""

    def __init__(self, idcode: int, publish: Callable[[Batch], None], drop: Callable[[str], None]) -> None:
        self.idcode, self._publish, self._drop = idcode, publish, drop
        self.configuration: Configuration | None = None
        self.other_idcode: int | None = None
        self._request = SEND_CFG3
        self._waiting: deque[bytes] = deque()
        self._batch: list[bytes] = []
        self._waiting_bytes = self._hang_ups = 0
        self._batch_since = 0.0
        self.begin(0.0)

    def begin(self, now: float) -> None:
        self._splitter, self._fragments = frames.Splitter(), Fragments([])
        self._doubt_since: float | None = now
        self._ask_at = self._asked_at = self._heard_at = now
        self._turn_on_at: float | None = None
        self._unanswered = 0
        self._flags: list[int] | None = None

    def end(self) -> None:
        """The connection is over. The next one may bring another configuration, so nothing waits for it."""
        for reason in self._splitter.feed(b"", final=True)[1]:
            self._drop(reason)
        self._flush()
        for _ in self._waiting:
            self._drop("stale_configuration" if self.configuration else "no_configuration")
        self._waiting, self._waiting_bytes = deque(), 0
        # Some devices hang up at a command that they do not know. Once may be chance.
        self._hang_ups += self._unanswered == 1 and not self.configuration
        if self._hang_ups == 2:
            self._request, self._hang_ups = SEND_CFG2 + SEND_CFG3 - self._request, 0

    def is_silent(self, now: float) -> bool:
        period_s = 1 / self.configuration.rate_hz if self.configuration else 0
        return now - self._heard_at > max(SILENCE_S, 3 * period_s)

    def receive(self, data: bytes, now: float) -> None:
        found, faults = self._splitter.feed(data)
        for reason in faults:
            self._drop(reason)
        for frame in found:
            if frames.idcode_of(frame) != self.idcode:
                self.other_idcode = frames.idcode_of(frame)
                self._drop("other_idcode")
            elif frames.kind_of(frame) == frames.DATA:
                self._take_data(frame, now)
            elif frames.kind_of(frame) in (frames.CFG2, frames.CFG3):
                self._take_configuration(frame, now)

    def tick(self, now: float) -> int | None:
        """Publishes what is due, and returns the command to send, if any."""
        if self.configuration and self._doubt_since is not None and now - self._doubt_since > _DOUBT_S:
            self._release(now)
        if now - self._batch_since >= _BATCH_S:
            self._flush()
        if self._turn_on_at is not None and now >= self._turn_on_at:
            self._turn_on_at = now + ANSWER_S  # over UDP, a command can be lost
            return DATA_ON
        if now < self._ask_at:
            return None
        self._ask_at, self._asked_at, self._unanswered = now + ANSWER_S, now, self._unanswered + 1
        return self._request if self._unanswered % 2 else SEND_CFG2 + SEND_CFG3 - self._request

    def _take_data(self, frame: bytes, now: float) -> None:
        self._heard_at, self._turn_on_at = now, None
        known = self.configuration
        if known and len(frame) == known.data_bytes:
            before, self._flags = self._flags, known.change_flags(frame)
            # The standard clears the bit at the change. Many devices set it then instead.
            if before is not None and before != self._flags:
                self._doubt(now)
        else:
            self._doubt(now)
        if self._doubt_since is None:
            self._add(frame, now)
            return
        self._waiting.append(frame)
        self._waiting_bytes += len(frame)
        while self._waiting_bytes > _WAITING_BYTES:
            self._waiting_bytes -= len(self._waiting.popleft())
            self._drop("no_configuration")

    def _doubt(self, now: float) -> None:
        if self._doubt_since is None:
            self._doubt_since, self._unanswered = now, 0
            self._ask_at = max(now, self._asked_at + _PAUSE_S)

    def _take_configuration(self, frame: bytes, now: float) -> None:
        try:
            new = self._fragments.add(frame, self.configuration)
        except Refused as refused:
            log.warning("Passed over %s.", refused.detail)
            self._drop(refused.reason)
            return
        if self._fragments.parts:
            self._ask_at = now + ANSWER_S
            return
        if new:
            if self.configuration and self.configuration.data_bytes != new.data_bytes:
                while self._waiting and len(self._waiting[0]) == self.configuration.data_bytes:
                    self._add(self._waiting.popleft(), now)
            self._flush()
            self.configuration, self._flags = new, None
            third = frames.kind_of(new.raw) == frames.CFG3
            self._request = SEND_CFG3 if third else SEND_CFG2
            names = [station.name for station in new.stations]
            log.info(
                "Configuration %d: %g frames a second from %d station(s), starting with %r.",
                *(2 + third, new.rate_hz, len(names), names[:5]),
            )
        # Some devices stop their data to answer.
        self._turn_on_at = now if self._flags is None else now + _PAUSE_S
        self._ask_at, self._unanswered = now + _RECHECK_S, 0
        self._release(now)

    def _release(self, now: float) -> None:
        waiting, self._waiting, self._waiting_bytes, self._doubt_since = self._waiting, deque(), 0, None
        for frame in waiting:
            self._add(frame, now)

    def _add(self, frame: bytes, now: float) -> None:
        if not self.configuration or len(frame) != self.configuration.data_bytes:
            self._drop("stale_configuration" if self.configuration else "no_configuration")
            return
        if not self._batch:
            self._batch_since = now
        self._batch.append(frame)
        if len(self._batch) * len(frame) >= _BATCH_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._batch and self.configuration:
            self._publish(Batch(self.configuration.raw, b"".join(self._batch), len(self._batch)))
        self._batch = []
