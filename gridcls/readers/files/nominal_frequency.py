"""Tells a 50 Hz waveform from a 60 Hz one. Read as the other, its RMS ripples and its sags are wrong."""

import numpy as np

from gridcls.signals.samples import SECOND, Block

_OTHER = {50.0: 60.0, 60.0: 50.0}
_SPAN_NS = 150_000_000


def other_mains_hz(block: Block, nominal_hz: float) -> float | None:
    """The other usual frequency, if the block clearly starts with it."""
    if (other_hz := _OTHER.get(nominal_hz)) is None:
        return None
    since_ns = block.time_ns - block.time_ns[0]
    early = np.abs(since_ns) < _SPAN_NS
    waves = np.nan_to_num(block.values[early], posinf=0, neginf=0).astype(np.float64)
    waves -= waves.mean(0)
    tones = np.exp(-2j * np.pi * np.outer([nominal_hz, other_hz], since_ns[early] / SECOND))
    # The share of its power that each tone has, in the channel where that is largest. In under two cycles
    # the two come out alike.
    own, other = (2 * np.abs(tones @ waves) ** 2 / (len(waves) * (waves**2).sum(0) + 1e-30)).max(1)
    return other_hz if other > 0.8 and own < 0.5 * other else None
