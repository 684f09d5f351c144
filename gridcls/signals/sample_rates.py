"""Sample rates as time stamps show them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridcls.signals.sample_grid import Slots
from gridcls.signals.samples import SECOND, Floats, Ints

MIN_STEPS = 4
_GROUP = 32  # steps that are enough to tell one rate from another
_MILLISECOND = 1_000_000


@dataclass(frozen=True)
class Rate:
    hz: float
    tolerance: float = 2e-6  # the share by which the stamps leave it open

    def allows(self, hz: float) -> bool:
        return abs(hz / self.hz - 1) <= self.tolerance

    @property
    def roundest(self) -> float:
        """The most usual number that the stamps allow."""
        usual = sorted(
            (step * round(self.hz / step) for step in (50.0, 60.0)), key=lambda hz: abs(hz - self.hz)
        )
        tries = [*usual, 5.0 * round(self.hz / 5), *(round(self.hz, digits) for digits in range(9))]
        return next((hz for hz in tries if hz and self.allows(hz)), self.hz)


def measure(time_ns: Ints) -> Rate | None:
    """The rate in spite of holes, repeats, disorder and rounding. None if there are too few stamps."""
    steps = np.diff(np.unique(time_ns)).astype(np.int64)
    if len(steps) < MIN_STEPS:
        return None
    # The lower quartile is one step even if most samples are missing.
    period = float(np.quantile(steps, 0.25, method="lower"))
    if period == _MILLISECOND and (steps <= 2 * period).all():
        # Stamps of 960 a second, rounded to the millisecond, look like 1000 with evenly spread holes.
        elapsed = np.cumsum(steps)
        if np.ptp(elapsed - np.arange(len(steps)) * steps.mean()) <= 2 * period:
            return Rate(SECOND / float(steps.mean()), period / int(elapsed[-1]))
    for _ in range(2):
        regular = (steps > 0.4 * period) & (steps < 1.6 * period)
        period = float(steps[regular].mean())
    # An error in a stamp cancels within a run of regular steps, and counts only at its ends.
    runs = np.count_nonzero(np.diff(regular, prepend=False) & regular)
    doubt = (int(np.ptp(steps[regular])) + 1) * runs / int(steps[regular].sum())
    return Rate(SECOND / period, min(max(doubt, Rate.tolerance), 0.05))


def on_grid(time_ns: Ints, measured: Rate, rate_hz: float) -> bool:
    """Whether rounding to the grid of `rate_hz` is all that these stamps need."""
    times, grid = np.unique(time_ns), Slots(rate_hz)
    steps = np.diff(grid.of(times, grid.shift(int(times[0]))))
    if not len(steps):
        return True
    if np.mean(steps == 0) > 0.02:
        return False
    single, rounded = np.mean(steps == 1), not (times % _MILLISECOND).any()
    if measured.allows(rate_hz) or (rounded and single >= 0.98):
        return True
    # With most samples lost, the stamps suggest a lower rate, but they still lie on this one's grid.
    position = (times - times[len(times) // 2]) * (rate_hz / SECOND)
    slack = min(max(0.02, rounded * rate_hz / 1000), 0.26)
    return bool(single >= 0.1 and np.quantile(np.abs(position - np.rint(position)), 0.9) <= slack)


def changes(time_ns: Ints) -> list[int]:
    """The rows at which another rate begins."""
    steps = np.diff(time_ns)
    groups = steps[: len(steps) // _GROUP * _GROUP].reshape(-1, _GROUP)
    if len(groups) < 3 or (steps <= 0).any():
        return []
    quartile = np.sort(groups, axis=1)[:, [_GROUP // 4]]
    periods = np.log(np.mean(groups, axis=1, where=groups < 1.6 * quartile))
    found: list[int] = []
    for group in np.flatnonzero(np.abs(periods[2:] - periods[:-2]) > 0.12).tolist():
        start = group * _GROUP
        if found and start < found[-1]:
            continue
        near = np.log(steps[start : start + 4 * _GROUP])
        before, after = periods[group], periods[min(group + 3, len(periods) - 1)]
        found.append(start + int(np.argmin(np.cumsum(np.abs(near - before) - np.abs(near - after)))) + 2)
    return [row for row in found if row < len(time_ns)]


def runs_backwards(time_ns: Ints) -> bool:
    return len(time_ns) > 2 * MIN_STEPS and bool(np.mean(np.diff(time_ns) < 0) > 0.9)


def shares_stamps(time_ns: Ints, values: Floats) -> bool:
    """Whether different samples mostly have the same time, as when stamps are cut to the second."""
    same = np.diff(time_ns) == 0
    if len(same) < 2 * MIN_STEPS or same.mean() <= 0.4:
        return False
    rows = np.nan_to_num(values)
    return bool(same.mean() > 0.85 or np.mean(same & (rows[1:] != rows[:-1]).any(axis=1)) > 0.4)


def rate_of(time_ns: Ints, likely: Sequence[float], regular_share: float) -> float:
    """The first of the `likely` rates that these stamps fit, or else their own.

    Their own counts only where at least that share of their steps agree on it. Otherwise the first stands.
    """
    times, grid = np.unique(time_ns), Slots(likely[0])
    if (np.diff(grid.of(times, grid.shift(int(times[0])))) == 1).all():
        return likely[0]
    # Stamps that are cut to the second say nothing of the rate.
    if 3 * len(times) < len(time_ns) or not (measured := measure(times)):
        return likely[0]
    for hz in likely:
        if measured.allows(hz) or on_grid(times, measured, hz):
            return hz
    hz, steps = measured.roundest, np.diff(times)
    rounding = _MILLISECOND * (not (times % _MILLISECOND).any())
    regular = np.mean(np.abs(steps - SECOND / hz) <= max(0.2 * SECOND / hz, rounding))
    return hz if regular >= regular_share and on_grid(times, measured, hz) else likely[0]
