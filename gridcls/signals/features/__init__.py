"""Physical features of a grid window, shared by training and serving.

A window becomes tracks: quantities over time, each a change from the window's own start.
They are finite, do not depend on units or on the angle reference, and never on another window.

Shapes: N windows, T samples, C channels, F tracks, L steps. Inside this package the last two axes are
windows and time, so that each channel or track of a whole batch is one run of memory, as numpy is fastest on.
"""

import numpy as np

from gridcls.signals.features.phasor import Frames
from gridcls.signals.features.waveform import Waves
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal


def physical_tracks(windows: Floats, signal: Signal) -> Floats:
    """Tracks (N, F, L) of `windows` (N, T, C), in which NaN is missing."""
    if signal.kind == "generic":
        raise ValueError("a generic signal has no physical features")
    series = np.ascontiguousarray(windows.transpose(2, 0, 1), dtype=np.float32)
    return by_window((Frames if signal.kind == "phasor" else Waves)(series, signal).tracks())


def by_window(groups: list[Floats]) -> Floats:
    """Groups of tracks, each (any, N, L), as one (N, F, L)."""
    _, count, steps = groups[0].shape
    tracks = np.empty((count, sum(map(len, groups)), steps), np.float32)
    np.concatenate(groups, out=tracks.swapaxes(0, 1))
    return tracks
