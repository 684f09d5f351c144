"""Recognises timestamps that are not the frames' own, from a source's first rows.

| fault | the rows |
|---|---|
| padded | are mostly empty, since the table has a faster source beside this one |
| polled | repeat, since a logger asked more often than the device sent |
| coarse | share their times, or step unevenly, since the times are rounded to more than a frame |
| bunched | are stamped within a small part of each second |
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gridcls.signals.sample_grid import Slots
from gridcls.signals.samples import SECOND, Floats, Ints

_FRAME_RATES = (1, 2, 5, 10, 12, 15, 20, 25, 30, 50, 60, 100, 120, 200, 240)
_RESOLUTIONS = (60 * SECOND, SECOND, SECOND // 10, SECOND // 100, SECOND // 1000, SECOND // 10_000)
_LEAST_GROUPS = 4


class StampsUnusable(ValueError):
    """They are wrong, and nothing shows what would be right."""


@dataclass(frozen=True)
class Fault:
    note: str = ""
    padded: bool = False
    repeats: Literal["", "rows", "values"] = ""  # whether a repeat has the same time too
    rate_hz: float | None = None  # to stamp the frames again at
    reach: int = 0  # how many frames later than its stamp one may lie
    slot_before: int | None = None  # the slot before the first frame's


def diagnose(times: Ints, values: Floats, phasor: bool, one_device: Callable[[], bool]) -> Fault | None:
    if np.mean(np.diff(times) < 0) > 0.02:
        return None
    filled = np.asarray(~np.isnan(values).all(axis=1))
    if padded := _is_padded(times, filled):
        times, values = times[filled], values[filled]
    values = values[:, ~np.isnan(values).all(axis=0)]
    fault = _polled(times, values) or _coarse(times, values, one_device) or (phasor and _bunched(times))
    return replace(fault or Fault(), padded=padded) if fault or padded else None


def repeated(values: Floats) -> np.ndarray:
    """For each row after the first, whether it equals the one before."""
    same = (values[1:] == values[:-1]) | (np.isnan(values[1:]) & np.isnan(values[:-1]))
    return np.asarray(same.all(axis=1))


def _is_padded(times: Ints, filled: np.ndarray) -> bool:
    steps = np.diff(times[filled])
    if len(steps) < _LEAST_GROUPS or np.mean(~filled[1:][filled[:-1]]) < 0.15:
        return False
    return bool(np.mean(np.abs(steps - np.median(steps)) < 0.2 * np.median(steps)) > 0.9)


def _polled(times: Ints, values: Floats) -> Fault | None:
    again, shared = repeated(values), np.diff(times) == 0
    if not 0.1 < again.mean() < 0.99:
        return None
    if shared.mean() > 0.1 and again[shared].mean() > 0.98 and again[~shared].mean() < 0.5:
        return Fault("its frames written more than once, and each is read once", repeats="rows")
    fresh = times[1:][~again]
    steps = np.diff(fresh)
    fresh = fresh[_longest_run(np.abs(steps) < 2.5 * np.median(steps))] if len(steps) else fresh
    # Values that repeat by chance leave no steady rate, and frozen ones repeat only in one place.
    if len(fresh) < 16 or 3 * len(fresh) < len(steps):
        return None
    rate_hz, error = _best_rate(np.arange(len(fresh)), fresh, _FRAME_RATES)
    polls = np.count_nonzero((times >= fresh[0]) & (times <= fresh[-1]))
    if error > 1.5 or polls < 1.1 * len(fresh):
        return None
    note = f"{rate_hz:g} frames a second, logged faster than that, and each is read once"
    return Fault(note, repeats="values", rate_hz=rate_hz, reach=2)


def _coarse(times: Ints, values: Floats, one_device: Callable[[], bool]) -> Fault | None:
    resolution = next((size for size in _RESOLUTIONS if not (times % size).any()), 0)
    steps = np.diff(times)
    if not resolution or np.mean(steps == resolution) < 0.25 * np.mean(steps > 0):
        return None
    if np.mean(steps == 0) > 0.02:
        if repeated(values)[steps == 0].mean() > 0.9 and np.mean(steps == 0) < 0.1:
            return None  # a few duplicates
        rows = _group_starts(steps, steps > 0, resolution)
        if len(rows) < _LEAST_GROUPS or _interleaved(values, rows) or not one_device():
            return None
        mean_hz = (rows[-1] - rows[0]) * SECOND / (times[rows[-1]] - times[rows[0]])
        waves = [hz * round(mean_hz / hz) for hz in (50, 60) if mean_hz > _FRAME_RATES[-1]]
        rate_hz, error = _best_rate(rows, times[rows], [*_FRAME_RATES, *waves])
        if error > 1 + 0.02 * (rows[-1] - rows[0]) or rate_hz * resolution <= SECOND:
            return None
    else:
        # Steps of one and two units, evenly mixed: 60 frames a second, stamped to the hundredth.
        rows = _longest_run(np.abs(steps) <= 2 * resolution)
        if len(rows) < 48 or np.mean(np.diff(times[rows]) > resolution) < 0.1:
            return None
        rate_hz, error = _best_rate(rows, times[rows], _FRAME_RATES)
        if error > 1 or SECOND / rate_hz % resolution == 0:
            return None
    return _spread(times, rows, rate_hz, resolution, f"timestamps rounded to {resolution / SECOND:g} s")


def _bunched(times: Ints) -> Fault | None:
    steps = np.diff(times)
    step = float(np.mean(steps, where=np.abs(steps) <= 2 * abs(np.median(steps)) + 1))
    pauses = steps > 5 * step
    if step <= 0 or pauses.sum() < _LEAST_GROUPS:
        return None
    spacing = float(np.median(np.diff(times[1:][pauses])))
    rows = _group_starts(steps, pauses, spacing)
    if len(rows) < _LEAST_GROUPS or 2 * len(rows) < pauses.sum():
        return None
    sizes = np.diff(rows)
    filled_share = float(np.median(sizes)) * step / spacing
    regular = np.mean(np.abs(np.diff(times[rows]) - spacing) < 0.2 * spacing) > 0.75
    # Frames at a usual rate that pause are a device's own: it is triggered, or loses some.
    usual = any(abs(hz * step / SECOND - 1) < 0.01 for hz in _FRAME_RATES if hz <= 60 or spacing > 2 * SECOND)
    if usual or not regular or filled_share > 0.7 or spacing > 10 * SECOND:
        return None
    rate_hz, error = _best_rate(rows, times[rows], _FRAME_RATES)
    what = f"bunched into {filled_share * spacing / SECOND:.2g} s of every {spacing / SECOND:.2g} s"
    if error <= 2 + 0.03 * (rows[-1] - rows[0]):
        return _spread(times, rows, rate_hz, spacing, f"timestamps {what}")
    if spacing > 2 * SECOND:
        return None
    raise StampsUnusable(
        f"are {what}, with about {np.median(sizes):g} frames each time, which is no usual frame rate. "
        "Export the times at which the frames were measured"
    )


def _spread(times: Ints, starts: Ints, rate_hz: float, span_ns: float, what: str) -> Fault:
    # The file may begin in the middle of a group, whose frames then lie at its end.
    first = int(Slots(rate_hz).of(times[starts[:1]], -0.48)[0]) - int(starts[0])
    note = f"{what}, so its frames are spaced evenly, at {rate_hz:g} a second"
    return Fault(note, rate_hz=rate_hz, reach=int(span_ns * rate_hz / SECOND) + 1, slot_before=first - 1)


def _group_starts(steps: Ints, between: np.ndarray, spacing_ns: float) -> Ints:
    """The first rows of the groups, in the longest stretch in which no group is missing."""
    rows = _longest_run(np.abs(steps) < 1.5 * spacing_ns)[:-1]
    starts: Ints = rows[between[rows]] + 1
    return starts


def _longest_run(good: np.ndarray) -> Ints:
    """The rows that the longest run of good steps joins."""
    edges = np.r_[-1, np.flatnonzero(~good), len(good)]
    longest = int(np.argmax(np.diff(edges)))
    return np.arange(edges[longest] + 1, edges[longest + 1] + 1)


def _best_rate(rows: Ints, times: Ints, rates: Iterable[int]) -> tuple[float, float]:
    """The rate at which these rows best keep pace with their times, and how many frames they still stray."""
    seconds = (times - times[0]) / SECOND
    error, rate_hz = min((float(np.ptp(rows - seconds * hz)), hz) for hz in rates)
    return float(rate_hz), error


def _interleaved(values: Floats, starts: Ints) -> bool:
    """Whether a row is much more like one of the next time than like its neighbour, as with two devices."""
    lag = int(np.median(np.diff(starts)))
    if lag < 2:
        return False
    cells = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    near, far = (np.median(np.abs(cells[by:] - cells[:-by]), axis=0) for by in (1, lag))
    return bool((near > 3 * far).any())
