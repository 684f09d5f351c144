"""A short vector for each window, by which the queue tells how alike two are. It needs no model."""

import numpy as np

from gridcls.config.settings import Settings
from gridcls.signals.features import physical_tracks
from gridcls.signals.features.phases import hold
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal

PARTS = 4


def signatures(windows: Floats, settings: Settings) -> Floats:
    """(N, T, C) windows to (N, D): the level and the spread of each track, in each part of the window."""
    with np.errstate(all="ignore"):
        if settings.signal.kind == "generic":
            tracks = hold(np.ascontiguousarray(windows.transpose(0, 2, 1)))
        else:
            tracks = physical_tracks(windows, Signal.of(settings))
        parts = np.array_split(tracks, min(PARTS, tracks.shape[2]), axis=2)
        summary = np.concatenate([of(part, axis=2) for part in parts for of in (np.mean, np.std)], axis=1)
    return np.asarray(np.nan_to_num(summary, nan=0, posinf=0, neginf=0), np.float32)
