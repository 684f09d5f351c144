"""Physical features of a grid window, shared by training and serving.

A window becomes tracks: (N, F, L) quantities over time, each a change from the window's own start.
They are finite, do not depend on units or on the angle reference, and never on another window.
"""

import numpy as np

from gridcls.signals.features.phasor import phasor_tracks
from gridcls.signals.features.waveform import waveform_tracks
from gridcls.signals.samples import Floats
from gridcls.signals.signal import Signal


def physical_tracks(windows: Floats, signal: Signal) -> Floats:
    """Tracks (N, F, L) of `windows` (N, T, C), in which NaN is missing."""
    if signal.kind == "generic":
        raise ValueError("a generic signal has no physical features")
    series = np.ascontiguousarray(windows.transpose(0, 2, 1), dtype=np.float32)
    tracks = phasor_tracks if signal.kind == "phasor" else waveform_tracks
    return tracks(series, signal)
