"""Times the samples of a message that gives only its start, by how far the starts of its source move on."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from gridcls.signals.sample_rates import Rate
from gridcls.signals.samples import SECOND, Block, Ints
from gridcls.wire import Checkpointed

UNSTATED = 0.0  # as a block's rate: only its first time is known
# Lost messages look like a slower device, and snapshots like a far slower one. Nothing looks like a faster.
_PROOFS_IF_FASTER, _PROOFS_IF_SLOWER, _SLOWEST_SHARE = 1, 3, 0.3


class Spacing(Checkpointed):
    rate_hz: float
    start_ns: int
    count: int
    other_hz: float = 0.0  # what its last messages suggest instead
    proofs: int = 0


class BlockSpacing:
    def __init__(self, expected: Callable[[Block], tuple[float | None, bool]], max_sources: int) -> None:
        """`expected` gives a block's configured rate, and whether its starts may outrank that."""
        self._expected, self._max_sources = expected, max_sources
        self.sources: dict[str, Spacing] = {}

    def space(self, block: Block) -> bool:
        """Sets its times. Says whether it has a rate to go by."""
        rate_hz, learns = self._expected(block)
        if rate_hz is None:
            return False
        start_ns, count = block.time_ns.item(0), len(block.time_ns)
        if learns:
            if (known := self.sources.get(block.source)) is None:
                if len(self.sources) >= self._max_sources:
                    self.sources.clear()
                known = self.sources[block.source] = Spacing(rate_hz, start_ns, count)
            if start_ns > known.start_ns:
                _follow(known, start_ns - known.start_ns, rate_hz)
            rate_hz, known.start_ns, known.count = known.rate_hz, start_ns, count
        block.time_ns, block.rate_hz = start_ns + steps(count, rate_hz), None
        return True


def _follow(known: Spacing, elapsed_ns: int, configured_hz: float) -> None:
    samples = elapsed_ns * known.rate_hz / SECOND
    if abs(samples - known.count) <= max(0.6, 0.02 * known.count):
        known.proofs = 0
        return
    hz = Rate(known.count * SECOND / elapsed_ns, min(0.05, max(1e-4, 1e6 / elapsed_ns))).roundest
    known.other_hz, known.proofs = hz, known.proofs + 1 if hz == known.other_hz else 1
    # A message that repeats a part of the last one seldom gives a usual rate.
    needed = _PROOFS_IF_FASTER if hz > known.rate_hz and not (hz % 50 and hz % 30) else _PROOFS_IF_SLOWER
    if known.proofs >= needed and hz >= _SLOWEST_SHARE * configured_hz:
        known.rate_hz, known.proofs = hz, 0


@lru_cache(maxsize=32)
def steps(count: int, rate_hz: float) -> Ints:
    """The time of each of a block's samples after its first."""
    after: Ints = np.rint(np.minimum(np.arange(count) * (SECOND / rate_hz), 1e18)).astype(np.int64)
    return after
