"""A device's rate from a short stretch of its stamps, also where many are lost or all are unsteady."""

import numpy as np

from gridcls.signals.sample_rates import rate_of
from gridcls.signals.samples import SECOND, Ints

_FEW_SINGLE_STEPS = 0.25
_FRAME_RATES = (25.0, 30.0, 50.0, 60.0, 100.0, 120.0, 200.0, 240.0)
_ENOUGH_FOR_A_PACE = 24


def device_rate(time_ns: Ints, likely: list[float], regular_share: float) -> float:
    """As `rate_of`, with two further proofs of a rate that is none of the `likely`."""
    hz, times = rate_of(time_ns, likely, _FEW_SINGLE_STEPS), np.unique(time_ns)
    steps_s = np.diff(times) / SECOND
    if hz not in likely:
        # Where many frames are lost, few steps are single, but all the others are whole.
        if np.abs(steps_s - np.rint(steps_s * hz) / hz).max() <= min(0.001, 0.15 / hz):
            return hz
        hz = rate_of(time_ns, likely, regular_share)
    if len(times) < _ENOUGH_FOR_A_PACE:
        return hz
    # Stamps of arrival lie on no grid, but keep their pace. Loss can only make that slower.
    pace_hz = 1 / float(steps_s.mean())
    nearest = min(_FRAME_RATES, key=lambda usual: abs(pace_hz / usual - 1))
    is_steady = steps_s.std() < 0.75 * steps_s.mean()  # as frames that come in bunches are not
    return nearest if is_steady and pace_hz > 1.1 * hz and abs(pace_hz / nearest - 1) < 0.07 else hz
