"""A grid's nominal frequency, as its samples show it."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from gridcls.signals.samples import SECOND, Floats, Ints

MAINS_HZ = (50.0, 60.0)
_NEAR = 0.02
_TONE_SPAN_NS = 150_000_000


def is_near(frequency: Floats, nominal_hz: float) -> NDArray[np.bool_]:
    return np.asarray(np.abs(frequency - nominal_hz) <= _NEAR * nominal_hz)


def of_reports(frequency: Floats, choices: Iterable[float]) -> float | None:
    """The one that most of a PMU's reports lie near, if any."""
    reports = frequency[~np.isnan(frequency)]
    return next((hz for hz in choices if 2 * is_near(reports, hz).sum() > max(len(reports), 1)), None)


def of_waves(time_ns: Ints, waves: Floats, choices: Iterable[float]) -> float | None:
    """The one that these channels (n, C) clearly start with. In under three cycles, 50 and 60 look alike."""
    since_ns, tried = time_ns - time_ns[0], list(dict.fromkeys(choices))
    early = np.abs(since_ns) < _TONE_SPAN_NS
    waves = np.nan_to_num(waves[early], posinf=0, neginf=0).astype(np.float64)
    waves -= waves.mean(0)
    tones = np.exp(-2j * np.pi * np.outer(tried, since_ns[early] / SECOND))
    # The share of its power that each tone has, in the channel where that is largest.
    shares = (2 * np.abs(tones @ waves) ** 2 / (len(waves) * (waves**2).sum(0) + 1e-30)).max(1, initial=0)
    *_, second, best = 0.0, *np.sort(shares)
    return tried[int(shares.argmax())] if best > 0.7 and second < 0.5 * best else None
