"""The one way that a window is cut on an onset, so that training sees what serving sees."""

import numpy as np

from gridcls.signals.samples import Floats

MAX_MISSING_SHARE = 0.25


def is_whole(window: Floats) -> bool:
    """With more of its rows missing, a window is neither classified nor learned from."""
    missing = np.isnan(window)
    return not missing.any() or bool(missing.all(axis=1).mean() <= MAX_MISSING_SHARE)


def lead(window_samples: int) -> int:
    """How many of a window's samples come before the onset."""
    return window_samples // 4


def anchored(values: Floats, onset_index: int, window_samples: int) -> Floats:
    """Near an end of `values` the window slides inwards: real samples are worth more than the exact place."""
    first = max(0, min(onset_index - lead(window_samples), len(values) - window_samples))
    return padded(values, first, first + window_samples).copy()


def padded(values: Floats, first: int, end: int) -> Floats:
    """`values[first:end]`, with NaN for the rows that lie outside it."""
    if first >= 0 and end <= len(values):
        return values[first:end]
    rows = np.full((end - first, values.shape[1]), np.nan, np.float32)
    inside = values[max(first, 0) : max(end, 0)]
    rows[max(-first, 0) : max(-first, 0) + len(inside)] = inside
    return rows
