"""One direction of a TCP connection, from its segments as a capture has them."""

import heapq

_SPACE = 2**32
_RESTART_BYTES = 2**24  # no retransmission goes back so far: it is a new connection, whose SYN was missed
_OVERHEAD_BYTES = 100


class TcpReassembly:
    """Gives the bytes in order, and each once. An empty piece stands where some are lost."""

    def __init__(self, first: int | None = None) -> None:
        """`first` is the sequence number of the first byte, if the capture has the handshake."""
        self._next = first
        self._near = first  # positions go on counting where sequence numbers wrap
        self._ahead: list[tuple[int, bytes]] = []
        self.waiting_bytes = 0

    def add(self, sequence: int, data: bytes) -> list[bytes]:
        near = sequence if self._near is None else self._near
        position = self._near = near + (sequence - near + _SPACE // 2) % _SPACE - _SPACE // 2
        pieces = []
        if self._next is not None and position < self._next - _RESTART_BYTES:
            pieces, self._next = self.finish(), None
        heapq.heappush(self._ahead, (position, data))
        self.waiting_bytes += len(data) + _OVERHEAD_BYTES
        return pieces + self._in_order()

    def skip(self) -> list[bytes]:
        """Gives up waiting for the first bytes that are missing."""
        self._next = self._ahead[0][0]
        return [b"", *self._in_order()]

    def finish(self) -> list[bytes]:
        pieces = []
        while self._ahead:
            pieces += self.skip()
        return [*pieces, b""]

    def _in_order(self) -> list[bytes]:
        pieces = []
        while self._ahead and self._next is not None and self._ahead[0][0] <= self._next:
            position, data = heapq.heappop(self._ahead)
            self.waiting_bytes -= len(data) + _OVERHEAD_BYTES
            if new := data[self._next - position :]:
                pieces.append(new)
                self._next += len(new)
        return pieces
