"""Tells a jump of a PMU's angles that comes of its clock from one that comes of the grid.

Switching moves magnitudes, power or frequency along with the angle. A clock that steps moves nothing else,
apart from a brief spike in the frequency that the PMU works out from the angle.
"""

import numpy as np

from gridcls.signals.change_detector import Changes
from gridcls.signals.hop_summary import HopSummary
from gridcls.signals.readings import Meter, Readings, wrapped
from gridcls.signals.samples import Floats
from gridcls.wire import Checkpointed

# The span that a PMU's filter may spread the jump over.
_BEFORE_S, _AFTER_S = 0.15, 0.3
_SMALLEST_DEGREES = 2.0
SMALLEST_STEP_DEGREES = 0.5  # from one frame to the next
_FASTEST_HZ = 0.1  # that a real frequency moves from one frame to the next
_SLOWEST_RATE_HZ = 5.0
# What counts as unchanged: these shares, or for a noisy source up to some times as much.
_VOLTAGE, _CURRENT, _HERTZ = 0.002, 0.04, 0.007
_NOISE_FACTOR, _NOISIEST = 2.5, 5


class AngleJumps(Checkpointed):
    """Times are slots."""

    suspect: int = 0  # a step whose frames have not all come yet
    judged_until: int = 0
    echo_until: int = 0  # the change of frequency over half a second shows a spike twice

    def may_matter(self, start: int, summary: HopSummary) -> bool:
        return summary.angle_step > SMALLEST_STEP_DEGREES or bool(self.suspect) or start < self.echo_until

    def watch(
        self, end: int, summary: HopSummary, readings: Readings, index: int, meter: Meter, changes: Changes
    ) -> list[int]:
        """Returns where those that it has just found begin. Masks their steps in this hop's readings."""
        rate, start, base = meter.signal.sample_rate_hz, end - meter.hop, end - meter.length
        limit = max(SMALLEST_STEP_DEGREES, 360 * _FASTEST_HZ / rate) if rate >= _SLOWEST_RATE_HZ else np.inf
        slots, steps = (
            (start + np.flatnonzero(readings.angle_step[index] > limit)).tolist(),
            readings.steps[index],
        )
        steps[-1, : max(0, self.echo_until - start)] = np.nan
        found = []
        while suspect := self.suspect or next((slot for slot in slots if slot >= self.judged_until), 0):
            first, stop = (
                suspect - max(2, round(_BEFORE_S * rate)),
                suspect + max(3, round(_AFTER_S * rate)) + 1,
            )
            if stop > end:
                self.suspect = suspect
                break
            self.suspect, self.judged_until = 0, stop
            if _is_alone(readings.samples[index, max(0, first - base) : max(0, stop - base)], meter, changes):
                self.echo_until, own = stop + meter.frequency_lag, max(0, first - start)
                steps[:, own : stop - start] = steps[-1, own : self.echo_until - start] = np.nan
                found.append(first)
        summary.steps = np.fmax.reduce(steps, axis=1).tolist()
        return found


def _is_alone(rows: Floats, meter: Meter, changes: Changes) -> bool:
    """Whether the voltage's angle jumps within these rows, and nothing else does."""
    rows = rows[~np.isnan(rows[:, meter.voltage_angle[0]])]
    if len(rows) < 4:
        return False
    volts, amperes, hertz = _NOISE_FACTOR * np.array(changes.noise)
    voltage, current = rows[:, meter.voltages], rows[:, meter.currents]
    load = np.nanmax(current[0], initial=0)
    amperes = np.clip(amperes, _CURRENT * load, _NOISIEST * _CURRENT * load)
    volts = np.clip(volts, _VOLTAGE * voltage[0], _NOISIEST * _VOLTAGE * voltage[0])
    turns = wrapped(np.diff(rows[:, meter.voltage_angle + meter.current_angles], axis=0))
    moves = wrapped(np.cumsum(turns - np.median(turns[:, 0]), axis=0))
    # The currents' angles jump with the voltage's, or one channel's jumps by itself.
    slips = np.minimum(np.abs(wrapped(moves[-1, 1:] - moves[-1, 0])), np.abs(moves[-1, 1:]))
    frequency = rows[:, meter.signal.columns("freq")].ravel()
    if (frequency := frequency[frequency == frequency]).size < 4:
        frequency = turns[:, 0] * np.float32(meter.signal.sample_rate_hz / 360)
    drift = np.median(frequency[-max(1, len(frequency) // 3) :]) - frequency[0]
    return bool(
        np.abs(moves[:, 0]).max() >= _SMALLEST_DEGREES
        and not (np.abs(voltage - voltage[0]) > volts).any()
        and not (np.abs(current - current[0]) > amperes).any()
        and not (np.radians(slips) * current[0, : len(slips)] > amperes).any()
        and abs(drift) <= max(hertz, _HERTZ)
    )
