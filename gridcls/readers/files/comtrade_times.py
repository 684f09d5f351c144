"""When each row of a COMTRADE record was sampled, from its rates, its sample numbers and its timestamps."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gridcls.readers.files.comtrade_data import Doubles, Rows
from gridcls.signals.sample_rates import changes
from gridcls.signals.samples import SECOND


class Section(NamedTuple):
    """Rows at one rate."""

    rows: slice
    rate_hz: float  # 0 where too few rows show it
    stated: bool


def timeline(rows: Rows) -> tuple[Doubles, list[Section]]:
    """Each row's seconds after the record's start, which are NaN where nothing tells them."""
    header, count = rows.header, len(rows.numbers)
    rates = np.array([rate_hz for rate_hz, _ in header.sections])
    if header.stamped and not (rates.all() and not (np.diff(rows.stamps) > 0).any()):
        return _by_stamps(rows)
    ends = np.array([min(last, 2**40) for _, last in header.sections])
    if ends[-1] != count and ends.sum() == count:
        ends = ends.cumsum()  # some writers give each section's own count
    # Sample numbers show where rows are lost, unless they start again, or do not count in ones.
    steps = np.diff(rows.numbers)
    counted = len(steps) and (steps >= 1).all() and np.mean(steps == 1) > 0.5 and steps.max() <= ends.max()
    steps = steps if counted else np.ones(count - 1)
    section = np.digitize(np.concatenate([[0], steps.cumsum()]), np.maximum.accumulate(ends)[:-1])
    periods = 1 / rates[section]
    steps_s = steps * periods[1:]
    pauses_s = _pauses(rows, steps_s, np.maximum(periods[1:], periods[:-1]))
    seconds, found = np.zeros(count), []
    for start, end in pairwise([0, *(np.flatnonzero(np.diff(section)) + 1).tolist(), count]):
        # Counted from the section's start, so that no rounding adds up.
        since = np.r_[0, steps[start : end - 1].cumsum()] / rates[section[start]]
        seconds[start:end] = since + (seconds[start - 1] + steps_s[start - 1] if start else 0)
        found.append(Section(slice(start, end), float(rates[section[start]]), stated=True))
    seconds[1:] += pauses_s.cumsum()
    return seconds, found


def _pauses(rows: Rows, steps_s: Doubles, periods: Doubles) -> Doubles:
    """Before each row but the first. The stamps are believed only if they otherwise keep to the rates."""
    ticks = np.nan_to_num(np.diff(rows.stamps)).clip(-(2**62), 2**62)
    stamped_s = ticks * rows.header.tick_s
    resolution_s = float(np.gcd.reduce(ticks.astype(np.int64), initial=0)) * rows.header.tick_s
    slack_s = 1.5 * np.maximum(periods, resolution_s)
    paused = stamped_s - steps_s > slack_s
    # One wrong stamp jumps, and jumps back.
    paused[:-1] &= stamped_s[1:] >= 0
    paused[1:] &= stamped_s[:-1] >= 0
    regular = np.abs(stamped_s - steps_s) <= slack_s
    agree = abs(stamped_s[regular].sum() - steps_s[regular].sum()) < 0.05 * steps_s[regular].sum()
    return np.where(paused & agree & (regular.sum() > paused.sum()), stamped_s - steps_s, 0.0)


def _by_stamps(rows: Rows) -> tuple[Doubles, list[Section]]:
    seconds = rows.stamps * rows.header.tick_s
    time_ns = (np.nan_to_num(seconds).clip(-4e9, 4e9) * SECOND).astype(np.int64)
    found = []
    for start, end in pairwise([0, *changes(time_ns), len(seconds)]):
        steps = np.diff(seconds[start:end])
        steps = steps[steps > 0]
        found.append(
            Section(slice(start, end), 1 / float(np.median(steps)) if len(steps) else 0, stated=False)
        )
    return seconds, found
