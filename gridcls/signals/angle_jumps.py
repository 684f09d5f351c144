"""Tells a jump of a PMU's angles that comes of its clock from one that comes of the grid.

Switching moves magnitudes, power or frequency along with the angle. A clock that steps moves nothing else,
apart from a brief spike in the frequency that the PMU works out from the angle.
"""

import numpy as np

from gridcls.signals.change_detector import Changes
from gridcls.signals.readings import HopSummary, Meter, Readings, wrapped
from gridcls.signals.samples import Floats
from gridcls.wire import Checkpointed

# The span that a PMU's filter may spread the jump over.
_BEFORE_S, _AFTER_S = 0.15, 0.3
_SMALLEST_DEGREES = 2.0
SMALLEST_STEP_DEGREES = 0.5  # from one frame to the next
_FASTEST_HZ = 0.1  # that a real frequency moves from one frame to the next
_SLOWEST_RATE_HZ = 5.0
# What counts as unchanged: these shares, or a multiple of the source's noise.
_VOLTAGE, _CURRENT, _HERTZ, _NOISE_FACTOR = 0.002, 0.04, 0.007, 2.5


class AngleJumps(Checkpointed):
    """Times are slots."""

    suspect: int = 0  # a step whose frames have not all come yet
    first: int = 0  # the span of the last one that was judged
    end: int = 0
    echo_until: int = 0  # the change of frequency over half a second shows a spike twice

    def watch(
        self, end: int, summary: HopSummary, readings: Readings, index: int, meter: Meter, changes: Changes
    ) -> bool:
        """Says whether it has just found one. Masks the steps that it makes in this hop's readings."""
        rate, start, found = meter.signal.sample_rate_hz, end - meter.hop, False
        limit = max(SMALLEST_STEP_DEGREES, 360 * _FASTEST_HZ / rate) if rate >= _SLOWEST_RATE_HZ else np.inf
        if not self.suspect and summary.angle_step > limit:
            slots = start + np.flatnonzero(readings.angle_step[index] > limit)
            self.suspect = next((slot for slot in slots.tolist() if slot >= self.end), 0)
        if self.suspect and (stop := self.suspect + max(3, round(_AFTER_S * rate)) + 1) <= end:
            self.first, self.end, self.suspect = self.suspect - max(2, round(_BEFORE_S * rate)), stop, 0
            base = end - meter.length
            found = _is_alone(
                readings.samples[index, max(0, self.first - base) : stop - base], meter, changes
            )
            self.echo_until = stop + meter.frequency_lag if found else 0
        if start < self.echo_until:
            steps, first = readings.steps[index], max(0, self.first - start)
            steps[:, first : max(0, self.end - start)] = steps[-1, first : self.echo_until - start] = np.nan
            summary.steps = np.fmax.reduce(steps, axis=1).tolist()
        return found


def _is_alone(rows: Floats, meter: Meter, changes: Changes) -> bool:
    """Whether the voltage's angle jumps within these rows, and nothing else does."""
    rows = rows[~np.isnan(rows[:, meter.voltage_angle[0]])]
    if len(rows) < 4:
        return False
    volts, amperes, hertz = (_NOISE_FACTOR * noise for noise in changes.noise)
    voltage, current = rows[:, meter.voltages], rows[:, meter.currents]
    amperes = max(amperes, _CURRENT * np.nanmax(current[0], initial=0))
    turns = wrapped(np.diff(rows[:, meter.voltage_angle + meter.current_angles], axis=0))
    usual = (turns[0, 0] + turns[-1, 0]) / 2
    jumps = turns.sum(axis=0) - usual * len(turns)
    frequency = rows[:, meter.signal.columns("freq")]
    if not frequency.size or np.isnan(frequency).all():
        frequency = turns[:, :1] * np.float32(meter.signal.sample_rate_hz / 360)
    # The currents' angles jump with the voltage's, or one channel's jumps by itself.
    slips = np.minimum(np.abs(wrapped(jumps[1:] - jumps[0])), np.abs(wrapped(jumps[1:])))
    return bool(
        abs(wrapped(jumps[0])) >= _SMALLEST_DEGREES
        and not (np.abs(voltage - voltage[0]) > np.fmax(volts, _VOLTAGE * voltage[0])).any()
        and not (np.abs(current - current[0]) > amperes).any()
        and not (np.radians(slips) * current[0, : len(slips)] > amperes).any()
        and not (np.abs(frequency[-1] - frequency[0]) > max(hertz, _HERTZ)).any()
    )
